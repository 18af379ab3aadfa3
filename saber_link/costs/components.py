"""What one of each part costs."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

from device_models.array_types import Floats, Ints

FIGURES: dict[str, tuple[float, str, str]] = tomllib.loads(
    files("saber_link.costs").joinpath("components.toml").read_text("utf-8")
)
"""The value, unit and meaning of each field of ``Components``."""
PRECISIONS = ("full", "modulo", "modulo-published")
LISTED_CELLS, _LISTED_BITS = 128 * 128, 6


@dataclass(frozen=True)
class Components:
    array_power: float
    array_area_um2: float
    dac_power: float
    dac_area_um2: float
    hold_power: float
    hold_area_um2: float
    adc_power: float
    adc_area_um2: float
    adc_dac_share: float
    adc_time: float
    write_time: float
    write_energy: float
    endurance: float
    tia_power: float
    tia_area_um2: float
    adder_energy: float
    adder_area_um2: float
    memory_energy: float
    memory_area_um2: float

    def adc_scale(self, bits: Ints) -> Floats:
        """On the power and area of the listed converter. One of no bits costs nothing."""
        doubling = self.adc_dac_share * 2.0 ** (bits - _LISTED_BITS)
        return (bits > 0) * (doubling + (1 - self.adc_dac_share) * bits / _LISTED_BITS)
