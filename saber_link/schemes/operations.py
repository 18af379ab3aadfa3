"""The operations that a crossbar can perform, and the policies by which it retries them."""

from typing import NamedTuple

from saber_link.mapping.design import Operands
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.schemes.protocol import Scheme


class Policy(NamedTuple):
    resends: bool = False
    rotates: bool = False


POLICIES = {"repeat": Policy(), "resend": Policy(resends=True), "rotate": Policy(rotates=True)}


class Operation(NamedTuple):
    tiles: tuple[str, ...]
    """The operations that it is made of, each on arrays of its own."""
    encrypts: bool = False
    """It has a tile that is written with a new secret for each attempt."""
    compares: bool = False
    """As a KEM does: a ciphertext must be exact, and no error passes unnoticed."""


OPERATIONS = {
    "decrypt": Operation(("decrypt",)),
    "encrypt": Operation(("encrypt",), encrypts=True),
    "encapsulate": Operation(("encapsulate",), encrypts=True, compares=True),
    "decapsulate": Operation(("decrypt", "encapsulate"), encrypts=True, compares=True),
}


def tile_operands(scheme: Scheme, operation: str) -> list[Operands]:
    if OPERATIONS[operation].compares and not scheme.is_kem:
        raise ImpossibleDesignError(f"that scheme has no KEM, so it cannot {operation}")
    tiles = (OPERATIONS[tile] for tile in OPERATIONS[operation].tiles)
    return [scheme.encryption_operands if tile.encrypts else scheme.operands for tile in tiles]
