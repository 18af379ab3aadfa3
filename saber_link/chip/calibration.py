"""Calibration by trimming, limited to what hardware could know.

A trim measures an amplifier's offset and gain, and sets a column's gain from the stored pattern's wire
loss too. It never sees the cells' errors and faults, the SAC's weight errors or the ADC's mismatch, so
those stay whole.
"""

from dataclasses import dataclass

import numpy as np

from device_models.array_types import Floats
from error_models.amplifier import AmplifierInstances, AnyAmplifier
from saber_link.chip.circuits import Circuits
from saber_link.mapping.plan import Layout

_REACH = 5.0
"""Sigmas that a trim's range covers. The rare correction beyond it is set all the same."""


@dataclass(frozen=True)
class Trim:
    """``gain * (output - offset) - leak * active rows``."""

    gain: Floats
    offset: Floats
    leak: float = 0.0

    def settable(self, reach: "Trim", bits: int) -> "Trim":
        gain = 1 + settable(self.gain - 1, reach.gain, bits)
        return Trim(gain, settable(self.offset, reach.offset, bits), self.leak)


def settable(corrections: Floats, reach: Floats | float, bits: int) -> Floats:
    """The nearest settings of a trim DAC that was designed for corrections of up to ``reach``."""
    step = np.maximum(reach / 2 ** (bits - 1), 1e-12).astype(corrections.dtype)
    return np.rint(corrections / step) * step


def amplifier_reach(
    amplifier: AnyAmplifier, typical: Floats, load: Floats, share: Floats | float = 1.0
) -> Trim:
    """The corrections that its trim is designed for, if it gets this share of its signal."""
    nominal = amplifier_trim(amplifier, typical, (load, load), AmplifierInstances.nominal())
    gain = np.abs(nominal.gain / share - 1) + _REACH * amplifier.gain_sigma
    return Trim(gain.max(), np.abs(nominal.offset).max() + _REACH * amplifier.offset_sigma(float(load.max())))


def column_reach(circuits: Circuits, layout: Layout) -> Trim:
    """For the farthest column, with half of all cells ON."""
    column, half = (
        circuits.column,
        np.array([(layout.heights.max() if circuits.column.gated else layout.rows) / 2]),
    )
    share = column.transfers_at(np.ones(1), np.array([1 / 3]), np.array([1 / 2])) * (1 - circuits.cell.leak)
    return amplifier_reach(circuits.tia, np.array([layout.typical_count]), column.source(half)[0], share)


def adc_offsets(circuits: Circuits, offsets: Floats) -> Floats:
    """What calibration leaves of them."""
    if circuits.calibration != "trim" or not (adc := circuits.adc):
        return offsets
    reach = abs(adc.bias / adc.input_gain) + _REACH * adc.offset_sigma
    return offsets - settable(offsets, reach, circuits.trim_bits)


def amplifier_trim(
    amplifier: AnyAmplifier, typical: Floats, loads: tuple[Floats, Floats], made: AmplifierInstances
) -> Trim:
    """Exact at rest and at a typical signal, given the amplifier's load in each state."""
    zero = np.zeros(np.broadcast_shapes(loads[0].shape, made.offset.shape), loads[0].dtype)
    rest, driven = amplifier.output(
        np.stack([zero, zero + typical]), np.stack([zero + load for load in loads]), made
    )
    return Trim(typical / (driven - rest), rest)


def column_trim(calibration: str, amplifier: Trim, wire_share: Floats, leak: float) -> Trim:
    """``wire_share`` is the part of a group's current that reaches its TIA, whose own trim is given."""
    if calibration == "trim":
        return Trim(amplifier.gain / (wire_share * (1 - leak)), amplifier.offset, leak / (1 - leak))
    gain = 1 / (1 - leak) if calibration == "reference" else 1.0
    return Trim(np.full_like(amplifier.gain, gain), np.zeros_like(amplifier.offset))
