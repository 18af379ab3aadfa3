"""Implements Ring-Binary-LWE encryption, with the decoder's offset. For simulation only, and it has no KEM.

All polynomials are modulo x**degree + 1 and 256. Of them a is uniform, and r1, r2, e1, e2 and e3 are binary::

    public key   a and p = r1 - a r2
    secret key   r2
    ciphertext   c1 = a e1 + e2 and c2 = p e1 + e3 + 128 m
    decryption   d = c1 r2 + c2, which is 128 m plus noise

It has no standard bytes. Here a coefficient is a byte, or a bit in a secret key or a message. A batch of
polynomials has shape (batch, polynomials, degree).
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.polynomials import pack, unpack, wrapping_product
from saber_link.numerics.random_streams import Seeds, derive, words
from saber_link.schemes.decryption_terms import DecryptionTerms
from saber_link.schemes.primitives import SEED_BYTES, require_length
from saber_link.schemes.protocol import DrawnInputs, Encryptions, Keys, OwnNoise, Pass
from saber_link.schemes.rblwe_noise import Q, binary_noise, decoder_offsets

Q_BITS = 8


def _multiply(polynomials: Ints, factor: Ints) -> Ints:
    """Return each item's polynomials times its one factor, of shape (batch, 1, degree), modulo 2**16."""
    one_column_matrices = polynomials[:, :, None]
    return wrapping_product(one_column_matrices, factor)


def _make_keys(a: Ints, r1_and_r2: Ints) -> Keys:
    """Return a batch of secret keys r2, with a and p in one array as their public keys."""
    r1 = r1_and_r2[:, :1]
    r2 = r1_and_r2[:, 1:]
    p = (r1 - _multiply(a, r2)) % Q
    a_and_p = np.concatenate([a, p], axis=1).astype(np.int16)
    return Keys(r2, public=(a_and_p,))


def _encrypt_batch(a_and_p: Ints, errors: Ints, m: Ints | Bools) -> Encryptions:
    """Return a batch of encryptions, whose sums are c1 and c2. ``errors`` holds e1, e2 and e3."""
    e1 = errors[:, :1]
    e2_and_e3 = errors[:, 1:]
    c1_and_c2 = _multiply(a_and_p, e1).astype(np.int64) + e2_and_e3
    c1_and_c2[:, 1] += Q // 2 * m
    return Encryptions(secrets=e1, operands=a_and_p[:, :, None], sums=c1_and_c2 % Q)


