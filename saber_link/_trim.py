"""Calibration by trimming, limited to what hardware could know.

A trim measures an offset with no input applied, and sets a gain from the stored pattern's wire and
amplifier losses. It never sees the cells' programming errors, the SAC's weight errors or the ADC's
mismatch, so those stay whole.
"""

from dataclasses import dataclass

import numpy as np

from device_models._arrays import Floats
from error_models._amplifier import Amplifier
from saber_link._plan import Layout


@dataclass(frozen=True)
class Trim:
    """``gain * (output - offset) - leak * active rows``."""

    gain: Floats
    offset: Floats
    leak: float = 0.0


def settable(corrections: Floats, bits: int) -> Floats:
    """The nearest settings of a trim DAC whose range just covers the chip's largest correction."""
    step = float(np.abs(corrections).max()) / 2 ** (bits - 1)
    return np.rint(corrections / step) * step if step else corrections


def amplifier_trim(
    amplifier: Amplifier, signal: Floats, load: Floats, offset: Floats
) -> tuple[Floats, Floats]:
    """The amplifier's gain up to a typical signal, and its output at rest."""
    rest = np.zeros_like(offset)
    return amplifier.output(signal, load, np.zeros_like(signal)) / signal, amplifier.output(
        rest, load, offset
    )


def wire_share(layout: Layout, targets: Floats, currents: Floats) -> Floats:
    """The share of each row group's current that the wires deliver, shape (blocks, groups, columns)."""
    shares = np.ones((layout.blocks, len(layout.groups), targets.shape[2]), dtype=currents.dtype)
    for index, group in enumerate(layout.groups):
        wanted = targets[:, group].sum(axis=1)
        np.divide(currents[:, group].sum(axis=1), wanted, out=shares[:, index], where=wanted > 0)
    return shares
