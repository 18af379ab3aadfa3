"""The models of every block in a bank, and the variation that acts on them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from device_models.array_types import Floats
from device_models.cell import Cell, CellSigmas
from device_models.faults import Faults
from error_models.amplifier import AnyAmplifier, IdealAmplifier
from error_models.column import AnyColumn, ColumnModel, IdealColumn
from error_models.converter import ConverterModel


@dataclass(frozen=True)
class Circuits:
    """Everything that goes into making one bank of a chip. The defaults describe perfect circuits."""

    cell: Cell = field(default_factory=Cell)
    programming: CellSigmas = field(default_factory=CellSigmas)
    """These are the relative sigmas of the errors that writing leaves in ON and OFF cells."""
    faults: Faults = field(default_factory=Faults)
    sac_weight_sigma: float = 0.0
    """This is the relative sigma of the cells that hold the weights of a shift-and-add crossbar (SAC)."""
    column: AnyColumn = field(default_factory=IdealColumn)
    tia: AnyAmplifier = field(default_factory=IdealAmplifier)
    sacs: tuple[AnyAmplifier, ...] = ()
    """There is one model for each round of analog sums, or none if the SACs are ideal."""
    adc: ConverterModel | None = None
    """None stands for an ideal converter."""
    thermal_noise: bool = False
    """This says whether the cells' thermal noise reaches the TIA."""
    calibration: str = "none"
    """This is "none", "trim" (a trim DAC on each block) or "reference" (an all-OFF column in each array)."""
    trim_bits: int = 8
    """This is the resolution of each trim DAC."""
    when_trimmed: "Circuits | None" = None
    """These are the same circuits as they were when their trims were set, if they have changed since."""

    @property
    def has_cell_errors(self) -> bool:
        """Whether the cells or their selectors have errors that are fixed per chip."""
        return bool(self.programming or self.faults or self.column.selector_sigma)

    def sac_models(self, rounds: int) -> tuple[AnyAmplifier, ...]:
        """Return the model of the SACs in each of a bank's rounds of sums."""
        return self.sacs or (IdealAmplifier(),) * rounds

    def without_cell_errors(self) -> Self:
        """Return these circuits with exactly programmed cells and SAC weights, and matched selectors."""
        column = self.column
        if isinstance(column, ColumnModel):
            column = column.model_copy(update={"selector_weights": ()})
        return replace(
            self,
            cell=replace(self.cell, tolerance=0.0),
            programming=CellSigmas(),
            faults=Faults(),
            sac_weight_sigma=0.0,
            column=column,
        )

    def tia_source(self, conductance: Floats) -> tuple[Floats, Floats]:
        """Return what columns look like from their TIAs.

        Args:
            conductance: The total of the cells that are connected to each column, in ON cells.

        Returns:
            The load on each TIA at rest, in ON cells, and the cells' thermal noise power, in squared ON-cell
            currents per hertz. The power is zero if ``thermal_noise`` is off.
        """
        rest_load, thermal_power = self.column.source(conductance)
        if not self.thermal_noise:
            thermal_power = np.zeros_like(thermal_power)
        return rest_load, thermal_power


@dataclass(frozen=True)
class ReadNoise:
    """Noise that is fresh on every read. It leaves the chip as it is, so a sweep of it can share chips."""

    cells: CellSigmas = field(default_factory=CellSigmas)
    """These are the relative sigmas of an ON and an OFF cell's conductance from read to read."""
    tia: float = 0.0
    """This sigma is relative to the output. It acts on each column, and after each SAC round but the last."""
