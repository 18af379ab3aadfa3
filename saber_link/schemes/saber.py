"""SABER as submitted to round 3 of NIST's competition. For simulation only: it is not constant-time."""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.modular_pmf import convolve, convolve_power, wrap_pmf
from saber_link.numerics.polynomials import pack, require_length, unpack, wrapping_product
from saber_link.numerics.random_streams import Seeds, words
from saber_link.schemes.protocol import Ciphertexts, Encryptions, Keys, OwnNoise, Pass

N = 256
Q_BITS, P_BITS = 13, 10
Q, P = 1 << Q_BITS, 1 << P_BITS
H1 = Q // (2 * P)
SEED_BYTES = 32


def _hash_h(data: bytes) -> bytes:
    return hashlib.sha3_256(data).digest()


def _hash_g(data: bytes) -> tuple[bytes, bytes]:
    digest = hashlib.sha3_512(data).digest()
    return digest[:SEED_BYTES], digest[SEED_BYTES:]


def _xof(seed: bytes, length: int) -> bytes:
    return hashlib.shake_128(seed).digest(length)


def _round_to_p(values: Ints) -> Ints:
    return ((values + H1) & (Q - 1)) >> (Q_BITS - P_BITS)


def _public_vectors(matrices: Ints, secrets: Ints) -> Ints:
    return _round_to_p(wrapping_product(matrices.swapaxes(1, 2), secrets))


def _inner_products(left: Ints, right: Ints) -> Ints:
    return wrapping_product(left[:, None], right)[:, 0]


