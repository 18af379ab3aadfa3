"""Prices a behavioural block from its specs, by the relations that real circuits obey.

The constants are those of our own transistor-level circuits on the built-in card at 1 V and 27 °C.
``benchmarks/cost_relations.py`` compares the relations with those circuits at several sizes.
"""

import math
from typing import NamedTuple

from scipy.constants import Boltzmann, elementary_charge

from saber_link.costs.technology import DRIVER_OVERHEAD, BlockCost, Devices, Technology

LEAST_SPECS = {"noise_density": 1e-10, "offset_sigma": 1e-5, "comparator_noise": 1e-5, "mismatch_sigma": 1e-4}
"""A perfect block would cost without limit, so a smaller spec than one of these is priced as this."""

_NOISE_EFFICIENCY = 5.5
"""This is the op-amp's noise efficiency factor, with as much output stage as its own capacitances need."""
_OUTPUT_STAGE_VOLTS = 0.06
"""Its output stage takes this times the admittance of its load at the unity-gain frequency."""
_GAIN_OF_TWO_STAGES = 1700
_SWING_SHARE = 0.6
"""An amplifier's output can use this share of its supply."""
_INPUT_TRANSCONDUCTANCE = 12.3
"""Its input pair has this many times kT over the squared noise density."""
_GATE_AREA_PER_AMPERE = 68e3
_GATE_WIDTH_PER_AMPERE = 730e3
"""These are in square micrometres and in micrometres."""
_WAKE_PERIODS = 5
"""It wakes in so many periods of its unity-gain frequency."""

_LATCH_NOISE = 0.26e-3
"""Our latch of size 1 has this many volts rms. Its energy and its devices go as 1 over the noise squared."""
_LEAST_LATCH_SIZE = 0.07
"""At this size its narrowest transistors are twice as wide as long, so no noise makes it smaller."""
_LATCH_TEMPERATURE = 300.15
_LATCH_SWITCHED_CAPACITANCE = 63e-15
"""This counts its clock's driver too."""
_LATCH_DEVICES = Devices(gate_area_um2=0.71, gate_width_um=22.1, capacitance=26e-15)
_LATCH_INPUT_AREA_UM2 = 0.154
LATCH_INPUT_CAPACITANCE = 3e-15
_LATCH_BIT_TIME = 1e-9
_LATCH_FASTEST_TIME = 0.42e-9
"""A faster latch runs at more overdrive, where less noise costs more: as 1 plus this over the bit time."""

_DAC_REFERENCE_CHARGE = 0.9
"""A SAR's DAC takes this times its capacitance times the reference, in a conversion of a typical input."""
_SWITCH_SHARE = 0.24
"""Its switches' gates take the energy of this share of its capacitance, at a bit time of 1 ns."""
_SWITCH_WIDTH_PER_FARAD = 9e13
"""They are this many micrometres wide in all, at that bit time."""
_RESET_WIDTH_PER_SIEMENS = 2e4
"""A reset switch is as wide as this many of the shortest gates, for each siemens."""


class OpAmpSpecs(NamedTuple):
    """What a behavioural TIA is asked for, in SI units."""

    gain: float
    bandwidth: float
    swing: float
    offset_sigma: float
    noise_density: float
    feedback_resistance: float
    load_capacitance: float


class ComparatorSpecs(NamedTuple):
    """What a behavioural comparator is asked for, in volts rms and seconds."""

    noise: float
    offset_sigma: float
    bit_time: float


def op_amp_current(specs: OpAmpSpecs, temperature: float) -> float:
    """Return the amperes that a TIA takes while it is awake. With U = kT / q, they are the sum of

    - NEF² π U kT / noise density², by the definition of the noise efficiency factor (Steyaert, 1987);
    - what drives the load at the unity-gain frequency, for as many stages as the gain needs;
    - the largest current that it must sink through its feedback resistor.
    """
    thermal_energy = Boltzmann * temperature
    thermal_voltage = thermal_energy / elementary_charge
    noise_density = max(specs.noise_density, LEAST_SPECS["noise_density"])
    for_noise = _NOISE_EFFICIENCY**2 * math.pi * thermal_voltage * thermal_energy / noise_density**2
    stages_over_two = math.log(specs.gain) / math.log(_GAIN_OF_TWO_STAGES)
    load_admittance = 2 * math.pi * specs.bandwidth * specs.load_capacitance
    for_speed = _OUTPUT_STAGE_VOLTS * load_admittance * stages_over_two
    return for_noise + for_speed + specs.swing / specs.feedback_resistance


