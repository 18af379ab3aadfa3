"""What the crossbar needs from a scheme: two operands and a decoder."""

from dataclasses import dataclass
from typing import Protocol

from device_models._arrays import Ints


@dataclass(frozen=True)
class Operands:
    """Decryption is an inner product of ``rank`` pairs of polynomials modulo ``x**degree + 1``."""

    degree: int
    rank: int
    modulus: int
    key_bound: int
    """No key coefficient is larger in magnitude."""


class Scheme(Protocol):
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

    def decode(self, ciphertext: bytes, product: Ints) -> bytes:
        """The message, given the inner product of the operands, shape (degree,)."""
