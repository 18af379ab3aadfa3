"""SABER as submitted to round 3 of NIST's competition. For simulation only: it is not constant-time."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from device_models._arrays import Ints
from saber_link._polynomials import inner_product, pack, unpack
from saber_link._scheme import Operands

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
    return ((values + H1) % Q) >> (Q_BITS - P_BITS)


def _require_length(name: str, data: bytes, length: int) -> None:
    if len(data) != length:
        raise ValueError(f"the {name} has {len(data)} bytes, but this parameter set needs {length}")


@dataclass(frozen=True)
class Saber:
    """One parameter set: the specification's l, mu and epsilon_T."""

    rank: int
    mu: int
    t_bits: int
    message_bytes = N // 8

    @property
    def operands(self) -> Operands:
        return Operands(degree=N, rank=self.rank, modulus=P, key_bound=self.mu // 2)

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

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """Saber.PKE.KeyGen: a public and a secret key from two 32-byte seeds."""
        _require_length("matrix seed", matrix_seed, SEED_BYTES)
        _require_length("secret seed", secret_seed, SEED_BYTES)
        rho = _xof(matrix_seed, SEED_BYTES)
        secret = self._gen_secret(secret_seed)
        b = _round_to_p(inner_product(self._gen_matrix(rho).swapaxes(0, 1), secret))
        return pack(b, P_BITS) + rho, pack(secret, Q_BITS)

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Saber.PKE.Enc of a 32-byte message, with 32 bytes of randomness."""
        _require_length("public key", public_key, self._vector_bytes(P_BITS) + SEED_BYTES)
        _require_length("message", message, self.message_bytes)
        _require_length("randomness", coins, SEED_BYTES)
        b = unpack(public_key[:-SEED_BYTES], P_BITS).reshape(self.rank, N)
        secret = self._gen_secret(coins)
        b_prime = _round_to_p(inner_product(self._gen_matrix(public_key[-SEED_BYTES:]), secret))
        c = (inner_product(b, secret) + H1 - (P // 2) * unpack(message, 1)) % P
        return pack(b_prime, P_BITS) + pack(c >> (P_BITS - self.t_bits), self.t_bits)

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Saber.PKE.Dec, in exact arithmetic."""
        product = inner_product(self.input_operand(ciphertext), self.key_operand(secret_key))
        return self.decode(ciphertext, product)

    def key_operand(self, secret_key: bytes) -> Ints:
        _require_length("secret key", secret_key, self._vector_bytes(Q_BITS))
        return (unpack(secret_key, Q_BITS).reshape(self.rank, N) + Q // 2) % Q - Q // 2

    def input_operand(self, ciphertext: bytes) -> Ints:
        _require_length("ciphertext", ciphertext, self._vector_bytes(P_BITS) + N * self.t_bits // 8)
        return unpack(ciphertext[: self._vector_bytes(P_BITS)], P_BITS).reshape(self.rank, N)

    def decode(self, ciphertext: bytes, product: Ints) -> bytes:
        c = unpack(ciphertext[self._vector_bytes(P_BITS) :], self.t_bits)
        h2 = P // 4 - (P >> (self.t_bits + 1)) + H1
        return pack(((product + h2 - (c << (P_BITS - self.t_bits))) % P) >> (P_BITS - 1), 1)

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
        _require_length("secret key", secret_key, split + self._vector_bytes(P_BITS) + 3 * SEED_BYTES)
        public_key = secret_key[split : -2 * SEED_BYTES]
        public_hash, z = secret_key[-2 * SEED_BYTES : -SEED_BYTES], secret_key[-SEED_BYTES:]
        message = self.decrypt(secret_key[:split], ciphertext)
        key, coins = _hash_g(message + public_hash)
        genuine = self.encrypt(public_key, message, coins) == ciphertext
        return _hash_h((key if genuine else z) + _hash_h(ciphertext))
