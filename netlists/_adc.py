"""A SAR ADC with a binary capacitor DAC."""

from dataclasses import dataclass

import numpy as np

from device_models._arrays import Floats
from netlists._deck import Deck, call, number

BIT_TIME = 1e-9
_SWITCH_TIME = BIT_TIME / 1000
"""Each capacitor's switch is sized for this time constant, so the DAC settles fully."""


@dataclass(frozen=True)
class SarAdc:
    bits: int
    lsb: float
    """Volts per code."""
    unit_capacitance: float
    parasitic: float
    """Top-plate capacitance to ground, as a share of the DAC's."""

    @property
    def units(self) -> Floats:
        """Unit capacitors for bit 0, bit 1, ..., and last the one that completes the power of two."""
        return np.append(2.0 ** np.arange(self.bits), 1.0)

    @property
    def dac_capacitance(self) -> float:
        return self.unit_capacitance * 2.0**self.bits

    @property
    def duration(self) -> float:
        return (self.bits + 1.2) * BIT_TIME

    @property
    def decision_times(self) -> Floats:
        """When bit 0, bit 1, ... is latched."""
        return (self.bits - np.arange(self.bits) + 0.85) * BIT_TIME

    def values(self, voltage: float, mismatch: Floats, offset: float, noise: Floats) -> dict[str, float]:
        """What to alter for one conversion, given relative errors per capacitor and volts per decision."""
        capacitors = self.unit_capacitance * self.units * (1 + mismatch)
        return {
            "vin": voltage,
            "v.xcomparator.voffset": offset,
            **{f"c.xcap{index}.cplate": value for index, value in enumerate(capacitors.tolist())},
            **{f"v.xbit{bit}.vnoise": value for bit, value in enumerate(noise.tolist())},
        }

    def deck(self, voltage: float) -> Deck:
        """One conversion. At its end, ``v(code)`` is the result."""
        lines = [
            "* Only settled charge matters, and any step conserves it, so the clock alone sets the steps.",
            ".options trtol=1e9",
            f"Vin in 0 {number(voltage)}",
            f"Vref ref 0 {number(self.lsb * 2**self.bits)}",
            call(
                "sampler",
                "top sample",
                "sar_sampler",
                t_bit=BIT_TIME,
                r_switch=_SWITCH_TIME / self.dac_capacitance,
            ),
            f"Ctop top 0 {number(self.parasitic * self.dac_capacitance)}",
            call("comparator", "top hiss residue keep", "sar_comparator", offset=0.0),
        ]
        for index, capacitance in enumerate(self.unit_capacitance * self.units):
            nodes = f"top in ref sample {f'bit{index}' if index < self.bits else 0}"
            lines.append(
                call(
                    f"cap{index}", nodes, "sar_capacitor", c=capacitance, r_switch=_SWITCH_TIME / capacitance
                )
            )
        for bit in range(self.bits):
            nodes = f"keep sample hiss bit{bit}"
            lines.append(call(f"bit{bit}", nodes, "sar_bit", t_bit=BIT_TIME, step=self.bits - bit, noise=0.0))
        lines.append("Bcode code 0 V=" + "+".join(f"{2**bit}*v(bit{bit})" for bit in range(self.bits)))
        return Deck(f"{self.bits}-bit SAR ADC", ("adc",), tuple(lines))
