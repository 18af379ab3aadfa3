"""Compiled loops over the cells of a few selected reads, each on a column of its own.

Per-cell arrays have shape (rows, reads). Conductances and currents are in units of an ON cell's.
"""

from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled


@compiled()
def unpack_rows(words: Ints, rows: int) -> Bools:
    """Unpack 64-bit words of shape (reads, words) to bits of shape (rows, reads)."""
    bits = np.empty((rows, len(words)), np.bool_)
    by_word = np.ascontiguousarray(words.T)
    for row in range(rows):
        word = row // 64
        mask = np.uint64(1) << np.uint64(row % 64)
        for read in range(len(words)):
            bits[row, read] = (by_word[word, read] & mask) != 0
    return bits


@compiled(fastmath=True)
def packed_word_line_loads(
    on: Ints, sites: Ints, columns: Ints, weights: Floats, leak: float, rows: int
) -> Floats:
    """Return the load on the word line of each cell of some columns, shape (rows, reads).

    A cell's load is the sum, over the cells of its row in its array, of their conductance times a weight.

    Args:
        on: The ON cells, as in ``PackedCells``.
        sites: The chip and the block of each read, shape (reads, 2).
        columns: Each read's column in its block.
        weights: The load at one position of a word line (first axis) from an ON cell at another (second).
        leak: An OFF cell's conductance.
        rows: The rows of an array.
    """
    bit_slices, words, output_columns = on.shape[2:]
    line_length = len(weights)
    loads = np.empty((rows, len(columns)))
    # These are one array's cells in 32-bit words, as wide as the weights, so that the sum below vectorizes.
    half_words = np.empty((2 * words, line_length), np.uint32)
    for read, column in enumerate(columns):
        block_cells = on[sites[read, 0], sites[read, 1]]
        first_column = column - column % line_length
        output_column, bit_slice = divmod(first_column, bit_slices)
        for position in range(line_length):
            for word in range(words):
                cells = np.uint64(0)  # The last array's spare columns are OFF.
                if output_column < output_columns:
                    cells = block_cells[bit_slice, word, output_column]
                half_words[2 * word, position] = cells
                half_words[2 * word + 1, position] = cells >> np.uint64(32)
            bit_slice += 1
            if bit_slice == bit_slices:
                bit_slice = 0
                output_column += 1

        column_weights = weights[column - first_column]
        all_off_load = leak * column_weights.sum()
        for row in range(rows):
            half_word = row // 32
            mask = np.uint32(1 << (row % 32))
            on_load = np.float32(0)
            for position in range(len(column_weights)):
                weight = column_weights[position]
                on_load += weight if np.uint32(half_words[half_word, position] & mask) else np.float32(0)
            loads[row, read] = all_off_load + (1 - leak) * on_load
    return loads


class ColumnSums(NamedTuple):
    """Sums down the column of each read, each of shape (reads,)."""

    on_count: Floats
    """This is the number of ON cells in the active rows."""
    current: Floats
    """This is what the active rows deliver to the TIA."""
    on_squares: Floats
    """This is the sum of the squared currents of the active ON cells."""
    off_squares: Floats
    """This is the same for the active OFF cells."""
    column_conductance: Floats
    group_conductance: Floats
    """This is the conductance of the group of rows that is read."""
    group_current: Floats
    """This is what that group would deliver with all of its rows active."""
    active_rows: Floats


# The kernel's result has the fields of ColumnSums as its rows.
_SUMS = len(ColumnSums._fields)
_COUNT, _CURRENT, _ON_SQUARES, _OFF_SQUARES, _COLUMN, _GROUP, _GROUP_CURRENT, _ACTIVE_ROWS = range(_SUMS)


@compiled(fastmath=True)
def _sum_down_columns(targets: Floats, active: Bools, in_group: Bools, transfers: Floats) -> Floats:
    """Return each of the sums over the cells of each read's column, shape (_SUMS, reads)."""
    rows, reads = targets.shape
    sums = np.zeros((_SUMS, reads))
    for row in range(rows):
        # The inner loops have no branches, so that they vectorize.
        for read in range(reads):
            current = targets[row, read] * transfers[row, read] if active[row, read] else 0.0
            conducts = 1.0 if (targets[row, read] == 1) & active[row, read] else 0.0
            sums[_COUNT, read] += conducts
            sums[_CURRENT, read] += current
            sums[_ON_SQUARES, read] += current * current * conducts
            sums[_OFF_SQUARES, read] += current * current * (1 - conducts)
        for read in range(reads):
            group_target = targets[row, read] if in_group[row, read] else 0.0
            sums[_COLUMN, read] += targets[row, read]
            sums[_GROUP, read] += group_target
            sums[_GROUP_CURRENT, read] += group_target * transfers[row, read]
            sums[_ACTIVE_ROWS, read] += active[row, read]
    return sums


def column_sums(targets: Floats, active: Bools, in_group: Bools, transfers: Floats) -> ColumnSums:
    """Return the sums down the column of each read.

    Args:
        targets: The conductance that each cell is meant to have.
        active: Which rows are driven.
        in_group: Which rows belong to the group that is read.
        transfers: The share of each cell's current that reaches the TIA.
    """
    return ColumnSums(*_sum_down_columns(targets, active, in_group, transfers))
