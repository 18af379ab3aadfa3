"""How heavily the wires to each cell are loaded, which to first order is the voltage that they drop.

A cell's load on a wire is the sum, over the cells on that wire, of their conductance times the number
of pitches that they share with it. It is given as a share of the largest possible load.
"""

import numpy as np
from numba import njit

from device_models._arrays import Floats


def full_load(cells: int) -> float:
    """At the far end of a wire whose cells are all ON."""
    return cells * (cells + 1) / 2


@njit(cache=True, fastmath=True)
def _down_columns(targets: Floats, scale: float) -> Floats:
    arrays, rows, columns = targets.shape
    loads = np.empty_like(targets)
    for a in range(arrays):
        current, drop = np.zeros(columns), np.zeros(columns)
        for r in range(rows):
            for c in range(columns):
                current[c] += targets[a, r, c]
        for r in range(rows - 1, -1, -1):  # From the TIA outwards.
            for c in range(columns):
                drop[c] += current[c]
                loads[a, r, c] = drop[c] * scale
                current[c] -= targets[a, r, c]
    return loads


@njit(cache=True, fastmath=True)
def _along_rows(lines: Floats, scale: float) -> Floats:
    loads = np.empty_like(lines)
    for r in range(len(lines)):
        current, drop = 0.0, 0.0
        for c in range(lines.shape[1]):
            current += lines[r, c]
        for c in range(lines.shape[1]):  # From the driver outwards.
            drop += current
            loads[r, c] = drop * scale
            current -= lines[r, c]
    return loads


def bit_line_loads(targets: Floats) -> Floats:
    """For conductances in ON cells, shape (arrays, rows, columns)."""
    return _down_columns(np.ascontiguousarray(targets), 1 / full_load(targets.shape[1]))


def word_line_loads(targets: Floats, line_length: int, longest_line: int) -> Floats:
    """The same shape, where the last axis is cut into word lines of ``line_length`` cells."""
    lines = np.ascontiguousarray(targets).reshape(-1, line_length)
    return _along_rows(lines, 1 / full_load(longest_line)).reshape(targets.shape)
