"""Holds ML-KEM's constants and auxiliary algorithms, numbered as in FIPS 203: NTT, sampling, compression."""

import hashlib
from functools import cache

import numpy as np

from device_models.array_types import Ints
from saber_link.numerics.polynomials import unpack

N = 256
"""A polynomial has this many coefficients."""
Q = 3329
"""This prime is the modulus."""
Q_BITS = 12
HALF_Q = (Q + 1) // 2
"""A message's 1 is encoded as this."""
ETA_2 = 2
"""In every parameter set, the coefficients of an encryption's errors lie within this of zero."""

_ZETA = 17
"""This is a primitive 256th root of unity modulo Q."""
_PAIRS = N // 2
"""The NTT transforms the even and the odd coefficients alike, so it works on this many pairs."""
_SAMPLE_NTT_BYTES = 840
"""A stream this long has too few candidates below Q less than once in 2**260."""


def _bit_reverse_7(value: int) -> int:
    return int(f"{value:07b}"[::-1], 2)


@cache
def _ntt_matrices() -> tuple[Ints, Ints]:
    """Return the NTT and its inverse as matrices, each of shape (128, 128)."""
    zeta_powers = np.array([pow(_ZETA, exponent, Q) for exponent in range(N)])
    root_exponents = [2 * _bit_reverse_7(i) + 1 for i in range(_PAIRS)]
    exponents = np.outer(root_exponents, range(_PAIRS))
    forward = zeta_powers[exponents % N]
    inverse = zeta_powers[-exponents.T % N] * pow(_PAIRS, -1, Q) % Q
    return forward, inverse


def _transform(matrix: Ints, polynomials: Ints) -> Ints:
    pairs = polynomials.reshape(*polynomials.shape[:-1], _PAIRS, 2)
    return (matrix @ pairs % Q).reshape(polynomials.shape)


def ntt(polynomials: Ints) -> Ints:
    """Return the number-theoretic transforms of polynomials of shape (..., N) (Algorithm 9)."""
    forward, _ = _ntt_matrices()
    return _transform(forward, polynomials)


def inverse_ntt(transforms: Ints) -> Ints:
    """Return the polynomials that have these transforms of shape (..., N) (Algorithm 10)."""
    _, inverse = _ntt_matrices()
    return _transform(inverse, transforms)


def sample_ntt(seed: bytes) -> Ints:
    """Return the transform of a uniform polynomial, shape (N,) (Algorithm 7)."""
    stream = hashlib.shake_128(seed).digest(_SAMPLE_NTT_BYTES)
    candidates = unpack(stream, Q_BITS)
    return candidates[candidates < Q][:N]


def _prf(eta: int, seed: bytes, nonce: int) -> bytes:
    """Return the pseudorandom function's 2 * eta bits for each coefficient of a polynomial."""
    return hashlib.shake_256(seed + bytes([nonce])).digest(64 * eta)


def sample_cbd(eta: int, seed: bytes, nonces: range) -> Ints:
    """Return a centred binomial polynomial for each nonce, shape (nonces, N) (Algorithm 8, on the PRF)."""
    stream = b"".join(_prf(eta, seed, nonce) for nonce in nonces)
    bits = unpack(stream, 1).reshape(len(nonces), N, 2, eta)
    x = bits[:, :, 0].sum(axis=-1)
    y = bits[:, :, 1].sum(axis=-1)
    return x - y


def compress(values: Ints, width: int | Ints) -> Ints:
    """Return round(values * 2**width / Q), modulo 2**width."""
    scaled = (values % Q) << width
    return (scaled + Q // 2) // Q % (1 << width)


def decompress(values: Ints, width: int | Ints) -> Ints:
    """Return round(values * Q / 2**width)."""
    half_step = 1 << (width - 1)
    return (Q * values + half_step) >> width
