"""Ring-Binary-LWE encryption, with the decoder's offset. For simulation only, and it has no KEM.

It has no standard bytes. Here a coefficient is a byte, a public key is a and p, and a ciphertext c1 and c2.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.polynomials import pack, require_length, unpack, wrapping_product
from saber_link.numerics.random_streams import Seeds, derive, words
from saber_link.schemes.protocol import Ciphertexts, Encryptions, Keys, OwnNoise, Pass
from saber_link.schemes.rblwe_noise import Q, binary_noise, offsets

Q_BITS = 8
SEED_BYTES = 32


@dataclass(frozen=True)
class Rblwe:
    degree: int
    is_kem = False

    @property
    def message_bytes(self) -> int:
        return self.degree // 8

    @property
    def operands(self) -> Operands:
        return Operands(degree=self.degree, rank=1, modulus=Q, key_bound=1, slack=Q // 64)

    @property
    def encryption_operands(self) -> Operands:
        return Operands(degree=self.degree, rank=1, modulus=Q, key_bound=1)

    @property
    def passes(self) -> tuple[Pass, ...]:
        """a gives c1, which the receiver multiplies by its secret. Then p gives c2."""
        return Pass(1, 0, 1, ((1, self.degree / 4), (-1, self.degree / 4))), Pass(1, 0, 1, ((1, 1),))

    def _hashed_bits(self, name: str, seed: bytes, count: int) -> Ints:
        require_length(name, seed, SEED_BYTES)
        return unpack(hashlib.shake_256(seed).digest(count * self.degree // 8), 1).reshape(1, count, -1)

    def _drawn_bits(self, seeds: Seeds, count: int) -> Ints:
        drawn = np.unpackbits(words(seeds, count * self.degree // 64).view(np.uint8), axis=1)
        return drawn.view(np.int8).reshape(-1, count, self.degree)

    def _polynomials(self, name: str, data: bytes) -> Ints:
        require_length(name, data, 2 * self.degree)
        return unpack(data, Q_BITS).reshape(1, 2, -1)

    def _keys(self, a: Ints, r: Ints) -> Keys:
        p = (r[:, :1] - wrapping_product(a[:, None], r[:, 1:])) % Q
        return Keys(r[:, 1:], (np.concatenate([a, p], axis=1).astype(np.int16),))

    def _encrypt(self, public: Ints, e: Ints, messages: Ints | Bools) -> Encryptions:
        sums = wrapping_product(public[:, :, None], e[:, :1]).astype(np.int64) + e[:, 1:]
        sums[:, 1] += Q // 2 * messages
        return Encryptions(e[:, :1], public[:, :, None], sums % Q)

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """A public and a secret key from two 32-byte seeds."""
        a = (1 << np.arange(Q_BITS)) @ self._hashed_bits("matrix seed", matrix_seed, Q_BITS)
        keys = self._keys(a[None], self._hashed_bits("secret seed", secret_seed, 2))
        return pack(keys.public[0], Q_BITS), pack(keys.operands, 1)

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Of a message with a bit for each coefficient, with 32 bytes of randomness."""
        require_length("message", message, self.message_bytes)
        public, e = self._polynomials("public key", public_key), self._hashed_bits("randomness", coins, 3)
        return pack(self._encrypt(public, e, unpack(message, 1)).sums, Q_BITS)

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """In exact arithmetic."""
        keys = Keys(self.key_operand(secret_key)[None], ())
        return pack(self.receive(keys, self._polynomials("ciphertext", ciphertext)) >> Q_BITS - 1, 1)

    def key_operand(self, secret_key: bytes) -> Ints:
        require_length("secret key", secret_key, self.degree // 8)
        return unpack(secret_key, 1)[None]

    def input_operand(self, ciphertext: bytes) -> Ints:
        return self._polynomials("ciphertext", ciphertext)[0, :1]

    def draw_keys(self, seeds: Seeds) -> Keys:
        a = words(derive(seeds, 0), self.degree // 8).view(np.uint8)
        return self._keys(a[:, None], self._drawn_bits(seeds, 2))

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        return self._encrypt(keys.public[0], self._drawn_bits(seeds, 3), messages)

    def draw_ciphertexts(self, keys: Keys, messages: Bools, seeds: Seeds) -> Ciphertexts:
        parts = self.draw_encryptions(keys, messages, seeds).sums
        return Ciphertexts(parts[:, :1].astype(np.int16), self.receive(keys, parts))

    def rounded(self, sums: Ints) -> Ints:
        return sums

    def receive(self, keys: Keys, parts: Ints) -> Ints:
        d = wrapping_product(parts[:, None, :1], keys.operands)[:, 0] + parts[:, 1]
        return ((d - offsets(self.degree) + Q // 4) % Q).astype(np.uint16)

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        return binary_noise(self.degree, resends)
