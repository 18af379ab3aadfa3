"""A characterization job joins a sized block's ngspice bench to the model that is fitted to its samples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from error_models.model import Kind
from error_models.storage import Model
from netlists.interfaces import Interface
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.diagnosis import Finding
from xbarlab._hardware.blocks.identity import stable_id

BLOCKS = ("column", "tia", "sac", "adc", "gate")
"""A block's place in this list seeds its bench, so a new block goes at the end."""
_BENCH_STREAM = 1
"""This keeps the benches' random numbers apart from those of other work with the same seed."""
_TRANSISTOR_CHUNK = 100
_BEHAVIOURAL_CHUNK = 500


def split_into_chunks(numbers: range, size: int) -> list[range]:
    """Return consecutive ranges of up to ``size`` numbers, each of which is one worker's task."""
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


@dataclass(frozen=True)
class ImportedSamples:
    """A user's file of samples from another simulator."""

    name: str
    digest: str
    content: bytes = field(repr=False, compare=False)


@dataclass(frozen=True)
class CharacterizationJob(ABC):
    """One sized block, to be simulated and fitted.

    Its fields are all that determines its samples, so points with equal jobs share one simulation.
    """

    block: ClassVar[str]
    """This is its name in ``BLOCKS``."""
    samples_key: ClassVar[str] = "model.samples"
    """This campaign key sets its number of samples."""

    seed: int
    samples: int
    imported: ImportedSamples | None = field(default=None, kw_only=True)
    """These samples take the place of ngspice's."""

    @property
    def id(self) -> str:
        """The ``bench_id`` of its rows in the tables."""
        return stable_id(self)

    @property
    def simulated_ids(self) -> tuple[str, str]:
        """The ids by which imported rows are selected, which are those that ngspice's samples would have.

        The second is the one from format version 1, whose amplifiers had no load.
        """
        simulated = replace(self, imported=None)
        return simulated.id, stable_id(simulated, without_new_fields=True)

    def model_file(self, model: Model) -> str:
        """Return the path of its model's file in a results folder."""
        return f"models/{self.block}-{model.kind}-{self.id}.json"

    @property
    def _chunk_size(self) -> int:
        return _TRANSISTOR_CHUNK if self.subcircuit else _BEHAVIOURAL_CHUNK

    @property
    def chunks(self) -> list[range]:
        """The numbers of its samples, in the pieces that are simulated and cached together."""
        return split_into_chunks(range(self.samples), self._chunk_size)

    def random_stream(self, number: int) -> np.random.Generator:
        """Return the generator of the chunk that starts at this sample.

        The stream numbered ``samples`` belongs to no chunk, and serves the fit and the data sheet.
        """
        place = (_BENCH_STREAM, BLOCKS.index(self.block), number)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))

    def simulate(self, chunk: range, timeout: float) -> pd.DataFrame:
        """Run a chunk in ngspice, giving each run ``timeout`` seconds, and return a row for each sample."""
        table = self._sample(chunk, self.random_stream(chunk.start), timeout)
        table.insert(0, "sample", chunk)
        return table

    @property
    def interface(self) -> Interface:
        """The pins that a user's subcircuit has, if it takes one."""
        return Interface(())

    def diagnose(self, timeout: float) -> list[Finding]:
        """Simulate its subcircuit without variation, and return what is wrong with it."""
        return []

    def misfit_advice(self) -> str:
        """Return the end of a warning that its model fits badly."""
        if self.imported:
            return f"check the units in {self.imported.name}, and that its rows are all of one circuit"
        return f"the likely cause is {self._misfit_cause()}. Otherwise more {self.samples_key} may help"

    @property
    @abstractmethod
    def subcircuit(self) -> Subcircuit | None:
        """Its transistor-level subcircuit, or None if it is behavioural."""

    @property
    @abstractmethod
    def process(self) -> Process:
        """The transistors, supply and temperature that it is simulated with."""

    @abstractmethod
    def deck(self) -> str:
        """Return its circuit without variation, as a deck for plain ngspice."""

    @abstractmethod
    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Return its bench's table for a chunk."""

    @abstractmethod
    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        """Return a lookup or regression model of its samples."""

    @abstractmethod
    def _misfit_cause(self) -> str:
        """Return a phrase that names the likely physical cause of a bad fit, and what to change."""

    @abstractmethod
    def fit_warnings(self, model: Model) -> Iterator[str]:
        """Yield a warning for each way in which its model may mislead."""


Models = Mapping[CharacterizationJob, Model]
"""These are the fitted models of one point, by their jobs."""
