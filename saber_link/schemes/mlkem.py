"""Implements ML-KEM as FIPS 203 has it. For simulation only: it is not constant-time.

Keys are stored as the standard's transforms, but every product is made in the coefficient domain.

Variables have the standard's names. The public key is a matrix a and a vector t, and the secret key is s. An
encryption draws y, and its ciphertext is a vector u and a polynomial v. Vectors of polynomials have shape
(rank, N), and in a batch they have one more axis in front.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.modular_pmf import centred
from saber_link.numerics.polynomials import inner_product, pack, unpack
from saber_link.numerics.random_streams import Seeds, derive, words
from saber_link.schemes.decryption_terms import DecryptionTerms
from saber_link.schemes.mlkem_auxiliary import (
    ETA_2,
    HALF_Q,
    Q_BITS,
    N,
    Q,
    compress,
    decompress,
    inverse_ntt,
    ntt,
    sample_cbd,
    sample_ntt,
)
from saber_link.schemes.mlkem_noise import decryption_noise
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


def _hash_j(data: bytes) -> bytes:
    """Return the hash that the standard calls J, which is SHAKE-256."""
    return hashlib.shake_256(data).digest(SEED_BYTES)


def _draw_cbd(eta: int, seeds: Seeds, count: int) -> Ints:
    """Draw centred binomial polynomials, a coefficient from each random byte, shape (seeds, count, N)."""
    random_bytes = words(seeds, count * N // 8).view(np.uint8)
    return draw_centred_binomial(random_bytes, eta).reshape(-1, count, N)


def _encrypt_batch(a: Ints, t: Ints, y: Ints, errors: Ints, m: Ints | Bools) -> Encryptions:
    """Return a batch of encryptions, whose sums are u = a^T y + e1 and then v = t y + e2 + mu.

    ``errors`` has the polynomials of e1 and then e2, shape (batch, rank + 1, N).
    """
    a_transposed = a.swapaxes(1, 2)
    operands = np.concatenate([a_transposed, t[:, None]], axis=1).astype(np.int16)
    sums = inner_product(operands, y[:, None]) + errors
    mu = HALF_Q * m
    sums[:, -1] += mu
    return Encryptions(y, operands, sums % Q)


@dataclass(frozen=True)
class MlKem:
    """One parameter set of ML-KEM. It is a `Scheme`, whose docstrings describe the crossbar's methods."""

    rank: int
    """The standard's k, the number of polynomials in a vector."""
    eta: int
    """The standard's eta_1, the largest magnitude of a coefficient of s, e or y."""
    u_bits: int
    """The standard's d_u, the width to which u is compressed."""
    v_bits: int
    """The standard's d_v, the width to which v is compressed."""

    message_bytes = N // 8
    is_kem = True

    # The key encapsulation mechanism.

    def keypair(self, random_bytes: Callable[[int], bytes] = os.urandom) -> tuple[bytes, bytes]:
        """Return an encapsulation and a decapsulation key (ML-KEM.KeyGen, Algorithms 19 and 16)."""
        d = random_bytes(SEED_BYTES)
        rho, sigma = hash_g(d + bytes([self.rank]))
        public_key, pke_secret_key = self.generate_keys(rho, sigma)
        z = random_bytes(SEED_BYTES)
        secret_key = pke_secret_key + public_key + hash_h(public_key) + z
        return public_key, secret_key

    def encapsulate(
        self, public_key: bytes, random_bytes: Callable[[int], bytes] = os.urandom
    ) -> tuple[bytes, bytes]:
        """Return a ciphertext and the shared secret (ML-KEM.Encaps, Algorithms 20 and 17)."""
        require_length("public key", public_key, self._public_key_bytes)
        t_hat = unpack(public_key[:-SEED_BYTES], Q_BITS)
        if t_hat.max() >= Q:
            raise ValueError(f"the public key has a coefficient that is not below {Q}")

        m = random_bytes(SEED_BYTES)
        shared_secret, r = hash_g(m + hash_h(public_key))
        ciphertext = self.encrypt(public_key, m, r)
        return ciphertext, shared_secret

    def decapsulate(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Return the shared secret, or an unrelated one if the ciphertext was altered.

        This is ML-KEM.Decaps, Algorithms 21 and 18.
        """
        pke_key_bytes = self._vector_bytes(Q_BITS)
        require_length("secret key", secret_key, pke_key_bytes + self._public_key_bytes + 2 * SEED_BYTES)
        pke_secret_key, public_key, h, z = split_kem_secret_key(secret_key, pke_key_bytes)
        if hash_h(public_key) != h:
            raise ValueError("the secret key is damaged: its hash is not that of its public key")

        m = self.decrypt(pke_secret_key, ciphertext)
        shared_secret, r = hash_g(m + h)
        if self.encrypt(public_key, m, r) != ciphertext:
            return _hash_j(z + ciphertext)
        return shared_secret

    # The public-key encryption inside it.

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]:
        """Return a public and a secret key from rho and sigma.

        This is K-PKE.KeyGen, Algorithm 13, after its first line.
        """
        require_length("matrix seed", matrix_seed, SEED_BYTES)
        require_length("secret seed", secret_seed, SEED_BYTES)
        k = self.rank
        a = self._expand_matrix(matrix_seed)
        s = sample_cbd(self.eta, secret_seed, nonces=range(k))
        e = sample_cbd(self.eta, secret_seed, nonces=range(k, 2 * k))
        t = inner_product(a, s) + e
        public_key = pack(ntt(t), Q_BITS) + matrix_seed
        secret_key = pack(ntt(s), Q_BITS)
        return public_key, secret_key

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes:
        """Return the ciphertext of a 32-byte message, with 32 bytes of randomness.

        This is K-PKE.Encrypt, Algorithm 14.
        """
        require_length("public key", public_key, self._public_key_bytes)
        require_length("message", message, self.message_bytes)
        require_length("randomness", coins, SEED_BYTES)
        k = self.rank
        t = self._decode_vector(public_key[:-SEED_BYTES])
        rho = public_key[-SEED_BYTES:]
        a = self._expand_matrix(rho)
        y = sample_cbd(self.eta, coins, nonces=range(k))
        e1_and_e2 = sample_cbd(ETA_2, coins, nonces=range(k, 2 * k + 1))
        m = unpack(message, 1)

        (sums,) = _encrypt_batch(a[None], t[None], y[None], e1_and_e2[None], m[None]).sums
        u = sums[:-1]
        v = sums[-1]
        c1 = pack(compress(u, self.u_bits), self.u_bits)
        c2 = pack(compress(v, self.v_bits), self.v_bits)
        return c1 + c2

    def decrypt(self, secret_key: bytes, ciphertext: bytes) -> bytes:
        """Return the message, in exact arithmetic (K-PKE.Decrypt, Algorithm 15)."""
        minus_s = self.key_operand(secret_key)
        compressed = self._unpack_ciphertext(ciphertext)
        phases = self.decrypt_to_phases(Keys(minus_s[None]), compressed[None])
        m = phases // HALF_Q
        return pack(m, 1)

    def _expand_matrix(self, rho: bytes) -> Ints:
        """Return the uniform matrix of a seed in the coefficient domain, shape (rank, rank, N)."""
        a_hat = np.empty((self.rank, self.rank, N), np.int64)
        for i, j in np.ndindex(self.rank, self.rank):
            a_hat[i, j] = sample_ntt(rho + bytes([j, i]))
        return inverse_ntt(a_hat)

    def _decode_vector(self, data: bytes) -> Ints:
        """Return the vector whose transform is packed in these bytes."""
        return inverse_ntt(unpack(data, Q_BITS).reshape(self.rank, N))

    def _unpack_ciphertext(self, ciphertext: bytes) -> Ints:
        """Return the compressed polynomials of u and then v, shape (rank + 1, N)."""
        c1_bytes = self._vector_bytes(self.u_bits)
        require_length("ciphertext", ciphertext, c1_bytes + N * self.v_bits // 8)
        compressed_u = unpack(ciphertext[:c1_bytes], self.u_bits)
        compressed_v = unpack(ciphertext[c1_bytes:], self.v_bits)
        return np.concatenate([compressed_u, compressed_v]).reshape(-1, N)

    def _vector_bytes(self, width: int) -> int:
        """Return the length of a packed vector whose coefficients have ``width`` bits."""
        return self.rank * N * width // 8

    @property
    def _public_key_bytes(self) -> int:
        return self._vector_bytes(Q_BITS) + SEED_BYTES

    @property
    def _compressed_widths(self) -> Ints:
        """The width of each polynomial of a ciphertext, shape (rank + 1, 1)."""
        return np.array([self.u_bits] * self.rank + [self.v_bits])[:, None]

    # Decryption on a crossbar.

    @property
    def operands(self) -> Operands:
        """The sizes of a decryption's product of u and -s."""
        return Operands(degree=N, rank=self.rank, modulus=Q, key_bound=self.eta, slack=Q // 16)

    def key_operand(self, secret_key: bytes) -> Ints:
        """Return -s, since a decryption subtracts the product with s."""
        require_length("secret key", secret_key, self._vector_bytes(Q_BITS))
        s = self._decode_vector(secret_key)
        return centred(-s, Q)

    def input_operand(self, ciphertext: bytes) -> Ints:
        """Return u, decompressed."""
        compressed_u = self._unpack_ciphertext(ciphertext)[:-1]
        return decompress(compressed_u, self.u_bits)

    def draw_keys(self, seeds: Seeds) -> Keys:
        """Draw -s for each seed, with a and t as its public key."""
        k = self.rank
        s_and_e = _draw_cbd(self.eta, derive(seeds, 0), 2 * k)
        s = s_and_e[:, :k]
        e = s_and_e[:, k:]
        uniform = words(seeds, k * k * N // 2).view(np.uint32) % Q
        a = uniform.astype(np.int16).reshape(-1, k, k, N)
        t = (inner_product(a, s[:, None]) + e) % Q
        return Keys(-s, public=(a, t.astype(np.int16)))

    def draw_inputs(self, keys: Keys, messages: Bools, seeds: Seeds) -> DrawnInputs:
        """Encrypt each message to its key, and return u with the phases of an exact decryption."""
        encryptions = self.draw_encryptions(keys, messages, seeds)
        compressed = self.round_to_ciphertexts(encryptions.sums)
        u = decompress(compressed[:, :-1], self.u_bits)
        return DrawnInputs(u.astype(np.int16), self.decrypt_to_phases(keys, compressed))

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        """Return the noise of the scheme's errors and compression, which is the same for every trial."""
        return (decryption_noise(self.rank, self.eta, self.u_bits, self.v_bits),)

    @property
    def decryption_terms(self) -> DecryptionTerms:
        """The noise is e y - s (e1 + u's compression error) + e2 + v's compression error."""
        secrets = centred_binomial_urn(self.eta)
        residues = np.arange(Q)
        u = decompress(compress(residues, self.u_bits), self.u_bits)
        v = decompress(compress(residues, self.v_bits), self.v_bits)
        added_errors = centred_binomial_urn(ETA_2)
        return DecryptionTerms(
            key=secrets,
            key_error=secrets,
            operand=u,
            operand_error=np.add.outer(centred(u - residues, Q), added_errors).ravel(),
            ephemeral=secrets,
            last_error=np.add.outer(centred(v - residues, Q), added_errors).ravel(),
            centres=np.full(N, Q // 4),
        )

    # Encryption on a crossbar.

    @property
    def encryption_operands(self) -> Operands:
        """The sizes of the product of y with a column of a, or with t."""
        return Operands(degree=N, rank=self.rank, modulus=Q, key_bound=self.eta)

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The matrix's columns give u, which the receiver multiplies by its secret. Then t gives v."""
        values, probabilities = centred_binomial(self.eta)
        secret_gains = tuple(
            (value, N * probability)
            for value, probability in zip(values.tolist(), probabilities.tolist(), strict=True)
            if value != 0
        )
        u_pass = Pass(products=self.rank, first_cycle=0, step=round(Q / 2**self.u_bits), gains=secret_gains)
        v_pass = Pass(products=1, first_cycle=0, step=round(Q / 2**self.v_bits), gains=((1, 1),))
        return u_pass, v_pass

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        """Draw y, e1 and e2 for each key."""
        a, t = keys.public
        y = _draw_cbd(self.eta, seeds, self.rank)
        e1_and_e2 = _draw_cbd(ETA_2, derive(seeds, 0), self.rank + 1)
        return _encrypt_batch(a, t, y, e1_and_e2, messages)

    def round_to_ciphertexts(self, sums: Ints) -> Ints:
        """Return the compressed polynomials of u and then v."""
        return compress(sums, self._compressed_widths)

    def decrypt_to_phases(self, keys: Keys, ciphertexts: Ints) -> Ints:
        """Return w = v - s u, raised by Q / 4 so that a 1 lies in the upper half of the modulus."""
        polynomials = decompress(ciphertexts, self._compressed_widths)
        u = polynomials[:, :-1]
        v = polynomials[:, -1]
        minus_s = keys.operands
        w = v + inner_product(u, minus_s)
        return ((w + Q // 4) % Q).astype(np.uint16)