@dataclass(frozen=True)
class Rblwe:
    """One size of Ring-Binary-LWE. It is a `Scheme`, whose docstrings describe the crossbar's methods."""

    degree: int
    """The number of coefficients in a polynomial, and of bits in a message."""

    is_kem = False

    @property
    def message_bytes(self) -> int:
        """The length of a message."""
        return self.degree // 8

    # The public-key encryption.

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """Return a public and a secret key from two 32-byte seeds."""
        require_length("matrix seed", matrix_seed, SEED_BYTES)
        require_length("secret seed", secret_seed, SEED_BYTES)
        bits_of_a = self._hash_to_binary(matrix_seed, Q_BITS)
        a = (1 << np.arange(Q_BITS)) @ bits_of_a
        r1_and_r2 = self._hash_to_binary(secret_seed, 2)
        r2, (a_and_p,) = _make_keys(a[None], r1_and_r2)
        return pack(a_and_p, Q_BITS), pack(r2, 1)

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Return the ciphertext of a message with a bit for each coefficient, with 32 bytes of randomness."""
        require_length("message", message, self.message_bytes)
        a_and_p = self._unpack_pair("public key", public_key)
        require_length("randomness", coins, SEED_BYTES)
        errors = self._hash_to_binary(coins, 3)
        m = unpack(message, 1)
        c1_and_c2 = _encrypt_batch(a_and_p, errors, m).sums
        return pack(c1_and_c2, Q_BITS)

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Return the message, in exact arithmetic."""
        r2 = self.key_operand(secret_key)
        c1_and_c2 = self._unpack_pair("ciphertext", ciphertext)
        phases = self.decrypt_to_phases(Keys(r2[None]), c1_and_c2)
        m = phases >> (Q_BITS - 1)
        return pack(m, 1)

    def _hash_to_binary(self, seed: bytes, count: int) -> Ints:
        """Return the binary polynomials of a seed as a batch of one, shape (1, count, degree)."""
        stream = hashlib.shake_256(seed).digest(count * self.degree // 8)
        return unpack(stream, 1).reshape(1, count, self.degree)

    def _unpack_pair(self, name: str, data: bytes) -> Ints:
        """Return the polynomials of a public key or a ciphertext as a batch of one, shape (1, 2, degree)."""
        require_length(name, data, 2 * self.degree)
        return unpack(data, Q_BITS).reshape(1, 2, self.degree)

    # Decryption on a crossbar.

    @property
    def operands(self) -> Operands:
        """The sizes of a decryption's product of c1 and r2."""
        return Operands(degree=self.degree, rank=1, modulus=Q, key_bound=1, slack=Q // 64)

    def key_operand(self, secret_key: bytes) -> Ints:
        """Return r2."""
        require_length("secret key", secret_key, self.degree // 8)
        return unpack(secret_key, 1)[None]

    def input_operand(self, ciphertext: bytes) -> Ints:
        """Return c1."""
        (c1_and_c2,) = self._unpack_pair("ciphertext", ciphertext)
        return c1_and_c2[:1]

    def draw_keys(self, seeds: Seeds) -> Keys:
        """Draw r2 for each seed, with a and p as its public key."""
        a = words(derive(seeds, 0), self.degree // 8).view(np.uint8)
        r1_and_r2 = self._draw_binary(seeds, 2)
        return _make_keys(a[:, None], r1_and_r2)

    def draw_inputs(self, keys: Keys, messages: Bools, seeds: Seeds) -> DrawnInputs:
        """Encrypt each message to its key, and return c1 with the phases of an exact decryption."""
        c1_and_c2 = self.draw_encryptions(keys, messages, seeds).sums
        c1 = c1_and_c2[:, :1]
        return DrawnInputs(c1.astype(np.int16), self.decrypt_to_phases(keys, c1_and_c2))

    def _draw_binary(self, seeds: Seeds, count: int) -> Ints:
        """Draw binary polynomials, shape (seeds, count, degree)."""
        random_bytes = words(seeds, count * self.degree // 64).view(np.uint8)
        bits = np.unpackbits(random_bytes, axis=1).view(np.int8)
        return bits.reshape(-1, count, self.degree)

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        """Return the noise for several kinds of trial, since some keys and ciphertexts are far worse."""
        return binary_noise(self.degree, resends)

    @property
    def decryption_terms(self) -> DecryptionTerms:
        """The noise is r2 e2 + r1 e1 + e3."""
        bits = np.arange(2)
        return DecryptionTerms(
            key=bits,
            key_error=bits,
            operand=np.arange(Q),
            operand_error=bits,
            ephemeral=bits,
            last_error=bits,
            centres=Q // 4 - decoder_offsets(self.degree),
        )

    # Encryption on a crossbar.

    @property
    def encryption_operands(self) -> Operands:
        """The sizes of the product of e1 with a, or with p."""
        return Operands(degree=self.degree, rank=1, modulus=Q, key_bound=1)

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The polynomial a gives c1, which the receiver multiplies by its secret. Then p gives c2."""
        # Half of the secret's coefficients are 1, and half of their terms wrap to -1.
        secret_gains = ((1, self.degree / 4), (-1, self.degree / 4))
        c1_pass = Pass(products=1, first_cycle=0, step=1, gains=secret_gains)
        c2_pass = Pass(products=1, first_cycle=0, step=1, gains=((1, 1),))
        return c1_pass, c2_pass

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        """Draw e1, e2 and e3 for each key."""
        (a_and_p,) = keys.public
        errors = self._draw_binary(seeds, 3)
        return _encrypt_batch(a_and_p, errors, messages)

    def round_to_ciphertexts(self, sums: Ints) -> Ints:
        """Return c1 and c2, which are not rounded."""
        return sums

    def decrypt_to_phases(self, keys: Keys, ciphertexts: Ints) -> Ints:
        """Return d less the noise's mean, raised by Q / 4 so that a 1 lies in the modulus's upper half."""
        c1 = ciphertexts[:, :1]
        c2 = ciphertexts[:, 1]
        r2 = keys.operands
        d = _multiply(c1, r2)[:, 0] + c2
        phases = (d - decoder_offsets(self.degree) + Q // 4) % Q
        return phases.astype(np.uint16)
