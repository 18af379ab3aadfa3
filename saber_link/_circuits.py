"""The models of every block in a bank, and the variation that acts on them."""

from dataclasses import dataclass, field, replace
from typing import Self

from device_models._cell import Cell, Spread
from device_models._faults import Faults
from error_models._adc import AdcModel
from error_models._amplifier import Amplifier, IdealAmplifier
from error_models._column import Column, ColumnModel, IdealColumn


@dataclass(frozen=True)
class Circuits:
    """All that goes into making a chip. The defaults are perfect."""

    cell: Cell = field(default_factory=Cell)
    programming: Spread = field(default_factory=Spread)
    faults: Faults = field(default_factory=Faults)
    sac_weight_sigma: float = 0.0
    column: Column = field(default_factory=IdealColumn)
    tia: Amplifier = field(default_factory=IdealAmplifier)
    sacs: tuple[Amplifier, ...] = ()
    """One per round, or none for ideal ones."""
    adc: AdcModel | None = None
    thermal_noise: bool = False
    calibration: str = "none"
    trim_bits: int = 8

    @property
    def has_cell_errors(self) -> bool:
        """That are fixed per chip."""
        return bool(self.programming or self.faults or self.column.selector_sigma)

    def without_cell_errors(self) -> Self:
        column = self.column
        if isinstance(column, ColumnModel):
            column = column.model_copy(update={"selector_weights": ()})
        cell = replace(self.cell, tolerance=0.0)
        return replace(
            self, cell=cell, programming=Spread(), faults=Faults(), sac_weight_sigma=0.0, column=column
        )


@dataclass(frozen=True)
class ReadNoise:
    """Noise that leaves the chip as it is, so that a sweep of it can share its chips."""

    cells: Spread = field(default_factory=Spread)
    tia: float = 0.0
    """Relative to the output, on each column and after each SAC round but the last."""
