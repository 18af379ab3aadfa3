"""The models of every block in a bank, and the variation that acts on them."""

from dataclasses import dataclass, field, replace
from typing import Self

from device_models.cell import Cell, CellSigmas
from device_models.faults import Faults
from error_models.adc import AdcModel
from error_models.amplifier import AnyAmplifier, IdealAmplifier
from error_models.column import AnyColumn, ColumnModel, IdealColumn


@dataclass(frozen=True)
class Circuits:
    """All that goes into making a chip. The defaults are perfect."""

    cell: Cell = field(default_factory=Cell)
    programming: CellSigmas = field(default_factory=CellSigmas)
    faults: Faults = field(default_factory=Faults)
    sac_weight_sigma: float = 0.0
    column: AnyColumn = field(default_factory=IdealColumn)
    tia: AnyAmplifier = field(default_factory=IdealAmplifier)
    sacs: tuple[AnyAmplifier, ...] = ()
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
            self, cell=cell, programming=CellSigmas(), faults=Faults(), sac_weight_sigma=0.0, column=column
        )


@dataclass(frozen=True)
class ReadNoise:
    """Noise that leaves the chip as it is, so that a sweep of it can share its chips."""

    cells: CellSigmas = field(default_factory=CellSigmas)
    tia: float = 0.0
    """Relative to the output, on each column and after each SAC round but the last."""
