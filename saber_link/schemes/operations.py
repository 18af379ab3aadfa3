"""Lists the operations that a crossbar can perform, and the policies by which it retries them.

An operation runs on one or two tiles. A tile is the hardware of one read plan.
"""

from typing import NamedTuple

from saber_link.mapping.design import Operands
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.schemes.protocol import Workload, as_scheme


class Policy(NamedTuple):
    """What a retry changes. The default changes nothing, so that only fresh noise differs."""

    resends: bool = False
    """Whether the same message is encrypted again with new randomness."""
    rotates: bool = False
    """Whether the input is multiplied by a random power of x, which is undone on the output."""
    distinct: bool = False
    """Whether a trial's powers all differ. Otherwise they are drawn with replacement."""

    @property
    def changes_input(self) -> bool:
        """Whether a retry drives the rows differently."""
        return self.resends or self.rotates


POLICIES = {
    "repeat": Policy(),
    "resend": Policy(resends=True),
    "rotate": Policy(rotates=True),
    "rotate-distinct": Policy(rotates=True, distinct=True),
}


class Operation(NamedTuple):
    """What a trial asks of the crossbar."""

    tiles: tuple[str, ...]
    """The operations that it is made of, each on arrays of its own."""
    encrypts: bool = False
    """Whether it has a tile that is written with a new secret for each attempt."""
    compares: bool = False
    """Whether it compares ciphertexts as a KEM does, so that they must be exact and every error is seen."""


OPERATIONS = {
    "decrypt": Operation(("decrypt",)),
    "encrypt": Operation(("encrypt",), encrypts=True),
    "encapsulate": Operation(("encapsulate",), encrypts=True, compares=True),
    "decapsulate": Operation(("decrypt", "encapsulate"), encrypts=True, compares=True),
}
"""Any workload can ``decrypt``, which multiplies its stored key by inputs. The others need a scheme."""


def tile_operands(workload: Workload, operation: str) -> list[Operands]:
    """Return the sizes of the product on each of an operation's tiles.

    Raises:
        ImpossibleDesignError: The workload does not have that operation.
    """
    if OPERATIONS[operation].compares and not as_scheme(workload).is_kem:
        raise ImpossibleDesignError(f"that scheme has no KEM, so it cannot {operation}")
    operands = []
    for tile in OPERATIONS[operation].tiles:
        if OPERATIONS[tile].encrypts:
            operands.append(as_scheme(workload).encryption_operands)
        else:
            operands.append(workload.operands)
    return operands
