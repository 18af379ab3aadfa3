"""A study joins a block's ngspice bench to the model that is fitted to its samples."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from error_models.adc import AdcSigmas
from error_models.adc_fit import fit_residues, fit_thresholds
from error_models.amplifier import AmplifierRange, fit_amplifier
from error_models.column import ColumnRange
from error_models.column_fit import fit_column
from error_models.model import Kind
from error_models.storage import Model
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.adc import AdcBench, ThresholdBench
from pyspice_flows.benches.amplifier import SacBench, TiaBench
from pyspice_flows.benches.column import ColumnBench, ColumnPattern
from saber_link.chip.patterns import real_patterns
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.schemes.registry import SCHEMES
from xbarlab._base.errors import CampaignError
from xbarlab._base.values import choice
from xbarlab._hardware.blocks.identity import stable_id

BLOCKS = ("column", "tia", "sac", "adc", "gate")
WHOLE_ADC_PINS = "in ref start code vdd vss"
_COUPLED_ARRAYS, _COUPLED_READS = 10, 10


def read_block(name: str) -> str:
    try:
        return choice(name, BLOCKS)
    except ValueError as error:
        raise CampaignError(f"the block {name!r} {error}") from None


@dataclass(frozen=True)
class ImportedSamples:
    name: str
    digest: str
    content: bytes = field(repr=False, compare=False)


@dataclass(frozen=True)
class CharacterizationJob(ABC):
    """Its fields are all that determines its samples."""

    block: ClassVar[str]
    pins: ClassVar[tuple[str, ...]]
    """Of each kind of subcircuit that a user may bring."""
    seed: int
    samples: int
    imported: ImportedSamples | None = field(default=None, kw_only=True)
    """Samples that take the place of ngspice's."""

    @property
    def own_id(self) -> str:
        """As it would be with ngspice's samples."""
        return replace(self, imported=None).id

    @property
    def id(self) -> str:
        return stable_id(self)

    @property
    def _chunk_size(self) -> int:
        return 100 if self.part else 500

    @property
    def chunks(self) -> list[range]:
        size = self._chunk_size
        return [range(start, min(start + size, self.samples)) for start in range(0, self.samples, size)]

    def stream(self, number: int) -> np.random.Generator:
        return np.random.default_rng(
            np.random.SeedSequence(self.seed, spawn_key=(1, BLOCKS.index(self.block), number))
        )

    def simulate(self, chunk: range, timeout: float) -> pd.DataFrame:
        table = self._sample(chunk, self.stream(chunk.start), timeout)
        table.insert(0, "sample", chunk)
        return table

    @property
    @abstractmethod
    def part(self) -> Subcircuit | None:
        """Its transistor-level subcircuit."""

    @property
    @abstractmethod
    def process(self) -> Process: ...

    @abstractmethod
    def printable(self) -> str:
        """A deck without variation, for plain ngspice."""

    @abstractmethod
    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame: ...

    @abstractmethod
    def fit(self, kind: Kind, table: pd.DataFrame) -> Model: ...


@dataclass(frozen=True)
class ColumnJob(CharacterizationJob):
    block: ClassVar[str] = "column"
    pins: ClassVar[tuple[str, ...]] = ("cell bit gate",)
    bench: ColumnBench
    scheme: str
    design: Design
    key_bound: int
    """Banks that have the same hold like patterns."""

    @property
    def part(self) -> Subcircuit | None:
        return self.bench.circuit.selector

    @property
    def process(self) -> Process:
        return self.bench.circuit.process

    @property
    def _reads_per_chip(self) -> int:
        """More are faster, but a fit needs some hundreds of chips."""
        return min(max(self.samples // 200, 1), 20)

    @property
    def _chunk_size(self) -> int:
        return 200 * self._reads_per_chip

    def patterns(self, rng: np.random.Generator, reads: int = 1, per_key: int = 8) -> Iterator[ColumnPattern]:
        scheme = SCHEMES[self.scheme]
        banks = compile_plan(scheme.operands, self.design).banks
        bank = next(bank for bank in banks if bank.product.key_bound == self.key_bound)
        return real_patterns(scheme, bank, reads, rng, per_key)

    def printable(self) -> str:
        return self.bench.printable(next(self.patterns(self.stream(0))))

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        reads = self._reads_per_chip
        patterns = itertools.islice(self.patterns(rng, reads), math.ceil(len(chunk) / reads))
        table = self.bench.sample(patterns, rng, timeout).head(len(chunk))
        return table.assign(chip=table["chip"] + chunk.start // reads)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        bench, design, rng, coupling = self.bench, self.design, self.stream(self.samples), None
        if bench.couples:
            coupling = bench.coupling(
                itertools.islice(self.patterns(rng, _COUPLED_READS, 1), _COUPLED_ARRAYS), rng
            )
        cells = bench.cell.leak, bench.cell.shapes.name, bench.sigma_limit
        limits = ColumnRange(
            design.rows,
            design.columns,
            *cells,
            bench.driver_share(design.columns),
            bool(self.part),
            bool(bench.circuit.nonlinearity) or bench.circuit.own_cell,
        )
        return fit_column(kind, table, coupling, limits)


@dataclass(frozen=True)
class AmplifierJob(CharacterizationJob):
    block: ClassVar[Literal["tia", "sac"]]
    pins: ClassVar[tuple[str, ...]] = ("in out vdd vss",)
    bench: TiaBench | SacBench

    @property
    def part(self) -> Subcircuit | None:
        core = self.bench.drive.tia.amplifier.core
        return core if isinstance(core, Subcircuit) else None

    @property
    def process(self) -> Process:
        return self.bench.drive.tia.amplifier.process

    def printable(self) -> str:
        return self.bench.drive.printable(self.bench.deck())

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(len(chunk), rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        bench, drive = self.bench, self.bench.drive
        sigma_limit = bench.sigma_limit if isinstance(bench, SacBench) else 0.0
        limits = AmplifierRange(drive.linear_limit, drive.signal_limit, bench.load_limit, sigma_limit)
        return fit_amplifier(kind, table, self.block, limits)


@dataclass(frozen=True)
class TiaJob(AmplifierJob):
    block: ClassVar[Literal["tia"]] = "tia"
    bench: TiaBench


@dataclass(frozen=True)
class SacJob(AmplifierJob):
    block: ClassVar[Literal["sac"]] = "sac"
    bench: SacBench


@dataclass(frozen=True)
class AdcJob(CharacterizationJob):
    block: ClassVar[str] = "adc"
    pins: ClassVar[tuple[str, ...]] = ("inp inn clock outp outn vdd vss", WHOLE_ADC_PINS)
    bench: AdcBench | ThresholdBench

    @property
    def part(self) -> Subcircuit | None:
        return self.bench.adc.part

    @property
    def process(self) -> Process:
        return self.bench.adc.process

    def printable(self) -> str:
        return self.bench.printable()

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(len(chunk), rng, timeout)

    @property
    def _noise_sigma(self) -> float:
        """Thresholds show no noise, so it is the stated one."""
        own = self.bench.noise_sigma if isinstance(self.bench, AdcBench) else 0.0
        return math.hypot(self.bench.adc.sampling_sigma, own)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        bench, adc = self.bench, self.bench.adc
        if "threshold" in table:
            return fit_thresholds(kind, table, adc.bits, self._noise_sigma / adc.lsb)
        assert isinstance(bench, AdcBench)
        sigmas = AdcSigmas(bench.mismatch_sigma, bench.noise_sigma / adc.lsb, adc.sampling_sigma / adc.lsb)
        return fit_residues(kind, table, sigmas)
