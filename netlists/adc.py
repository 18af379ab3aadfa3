"""A SAR ADC with a binary capacitor DAC, whose switches and comparator are behavioural or of transistors."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.constants import Boltzmann

from device_models.array_types import Floats
from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.process import Process
from netlists.subcircuit import MismatchParameter, Subcircuit, Transistors, threshold_mismatch

_COMMON_MODE, _BOOST = 0.55, 1.7
"""Of the supply: where the top plate is sampled, and how high the switches' gates go."""
_SWITCHED = 5e-15
"""Farads that one MOS switch charges in time. Larger capacitors get more of them."""
_SEARCH_STEPS, _SEARCH_SPAN = 12, 0.128
"""A latch shows no analog value. So a bench lets it go on deciding, against a fine level that spans this
many volts and three codes more, until that level has found its threshold."""


@dataclass(frozen=True)
class SarAdc:
    bits: int
    lsb: float
    """Volts per code."""
    unit_capacitance: float
    parasitic: float
    """Top-plate capacitance to ground, as a share of the DAC's."""
    bit_time: float = 1e-9
    offset_sigma: float = 0.0
    """Of the behavioural comparator."""
    comparator: Subcircuit | None = None
    """With the pins ``inp inn clock outp outn vdd vss``. It brings MOS switches with it."""
    process: Process = field(default_factory=Process)

    @property
    def part(self) -> Subcircuit | None:
        return self.comparator

    @property
    def units(self) -> Floats:
        """Unit capacitors for bit 0, bit 1, ..., and last the one that completes the power of two."""
        return np.append(2.0 ** np.arange(self.bits), 1.0)

    @property
    def dac_capacitance(self) -> float:
        return self.unit_capacitance * 2.0**self.bits

    @property
    def reference(self) -> float:
        return self.lsb * 2.0**self.bits

    @property
    def sampling_sigma(self) -> float:
        """The kT/C charge that the top plate traps, in volts at the input."""
        return math.sqrt(Boltzmann * self.process.temperature * (1 + self.parasitic) / self.dac_capacitance)

    def duration(self, search: bool = False) -> float:
        return (self.bits + 1.2 + search * bool(self.comparator) * (_SEARCH_STEPS + 0.22)) * self.bit_time

    @property
    def decision_times(self) -> Floats:
        """When bit 0, bit 1, ... is compared: for a latch, just before its clock kicks back."""
        return (self.bits - np.arange(self.bits) + (0.44 if self.comparator else 0.85)) * self.bit_time

    def values(self, mismatch: Floats, noise: Floats) -> dict[str, float]:
        """What to alter, given relative errors per capacitor and volts of noise per decision."""
        capacitors = self.unit_capacitance * self.units * (1 + mismatch)
        return {
            **{f"c.xcap{index}.cplate": value for index, value in enumerate(capacitors.tolist())},
            **{f"v.xtry{bit}.vnoise": value for bit, value in enumerate(noise.tolist())},
        }

    def mismatch_parameters(self, transistors: Transistors) -> list[MismatchParameter]:
        if not self.comparator:
            return [MismatchParameter("v.xcomparator.voffset", self.offset_sigma)] * bool(self.offset_sigma)
        switches = ["top", *(f"cap{index}" for index in range(self.bits + 1))]
        mismatch_parameters = self.comparator.mismatch_parameters(
            "comparator", transistors, self.process.mismatch
        )
        return mismatch_parameters + [
            k for name in switches for k in threshold_mismatch(name, transistors, self.process.mismatch)
        ]

    def _capacitors(self, source: str) -> list[tuple[str, str, float]]:
        levels = [*(f"level{bit}" for bit in range(self.bits)), "0"]
        return [
            (f"cap{i}", f"top {source} ref sample {levels[i]}", units) for i, units in enumerate(self.units)
        ]

    def _behavioural(self, source: str) -> list[str]:
        tau = self.bit_time / 1000  # Each switch is sized for this, so the DAC settles fully.
        lines = [
            built_in_circuit("adc_behavioural"),
            instance_line("comparator", "top hiss residue keep", "sar_comparator"),
        ]
        lines.append(instance_line("top", "top track", "sar_top", r_switch=tau / self.dac_capacitance))
        for name, nodes, units in self._capacitors(source):
            capacitance = units * self.unit_capacitance
            lines.append(
                instance_line(name, nodes, "sar_capacitor", c=capacitance, r_switch=tau / capacitance)
            )
        return lines

    def _transistor(self, comparator: Subcircuit, source: str, start: float, search: bool) -> list[str]:
        supply, t = self.process.supply, self.bit_time
        timing = " ".join(map(spice_number, (start + 1.45 * t, 0.03 * t, 0.03 * t, 0.45 * t, t)))
        lines = [
            built_in_circuit("adc_transistor"),
            *self.process.transistors(),
            f"Vadc adc_vdd 0 {spice_number(supply)}",
        ]
        lines += [
            f"Vcommon common 0 {spice_number(_COMMON_MODE * supply)}",
            f"Vclock clock 0 pulse(0 {spice_number(supply)} {timing})",
        ]
        boost, width = _BOOST * supply, max(1.0, self.unit_capacitance / _SWITCHED)
        lines.append(
            instance_line("top", "top common track", "mos_top", boost=boost, units=width * 2**self.bits)
        )
        for name, nodes, units in self._capacitors(source):
            sizes = {"c": units * self.unit_capacitance, "boost": boost, "units": width * units}
            lines.append(instance_line(name, nodes, "mos_capacitor", **sizes))
        fine = "0"
        if search:
            first = start + (self.bits + 1) * t
            for k in range(_SEARCH_STEPS):
                lines.append(
                    instance_line(f"fine{k}", f"keep sample 0 fine{k}", "sar_bit", t_bit=t, at=first + k * t)
                )
            shares = "+".join(f"v(fine{k})/{2 ** (k + 1)}" for k in range(_SEARCH_STEPS))
            begun = f"max(0,min(1,(time-{spice_number(first)})/{spice_number(0.1 * t)}))"
            span = spice_number(_SEARCH_SPAN + 3 * self.lsb)
            fine = f"{span}*({shares}-{0.5 - 2.0 ** -(_SEARCH_STEPS + 1)}*{begun})"
        lines += [f"Bfine fine 0 V={fine}", "Bagainst against 0 V=v(common)+v(hiss)-v(fine)"]
        # The outputs are equal at rest, where a bare comparison would never converge.
        lines += ["Bresidue residue 0 V=v(against)-v(top)", "Bkeep keep 0 V=v(above,below)>0.01"]
        return lines + comparator.instances({"comparator": "against top clock above below adc_vdd 0"})

    def elements(self, source: str, start: float = 0.0, search: bool = False) -> list[str]:
        """It samples ``source`` until ``start``. In the end ``v(code)`` is the result.

        ``v(residue)`` is the comparator's input. After a search, it is the latch's threshold.
        """
        t = self.bit_time
        lines = [
            self.process.temperature_line,
            built_in_circuit("adc"),
            f"Vref ref 0 {spice_number(self.reference)}",
        ]
        lines += [instance_line("clock", "track sample", "sar_clock", t_bit=t, start=start), "Rhiss hiss 0 1"]
        lines.append(f"Ctop top 0 {spice_number(self.parasitic * self.dac_capacitance)}")
        for bit in range(self.bits):
            timing = {
                "t_bit": t,
                "at": start + (self.bits - bit) * t,
                "lead": 0.1 * t * (bit == self.bits - 1),
            }
            lines.append(instance_line(f"try{bit}", f"keep sample hiss level{bit}", "sar_bit", **timing))
        lines.append("Bcode code 0 V=" + "+".join(f"{2**bit}*v(level{bit})" for bit in range(self.bits)))
        if self.comparator:
            return lines + self._transistor(self.comparator, source, start, search)
        return lines + self._behavioural(source)

    def deck(self, voltage: float, search: bool = False) -> Deck:
        """One conversion."""
        options = (
            "* Only settled charge matters, so the clock and the longest step alone set the steps.",
            ".options trtol=1e9",
        )
        lines = (*self.elements("in", search=search), f"Vin in 0 {spice_number(voltage)}", *options)
        return Deck(f"{self.bits}-bit SAR ADC", lines)
