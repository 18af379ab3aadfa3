"""A user's whole converter, of which only the code can be seen."""

from dataclasses import dataclass

from device_models.array_types import Floats
from netlists.deck import Deck, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors


@dataclass(frozen=True)
class OwnAdc:
    bits: int
    lsb: float
    """Volts per code."""
    bit_time: float
    sampling_sigma: float
    """All of its noise, as stated, in volts at the input."""
    part: Subcircuit
    """With the pins ``in ref start code vdd vss``."""
    process: Process

    @property
    def reference(self) -> float:
        return self.lsb * 2.0**self.bits

    def duration(self, search: bool = False) -> float:
        return (self.bits + 2) * self.bit_time

    def values(self, mismatch: Floats, noise: Floats) -> dict[str, float]:
        """All that varies in it is among its knobs."""
        return {}

    def mismatch_parameters(self, transistors: Transistors) -> list[MismatchParameter]:
        return self.part.mismatch_parameters("adc", transistors, self.process.mismatch)

    def elements(self, source: str, start: float = 0.0, search: bool = False) -> list[str]:
        """It tracks ``source`` until a bit time after ``start``. In the end ``v(code)`` is the result."""
        supply, rise = spice_number(self.process.supply), start + self.bit_time
        lines = [self.process.temperature_line, *self.process.transistors(), f"Vadc adc_vdd 0 {supply}"]
        lines.append(f"Vref ref 0 {spice_number(self.reference)}")
        lines.append(
            f"Vstart start 0 pwl(0 0 {spice_number(rise)} 0 "
            f"{spice_number(rise + self.bit_time / 30)} {supply})"
        )
        pins = {"adc": f"{source} ref start code adc_vdd 0"}
        return lines + self.part.instances(pins, bits=self.bits, t_bit=self.bit_time)

    def deck(self, voltage: float, search: bool = False) -> Deck:
        """One conversion."""
        lines = (*self.elements("in"), f"Vin in 0 {spice_number(voltage)}", ".options trtol=1e9")
        return Deck(f"{self.bits}-bit ADC", lines)
