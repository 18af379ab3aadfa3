"""Implements SABER as submitted to round 3 of NIST's competition. For simulation only: not constant-time.

Variables have the specification's names. The public key is a matrix a and a vector b, and the secret key is
s. An encryption draws s', and its ciphertext is a vector b' and a polynomial c. Vectors of polynomials have
shape (rank, N), and in a batch they have one more axis in front.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.polynomials import pack, unpack, wrapping_product
from saber_link.numerics.random_streams import Seeds, words
from saber_link.schemes.decryption_terms import DecryptionTerms
from saber_link.schemes.primitives import (
    SEED_BYTES,
    centred_binomial,
    centred_binomial_urn,
    draw_centred_binomial,
    hash_g,
    hash_h,
    require_length,
    split_kem_secret_key,
)
from saber_link.schemes.protocol import DrawnInputs, Encryptions, Keys, OwnNoise, Pass
from saber_link.schemes.saber_noise import rounding_noise

N = 256
"""A polynomial has this many coefficients."""
Q_BITS = 13
P_BITS = 10
Q = 1 << Q_BITS
"""This is the modulus of the matrix. Reducing by it, or by P, is a mask."""
P = 1 << P_BITS
"""This is the modulus to which b and b' are rounded, and in which a decryption works."""
H1 = Q // (2 * P)
"""Adding this before a shift from Q to P makes the shift round to the nearest."""


def _xof(seed: bytes, length: int) -> bytes:
    """Return ``length`` bytes of the extendable-output function, which is SHAKE-128."""
    return hashlib.shake_128(seed).digest(length)