@cache
def _own_noise(terms: int, mu: int, c_step: int) -> OwnNoise:
    """Each side adds its secret times the other's rounding errors, and both sums agree modulo q / p."""
    secrets, errors = np.arange(-mu // 2, mu // 2 + 1), np.arange(-H1, H1)
    chances = np.array([math.comb(mu, k) / 2**mu for k in range(mu + 1)])
    term = wrap_pmf(np.outer(secrets, errors).ravel(), np.repeat(chances / (2 * H1), 2 * H1), Q)
    by_residue = convolve_power(term, terms).reshape(P, 2 * H1).T
    noise = np.sum([convolve(side, np.roll(side[::-1], 1)) for side in by_residue], axis=0)
    rounding = np.roll(np.arange(P) < c_step, P // 4 - c_step // 2) / c_step
    excess = (
        chances @ secrets**4 / (chances @ secrets**2) ** 2 + np.mean(errors**4) / np.mean(errors**2) ** 2 - 2
    )
    return OwnNoise.of_independent_bits(
        convolve(noise / noise.sum(), rounding), N, math.sqrt(excess / terms) / 2
    )


@dataclass(frozen=True)
class Saber:
    """One parameter set: the specification's l, mu and epsilon_T."""

    rank: int
    mu: int
    t_bits: int
    message_bytes = N // 8
    is_kem = True

    @property
    def operands(self) -> Operands:
        return Operands(degree=N, rank=self.rank, modulus=P, key_bound=self.mu // 2, slack=P // 16)

    @property
    def encryption_operands(self) -> Operands:
        return Operands(degree=N, rank=self.rank, modulus=Q, key_bound=self.mu // 2)

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The matrix's rows give b', which the receiver multiplies by its secret. Then b gives c."""
        secrets = ((k - self.mu // 2, math.comb(self.mu, k) / 2**self.mu) for k in range(self.mu + 1))
        return (
            Pass(
                self.rank, 0, Q // P, tuple((value * P / Q, N * chance) for value, chance in secrets if value)
            ),
            Pass(1, Q_BITS - P_BITS, Q >> self.t_bits, ((-P / Q, 1),)),
        )

    def _vector_bytes(self, width: int) -> int:
        return self.rank * N * width // 8

    def _gen_matrix(self, seed: bytes) -> Ints:
        stream = _xof(seed, self.rank * self._vector_bytes(Q_BITS))
        return unpack(stream, Q_BITS).reshape(self.rank, self.rank, N)

    def _gen_secret(self, seed: bytes) -> Ints:
        bits = unpack(_xof(seed, self._vector_bytes(self.mu)), 1)
        halves = bits.reshape(self.rank, N, 2, self.mu // 2).sum(axis=-1)
        secret: Ints = halves[..., 0] - halves[..., 1]
        return secret

    def _encrypt(self, matrices: Ints, b: Ints, secrets: Ints, messages: Ints | Bools) -> tuple[Ints, Ints]:
        c = (_inner_products(b, secrets) + H1 - (messages.astype(np.uint16) << (P_BITS - 1))) & (P - 1)
        return _round_to_p(wrapping_product(matrices, secrets)), c >> (P_BITS - self.t_bits)

    def _phases(self, b_prime: Ints, c: Ints, secrets: Ints) -> Ints:
        h2 = P // 4 - (P >> (self.t_bits + 1)) + H1
        return (_inner_products(b_prime, secrets) + h2 - (c << (P_BITS - self.t_bits))) & (P - 1)

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """Saber.PKE.KeyGen: a public and a secret key from two 32-byte seeds."""
        require_length("matrix seed", matrix_seed, SEED_BYTES)
        require_length("secret seed", secret_seed, SEED_BYTES)
        rho = _xof(matrix_seed, SEED_BYTES)
        secret = self._gen_secret(secret_seed)
        b = _public_vectors(self._gen_matrix(rho)[None], secret[None])
        return pack(b, P_BITS) + rho, pack(secret, Q_BITS)

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Saber.PKE.Enc of a 32-byte message, with 32 bytes of randomness."""
        require_length("public key", public_key, self._vector_bytes(P_BITS) + SEED_BYTES)
        require_length("message", message, self.message_bytes)
        require_length("randomness", coins, SEED_BYTES)
        b = unpack(public_key[:-SEED_BYTES], P_BITS).reshape(self.rank, N)
        parts = self._gen_matrix(public_key[-SEED_BYTES:]), b, self._gen_secret(coins), unpack(message, 1)
        b_prime, c = self._encrypt(*(part[None] for part in parts))
        return pack(b_prime, P_BITS) + pack(c, self.t_bits)

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Saber.PKE.Dec, in exact arithmetic."""
        b_prime, secret = self.input_operand(ciphertext), self.key_operand(secret_key)
        c = unpack(ciphertext[self._vector_bytes(P_BITS) :], self.t_bits)
        return pack(self._phases(b_prime[None], c[None], secret[None]) >> (P_BITS - 1), 1)

    def key_operand(self, secret_key: bytes) -> Ints:
        require_length("secret key", secret_key, self._vector_bytes(Q_BITS))
        return (unpack(secret_key, Q_BITS).reshape(self.rank, N) + Q // 2) % Q - Q // 2

    def input_operand(self, ciphertext: bytes) -> Ints:
        require_length("ciphertext", ciphertext, self._vector_bytes(P_BITS) + N * self.t_bits // 8)
        return unpack(ciphertext[: self._vector_bytes(P_BITS)], P_BITS).reshape(self.rank, N)

    def _draw_secrets(self, seeds: Seeds, polynomials: int) -> tuple[Ints, Ints]:
        """And that many uniform polynomials for each."""
        size, half = self.rank * N, (1 << self.mu // 2) - 1
        drawn = words(seeds, (size + polynomials * N) // 4).view(np.uint16)
        plus, minus = (np.bitwise_count(drawn[:, :size] & mask).view(np.int8) for mask in (half, half << 8))
        return (plus - minus).reshape(-1, self.rank, N), drawn[:, size:]

    def draw_keys(self, seeds: Seeds) -> Keys:
        secrets, uniform = self._draw_secrets(seeds, self.rank**2)
        matrices = uniform.reshape(-1, self.rank, self.rank, N)
        return Keys(secrets, (matrices, _public_vectors(matrices, secrets)))

    def draw_ciphertexts(self, keys: Keys, messages: Bools, seeds: Seeds) -> Ciphertexts:
        matrices, b = keys.public
        b_prime, c = self._encrypt(matrices, b, self._draw_secrets(seeds, 0)[0], messages)
        return Ciphertexts(b_prime.view(np.int16), self._phases(b_prime, c, keys.operands))

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        (matrices, b), secrets, scale = keys.public, self._draw_secrets(seeds, 0)[0], Q // P
        operands = np.concatenate([matrices % Q, scale * b[:, None]], axis=1).astype(np.int16)
        sums = wrapping_product(operands, secrets).astype(np.int64) + H1
        sums[:, -1] += (scale - 1) * H1 - Q // 2 * messages
        return Encryptions(secrets, operands, sums % Q)

    def rounded(self, sums: Ints) -> Ints:
        return sums // np.array([own.step for own in self.passes for _ in range(own.products)])[:, None]

    def receive(self, keys: Keys, parts: Ints) -> Ints:
        return self._phases(parts[:, :-1], parts[:, -1], keys.operands)

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        return (_own_noise(self.rank * N, self.mu, P >> self.t_bits),)

    def keypair(self, random_bytes: Callable[[int], bytes] = os.urandom) -> tuple[bytes, bytes]:
        """Saber.KEM.KeyGen: a public and a secret key."""
        public_key, secret = self.generate_keys(random_bytes(SEED_BYTES), random_bytes(SEED_BYTES))
        return public_key, secret + public_key + _hash_h(public_key) + random_bytes(SEED_BYTES)

    def encapsulate(
        self, public_key: bytes, random_bytes: Callable[[int], bytes] = os.urandom
    ) -> tuple[bytes, bytes]:
        """Saber.KEM.Encaps: a ciphertext and the shared secret."""
        message = _hash_h(random_bytes(SEED_BYTES))
        key, coins = _hash_g(message + _hash_h(public_key))
        ciphertext = self.encrypt(public_key, message, coins)
        return ciphertext, _hash_h(key + _hash_h(ciphertext))

    def decapsulate(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Saber.KEM.Decaps: the shared secret, or an unrelated one if the ciphertext was altered."""
        split = self._vector_bytes(Q_BITS)
        require_length("secret key", secret_key, split + self._vector_bytes(P_BITS) + 3 * SEED_BYTES)
        public_key = secret_key[split : -2 * SEED_BYTES]
        public_hash, z = secret_key[-2 * SEED_BYTES : -SEED_BYTES], secret_key[-SEED_BYTES:]
        message = self.decrypt(secret_key[:split], ciphertext)
        key, coins = _hash_g(message + public_hash)
        genuine = self.encrypt(public_key, message, coins) == ciphertext
        return _hash_h((key if genuine else z) + _hash_h(ciphertext))
