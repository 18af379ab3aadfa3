"""What the crossbar needs from a scheme: two operands and a decoder."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from device_models._arrays import Bools, Floats, Ints
from saber_link._keyed import Seeds


@dataclass(frozen=True)
class Operands:
    """Decryption is an inner product of ``rank`` pairs of polynomials modulo ``x**degree + 1``."""

    degree: int
    rank: int
    modulus: int
    key_bound: int
    """No key coefficient is larger in magnitude."""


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


class PhaseLaw(NamedTuple):
    """The scheme's own noise."""

    chances: Floats
    """Of each phase of a bit that is 0, shape (modulus,)."""
    key_spread: float
    """How much its variance differs from key to key, relative."""


class Scheme(Protocol):
    def __hash__(self) -> int: ...

    @property
    def operands(self) -> Operands: ...

    @property
    def message_bytes(self) -> int: ...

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

    def phase_law(self) -> PhaseLaw: ...