def _draw_uniform(seeds: Seeds, count: int) -> Ints:
    """Draw polynomials with uniform 16-bit coefficients, four from a word, shape (seeds, count, N)."""
    return words(seeds, count * N // 4).view(np.uint16).reshape(-1, count, N)


def _rounded_product(a: Ints, s: Ints) -> Ints:
    """Return each matrix of a batch times its vector, rounded from modulus Q to P."""
    product = (wrapping_product(a, s) + H1) & (Q - 1)
    return product >> (Q_BITS - P_BITS)


def _public_vectors(a: Ints, s: Ints) -> Ints:
    """Return b for each of a batch of matrices and secrets. Key generation uses the transpose."""
    a_transposed = a.swapaxes(1, 2)
    return _rounded_product(a_transposed, s)


def _inner_products(left: Ints, right: Ints) -> Ints:
    """Return the inner product of each pair of vectors in a batch, modulo 2**16, shape (batch, N)."""
    one_row_matrices = left[:, None]
    return wrapping_product(one_row_matrices, right)[:, 0]


@dataclass(frozen=True)
class Saber:
    """One parameter set of SABER. It is a `Scheme`, whose docstrings describe the crossbar's methods."""

    rank: int
    """The specification's l, the number of polynomials in a vector."""
    mu: int
    """The number of random bits in a coefficient of a secret, which lies within ±mu / 2."""
    t_bits: int
    """The specification's epsilon_T, the width of a coefficient of c."""

    message_bytes = N // 8
    is_kem = True

    # The key encapsulation mechanism.

    def keypair(self, random_bytes: Callable[[int], bytes] = os.urandom) -> tuple[bytes, bytes]:
        """Return a public and a secret key (Saber.KEM.KeyGen)."""
        matrix_seed = random_bytes(SEED_BYTES)
        secret_seed = random_bytes(SEED_BYTES)
        public_key, pke_secret_key = self.generate_keys(matrix_seed, secret_seed)
        z = random_bytes(SEED_BYTES)
        secret_key = pke_secret_key + public_key + hash_h(public_key) + z
        return public_key, secret_key

    def encapsulate(
        self, public_key: bytes, random_bytes: Callable[[int], bytes] = os.urandom
    ) -> tuple[bytes, bytes]:
        """Return a ciphertext and the shared secret (Saber.KEM.Encaps)."""
        m = hash_h(random_bytes(SEED_BYTES))
        k_hat, r = hash_g(m + hash_h(public_key))
        ciphertext = self.encrypt(public_key, m, r)
        shared_secret = hash_h(k_hat + hash_h(ciphertext))
        return ciphertext, shared_secret

    def decapsulate(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Return the shared secret, or an unrelated one if the ciphertext was altered (Saber.KEM.Decaps)."""
        pke_key_bytes = self._vector_bytes(Q_BITS)
        require_length("secret key", secret_key, pke_key_bytes + self._public_key_bytes + 2 * SEED_BYTES)
        pke_secret_key, public_key, public_key_hash, z = split_kem_secret_key(secret_key, pke_key_bytes)

        m = self.decrypt(pke_secret_key, ciphertext)
        k_hat, r = hash_g(m + public_key_hash)
        if self.encrypt(public_key, m, r) != ciphertext:
            return hash_h(z + hash_h(ciphertext))
        return hash_h(k_hat + hash_h(ciphertext))

    # The public-key encryption inside it.

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """Return a public and a secret key from two 32-byte seeds (Saber.PKE.KeyGen)."""
        require_length("matrix seed", matrix_seed, SEED_BYTES)
        require_length("secret seed", secret_seed, SEED_BYTES)
        seed_a = _xof(matrix_seed, SEED_BYTES)
        a = self._gen_matrix(seed_a)
        s = self._gen_secret(secret_seed)
        b = _public_vectors(a[None], s[None])
        return pack(b, P_BITS) + seed_a, pack(s, Q_BITS)

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Return the ciphertext of a 32-byte message, with 32 bytes of randomness (Saber.PKE.Enc)."""
        require_length("public key", public_key, self._public_key_bytes)
        require_length("message", message, self.message_bytes)
        require_length("randomness", coins, SEED_BYTES)
        b = self._unpack_vector(public_key[:-SEED_BYTES], P_BITS)
        a = self._gen_matrix(public_key[-SEED_BYTES:])
        s_prime = self._gen_secret(coins)
        m = unpack(message, 1)
        b_prime, c = self._encrypt_batch(a[None], b[None], s_prime[None], m[None])
        return pack(b_prime, P_BITS) + pack(c, self.t_bits)

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Return the message, in exact arithmetic (Saber.PKE.Dec)."""
        b_prime = self.input_operand(ciphertext)
        c = unpack(ciphertext[self._vector_bytes(P_BITS) :], self.t_bits)
        s = self.key_operand(secret_key)
        phases = self._decrypt_batch(b_prime[None], c[None], s[None])
        m = phases >> (P_BITS - 1)
        return pack(m, 1)

    def _encrypt_batch(self, a: Ints, b: Ints, s_prime: Ints, m: Ints | Bools) -> tuple[Ints, Ints]:
        """Return b' and c for each of a batch of messages."""
        b_prime = _rounded_product(a, s_prime)
        v_prime = _inner_products(b, s_prime)
        encoded_m = m.astype(np.uint16) << (P_BITS - 1)
        c = ((v_prime + H1 - encoded_m) & (P - 1)) >> (P_BITS - self.t_bits)
        return b_prime, c

    def _decrypt_batch(self, b_prime: Ints, c: Ints, s: Ints) -> Ints:
        """Return the phases of a batch of ciphertexts, whose top bits are the messages."""
        h2 = P // 4 - (P >> (self.t_bits + 1)) + H1
        v = _inner_products(b_prime, s)
        scaled_c = c << (P_BITS - self.t_bits)
        return (v + h2 - scaled_c) & (P - 1)

    def _gen_matrix(self, seed: bytes) -> Ints:
        """Return the uniform matrix of a seed, shape (rank, rank, N) (GenMatrix)."""
        stream = _xof(seed, self.rank * self._vector_bytes(Q_BITS))
        return unpack(stream, Q_BITS).reshape(self.rank, self.rank, N)

    def _gen_secret(self, seed: bytes) -> Ints:
        """Return the centred binomial vector of a seed (GenSecret)."""
        stream = _xof(seed, self._vector_bytes(self.mu))
        bits = unpack(stream, 1).reshape(self.rank, N, 2, self.mu // 2)
        hamming_weights = bits.sum(axis=-1)
        return hamming_weights[..., 0] - hamming_weights[..., 1]

    def _vector_bytes(self, width: int) -> int:
        """Return the length of a packed vector whose coefficients have ``width`` bits."""
        return self.rank * N * width // 8

    def _unpack_vector(self, data: bytes, width: int) -> Ints:
        return unpack(data, width).reshape(self.rank, N)

    @property
    def _public_key_bytes(self) -> int:
        return self._vector_bytes(P_BITS) + SEED_BYTES

    # Decryption on a crossbar.

    @property
    def operands(self) -> Operands:
        """The sizes of a decryption's product of b' and s."""
        return Operands(degree=N, rank=self.rank, modulus=P, key_bound=self.mu // 2, slack=P // 16)

    def key_operand(self, secret_key: bytes) -> Ints:
        """Return s, with signed coefficients."""
        require_length("secret key", secret_key, self._vector_bytes(Q_BITS))
        s = self._unpack_vector(secret_key, Q_BITS)
        return (s + Q // 2) % Q - Q // 2

    def input_operand(self, ciphertext: bytes) -> Ints:
        """Return b'."""
        b_prime_bytes = self._vector_bytes(P_BITS)
        require_length("ciphertext", ciphertext, b_prime_bytes + N * self.t_bits // 8)
        return self._unpack_vector(ciphertext[:b_prime_bytes], P_BITS)

    def draw_keys(self, seeds: Seeds) -> Keys:
        """Draw s for each seed, with a and b as its public key."""
        uniform = _draw_uniform(seeds, self.rank + self.rank**2)
        s = draw_centred_binomial(uniform[:, : self.rank], self.mu // 2)
        # The three bits above Q drop out of every product, so they are not masked.
        a = uniform[:, self.rank :].reshape(-1, self.rank, self.rank, N)
        b = _public_vectors(a, s)
        return Keys(s, public=(a, b))

    def draw_inputs(self, keys: Keys, messages: Bools, seeds: Seeds) -> DrawnInputs:
        """Encrypt each message to its key, and return b' with the phases of an exact decryption."""
        a, b = keys.public
        s_prime = self._draw_secrets(seeds)
        b_prime, c = self._encrypt_batch(a, b, s_prime, messages)
        phases = self._decrypt_batch(b_prime, c, keys.operands)
        return DrawnInputs(b_prime.view(np.int16), phases)

    def _draw_secrets(self, seeds: Seeds) -> Ints:
        return draw_centred_binomial(_draw_uniform(seeds, self.rank), self.mu // 2)

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        """Return the noise of the scheme's roundings, which is the same for every kind of trial."""
        return (rounding_noise(degree=N, rank=self.rank, mu=self.mu, q=Q, p=P, t=1 << self.t_bits),)

    @property
    def decryption_terms(self) -> DecryptionTerms:
        """Each secret meets the errors of rounding the other side's vector from Q to P."""
        secrets = centred_binomial_urn(self.mu // 2)
        rounding_errors = H1 - np.arange(Q // P)
        c_step = P >> self.t_bits
        return DecryptionTerms(
            key=secrets,
            key_error=-rounding_errors,
            operand=np.arange(P),
            operand_error=rounding_errors,
            ephemeral=secrets,
            last_error=np.arange(c_step) - c_step // 2,
            centres=np.full(N, P // 4),
            divisor=Q // P,
        )

    # Encryption on a crossbar.

    @property
    def encryption_operands(self) -> Operands:
        """The sizes of the product of s' with a row of a, or with b scaled up to modulus Q."""
        return Operands(degree=N, rank=self.rank, modulus=Q, key_bound=self.mu // 2)

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The matrix's rows give b', which the receiver multiplies by its secret. Then b gives c."""
        values, probabilities = centred_binomial(self.mu // 2)
        secret_gains = tuple(
            (value * P / Q, N * probability)
            for value, probability in zip(values.tolist(), probabilities.tolist(), strict=True)
            if value != 0
        )
        b_prime_pass = Pass(products=self.rank, first_cycle=0, step=Q // P, gains=secret_gains)
        c_pass = Pass(products=1, first_cycle=Q_BITS - P_BITS, step=Q >> self.t_bits, gains=((-P / Q, 1),))
        return b_prime_pass, c_pass

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        """Draw s' for each key. So that all products share modulus Q, that for c is scaled by Q / P."""
        a, b = keys.public
        s_prime = self._draw_secrets(seeds)
        scale = Q // P
        operands = np.concatenate([a % Q, scale * b[:, None]], axis=1).astype(np.int16)
        sums = wrapping_product(operands, s_prime).astype(np.int64)
        sums[:, :-1] += H1
        sums[:, -1] += scale * H1 - Q // 2 * messages
        return Encryptions(s_prime, operands, sums % Q)

    def round_to_ciphertexts(self, sums: Ints) -> Ints:
        """Return the polynomials of b', followed by c."""
        steps = [Q // P] * self.rank + [Q >> self.t_bits]
        return sums // np.array(steps)[:, None]

    def decrypt_to_phases(self, keys: Keys, ciphertexts: Ints) -> Ints:
        """Return the phases of an exact decryption of b' and c."""
        b_prime = ciphertexts[:, :-1]
        c = ciphertexts[:, -1]
        return self._decrypt_batch(b_prime, c, keys.operands)
