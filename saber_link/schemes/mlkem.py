"""ML-KEM as FIPS 203 has it. For simulation only: it is not constant-time.

Keys are stored as the standard's transforms, but every product is made in the coefficient domain.
"""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.modular_pmf import centred, convolve, convolve_power, wrap_pmf
from saber_link.numerics.polynomials import inner_product, pack, require_length, unpack
from saber_link.numerics.random_streams import Seeds, derive, words
from saber_link.schemes.protocol import Ciphertexts, Encryptions, Keys, OwnNoise, Pass

N, Q, Q_BITS = 256, 3329, 12
SEED_BYTES = 32
_HALF, _ROOT, _ETA_2 = (Q + 1) // 2, 17, 2


def _hash_h(data: bytes) -> bytes:
    return hashlib.sha3_256(data).digest()


def _hash_g(data: bytes) -> tuple[bytes, bytes]:
    digest = hashlib.sha3_512(data).digest()
    return digest[:SEED_BYTES], digest[SEED_BYTES:]


@cache
def _transforms() -> tuple[Ints, Ints]:
    """Algorithms 9 and 10 as matrices. Each acts alike on the even and on the odd coefficients."""
    exponents = [2 * int(f"{i:07b}"[::-1], 2) + 1 for i in range(N // 2)]
    powers, places = np.array([pow(_ROOT, e, Q) for e in range(N)]), np.outer(exponents, range(N // 2))
    return powers[places % N], powers[-places.T % N] * pow(N // 2, -1, Q) % Q


def _ntt(polynomials: Ints, inverse: bool = False) -> Ints:
    pairs = polynomials.reshape(*polynomials.shape[:-1], N // 2, 2)
    return (_transforms()[inverse] @ pairs % Q).reshape(polynomials.shape)


def _sample_ntt(seed: bytes) -> Ints:
    """Algorithm 7. So long a stream falls short less than once in 2**260."""
    candidates = unpack(hashlib.shake_128(seed).digest(840), Q_BITS)
    return candidates[candidates < Q][:N]


def _sample_cbd(seed: bytes, nonces: range, eta: int) -> Ints:
    """Algorithm 8, on the PRF's output for each nonce."""
    stream = b"".join(hashlib.shake_256(seed + bytes([nonce])).digest(64 * eta) for nonce in nonces)
    return unpack(stream, 1).reshape(len(nonces), N, 2, eta).sum(axis=-1) @ np.array([1, -1])


def _draw_cbd(seeds: Seeds, count: int, eta: int) -> Ints:
    drawn, half = words(seeds, count * N // 8).view(np.uint8), (1 << eta) - 1
    plus, minus = (np.bitwise_count(drawn & mask).view(np.int8) for mask in (half, half << 4))
    return (plus - minus).reshape(-1, count, N)


def _compress(values: Ints, width: int | Ints) -> Ints:
    return ((values % Q << width) + Q // 2) // Q % (1 << width)


def _decompress(values: Ints, width: int | Ints) -> Ints:
    return (Q * values + (1 << width - 1)) >> width


def _binomial(eta: int) -> tuple[Ints, Floats]:
    return np.arange(-eta, eta + 1), np.array([math.comb(2 * eta, k) / 4**eta for k in range(2 * eta + 1)])


def _rounding(width: int) -> Floats:
    values = np.arange(Q)
    return wrap_pmf(_decompress(_compress(values, width), width) - values, np.full(Q, 1 / Q), Q)


@cache
def _own_noise(terms: int, eta: int, u_bits: int, v_bits: int) -> OwnNoise:
    """Of e * y - s * (e1 + u's rounding) + e2 + v's rounding, with all taken as independent."""
    (secrets, chances), small = _binomial(eta), wrap_pmf(*_binomial(_ETA_2), Q)
    errors, values = (
        (wrap_pmf(secrets, chances, Q), convolve(small, _rounding(u_bits))),
        centred(np.arange(Q), Q),
    )
    products = (
        wrap_pmf(np.outer(secrets, values).ravel(), np.outer(chances, own).ravel(), Q) for own in errors
    )
    phases = np.roll(
        convolve(convolve_power(convolve(*products), terms), convolve(small, _rounding(v_bits))), Q // 4
    )
    phases[_HALF - 1] /= 2  # A bit that is 1 has one right phase fewer.
    phases[_HALF] += phases[_HALF - 1]
    # A key's share of the variance goes with the squares of its e and its s.
    shares, kurtosis = np.array([own @ values**2 for own in errors]), 3 - 1 / eta
    spread = math.sqrt((kurtosis - 1) / terms) * np.linalg.norm(shares) / shares.sum()
    return OwnNoise.of_independent_bits(phases, N, float(spread))


@dataclass(frozen=True)
class MlKem:
    """One parameter set: the standard's k, eta_1, d_u and d_v."""

    rank: int
    eta: int
    u_bits: int
    v_bits: int
    message_bytes = N // 8
    is_kem = True

    @property
    def operands(self) -> Operands:
        return Operands(degree=N, rank=self.rank, modulus=Q, key_bound=self.eta, slack=Q // 16)

    @property
    def encryption_operands(self) -> Operands:
        return Operands(degree=N, rank=self.rank, modulus=Q, key_bound=self.eta)

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The matrix's columns give u, which the receiver multiplies by its secret. Then t gives v."""
        gains = tuple(
            (int(s), N * float(chance)) for s, chance in zip(*_binomial(self.eta), strict=True) if s
        )
        steps = [round(Q / 2**width) for width in (self.u_bits, self.v_bits)]
        return Pass(self.rank, 0, steps[0], gains), Pass(1, 0, steps[1], ((1, 1),))

    @property
    def _widths(self) -> Ints:
        return np.array([self.u_bits] * self.rank + [self.v_bits])[:, None]

    def _vector_bytes(self, width: int) -> int:
        return self.rank * N * width // 8

    def _matrix(self, seed: bytes) -> Ints:
        places = np.ndindex(self.rank, self.rank)
        transforms = np.array([_sample_ntt(seed + bytes([j, i])) for i, j in places])
        return _ntt(transforms, inverse=True).reshape(self.rank, self.rank, N)

    def _vector(self, data: bytes) -> Ints:
        return _ntt(unpack(data, Q_BITS).reshape(self.rank, N), inverse=True)

    def _encrypt(self, matrices: Ints, t: Ints, y: Ints, errors: Ints, messages: Ints | Bools) -> Encryptions:
        operands = np.concatenate([matrices.swapaxes(1, 2), t[:, None]], axis=1).astype(np.int16)
        sums = inner_product(operands, y[:, None]) + errors
        sums[:, -1] += _HALF * messages
        return Encryptions(y, operands, sums % Q)

    def _parts(self, ciphertext: bytes) -> Ints:
        split = self._vector_bytes(self.u_bits)
        require_length("ciphertext", ciphertext, split + N * self.v_bits // 8)
        parts = unpack(ciphertext[:split], self.u_bits), unpack(ciphertext[split:], self.v_bits)
        return np.concatenate(parts).reshape(-1, N)

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """K-PKE.KeyGen (Algorithm 13) after its first line: a public and a secret key from rho and sigma."""
        require_length("matrix seed", matrix_seed, SEED_BYTES)
        require_length("secret seed", secret_seed, SEED_BYTES)
        s, e = np.split(_sample_cbd(secret_seed, range(2 * self.rank), self.eta), 2)
        t = inner_product(self._matrix(matrix_seed), s) + e
        return pack(_ntt(t), Q_BITS) + matrix_seed, pack(_ntt(s), Q_BITS)

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """K-PKE.Encrypt (Algorithm 14) of a 32-byte message, with 32 bytes of randomness."""
        require_length("public key", public_key, self._vector_bytes(Q_BITS) + SEED_BYTES)
        require_length("message", message, self.message_bytes)
        require_length("randomness", coins, SEED_BYTES)
        public = self._matrix(public_key[-SEED_BYTES:]), self._vector(public_key[:-SEED_BYTES])
        y = _sample_cbd(coins, range(self.rank), self.eta)
        errors = _sample_cbd(coins, range(self.rank, 2 * self.rank + 1), _ETA_2)
        (parts,) = self.rounded(
            self._encrypt(*(p[None] for p in (*public, y, errors, unpack(message, 1)))).sums
        )
        return pack(parts[:-1], self.u_bits) + pack(parts[-1], self.v_bits)

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """K-PKE.Decrypt (Algorithm 15), in exact arithmetic."""
        keys = Keys(self.key_operand(secret_key)[None], ())
        return pack(self.receive(keys, self._parts(ciphertext)[None]) // _HALF, 1)

    def key_operand(self, secret_key: bytes) -> Ints:
        """The secret with its sign turned, since its product is subtracted."""
        require_length("secret key", secret_key, self._vector_bytes(Q_BITS))
        return centred(-self._vector(secret_key), Q)

    def input_operand(self, ciphertext: bytes) -> Ints:
        return _decompress(self._parts(ciphertext)[:-1], self.u_bits)

    def draw_keys(self, seeds: Seeds) -> Keys:
        s, e = np.split(_draw_cbd(derive(seeds, 0), 2 * self.rank, self.eta), 2, axis=1)
        uniform = words(seeds, self.rank**2 * N // 2).view(np.uint32) % Q
        matrices = uniform.astype(np.int16).reshape(-1, self.rank, self.rank, N)
        return Keys(-s, (matrices, ((inner_product(matrices, s[:, None]) + e) % Q).astype(np.int16)))

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        y, errors = _draw_cbd(seeds, self.rank, self.eta), _draw_cbd(derive(seeds, 0), self.rank + 1, _ETA_2)
        return self._encrypt(keys.public[0], keys.public[1], y, errors, messages)

    def draw_ciphertexts(self, keys: Keys, messages: Bools, seeds: Seeds) -> Ciphertexts:
        parts = self.rounded(self.draw_encryptions(keys, messages, seeds).sums)
        return Ciphertexts(
            _decompress(parts[:, :-1], self.u_bits).astype(np.int16), self.receive(keys, parts)
        )

    def rounded(self, sums: Ints) -> Ints:
        return _compress(sums, self._widths)

    def receive(self, keys: Keys, parts: Ints) -> Ints:
        values = _decompress(parts, self._widths)
        return ((inner_product(values[:, :-1], keys.operands) + values[:, -1] + Q // 4) % Q).astype(np.uint16)

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        return (_own_noise(self.rank * N, self.eta, self.u_bits, self.v_bits),)

    def keypair(self, random_bytes: Callable[[int], bytes] = os.urandom) -> tuple[bytes, bytes]:
        """ML-KEM.KeyGen (Algorithms 19 and 16): an encapsulation and a decapsulation key."""
        public_key, secret = self.generate_keys(*_hash_g(random_bytes(SEED_BYTES) + bytes([self.rank])))
        return public_key, secret + public_key + _hash_h(public_key) + random_bytes(SEED_BYTES)

    def encapsulate(
        self, public_key: bytes, random_bytes: Callable[[int], bytes] = os.urandom
    ) -> tuple[bytes, bytes]:
        """ML-KEM.Encaps (Algorithms 20 and 17): a ciphertext and the shared secret."""
        require_length("public key", public_key, self._vector_bytes(Q_BITS) + SEED_BYTES)
        if unpack(public_key[:-SEED_BYTES], Q_BITS).max() >= Q:
            raise ValueError(f"the public key has a coefficient that is not below {Q}")
        message = random_bytes(SEED_BYTES)
        key, coins = _hash_g(message + _hash_h(public_key))
        return self.encrypt(public_key, message, coins), key

    def decapsulate(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """ML-KEM.Decaps (Algorithms 21 and 18): the shared secret, or an unrelated one if c was altered."""
        split = self._vector_bytes(Q_BITS)
        require_length("secret key", secret_key, 2 * split + 3 * SEED_BYTES)
        public_key = secret_key[split : -2 * SEED_BYTES]
        public_hash, z = secret_key[-2 * SEED_BYTES : -SEED_BYTES], secret_key[-SEED_BYTES:]
        if _hash_h(public_key) != public_hash:
            raise ValueError("the secret key is damaged: its hash is not that of its public key")
        message = self.decrypt(secret_key[:split], ciphertext)
        key, coins = _hash_g(message + public_hash)
        genuine = self.encrypt(public_key, message, coins) == ciphertext
        return key if genuine else hashlib.shake_256(z + ciphertext).digest(SEED_BYTES)
