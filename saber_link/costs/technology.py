"""Turns a block's devices into an area, and says what the logic and the drivers around it take."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from saber_link.costs.components import Components

DRIVER_OVERHEAD = 4 / 3
"""A chain of inverters that each drive four times their own input takes this times its load's energy."""
_SOURCE_AND_DRAIN_LENGTHS = 3
"""A transistor's share of its contacted source and drain is as long as this many of the shortest gates."""
_UM2_PER_M2 = 1e12
_OHMS_PER_KILOHM = 1e3


class Devices(NamedTuple):
    """The totals of a block's devices."""

    gate_area_um2: float = 0.0
    gate_width_um: float = 0.0
    capacitance: float = 0.0
    """This is in farads."""
    resistance: float = 0.0
    """This is in ohms."""


class BlockCost(NamedTuple):
    """What one analog block costs."""

    energy: float
    """One read or conversion takes this many joules."""
    area_um2: float
    static_power: float = 0.0
    """It takes this many watts between its reads, unless it sleeps."""
    wake_time: float = math.inf
    """It takes this many seconds to wake, and cannot sleep if that is infinite."""
    wake_energy: float = 0.0


@dataclass(frozen=True)
class Technology:
    """The process that a chip is priced in."""

    parts: Components
    supply: float
    """The supply, in volts."""
    temperature: float
    """The temperature, in kelvins."""
    length_um: float
    """The shortest gate, in micrometres."""
    threshold_mismatch: float
    """Pelgrom's coefficient, in volt metres."""
    capacitor_density: float
    """The capacitance of an area, in farads per square metre."""
    passive_mismatch: float
    """A capacitor's or a resistor's relative sigma times the root of its area, in metres."""

    def capacitor_area(self, capacitance: float) -> float:
        """Return the square micrometres of so many farads."""
        return _UM2_PER_M2 * capacitance / self.capacitor_density

    def resistor_area(self, resistance: float) -> float:
        """Return the square micrometres of so many ohms."""
        return self.parts.resistor_area_um2 * resistance / _OHMS_PER_KILOHM

    def matched_area(self, relative_sigma: float) -> float:
        """Return the square micrometres that a capacitor or a resistor needs to match so well."""
        return _UM2_PER_M2 * (self.passive_mismatch / relative_sigma) ** 2

    def matched_gate_area(self, offset_sigma: float) -> float:
        """Return the square micrometres of each gate of a pair whose offset has so many volts of sigma."""
        return _UM2_PER_M2 * (self.threshold_mismatch / offset_sigma) ** 2

    def gate_energy(self, gate_area_um2: float) -> float:
        """Return the joules to switch gates of this area on and off again, with their driver's."""
        return DRIVER_OVERHEAD * gate_area_um2 * self.parts.gate_capacitance * self.supply**2

    def area(self, devices: Devices) -> float:
        """Return the square micrometres that some devices take, with the space and the wires between them."""
        diffusion = devices.gate_width_um * _SOURCE_AND_DRAIN_LENGTHS * self.length_um
        transistors = self.parts.layout_factor * (devices.gate_area_um2 + diffusion)
        return transistors + self.capacitor_area(devices.capacitance) + self.resistor_area(devices.resistance)

    def trim_area(self, bits: float) -> float:
        """Return the square micrometres of a trim DAC in two segments, with the flip-flops of its setting."""
        if not bits:
            return 0.0
        return 2 * 2 ** (bits / 2) * self.parts.dac_area_um2 + bits * self.parts.flip_flop_area_um2

    def sar_logic(self, bits: int) -> BlockCost:
        """Return the cost of a SAR's sequencer and register.

        Each has a flip-flop a bit, which is clocked in every bit time. A clock alone takes half its energy.
        """
        flip_flops = 2 * bits
        energy = flip_flops * (bits + 1) * self.parts.flip_flop_energy / 2
        return BlockCost(energy, flip_flops * self.parts.flip_flop_area_um2)

    def flash_logic(self, comparators: int) -> BlockCost:
        """Return the cost of a flip-flop after each comparator, and of the adders that count their ones."""
        parts = self.parts
        energy = comparators * (parts.flip_flop_energy + parts.adder_energy)
        return BlockCost(energy, comparators * (parts.flip_flop_area_um2 + parts.adder_area_um2))
