"""Calibration by trimming, limited to what hardware could know.

A trim measures an amplifier's offset and gain, and sets a column's gain from the stored pattern's wire
loss too. It never sees the cells' errors and faults, the SAC's weight errors or the ADC's mismatch, so
those stay whole.
"""

from dataclasses import dataclass

import numpy as np

from device_models._arrays import Floats
from error_models._amplifier import Amplifier, Made


@dataclass(frozen=True)
class Trim:
    """``gain * (output - offset) - leak * active rows``."""

    gain: Floats
    offset: Floats
    leak: float = 0.0

    def settable(self, bits: int) -> "Trim":
        return Trim(1 + settable(self.gain - 1, bits), settable(self.offset, bits), self.leak)


def settable(corrections: Floats, bits: int) -> Floats:
    """The nearest settings of a trim DAC whose range just covers the chip's largest correction."""
    step = float(np.abs(corrections).max()) / 2 ** (bits - 1)
    return np.rint(corrections / step) * step if step else corrections


def amplifier_trim(amplifier: Amplifier, typical: Floats, loads: tuple[Floats, Floats], made: Made) -> Trim:
    """Exact at rest and at a typical signal, given the amplifier's load in each state."""
    zero = np.zeros(np.broadcast_shapes(loads[0].shape, made.offset.shape), loads[0].dtype)
    rest = amplifier.output(zero, loads[0], made)
    return Trim(typical / (amplifier.output(zero + typical, loads[1], made) - rest), rest)


def column_trim(calibration: str, amplifier: Trim, wire_share: Floats, leak: float) -> Trim:
    """``wire_share`` is the part of a group's current that reaches its TIA, whose own trim is given."""
    if calibration == "trim":
        return Trim(amplifier.gain / (wire_share * (1 - leak)), amplifier.offset, leak / (1 - leak))
    gain = 1 / (1 - leak) if calibration == "reference" else 1.0
    return Trim(np.full_like(amplifier.gain, gain), np.zeros_like(amplifier.offset))
