"""How heavily the wires to each cell are loaded, which to first order is the voltage that they drop.

A cell's load on a wire is the sum, over the cells on that wire, of their conductance times the
resistance that they share with it. It is given as a share of the largest possible load.
"""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Floats
from device_models.compiled import compiled


def _full_load(cells: int) -> float:
    """At the far end of a wire of one ohm a pitch whose cells are all ON."""
    return cells * (cells + 1) / 2


@compiled(fastmath=True)
def _down_columns(targets: Floats, loads: Floats, first: int, end: int, scale: float) -> None:
    arrays, rows, columns = targets.shape
    for a in range(arrays):
        current = np.zeros(columns)
        for r in range(first, end):
            for c in range(columns):
                current[c] += targets[a, r, c]
        drop = current * (rows - end)
        for r in range(end - 1, first - 1, -1):  # From the TIA outwards.
            for c in range(columns):
                drop[c] += current[c]
                loads[a, r, c] = drop[c] * scale
                current[c] -= targets[a, r, c]


@compiled(fastmath=True)
def _along_rows(lines: Floats, pitch: float, driver: float) -> Floats:
    loads = np.empty_like(lines)
    for r in range(len(lines)):
        current = 0.0
        for c in range(lines.shape[1]):
            current += lines[r, c]
        drop = current * driver
        for c in range(lines.shape[1]):  # From the driver outwards.
            drop += current * pitch
            loads[r, c] = drop
            current -= lines[r, c]
    return loads


def bit_line_loads(targets: Floats, groups: Sequence[slice] = (slice(None),)) -> Floats:
    """For conductances in ON cells, shape (arrays, rows, columns). Each group of rows is connected alone."""
    targets, rows = np.ascontiguousarray(targets), targets.shape[1]
    loads = np.empty_like(targets)
    for group in groups:
        _down_columns(targets, loads, *group.indices(rows)[:2], 1 / _full_load(rows))
    return loads


def word_line_loads(
    targets: Floats, line_length: int, longest_line: int, driver_share: float = 0.0
) -> Floats:
    """The same shape, where the last axis is cut into word lines of ``line_length`` cells.

    ``driver_share`` is the part of the largest load that falls on the driver.
    """
    lines = np.ascontiguousarray(targets).reshape(-1, line_length)
    pitch, driver = (1 - driver_share) / _full_load(longest_line), driver_share / longest_line
    return _along_rows(lines, pitch, driver).reshape(targets.shape)
