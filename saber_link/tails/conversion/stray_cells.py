"""How likely a column is to hold one device whose own error comes near half a code.

Heavy tails make such devices. One is rare beside the noise that fails most first attempts, but it fails every
retry that drives its row, and so it can decide the rate after retries.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.conversion.distributions import MASSES

_POINTS_PER_BIN = 20
"""A device's error is followed in bins of so many points of ``NORMALS``, which is 0.05 of a sigma."""
_LEAST_ERROR = 0.1
"""A smaller error, in ON-cell currents, does not stand out from those of the column's other cells."""
_MOST_PER_COLUMN = 0.02
"""Only errors so large that a column has at most this many are followed, so that it seldom has two."""


class Devices(NamedTuple):
    """The devices of one kind in a column's group of rows."""

    errors: Floats
    """What one adds to a read that drives it, in ON-cell currents, at each of ``NORMALS``."""
    number: float


class StrayCells(NamedTuple):
    """The error of a column's stray device. Both have shape (values,), and the first stands for none."""

    errors: Floats
    probabilities: Floats


def stray_cells(kinds: Sequence[Devices]) -> StrayCells | None:
    """Return the stray device of a column with these kinds of device, or None if none errs enough."""
    bin_starts = np.arange(0, len(MASSES) - _POINTS_PER_BIN, _POINTS_PER_BIN)
    masses = np.add.reduceat(MASSES, bin_starts)
    tail_masses = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])
    errors = [np.zeros(1)]
    probabilities = []
    for devices in kinds:
        middles = devices.errors[bin_starts + _POINTS_PER_BIN // 2]
        is_stray = (np.abs(middles) > _LEAST_ERROR) & (devices.number * tail_masses < _MOST_PER_COLUMN)
        errors.append(middles[is_stray])
        probabilities += (devices.number * masses[is_stray]).tolist()
    if not probabilities:
        return None
    return StrayCells(np.concatenate(errors), np.array([1 - sum(probabilities), *probabilities]))
