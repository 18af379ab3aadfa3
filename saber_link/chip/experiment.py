"""What is to be tried, and what trials ask of an engine."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from device_models.cell import CellSigmas
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.mapping.plan import Bank, Plan
from saber_link.schemes.operations import OPERATIONS, tile_operands
from saber_link.schemes.protocol import Scheme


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

    def programmed(self, spread: CellSigmas) -> Self:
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
