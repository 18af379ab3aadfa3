"""The models of every block in a bank, and the noise sources that are switched on."""

from dataclasses import dataclass, field

from device_models._cell import Cell
from error_models._adc import AdcModel
from error_models._amplifier import Amplifier, IdealAmplifier
from error_models._column import Column, IdealColumn


@dataclass(frozen=True)
class Circuits:
    """The defaults are perfect."""

    cell: Cell = field(default_factory=Cell)
    column: Column = field(default_factory=IdealColumn)
    tia: Amplifier = field(default_factory=IdealAmplifier)
    sacs: tuple[Amplifier, ...] = ()
    """One per round, or none for ideal ones."""
    adc: AdcModel | None = None
    thermal_noise: bool = False
    tia_noise_sigma: float = 0.0
    """Relative to the output, on each column and after each SAC round but the last."""
    sac_weight_sigma: float = 0.0
    calibration: str = "none"
    trim_bits: int = 8
