"""A study joins a block's ngspice bench to the model that is fitted to its samples."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from error_models._adc import AdcModel, AdcSigmas
from error_models._amplifier import AmplifierModel, AmplifierRange
from error_models._column import ColumnModel
from error_models._model import Kind
from error_models._storage import Model
from pyspice_flows._adc_bench import AdcBench
from pyspice_flows._amplifier_bench import Drive, SacBench, TiaBench
from pyspice_flows._column_bench import ColumnBench, Pattern
from saber_link._compiler import Design, compile_plan
from saber_link._programming import real_patterns
from saber_link._schemes import SCHEMES
from xbarlab._errors import CampaignError
from xbarlab._store import digest
from xbarlab._values import choice

BLOCKS = ("column", "tia", "sac", "adc")
_CHUNK = 500


def read_block(name: str) -> str:
    try:
        return choice(name, BLOCKS)
    except ValueError as error:
        raise CampaignError(f"the block {name!r} {error}") from None


@dataclass(frozen=True)
class Study(ABC):
    """Its fields are all that determines its samples."""

    block: ClassVar[str]
    seed: int
    samples: int

    @property
    def id(self) -> str:
        return digest(self)

    @property
    def chunks(self) -> list[range]:
        return [range(start, min(start + _CHUNK, self.samples)) for start in range(0, self.samples, _CHUNK)]

    def simulate(self, chunk: range, timeout: float) -> pd.DataFrame:
        seed = np.random.SeedSequence(self.seed, spawn_key=(1, BLOCKS.index(self.block), chunk.start))
        table = self._sample(len(chunk), np.random.default_rng(seed), timeout)
        table.insert(0, "sample", chunk)
        return table

    @abstractmethod
    def _sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame: ...

    @abstractmethod
    def fit(self, kind: Kind, table: pd.DataFrame) -> Model: ...


@dataclass(frozen=True)
class ColumnStudy(Study):
    block: ClassVar[str] = "column"
    bench: ColumnBench
    scheme: str
    design: Design
    bank: int

    def patterns(self, rng: np.random.Generator) -> Iterator[Pattern]:
        scheme = SCHEMES[self.scheme]
        return real_patterns(scheme, compile_plan(scheme.operands, self.design).banks[self.bank], rng)

    def _sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(itertools.islice(self.patterns(rng), count), rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        return ColumnModel.fit(kind, table, self.bench.cell, self.design.columns, self.bench.sigma_limit)


def _range(drive: Drive, load_limit: float, weight_sigma_limit: float = 0.0) -> AmplifierRange:
    return AmplifierRange(
        drive.linear_limit, drive.signal_limit, load_limit, drive.offset_sigma, weight_sigma_limit
    )


@dataclass(frozen=True)
class TiaStudy(Study):
    block: ClassVar[Literal["tia"]] = "tia"
    bench: TiaBench

    def _sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(count, rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        return AmplifierModel.fit(kind, table, self.block, _range(self.bench.drive, self.bench.load_limit))


@dataclass(frozen=True)
class SacStudy(Study):
    block: ClassVar[Literal["sac"]] = "sac"
    bench: SacBench

    def _sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(count, rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        limits = _range(self.bench.drive, self.bench.load_limit, self.bench.sigma_limit)
        return AmplifierModel.fit(kind, table, self.block, limits)


@dataclass(frozen=True)
class AdcStudy(Study):
    block: ClassVar[str] = "adc"
    bench: AdcBench

    def _sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(count, rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        bench = self.bench
        in_codes = (
            volts / bench.adc.lsb for volts in (bench.offset_sigma, bench.noise_sigma, bench.sampling_sigma)
        )
        return AdcModel.fit(kind, table, AdcSigmas(bench.mismatch_sigma, *in_codes))
