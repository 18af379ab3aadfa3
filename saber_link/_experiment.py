"""What is to be tried, and what trials ask of an engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from device_models._arrays import Bools, Ints
from device_models._cell import Spread
from saber_link._circuits import Circuits, ReadNoise
from saber_link._compiler import Design, compile_plan
from saber_link._keyed import Seeds
from saber_link._plan import Plan
from saber_link._scheme import Scheme

BATCH_BYTES = 20 << 20
"""For each large array of an engine, so that a batch stays near the cache."""


class Policy(NamedTuple):
    resends: bool = False
    rotates: bool = False


POLICIES = {"repeat": Policy(), "resend": Policy(resends=True), "rotate": Policy(rotates=True)}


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

    @property
    def plan(self) -> Plan:
        return compile_plan(self.scheme.operands, self.design)

    def programmed(self, spread: Spread) -> Self:
        return replace(self, circuits=tuple(replace(own, programming=spread) for own in self.circuits))

    def without_cell_errors(self) -> Self:
        """Only its circuits, which points with any sigmas, seeds and retries have in common."""
        return type(self)(self.scheme, self.design, tuple(own.without_cell_errors() for own in self.circuits))


class Point(NamedTuple):
    experiment: Experiment
    noise: ReadNoise

    def check(self) -> None:
        """Raises ModelError if a model was not fitted for it."""
        design = self.experiment.design
        for own in self.experiment.circuits:
            spread = own.programming + self.noise.cells + Spread(own.faults.drift, own.faults.drift)
            own.column.check(own.cell, spread, design.rows, design.columns)
            for sac in own.sacs:
                sac.check(own.sac_weight_sigma)


Doubt = Callable[[Ints, Ints], Bools]
"""Given the least and the most error of each output, which of them the verdicts depend on."""
Attempt = Callable[[Ints, Seeds, Doubt], Ints]
"""Reads each pair of point and input with its seed's noise, and gives errors of shape (pairs, degree).

Where there is no doubt, any error between the least and the most will do.
"""


class Engine(Protocol):
    """Made for some points. No result may depend on what else is in its batch."""

    chips_at_once: int
    trials_at_once: int

    def program(self, keys: Ints, seeds: Seeds) -> None:
        """Make a new chip for each key, in place of those before."""

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Drive those chips, in rising order, with these inputs."""