def op_amp_cost(specs: OpAmpSpecs, read_time: float, technology: Technology) -> BlockCost:
    """Return the cost of a behavioural TIA whose reads last so many seconds."""
    current = op_amp_current(specs, technology.temperature)
    power = current * max(technology.supply, specs.swing / _SWING_SHARE)

    noise_density = max(specs.noise_density, LEAST_SPECS["noise_density"])
    transconductance = _INPUT_TRANSCONDUCTANCE * Boltzmann * technology.temperature / noise_density**2
    input_pair_area = 2 * technology.matched_gate_area(max(specs.offset_sigma, LEAST_SPECS["offset_sigma"]))
    devices = Devices(
        gate_area_um2=_GATE_AREA_PER_AMPERE * current + input_pair_area,
        gate_width_um=_GATE_WIDTH_PER_AMPERE * current,
        capacitance=transconductance / (2 * math.pi * specs.bandwidth),
        resistance=specs.feedback_resistance,
    )
    wake_time = _WAKE_PERIODS / specs.bandwidth
    return BlockCost(power * read_time, technology.area(devices), power, wake_time, power * wake_time)


def integrator_cost(
    capacitance: float, reset_resistance: float, offset_sigma: float, technology: Technology
) -> BlockCost:
    """Return the cost of a behavioural integrator, which takes only what drives its reset switch.

    The switch's charge varies by Pelgrom's law, and a smaller offset than that needs a trim of its own.
    """
    width = _RESET_WIDTH_PER_SIEMENS / reset_resistance * technology.length_um
    gate_area = width * technology.length_um
    threshold_sigma = math.sqrt(technology.matched_gate_area(1.0) / gate_area)
    natural_offset = threshold_sigma * gate_area * technology.parts.gate_capacitance / capacitance
    area = technology.area(Devices(gate_area, width, capacitance))
    return BlockCost(
        technology.gate_energy(gate_area), area + _trim_area(natural_offset, offset_sigma, technology)
    )


def _trim_area(natural_offset: float, offset_sigma: float, technology: Technology) -> float:
    """Return the square micrometres of the trim that brings one offset's sigma down to another's."""
    bits = math.log2(1 + natural_offset / max(offset_sigma, LEAST_SPECS["offset_sigma"]))
    return technology.trim_area(bits)


def latch_size(noise: float) -> float:
    """Return how many times as large as our latch one is that has so many volts rms of noise at 27 °C."""
    return _LEAST_LATCH_SIZE + (_LATCH_NOISE / max(noise, LEAST_SPECS["comparator_noise"])) ** 2


def comparator_cost(specs: ComparatorSpecs, technology: Technology) -> BlockCost:
    """Return the cost of one decision of a dynamic latch, whose noise goes as the root of kT / C."""
    haste = (1 + _LATCH_FASTEST_TIME / specs.bit_time) / (1 + _LATCH_FASTEST_TIME / _LATCH_BIT_TIME)
    for_noise = (latch_size(specs.noise) - _LEAST_LATCH_SIZE) * technology.temperature / _LATCH_TEMPERATURE
    size = _LEAST_LATCH_SIZE + for_noise * haste
    devices = Devices(*(size * total for total in _LATCH_DEVICES))
    natural_offset = math.sqrt(technology.matched_gate_area(1.0) / (size * _LATCH_INPUT_AREA_UM2))
    area = technology.area(devices) + _trim_area(natural_offset, specs.offset_sigma, technology)
    return BlockCost(size * _LATCH_SWITCHED_CAPACITANCE * technology.supply**2, area)


def unit_area(own_area_um2: float, mismatch_sigma: float, technology: Technology) -> float:
    """Return the square micrometres of a unit of a DAC or a ladder, spread out until it matches so well."""
    matched_area = technology.matched_area(max(mismatch_sigma, LEAST_SPECS["mismatch_sigma"]))
    return max(own_area_um2, matched_area)


def dac_switching_cost(
    capacitance: float, reference: float, bit_time: float, technology: Technology
) -> BlockCost:
    """Return the cost of a SAR's switches and of its reference's charge, which comes from the supply."""
    haste = _LATCH_BIT_TIME / bit_time
    reference_energy = _DAC_REFERENCE_CHARGE * capacitance * reference * technology.supply
    driver_energy = DRIVER_OVERHEAD * _SWITCH_SHARE * haste * capacitance * technology.supply**2
    width = _SWITCH_WIDTH_PER_FARAD * haste * capacitance
    switches = Devices(gate_area_um2=width * technology.length_um, gate_width_um=width)
    return BlockCost(reference_energy + driver_energy, technology.area(switches))


def published_envelope(codes: int, noise_lsb: float) -> float:
    """Return the least joules a conversion that published ADCs take for this range over this noise.

    The envelope is 0.27 pJ + 0.145 aJ * 4**ENOB, from B. Murmann's ADC Performance Survey. The ENOB is that
    of a converter whose only error is this noise.
    """
    effective_codes = codes / (math.sqrt(12) * noise_lsb)
    return 0.27e-12 + 0.145e-18 * effective_codes**2
