"""Holds what several schemes share: hash functions, the distribution of secrets, and a check of lengths."""

import hashlib
import math

import numpy as np

from device_models.array_types import Floats, Ints

SEED_BYTES = 32
"""Seeds, hashes and shared secrets all have this length."""


def hash_h(data: bytes) -> bytes:
    """Return the hash that SABER and ML-KEM call H, which is SHA3-256."""
    return hashlib.sha3_256(data).digest()


def hash_g(data: bytes) -> tuple[bytes, bytes]:
    """Return the two halves of the hash that SABER and ML-KEM call G, which is SHA3-512."""
    digest = hashlib.sha3_512(data).digest()
    return digest[:SEED_BYTES], digest[SEED_BYTES:]


def centred_binomial(eta: int) -> tuple[Ints, Floats]:
    """Return the values and probabilities of the ones in ``eta`` random bits less those in ``eta`` others.

    >>> centred_binomial(1)
    (array([-1,  0,  1]), array([0.25, 0.5 , 0.25]))
    """
    values = np.arange(-eta, eta + 1)
    probabilities = np.array([math.comb(2 * eta, k) / 4**eta for k in range(2 * eta + 1)])
    return values, probabilities


def centred_binomial_urn(eta: int) -> Ints:
    """Return such a value for every combination of the random bits, so that all entries are equally likely.

    >>> centred_binomial_urn(1)
    array([-1,  0,  0,  1])
    """
    return np.repeat(np.arange(-eta, eta + 1), [math.comb(2 * eta, k) for k in range(2 * eta + 1)])


def draw_centred_binomial(random_words: Ints, eta: int) -> Ints:
    """Return one such value for each unsigned word, from the low ``eta`` bits of each of its halves."""
    half_width = 4 * random_words.itemsize
    low_mask = (1 << eta) - 1
    high_mask = low_mask << half_width
    plus = np.bitwise_count(random_words & low_mask).view(np.int8)
    minus = np.bitwise_count(random_words & high_mask).view(np.int8)
    return plus - minus


def require_length(name: str, data: bytes, length: int) -> None:
    """Raise a ValueError that names the data, unless it has this many bytes."""
    if len(data) != length:
        raise ValueError(f"the {name} has {len(data)} bytes, but this parameter set needs {length}")


def split_kem_secret_key(secret_key: bytes, pke_key_bytes: int) -> tuple[bytes, bytes, bytes, bytes]:
    """Split a KEM's secret key into the inner secret key, the public key, its hash, and the seed z."""
    pke_secret_key = secret_key[:pke_key_bytes]
    public_key = secret_key[pke_key_bytes : -2 * SEED_BYTES]
    public_key_hash = secret_key[-2 * SEED_BYTES : -SEED_BYTES]
    z = secret_key[-SEED_BYTES:]
    return pke_secret_key, public_key, public_key_hash, z
