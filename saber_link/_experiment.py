"""What is to be tried, and what trials ask of an engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from device_models._arrays import Bools, Ints
from device_models._cell import Spread
from saber_link._circuits import Circuits, ReadNoise
from saber_link._compiler import compile_plan
from saber_link._design import Design
from saber_link._keyed import Seeds
from saber_link._plan import Bank, ImpossibleDesignError, Plan
from saber_link._scheme import Operands, Scheme

BATCH_BYTES = 20 << 20
"""For each large array of an engine, so that a batch stays near the cache."""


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


@dataclass(frozen=True)
class Experiment:
    """Its repr, with the read noise's, names all that determines its results."""

    scheme: Scheme
    design: Design
    circuits: tuple[Circuits, ...]
    """One per bank."""
    seed: int = 1
    decryptions_per_chip: int = 1
    policy: str = "repeat"
    max_retries: int = 3
    crc_bits: int = 32
    operation: str = "decrypt"
    chips_per_key: int = 1

    @property
    def encrypts(self) -> bool:
        return OPERATIONS[self.operation].encrypts

    @property
    def _plans(self) -> list[Plan]:
        return [
            compile_plan(operands, self.design) for operands in tile_operands(self.scheme, self.operation)
        ]

    @property
    def plan(self) -> Plan:
        """Of an experiment with one tile."""
        (plan,) = self._plans
        return plan

    @property
    def banks(self) -> list[Bank]:
        return [bank for plan in self._plans for bank in plan.banks]

    @property
    def tiles(self) -> list[Self]:
        circuits = iter(self.circuits)
        return [
            replace(self, operation=name, circuits=tuple(next(circuits) for _ in plan.banks))
            for name, plan in zip(OPERATIONS[self.operation].tiles, self._plans, strict=True)
        ]

    def programmed(self, spread: Spread) -> Self:
        return replace(self, circuits=tuple(replace(own, programming=spread) for own in self.circuits))

    def without_cell_errors(self) -> Self:
        """Only its circuits, which points with any sigmas, seeds and retries have in common."""
        circuits = tuple(own.without_cell_errors() for own in self.circuits)
        return type(self)(self.scheme, self.design, circuits, operation=self.operation)


class TrialPoint(NamedTuple):
    experiment: Experiment
    noise: ReadNoise

    @property
    def tiles(self) -> list["TrialPoint"]:
        return [TrialPoint(tile, self.noise) for tile in self.experiment.tiles]

    def check(self) -> None:
        """Raises ModelError if a model was not fitted for it."""
        design = self.experiment.design
        for own in self.experiment.circuits:
            spread = own.programming + self.noise.cells + own.faults.drift
            own.column.check(own.cell, spread, design.rows, design.columns)
            for sac in own.sacs:
                sac.check(own.sac_weight_sigma)


Doubt = Callable[[Ints, Ints], Bools]
"""Given the least and the most error of each output, which of them the verdicts depend on."""
Attempt = Callable[[Ints, Seeds, Doubt], Ints]
"""Reads each pair of point and input with its seed's noise, and gives errors of shape (pairs, degree).

They are before the plan's division. Where there is no doubt,
any error between the least and the most will do.
"""


class Engine(Protocol):
    """Made for some points with one tile. No result may depend on what else is in its batch."""

    chips_at_once: int
    trials_at_once: int

    def program(self, keys: Ints, seeds: Seeds, writes: Seeds | None = None) -> None:
        """Make a chip for each key, in place of those before. ``writes`` seed programming errors apart."""

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Drive those chips, in rising order, with these inputs."""
