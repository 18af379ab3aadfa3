"""Describes what trials are to try: a scheme on a design with its circuits, retries and read noise."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from device_models.cell import CellSigmas
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.mapping.plan import Bank, Plan
from saber_link.schemes.operations import OPERATIONS, tile_operands
from saber_link.schemes.protocol import Workload


@dataclass(frozen=True)
class Experiment:
    """An operation of a scheme, the hardware that performs it, and how its trials are drawn and retried.

    An operation runs on one or more tiles, each with arrays of its own: a decapsulation decrypts on one tile
    and encrypts again on another. A tile has a read plan, and a plan has one or more banks.

    The repr of an experiment, with that of the read noise, names all that determines its results.
    """

    scheme: Workload
    """Trials run on any workload. Encryptions and computed tails need a whole `Scheme`."""
    design: Design
    circuits: tuple[Circuits, ...]
    """There is one entry for each of ``banks``."""
    seed: int = 1
    decryptions_per_chip: int = 1
    policy: str = "repeat"
    """This key of ``POLICIES`` says how a failed attempt is retried."""
    max_retries: int = 3
    crc_bits: int = 32
    operation: str = "decrypt"
    """This is a key of ``OPERATIONS``."""
    chips_per_key: int = 1

    @property
    def encrypts(self) -> bool:
        """Whether a tile is written with a new secret for each attempt."""
        return OPERATIONS[self.operation].encrypts

    @property
    def _plans(self) -> list[Plan]:
        """The read plan of each tile."""
        operands_by_tile = tile_operands(self.scheme, self.operation)
        return [compile_plan(operands, self.design) for operands in operands_by_tile]

    @property
    def plan(self) -> Plan:
        """The read plan of an experiment that has only one tile."""
        (plan,) = self._plans
        return plan

    @property
    def banks(self) -> list[Bank]:
        """The banks of all tiles, in order."""
        return [bank for plan in self._plans for bank in plan.banks]

    @property
    def banks_with_circuits(self) -> list[tuple[Bank, Circuits]]:
        """Each bank, paired with its circuits."""
        return list(zip(self.banks, self.circuits, strict=True))

    @property
    def tiles(self) -> list[Self]:
        """An experiment for each tile, with that tile's operation and circuits."""
        remaining_circuits = iter(self.circuits)
        tiles = []
        for operation, plan in zip(OPERATIONS[self.operation].tiles, self._plans, strict=True):
            circuits = tuple(next(remaining_circuits) for _ in plan.banks)
            tiles.append(replace(self, operation=operation, circuits=circuits))
        return tiles

    def programmed(self, sigmas: CellSigmas) -> Self:
        """Return this experiment with these programming sigmas in every bank."""
        return replace(self, circuits=tuple(replace(bank, programming=sigmas) for bank in self.circuits))

    def without_cell_errors(self) -> Self:
        """Return only the circuits, which points with any sigmas, seeds and retries have in common."""
        circuits = tuple(bank.without_cell_errors() for bank in self.circuits)
        return type(self)(self.scheme, self.design, circuits, operation=self.operation)


class TrialPoint(NamedTuple):
    """An experiment at one level of read noise, which is all that a trial needs."""

    experiment: Experiment
    noise: ReadNoise

    @property
    def tiles(self) -> list["TrialPoint"]:
        """A point for each tile of the experiment."""
        return [TrialPoint(tile, self.noise) for tile in self.experiment.tiles]

    def check(self) -> None:
        """Raise ModelError if the point lies outside the range that one of its models was fitted for."""
        design = self.experiment.design
        for circuits in self.experiment.circuits:
            total_sigmas = circuits.programming + self.noise.cells + circuits.faults.drift
            circuits.column.check(circuits.cell, total_sigmas, design.rows, design.columns)
            for sac in circuits.sacs:
                sac.check(circuits.sac_weight_sigma)
