"""The error model of a crossbar column. Currents and conductances are in those of an ON cell.

    read = sum over active cells of transfer * (target + sensitivity * error) + pattern residual

``transfer`` is the share of a cell's current that arrives, after the IR drop in the wires and its selector.
It is fixed per chip, and with the residual it makes the error that is fixed per chip and input. The cells'
own errors are drawn from their distribution, once at programming and afresh on each read.

A read's "count" is its number of conducting cells: those that are ON and whose rows are driven.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import Field

from device_models.array_types import Floats
from device_models.cell import Cell, CellSigmas
from error_models._surface import Surface
from error_models.model import BlockModel, ModelError
from error_models.wire_loads import bit_line_loads, word_line_loads

_cached_sum = lru_cache(maxsize=32)(Surface.__add__)
"""Every chip needs the same sum of two surfaces, so it is formed once."""


@dataclass(frozen=True)
class ColumnRange:
    """The array and the cells that a column's bench simulated."""

    rows: int
    columns: int
    leak: float
    """This is an OFF cell's conductance over an ON cell's."""
    distribution: str
    sigma_limit: CellSigmas
    driver_share: float = 0.0
    """This share of the largest load on a word line falls on its driver."""
    gated: bool = False
    """If so, selectors connect only the group of rows that is being read."""
    nonlinear: bool = False
    """If so, a cell's current is not proportional to its voltage."""


@dataclass(frozen=True)
class IdealColumn:
    """A column with perfect wires and no thermal noise. ``ColumnModel`` explains the methods."""

    gated = False
    off_excess = 0.0
    residual_variance = 0.0
    selector_sigma = 0.0

    def check(self, cell: Cell, sigmas: CellSigmas, rows: int, columns: int) -> None:
        """Accept any array."""

    def transfers(self, targets: Floats, line_length: int, groups: Sequence[slice]) -> Floats:
        return np.ones((), dtype=np.float32)

    def transfers_at(self, targets: Floats, bit_line_load: Floats, word_line_load: Floats) -> Floats:
        return np.ones((), dtype=np.float32)

    def sensitivity(self, count: Floats) -> Floats:
        return np.ones((), dtype=np.float32)

    def source(self, load: Floats) -> tuple[Floats, Floats]:
        return load, np.zeros_like(load)

    def loaded(self, conductance: Floats, count: Floats) -> Floats:
        return conductance


class ColumnModel(BlockModel):
    """A fitted column. The module's docstring gives its equation."""

    block: Literal["column"] = "column"
    range: ColumnRange
    transfer: Surface
    """This is a cell's transfer against its loads on its bit line and on its word line.

    It holds for a column whose neighbours' bit lines are at 0 V, as ngspice simulates it.
    """
    off_excess: float = 0.0
    """This is added to an OFF cell's transfer, since a selector drops less beside an OFF cell."""
    coupling: Surface | None = None
    """The rest of the array adds this to the transfer. It comes from the nodal solver."""
    sensitivity_line: tuple[float, float]
    """These are the sensitivity's intercept and its slope against the count.

    It changes with the count because a cell that errs high also loads the wire for the others.
    """
    spill: float = Field(ge=0)
    """This is the variance that the line leaves unexplained, as a share of the variance that was drawn."""
    selector_weights: tuple[float, ...] = ()
    """This is an ON cell's error for one sigma of each mismatch parameter of its selector."""
    pattern_variance: float = Field(ge=0)
    """This is the variance of a lone column's residual, per conducting cell."""
    coupling_variance: float = Field(default=0.0, ge=0)
    """This is the variance of the coupling's residual, per conducting cell."""
    conductance_share: Surface
    """The TIA sees this share of the cells' total conductance, against that total."""
    conductance_per_count: float = 0.0
    """A nonlinear cell is this much steeper while it is driven, so the TIA's offset draws more through it."""
    noise_power_per_cell: Surface
    """This is the thermal noise power per hertz for each unit of the cells' total, against that total."""

    @property
    def gated(self) -> bool:
        """Whether selectors connect only the group of rows that is being read."""
        return self.range.gated

    @property
    def residual_variance(self) -> float:
        """The variance of the whole pattern residual, per conducting cell."""
        return self.pattern_variance + self.coupling_variance

    @property
    def selector_sigma(self) -> float:
        """The sigma that its selector's mismatch adds to an ON cell."""
        return math.hypot(*self.selector_weights)

    def check(self, cell: Cell, sigmas: CellSigmas, rows: int, columns: int) -> None:
        """Raise ``ModelError`` unless this array, cell and variation are within what was simulated."""
        simulated = self.range
        same_array = rows == simulated.rows and columns == simulated.columns
        same_cell = cell.leak == simulated.leak and cell.shapes.name == simulated.distribution
        if not (same_array and same_cell):
            raise ModelError("the column model was fitted to another array or another cell")
        limit = simulated.sigma_limit
        if sigmas.on > limit.on or sigmas.off > limit.off:
            raise ModelError(f"the cells vary by {sigmas}, but only up to {limit} was simulated")

    def transfers(self, targets: Floats, line_length: int, groups: Sequence[slice]) -> Floats:
        """Return the transfer of each cell of some arrays.

        Args:
            targets: Target conductances, of shape (arrays, rows, columns). The result has the same shape.
            line_length: The last axis is cut into word lines of this many cells.
            groups: The groups of rows that are read together.
        """
        bit_line_load = bit_line_loads(targets, groups) if self.gated else bit_line_loads(targets)
        word_line_load = word_line_loads(targets, line_length, self.range.columns, self.range.driver_share)
        return self.transfers_at(targets, bit_line_load, word_line_load)

    def transfers_at(self, targets: Floats, bit_line_load: Floats, word_line_load: Floats) -> Floats:
        """Return the transfers of cells with these targets and loads, as ``wire_loads`` defines loads."""
        surface = _cached_sum(self.transfer, self.coupling) if self.coupling else self.transfer
        transfers = surface(bit_line_load, word_line_load)
        if self.off_excess:
            return transfers + self.off_excess * (1 - targets)
        return transfers

    def sensitivity(self, count: Floats) -> Floats:
        """Return the factor on the cells' own errors, in a read with this many conducting cells."""
        intercept, slope = self.sensitivity_line
        return np.sqrt((intercept + slope * count) ** 2 + self.spill)

    def source(self, load: Floats) -> tuple[Floats, Floats]:
        """Return the conductance that a TIA sees at rest, and the noise power per hertz that it receives.

        Args:
            load: The total conductance of the cells that are connected to the bit line.
        """
        return load * self.conductance_share(load), load * self.noise_power_per_cell(load)

    def loaded(self, conductance: Floats, count: Floats) -> Floats:
        """Return the conductance that a TIA sees during a read, given what it sees at rest."""
        if self.conductance_per_count:
            return conductance + self.conductance_per_count * count
        return conductance

    def with_perfect_cells(self) -> Self:
        """Return the model for OFF cells that pass nothing, behind selectors that all match."""
        return self.model_copy(update={"range": replace(self.range, leak=0.0), "selector_weights": ()})

    def with_perfect_wires(self) -> Self:
        """Return the model without IR drop, in which all of each cell's current arrives."""
        full_transfer = self.transfer.model_copy(update={"form": "polynomial", "coefficients": ((1.0,),)})
        return self.model_copy(
            update={
                "transfer": full_transfer,
                "coupling": None,
                "off_excess": 0.0,
                "sensitivity_line": (1.0, 0.0),
                "spill": 0.0,
                "pattern_variance": 0.0,
                "coupling_variance": 0.0,
            }
        )


AnyColumn = ColumnModel | IdealColumn
