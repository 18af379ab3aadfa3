"""Wraps a user's whole converter, of which only the code can be seen."""

from dataclasses import dataclass

from device_models.array_types import Floats
from netlists.deck import GATE_CURRENT_TOLERANCE, Deck, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors

_CONVERSION_OVERHEAD = 2
"""Beside its bits, a conversion gets one bit time to track its input and one to show its code."""
_EDGES_PER_BIT_TIME = 30
"""The pin ``start`` rises in a bit time divided by this."""


@dataclass(frozen=True)
class OwnAdc:
    """A user's ADC. Its methods take the arguments of ``SarAdc``'s, so that a bench can drive either."""

    bits: int
    lsb: float
    """The size of one code, in volts."""
    bit_time: float
    """The time that one decision takes, in seconds."""
    sampling_sigma: float
    """All of the converter's noise, as the user states it, in volts at the input."""
    part: Subcircuit
    """The converter, with the pins ``in ref start code vdd vss``."""
    process: Process

    @property
    def reference(self) -> float:
        """The reference voltage, which is the full scale, in volts."""
        return self.lsb * 2.0**self.bits

    @property
    def latch(self) -> None:
        """Its comparator cannot be seen."""

    @property
    def top_code(self) -> int:
        """Its highest code."""
        return (1 << self.bits) - 1

    @property
    def conversion_time(self) -> float:
        """The seconds that it takes in a chip: one bit time to track its input, and one for each bit."""
        return (self.bits + 1) * self.bit_time

    def duration(self) -> float:
        """Return the seconds that the simulation of a conversion lasts."""
        return (self.bits + _CONVERSION_OVERHEAD) * self.bit_time

    def values(self, mismatch: Floats, noise: Floats) -> dict[str, float]:
        """Return nothing to alter, since all that varies is among the mismatch parameters."""
        return {}

    def mismatch_parameters(self, transistors: Transistors) -> list[MismatchParameter]:
        """Return what varies in the user's subcircuit."""
        return self.part.mismatch_parameters("adc", transistors, self.process.mismatch)

    def elements(self, source: str, start: float = 0.0) -> list[str]:
        """Return the lines of the converter. In the end, ``v(code)`` is its result.

        It tracks the node ``source`` until one bit time after ``start``, which is in seconds.
        """
        supply = spice_number(self.process.supply)
        edge_start = start + self.bit_time
        edge_end = edge_start + self.bit_time / _EDGES_PER_BIT_TIME
        nodes = f"{source} ref start code adc_vdd 0"
        return [
            self.process.temperature_line,
            *self.process.transistors(),
            GATE_CURRENT_TOLERANCE,
            f"Vadc adc_vdd 0 {supply}",
            f"Vref ref 0 {spice_number(self.reference)}",
            f"Vstart start 0 pwl(0 0 {spice_number(edge_start)} 0 {spice_number(edge_end)} {supply})",
            *self.part.instances({"adc": nodes}, bits=self.bits, t_bit=self.bit_time),
        ]

    def deck(self, voltage: float) -> Deck:
        """Return one conversion of this input, in volts."""
        lines = (
            *self.elements("in"),
            f"Vin in 0 {spice_number(voltage)}",
            ".options trtol=1e9",
        )
        return Deck(f"{self.bits}-bit ADC", lines)
