"""How heavily the wires to each cell are loaded, which to first order gives their IR drop.

A cell's load on a wire is the sum, over all cells on that wire, of their conductance times the resistance
that they share with it. It is given as a share of the largest possible load, so it runs from 0 to 1. The two
loads are the features of a column's model.
"""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Floats
from device_models.compiled import compiled


def full_load(cells: int) -> float:
    """Return the load at the far end of a wire that has one ohm between cells, when all cells are ON."""
    return cells * (cells + 1) / 2


@compiled(fastmath=True)
def _fill_bit_line_loads(targets: Floats, loads: Floats, first_row: int, end_row: int, scale: float) -> None:
    """Fill in the loads of one group of rows, when only that group is connected."""
    arrays, rows, columns = targets.shape
    for array in range(arrays):
        current = np.zeros(columns)
        for row in range(first_row, end_row):
            for column in range(columns):
                current[column] += targets[array, row, column]
        # The TIA is past the last row, so the group's whole current crosses the rows that follow it.
        drop = current * (rows - end_row)
        for row in range(end_row - 1, first_row - 1, -1):  # From the TIA outwards.
            for column in range(columns):
                drop[column] += current[column]
                loads[array, row, column] = drop[column] * scale
                current[column] -= targets[array, row, column]


@compiled(fastmath=True)
def _loads_along_lines(lines: Floats, pitch_resistance: float, driver_resistance: float) -> Floats:
    """Return the loads of conductances of shape (word lines, cells), each line driven from its first cell."""
    loads = np.empty_like(lines)
    for line in range(len(lines)):
        current = 0.0
        for cell in range(lines.shape[1]):
            current += lines[line, cell]
        drop = current * driver_resistance
        for cell in range(lines.shape[1]):  # From the driver outwards.
            drop += current * pitch_resistance
            loads[line, cell] = drop
            current -= lines[line, cell]
    return loads


def bit_line_loads(targets: Floats, groups: Sequence[slice] = (slice(None),)) -> Floats:
    """Return each cell's load on its bit line.

    Args:
        targets: Conductances in ON cells, of shape (arrays, rows, columns). The result has the same shape.
        groups: The groups of rows, each of which is connected to the bit lines alone.
    """
    targets = np.ascontiguousarray(targets)
    rows = targets.shape[1]
    loads = np.empty_like(targets)
    for group in groups:
        first_row, end_row, _ = group.indices(rows)
        _fill_bit_line_loads(targets, loads, first_row, end_row, 1 / full_load(rows))
    return loads


def word_line_resistances(longest_line: int, driver_share: float) -> tuple[float, float]:
    """Return the resistances of one pitch and of the driver, in the scale of ``word_line_loads``."""
    return (1 - driver_share) / full_load(longest_line), driver_share / longest_line


def word_line_loads(
    targets: Floats, line_length: int, longest_line: int, driver_share: float = 0.0
) -> Floats:
    """Return each cell's load on its word line.

    Args:
        targets: Conductances in ON cells, of shape (arrays, rows, columns). The result has the same shape.
        line_length: The last axis is cut into word lines of this many cells.
        longest_line: A line of this many ON cells has a load of 1 at its far end.
        driver_share: The part of that largest load which falls on the driver.
    """
    lines = np.ascontiguousarray(targets).reshape(-1, line_length)
    pitch_resistance, driver_resistance = word_line_resistances(longest_line, driver_share)
    return _loads_along_lines(lines, pitch_resistance, driver_resistance).reshape(targets.shape)
