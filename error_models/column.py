"""The error model of a crossbar column, in ON-cell currents.

    read = sum over active cells of transfer * (target + sensitivity * error) + pattern residual

``transfer`` is the share of a cell's current that the wires and its selector deliver. It is fixed per
chip, and with the residual it makes the error that is fixed per chip and input. The cells' own errors
are drawn by their law, once at programming and afresh on each read.
"""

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

_added = lru_cache(maxsize=32)(Surface.__add__)


@dataclass(frozen=True)
class ColumnRange:
    rows: int
    columns: int
    leak: float
    distribution: str
    sigma_limit: CellSigmas
    driver_share: float = 0.0
    """Of the largest load on a word line."""
    gated: bool = False
    """Selectors connect only the group of rows that is being read."""
    nonlinear: bool = False


@dataclass(frozen=True)
class IdealColumn:
    """Perfect wires, and no thermal noise."""

    gated = False
    residual_variance = 0.0
    selector_sigma = 0.0

    def loaded(self, conductance: Floats, count: Floats) -> Floats:
        return conductance

    def check(self, cell: Cell, spread: CellSigmas, rows: int, columns: int) -> None:
        """Everything is in range."""

    def transfers(self, targets: Floats, line_length: int, groups: Sequence[slice]) -> Floats:
        return np.ones((), dtype=np.float32)

    def transfers_at(self, targets: Floats, bit: Floats, word: Floats) -> Floats:
        return np.ones((), dtype=np.float32)

    def sensitivity(self, count: Floats) -> Floats:
        return np.ones((), dtype=np.float32)

    def source(self, load: Floats) -> tuple[Floats, Floats]:
        return load, np.zeros_like(load)


class ColumnModel(BlockModel):
    block: Literal["column"] = "column"
    range: ColumnRange
    transfer: Surface
    """Of a column whose neighbours' bit lines are at 0 V, as ngspice simulates it."""
    off_excess: float = 0.0
    """What a selector adds to an OFF cell's transfer, since it drops less beside one."""
    coupling: Surface | None = None
    """What the rest of the array adds to the transfer, from the nodal solver."""
    sensitivity_line: tuple[float, float]
    """Against the count: a cell that errs high also loads the wire for the others."""
    spill: float = Field(ge=0)
    """Variance that the line leaves unexplained, as a share of the variance that was drawn."""
    selector_weights: tuple[float, ...] = ()
    """An ON cell's error for one sigma of each thing that varies in its selector."""
    pattern_variance: float = Field(ge=0)
    """Of the residual, per conducting cell, like the coupling's."""
    coupling_variance: float = Field(default=0.0, ge=0)
    conductance_share: Surface
    conductance_per_count: float = 0.0
    """A nonlinear cell is steeper while it is driven, so the TIA's offset draws more through it."""
    noise_power_per_cell: Surface

    @property
    def gated(self) -> bool:
        return self.range.gated

    @property
    def residual_variance(self) -> float:
        return self.pattern_variance + self.coupling_variance

    @property
    def selector_sigma(self) -> float:
        return float(np.linalg.norm(self.selector_weights))

    def check(self, cell: Cell, spread: CellSigmas, rows: int, columns: int) -> None:
        own = self.range
        if (rows, columns, cell.leak, cell.shapes.name) != (
            own.rows,
            own.columns,
            own.leak,
            own.distribution,
        ):
            raise ModelError("the column model was fitted to another array or another cell")
        if spread.on > own.sigma_limit.on or spread.off > own.sigma_limit.off:
            raise ModelError(f"the cells vary by {spread}, but only up to {own.sigma_limit} was simulated")

    def transfers(self, targets: Floats, line_length: int, groups: Sequence[slice]) -> Floats:
        """For targets of shape (arrays, rows, columns), which are read in these groups of rows."""
        bit = bit_line_loads(targets, groups) if self.gated else bit_line_loads(targets)
        word = word_line_loads(targets, line_length, self.range.columns, self.range.driver_share)
        return self.transfers_at(targets, bit, word)

    def transfers_at(self, targets: Floats, bit: Floats, word: Floats) -> Floats:
        """For cells with these loads on their bit and word lines."""
        transfers = (_added(self.transfer, self.coupling) if self.coupling else self.transfer)(bit, word)
        return transfers + self.off_excess * (1 - targets) if self.off_excess else transfers

    def sensitivity(self, count: Floats) -> Floats:
        """The factor on the cells' own errors, in a read with this many conducting cells."""
        intercept, slope = self.sensitivity_line
        return np.sqrt((intercept + slope * count) ** 2 + self.spill)

    def source(self, load: Floats) -> tuple[Floats, Floats]:
        """The conductance that a TIA sees at rest, and noise power per hertz, given the cells' total."""
        return load * self.conductance_share(load), load * self.noise_power_per_cell(load)

    def loaded(self, conductance: Floats, count: Floats) -> Floats:
        """The conductance during a read, given that at rest."""
        return conductance + self.conductance_per_count * count if self.conductance_per_count else conductance

    def with_perfect_cells(self) -> Self:
        """For OFF cells that pass nothing, behind selectors that all match."""
        return self.model_copy(update={"range": replace(self.range, leak=0.0), "selector_weights": ()})

    def with_perfect_wires(self) -> Self:
        whole = self.transfer.model_copy(update={"form": "polynomial", "coefficients": ((1.0,),)})
        losses = {"transfer": whole, "coupling": None, "off_excess": 0.0, "sensitivity_line": (1.0, 0.0)}
        return self.model_copy(
            update=losses | dict.fromkeys(("spill", "pattern_variance", "coupling_variance"), 0.0)
        )


AnyColumn = ColumnModel | IdealColumn
