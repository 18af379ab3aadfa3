"""What the analog blocks of a crossbar have in common: data sheets, imported samples and fit warnings."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from error_models.storage import Model
from pyspice_flows.benches.probe import ProbeSetup
from xbarlab._base.datasheet import Datasheet, Figures, Panel
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.imported import ImportedTable
from xbarlab._hardware.blocks.job import CharacterizationJob

_LEAST_SIGMA_LIMIT = 0.1
_NOTABLE_FIT_ERROR = 0.02
"""A model whose rms error is below this many LSB is not worth a warning."""
_NOTABLE_SPREAD_ERROR = 0.02
"""This is relative to the spread that the model expects."""


def sigma_limit(sigma: float, least: float = _LEAST_SIGMA_LIMIT) -> float:
    """Return the relative sigma up to which a bench must vary its cells: the next of 10%, 20%, 40% and so on.

    With such steps, the points of a sweep share a bench, and yet no point depends on what else is swept.

    >>> sigma_limit(0.02), sigma_limit(0.25)
    (0.1, 0.4)
    """
    doublings = math.ceil(math.log2(max(1.0, sigma / least)))
    return least * 2.0**doublings


@dataclass(frozen=True)
class AnalogJob(CharacterizationJob):
    """The job of a block in a crossbar's signal path."""

    error_unit: ClassVar[str] = "ON-cell currents"
    """Its model's errors are in this unit."""

    def datasheet(self, model: Model, table: pd.DataFrame, settings: Settings) -> Datasheet:
        """Measure one nominal instance in ngspice, and return that with the figures of its model."""
        figures, panels = self._measure(model, table, settings)
        instances_from = f"subcircuit {self.subcircuit.name}" if self.subcircuit else "behavioural circuit"
        return Datasheet(
            title=instances_from,
            figures=[(quantity, unit, value) for (quantity, unit), value in figures.items()],
            panels=panels,
        )

    def fit_warnings(self, model: Model) -> Iterator[str]:
        file = self.model_file(model)
        fit_error = model.scores[0].rms_error
        if fit_error > max(_NOTABLE_FIT_ERROR, self._error_hidden_by_noise(model)):
            size = f"{fit_error:.2g} {self.error_unit} rms"
            yield f"{file} misses held-out samples by {size}; {self._fit_error_advice()}"
        yield from self._noise_warnings(model)
        yield from self._uniformity_warnings(model)
        spread_ratio = next((score.spread_ratio for score in model.scores if score.spread_ratio), 1.0)
        if abs(spread_ratio - 1) > _NOTABLE_SPREAD_ERROR:
            source = "the samples'" if self.imported else "ngspice's"
            yield f"{source} spread is {spread_ratio:.2f} times that of {file}; {self.misfit_advice()}"

    def _uniformity_warnings(self, model: Model) -> Iterator[str]:
        """Yield a warning if a circuit that ought to have mismatch shows none."""
        if self._varies(model):
            return
        consequence = f"so every {self.block} is the same"
        # A column's cells vary by the campaign's sigmas, whatever its samples show.
        if self.imported and self.block != "column":
            yield f"{self.imported.name} shows no spread between instances, {consequence}"
        elif self.subcircuit:
            yield (
                f"the samples of {self.subcircuit.name} show no spread, {consequence}. "
                "Give it MOSFETs and a process.mismatch, or sigmas for its parameters"
            )

    def _error_hidden_by_noise(self, model: Model) -> float:
        """Return the rms fit error, in LSB, that the block's own noise makes harmless."""
        return 0.0

    def _fit_error_advice(self) -> str:
        return self.misfit_advice()

    def _noise_warnings(self, model: Model) -> Iterator[str]:
        """Yield a warning if its noise is fitted badly."""
        yield from ()

    def nominal_figures(self, timeout: float) -> Figures:
        """Return the figures of its data sheet that ``probe`` shows, which need no samples."""
        return {}

    @abstractmethod
    def probe_setup(self, settings: Settings) -> ProbeSetup:
        """Return the transient that shows it at work, with the nodes to look at first."""

    @abstractmethod
    def _varies(self, model: Model) -> bool:
        """Return whether its model's instances differ from each other."""

    @abstractmethod
    def _measure(self, model: Model, table: pd.DataFrame, settings: Settings) -> tuple[Figures, list[Panel]]:
        """Return the figures and plots of its data sheet.

        Each figure becomes a row of datasheet.csv, and each panel a plot on the block's page.
        """

    @abstractmethod
    def complete_imported(self, table: ImportedTable) -> pd.DataFrame:
        """Check another simulator's samples, and return them with all the columns that the fit needs."""
