"""Writes a SAR ADC with a binary capacitor DAC, whose switches and comparator are behavioural or transistors.

Its parts are in ``circuits/adc*.cir``. Time runs in steps of one bit time: the first step ends the sampling,
and each later one decides a bit, from the most significant down. A ``ThresholdSearch`` may follow.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.constants import Boltzmann

from device_models.array_types import Floats
from netlists.comparator import COMMON_MODE, DECIDED_VOLTS, LATCH_TOLERANCES, Latch
from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors, threshold_mismatch
from netlists.threshold_search import ThresholdSearch

GATE_BOOST = 1.7
"""The gates of the MOS switches are lifted to this many times the supply."""
_CAPACITANCE_PER_SWITCH = 5e-15
"""One MOS switch charges this many farads in time. Larger capacitors get more switches."""
_SWITCH_SPEED = 1000
"""A behavioural switch is sized for this many time constants in a bit time, so the DAC settles fully."""

# The timing below is in bit times.
_CONVERSION_OVERHEAD = 1.2
"""Beside its bits, a conversion takes a step to end the sampling, and a little time to show the last bit."""
_TOP_BIT_LEAD = 0.1
"""The top bit is tried this much early, so that the top plate never dips between sampling and its trial."""
_BEHAVIOURAL_DECISION = 0.85
"""The behavioural comparator's input is read this far into a bit's step."""
_LATCH_DECISION = 0.44
"""A latch's input is read this far into a bit's step, just before its clock kicks back."""


@dataclass(frozen=True)
class SarAdc:
    """A charge-redistribution SAR ADC with bottom-plate sampling and behavioural logic."""

    bits: int
    lsb: float
    """The size of one code, in volts."""
    unit_capacitance: float
    """The DAC's smallest capacitance, in farads."""
    parasitic: float
    """The top plate's capacitance to ground, as a share of the DAC's."""
    bit_time: float = 1e-9
    """The time that one decision takes, in seconds."""
    offset_sigma: float = 0.0
    """The sigma of the behavioural comparator's offset, in volts."""
    comparator: Subcircuit | None = None
    """A latch with the pins ``inp inn clock outp outn vdd vss``, which brings MOS switches with it.

    If it is None, the comparator and the switches are behavioural.
    """
    process: Process = field(default_factory=Process)
    design_supply: float | None = None
    """Its common mode is a reference that was sized for this many volts of supply, if not the process's."""

    @property
    def part(self) -> Subcircuit | None:
        """The transistor-level subcircuit in this converter, if it has one."""
        return self.comparator

    @property
    def units(self) -> Floats:
        """The number of unit capacitors in each of the DAC's capacitors, shape (bits + 1,).

        Bit 0 comes first. The last capacitor is a single unit that completes the power of two.
        """
        return np.append(2.0 ** np.arange(self.bits), 1.0)

    @property
    def dac_capacitance(self) -> float:
        """The capacitance of the whole DAC, in farads."""
        return self.unit_capacitance * 2.0**self.bits

    @property
    def reference(self) -> float:
        """The reference voltage, which is the full scale, in volts."""
        return self.lsb * 2.0**self.bits

    @property
    def latch(self) -> Latch | None:
        """Its comparator as it is run, unless that is behavioural."""
        if not self.comparator:
            return None
        common_mode = COMMON_MODE * (self.design_supply or self.process.supply)
        return Latch(self.comparator, self.process, common_mode, self.bit_time, self.lsb)

    @property
    def top_code(self) -> int:
        """Its highest code."""
        return (1 << self.bits) - 1

    @property
    def sampling_sigma(self) -> float:
        """The kT/C noise that the top plate traps, in volts at the input: sqrt(kT (1 + parasitic) / C)."""
        return math.sqrt(Boltzmann * self.process.temperature * (1 + self.parasitic) / self.dac_capacitance)

    @property
    def conversion_time(self) -> float:
        """The seconds that it takes in a chip: one bit time to track its input, and one for each bit."""
        return (self.bits + 1) * self.bit_time

    @property
    def wide_search(self) -> ThresholdSearch | None:
        """The search that finds its latch's threshold after any conversion, or None if it has no latch."""
        return ThresholdSearch.wide(self.lsb) if self.comparator else None

    def duration(self, search: ThresholdSearch | None = None) -> float:
        """Return the seconds that a simulated conversion lasts, with any search that follows it."""
        if search:
            return self.conversion_time + search.bit_times * self.bit_time
        return (self.bits + _CONVERSION_OVERHEAD) * self.bit_time

    @property
    def decision_times(self) -> Floats:
        """The seconds from the start until each bit is compared, shape (bits,), with bit 0 first."""
        step_starts = self.bits - np.arange(self.bits)
        within_step = _LATCH_DECISION if self.comparator else _BEHAVIOURAL_DECISION
        return (step_starts + within_step) * self.bit_time

    def values(self, mismatch: Floats, noise: Floats) -> dict[str, float]:
        """Return what to alter in a loaded deck to give it these errors.

        Args:
            mismatch: The relative error of each capacitor, shape (bits + 1,), in the order of ``units``.
            noise: The comparator's noise at each decision in volts, shape (bits,), with bit 0 first.
        """
        capacitances = self.unit_capacitance * self.units * (1 + mismatch)
        values = {}
        for index, capacitance in enumerate(capacitances.tolist()):
            values[f"c.xcap{index}.cplate"] = capacitance
        for bit, noise_voltage in enumerate(noise.tolist()):
            values[f"v.xtry{bit}.vnoise"] = noise_voltage
        return values

    def mismatch_parameters(self, transistors: Transistors) -> list[MismatchParameter]:
        """Return what varies in the comparator and then in the switches. ``values`` sets the capacitors."""
        if not self.comparator:
            if not self.offset_sigma:
                return []
            return [MismatchParameter("v.xcomparator.voffset", self.offset_sigma)]

        coefficient = self.process.mismatch
        parameters = self.comparator.mismatch_parameters("comparator", transistors, coefficient)
        parameters += threshold_mismatch("top", transistors, coefficient)
        for index in range(self.bits + 1):
            parameters += threshold_mismatch(f"cap{index}", transistors, coefficient)
        return parameters

    def deck(self, voltage: float, search: ThresholdSearch | None = None) -> Deck:
        """Return one conversion of this input, in volts."""
        lines = [
            *self.elements("in", search=search),
            f"Vin in 0 {spice_number(voltage)}",
            "* Only settled charge matters, so the clock and the longest step alone set the steps.",
            ".options trtol=1e9",
        ]
        if self.comparator:
            lines.append(LATCH_TOLERANCES)
        return Deck(f"{self.bits}-bit SAR ADC", tuple(lines))

    def elements(self, source: str, start: float = 0.0, search: ThresholdSearch | None = None) -> list[str]:
        """Return the lines of the converter. In the end, ``v(code)`` is its result.

        ``v(residue)`` is the comparator's input. After a search, it is the latch's threshold.

        Args:
            source: The node to convert.
            start: The converter samples until this time, in seconds.
            search: The search for a latch's threshold, if one follows.
        """
        lines = [
            self.process.temperature_line,
            built_in_circuit("adc"),
            f"Vref ref 0 {spice_number(self.reference)}",
            instance_line("clock", "track sample", "sar_clock", t_bit=self.bit_time, start=start),
            "Rhiss hiss 0 1",
            f"Ctop top 0 {spice_number(self.parasitic * self.dac_capacitance)}",
            *self._logic(start),
        ]
        if latch := self.latch:
            lines += latch.supply_and_clock(start + self.bit_time)
            lines += [
                built_in_circuit("adc_transistor"),
                f"Vcommon common 0 {spice_number(latch.common_mode)}",
            ]
            lines += self._mos_dac(source)
            if search:
                lines += search.elements(start + self.conversion_time, self.bit_time, self.lsb)
            else:
                lines.append("Bfine fine 0 V=0")
            lines += self._comparison(latch)
        else:
            lines += self._behavioural_comparator_and_dac(source)
        return lines

    def _logic(self, start: float) -> list[str]:
        """Return the logic that tries each bit on its node ``level<bit>``, and sums them into ``code``."""
        lines = []
        for bit in range(self.bits):
            is_top_bit = bit == self.bits - 1
            bit_logic = instance_line(
                f"try{bit}",
                f"keep sample hiss level{bit}",
                "sar_bit",
                t_bit=self.bit_time,
                at=start + (self.bits - bit) * self.bit_time,
                lead=_TOP_BIT_LEAD * self.bit_time if is_top_bit else 0.0,
            )
            lines.append(bit_logic)
        code = "+".join(f"{2**bit}*v(level{bit})" for bit in range(self.bits))
        lines.append(f"Bcode code 0 V={code}")
        return lines

    def _capacitors(self, source: str) -> list[tuple[str, str, float]]:
        """Return the instance name, the nodes and the number of units of each of the DAC's capacitors."""
        capacitors = []
        for index, units in enumerate(self.units):
            # The capacitor that completes the power of two is never switched to the reference.
            level = f"level{index}" if index < self.bits else "0"
            capacitors.append((f"cap{index}", f"top {source} ref sample {level}", units))
        return capacitors

    def _behavioural_comparator_and_dac(self, source: str) -> list[str]:
        """Return the behavioural comparator, and the capacitors with behavioural switches."""
        time_constant = self.bit_time / _SWITCH_SPEED
        lines = [
            built_in_circuit("adc_behavioural"),
            instance_line("comparator", "top hiss residue keep", "sar_comparator"),
            instance_line("top", "top track", "sar_top", r_switch=time_constant / self.dac_capacitance),
        ]
        for name, nodes, units in self._capacitors(source):
            capacitance = units * self.unit_capacitance
            resistance = time_constant / capacitance
            lines.append(instance_line(name, nodes, "sar_capacitor", c=capacitance, r_switch=resistance))
        return lines

    def _mos_dac(self, source: str) -> list[str]:
        """Return the top plate's switch and the capacitors, with MOS switches in proportion to their load."""
        gate_voltage = GATE_BOOST * self.process.supply
        switches_per_unit = max(1.0, self.unit_capacitance / _CAPACITANCE_PER_SWITCH)
        # The top switch's charge stays on the plate as an offset, and grows with the area of each gate.
        top_switches = max(1.0, switches_per_unit * 2**self.bits / self.process.slowness**2)
        lines = [instance_line("top", "top common track", "mos_top", boost=gate_voltage, units=top_switches)]
        for name, nodes, units in self._capacitors(source):
            capacitor = instance_line(
                name,
                nodes,
                "mos_capacitor",
                c=units * self.unit_capacitance,
                boost=gate_voltage,
                units=switches_per_unit * units,
            )
            lines.append(capacitor)
        return lines

    def _comparison(self, latch: Latch) -> list[str]:
        """Return the latch. It compares the top plate with the common mode, plus noise, less ``fine``."""
        return [
            "Bagainst against 0 V=v(common)+v(hiss)-v(fine)",
            "Bresidue residue 0 V=v(against)-v(top)",
            f"Bkeep keep 0 V=v(above,below)>{DECIDED_VOLTS}",
            *latch.instances({"comparator": "against top clock above below"}),
        ]
