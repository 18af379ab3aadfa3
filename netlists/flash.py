"""Writes a flash ADC: a reference ladder, and a comparator for each of its taps.

Comparator k, counted from 1, decides whether the input is above k LSB. The code is the number that say so.
All decide at once, in one bit time.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.constants import Boltzmann

from device_models.array_types import Floats
from netlists.comparator import COMMON_MODE, DECIDED_VOLTS, LATCH_TOLERANCES, LATCHED_AT, Latch
from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors
from netlists.threshold_search import ThresholdSearch

_APERTURE = 0.2
"""A behavioural comparator averages its inputs over this many bit times, as our latch does at 1 ns."""


@dataclass(frozen=True)
class FlashAdc:
    """A flash converter with behavioural logic. It has no sampler, and compares the held level itself."""

    top_code: int
    """Its highest code, which is its number of comparators."""
    lsb: float
    """The size of one code, in volts."""
    ladder_resistance: float
    """The resistance of the whole ladder, in ohms."""
    bit_time: float = 1e-9
    """The time that a conversion takes, in seconds."""
    offset_sigma: float = 0.0
    """The sigma of each behavioural comparator's offset, in volts."""
    comparator: Subcircuit | None = None
    """A latch with the pins ``inp inn clock outp outn vdd vss``, or None for a behavioural comparator."""
    process: Process = field(default_factory=Process)
    design_supply: float | None = None
    """Its common mode is a reference that was sized for this many volts of supply, if not the process's."""

    @property
    def part(self) -> Subcircuit | None:
        """The transistor-level subcircuit in this converter, if it has one."""
        return self.comparator

    @property
    def bits(self) -> int:
        """The bits that its code takes."""
        return self.top_code.bit_length()

    @property
    def reference(self) -> float:
        """The volts across the ladder, which has one more resistor than it has taps."""
        return self.lsb * (self.top_code + 1)

    @property
    def conversion_time(self) -> float:
        """The seconds that it takes in a chip."""
        return self.bit_time

    @property
    def _tap_resistance(self) -> float:
        """The ohms that the ladder's middle tap shows its comparator. No other shows more."""
        return self.ladder_resistance / 4

    @property
    def ladder_noise(self) -> float:
        """The thermal noise of the middle tap in volts rms, as a behavioural comparator averages it."""
        power_density = 4 * Boltzmann * self.process.temperature * self._tap_resistance
        return math.sqrt(power_density / (2 * _APERTURE * self.bit_time))

    @property
    def latch(self) -> Latch | None:
        """Its middle comparator as it is run, unless that is behavioural."""
        if not self.comparator:
            return None
        common_mode = COMMON_MODE * (self.design_supply or self.process.supply)
        return Latch(
            self.comparator, self.process, common_mode, self.bit_time, self.lsb, self._tap_resistance
        )

    @property
    def wide_search(self) -> ThresholdSearch | None:
        """The search that finds a latch's threshold, or None if it has no latches."""
        return ThresholdSearch.wide(self.lsb) if self.comparator else None

    @property
    def decision_time(self) -> float:
        """The seconds from the start until its code is read."""
        return LATCHED_AT * self.bit_time

    def duration(self, search: ThresholdSearch | None = None) -> float:
        """Return the seconds that a simulated conversion lasts, with any search that follows it."""
        if search:
            return self.conversion_time + search.bit_times * self.bit_time
        return self.decision_time

    def values(self, mismatch: Floats, shifts: Floats, watched: int = 1) -> dict[str, float]:
        """Return what to alter in a loaded deck to give it these errors.

        Args:
            mismatch: The relative error of each resistor from the lowest, shape (top code + 1,).
            shifts: The volts that noise and a trim add to each comparator's input, shape (top code,).
            watched: The comparator whose threshold is searched for, and whose input is the node ``residue``.
        """
        resistances = self.ladder_resistance / len(mismatch) * (1 + mismatch)
        values = {f"rladder{index}": ohms for index, ohms in enumerate(resistances.tolist())}
        for number, volts in enumerate(shifts.tolist(), start=1):
            values[f"vshift{number}"] = volts
            values[f"gwatch{number} gain"] = float(number == watched)
        return values

    def mismatch_parameters(self, transistors: Transistors) -> list[MismatchParameter]:
        """Return what varies in each comparator in turn, which is as much for each."""
        parameters = []
        for number in self._numbers:
            if self.comparator:
                instance = f"comparator{number}"
                parameters += self.comparator.mismatch_parameters(
                    instance, transistors, self.process.mismatch
                )
            elif self.offset_sigma:
                parameters.append(MismatchParameter(f"v.xcomparator{number}.voffset", self.offset_sigma))
        return parameters

    @property
    def _numbers(self) -> list[int]:
        return (np.arange(self.top_code) + 1).tolist()

    def deck(self, voltage: float, search: ThresholdSearch | None = None) -> Deck:
        """Return one conversion of this input, in volts."""
        lines = [
            *self.elements("in", search=search),
            f"Vin in 0 {spice_number(voltage)}",
            "* The clock and the longest step alone set the steps.",
            ".options trtol=1e9",
        ]
        if self.comparator:
            lines.append(LATCH_TOLERANCES)
        return Deck(f"Flash ADC with {self.top_code} comparators", tuple(lines))

    def elements(self, source: str, start: float = 0.0, search: ThresholdSearch | None = None) -> list[str]:
        """Return the lines of the converter. At its ``decision_time``, ``v(code)`` is its result.

        In the end, ``v(residue)`` is how far the input lies above the watched comparator's threshold. For a
        latch that takes a search.

        Args:
            source: The node to convert.
            start: The conversion starts at this time, in seconds.
            search: The search for the watched latch's threshold, if one follows.
        """
        latch = self.latch
        # An ideal source lifts the input and the ladder, until the ladder's middle is at the common mode.
        foot_volts = latch.common_mode - self.reference / 2 if latch else 0.0
        lines = [
            self.process.temperature_line,
            f"Vfoot tap0 0 {spice_number(foot_volts)}",
            f"Vref tap{self.top_code + 1} tap0 {spice_number(self.reference)}",
            f"Elift lifted tap0 {source} fine 1",
            f"Bcode code 0 V={'+'.join(f'v(keep{number})' for number in self._numbers)}",
        ]
        unit_ohms = spice_number(self.ladder_resistance / (self.top_code + 1))
        for index in range(self.top_code + 1):
            lines.append(f"Rladder{index} tap{index + 1} tap{index} {unit_ohms}")
        lines += [f"Vshift{number} input{number} lifted 0" for number in self._numbers]

        if search:
            lines += search.elements(start + self.conversion_time, self.bit_time, lsb=0.0)
        else:
            lines.append("Vfine fine 0 0")
        return lines + (self._latches(latch, start) if latch else self._behavioural_comparators())

    def _watch(self, output: str, watched_node: str) -> list[str]:
        """Return lines that copy the node ``<watched_node><number>`` of the watched comparator."""
        lines = [f"Rwatch {output} 0 1 noisy=0"]
        for number in self._numbers:
            lines.append(f"Gwatch{number} 0 {output} {watched_node}{number} 0 {int(number == 1)}")
        return lines

    def _behavioural_comparators(self) -> list[str]:
        lines = [built_in_circuit("flash_behavioural"), *self._watch("residue", "residue")]
        for number in self._numbers:
            nodes = f"input{number} tap{number} residue{number} keep{number}"
            lines.append(instance_line(f"comparator{number}", nodes, "flash_comparator"))
        return lines

    def _latches(self, latch: Latch, start: float) -> list[str]:
        lines = [*latch.supply_and_clock(start), *self._watch("keep", "keep"), "Eresidue residue 0 fine 0 1"]
        nodes = {}
        for number in self._numbers:
            nodes[f"comparator{number}"] = f"input{number} tap{number} clock above{number} below{number}"
            lines.append(f"Bkeep{number} keep{number} 0 V=v(above{number},below{number})>{DECIDED_VOLTS}")
        return lines + latch.instances(nodes)
