"""What one of each part costs. The figures and their sources are in components.toml."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from device_models.array_types import Floats, Ints

FIGURES: dict[str, tuple[float, str, str]] = tomllib.loads(
    files("saber_link.costs").joinpath("components.toml").read_text("utf-8")
)
"""The value, unit and meaning of each field of ``Components``."""
PRECISIONS = ("full", "modulo", "modulo-published")
"""The ways to price a conversion whose top bits the modulus drops. docs/costs.md compares them."""
LISTED_CELLS = 128 * 128
"""The cells of the array whose power and area are listed."""
_LISTED_BITS = 6
"""The width of the ADC whose power and area are listed."""


@dataclass(frozen=True)
class Components:
    """The cost of one of each part, in SI units but for areas. ``FIGURES`` says what each field means."""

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
    gate_capacitance: float
    layout_factor: float
    resistor_area_um2: float
    flip_flop_energy: float
    flip_flop_area_um2: float
    wire_capacitance: float
    leakage_power: float
    regulator_efficiency: float

    def adc_scale(self, bits: Ints) -> Floats:
        """Return the power and area of ADCs of these widths, over those of the listed one.

        The DAC's share s doubles with each bit and the rest grows in proportion, as in XCRYPT:

            scale = s * 2**(bits - 6) + (1 - s) * bits / 6.

        A converter of no bits costs nothing.
        """
        dac = self.adc_dac_share * 2.0 ** (bits - _LISTED_BITS)
        rest = (1 - self.adc_dac_share) * bits / _LISTED_BITS
        return np.where(bits > 0, dac + rest, 0.0)
