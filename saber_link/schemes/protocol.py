"""What the crossbar needs from a scheme: operands, and what becomes of their products."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from device_models.array_types import Bools, Floats, Ints
from saber_link.mapping.design import Operands
from saber_link.numerics.random_streams import Seeds


class Keys(NamedTuple):
    operands: Ints
    """The signed polynomials that the crossbar stores, shape (keys, rank, degree)."""
    public: tuple[Ints, ...]

    def take(self, indices: Ints) -> "Keys":
        return Keys(self.operands[indices], tuple(part[indices] for part in self.public))


class Ciphertexts(NamedTuple):
    operands: Ints
    """The polynomials that drive its rows, shape (ciphertexts, rank, degree)."""
    phases: Ints
    """The exact inner products, shifted so that a bit is 1 in the upper half of the modulus."""


class Pass(NamedTuple):
    """Inner products with an encryption's secret, each of which is rounded into a part of the ciphertext."""

    products: int
    first_cycle: int
    """A narrow input is shifted up, so that the cycles before this one are never driven."""
    step: int
    """Of the rounding, to the nearest whole number."""
    gains: tuple[tuple[float, float], ...]
    """Factors with which a coefficient's error enters the receiver's phases, and how many get each."""


class Encryptions(NamedTuple):
    secrets: Ints
    """The signed polynomials that the crossbar stores, shape (encryptions, rank, degree)."""
    operands: Ints
    """Those that drive its rows, shape (encryptions, products, rank, degree)."""
    sums: Ints
    """The exact products with all that is added before rounding, shape (encryptions, products, degree)."""


class OwnNoise(NamedTuple):
    """The scheme's in exact arithmetic, for trials whose phases have one law."""

    phases: Floats
    """The chance of each phase of a bit that is 0, shape (modulus,)."""
    keys: Floats
    """The chance of each kind of key, or of key and ciphertext. They add up to that of such a trial."""
    failures: Floats
    """The chance of a wrong message for each."""

    @property
    def bit_rate(self) -> float:
        return float(self.phases[(len(self.phases) + 1) // 2 :].sum())

    @classmethod
    def of_independent_bits(cls, phases: Floats, bits: int, key_spread: float) -> Self:
        """The noise's variance differs from key to key by this share."""
        normals, rate = np.linspace(-30, 30, 601), cls(phases, np.ones(1), np.zeros(1)).bit_rate
        keys, rates = softmax(-(normals**2) / 2), ndtr(ndtri(rate) * np.exp(-key_spread * normals / 2))
        return cls(phases, keys, np.minimum(rates * bits * rate / (keys @ rates), 1))


class Scheme(Protocol):
    def __hash__(self) -> int: ...

    @property
    def operands(self) -> Operands: ...

    @property
    def message_bytes(self) -> int: ...

    @property
    def is_kem(self) -> bool: ...

    def generate_keys(self, matrix_seed: bytes, secret_seed: bytes) -> tuple[bytes, bytes]: ...

    def encrypt(self, public_key: bytes, message: bytes, coins: bytes) -> bytes: ...

    def key_operand(self, secret_key: bytes) -> Ints:
        """The signed polynomials that the crossbar stores, shape (rank, degree)."""

    def input_operand(self, ciphertext: bytes) -> Ints:
        """The polynomials that drive its rows, shape (rank, degree)."""

    def draw_keys(self, seeds: Seeds) -> Keys:
        """As ``generate_keys`` does, but from random numbers in place of hashes."""

    def draw_ciphertexts(self, keys: Keys, messages: Bools, seeds: Seeds) -> Ciphertexts:
        """One for each key."""

    def own_noise(self, resends: bool) -> tuple[OwnNoise, ...]:
        """For each kind of trial. Its attempts share a key, and unless it resends a ciphertext too."""

    @property
    def encryption_operands(self) -> Operands: ...

    @property
    def passes(self) -> tuple[Pass, ...]: ...

    def draw_encryptions(self, keys: Keys, messages: Bools, seeds: Seeds) -> Encryptions:
        """Those that ``draw_ciphertexts`` makes from the same arguments."""

    def rounded(self, sums: Ints) -> Ints:
        """The parts of ciphertexts."""

    def receive(self, keys: Keys, parts: Ints) -> Ints:
        """The phases of an exact decryption of those parts."""
