"""Gives each cell of a block its transfer and its current, in one pass along each kind of wire.

The loads are those of ``error_models.wire_loads``. Each is rounded to a 255th of its range, so that a table
can give the transfer. That adds 0.1% of a wire's largest IR drop to each cell, rms, with no bias.

In the kernels, a column is one bit slice of one output column, numbered with the bit slices outermost.
"""

import math
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from error_models.column import ColumnModel
from error_models.wire_loads import bit_line_loads, full_load, word_line_resistances
from saber_link.engines.bitpack import WORD_BITS, unpack_words
from saber_link.engines.cell_errors import unpack_block
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import aligned_empty, fast_kernel

_LOAD_STEPS = 255
"""A rounded load fits a byte."""
_WORD_BYTES = 8


class _Wires(NamedTuple):
    """What is the same for all blocks of a bank."""

    transfers: Floats
    """This is an ON cell's transfer, for each step of bit-line load and within that of word-line load."""
    column_at: Ints
    """This is the column at each position across a block, from the first array's drivers."""
    line_length: int
    connected_rows: Ints
    """These are the first row and the end of each group that is connected alone, shape (groups, 2)."""
    bit_line_pitch: np.float32
    """One ON cell's current through one pitch makes this many steps of load. The next two are alike."""
    word_line_pitch: np.float32
    driver: np.float32
    leak: np.float32
    off_excess: np.float32
    """This is added to an OFF cell's transfer."""


class BlockCells(NamedTuple):
    """What each cell of a block passes, shape (bit slices, rows, output columns)."""

    transfers: Floats
    currents: Floats
    """These are in ON-cell currents, and leave out the cells' errors."""


class _BitLines(NamedTuple):
    """The state of one bit slice's bit lines at one row, each of shape (output columns,)."""

    current: Floats
    drop: Floats
    eight_steps: Ints
    """These are the word-line loads of this row and its neighbours."""
    entries: Ints
    """These index the table of transfers."""


@fast_kernel
def _fill_word_line_steps(wires: _Wires, on: Bools, current: Floats, drop: Floats, steps: Ints) -> None:
    """Fill ``steps`` with each cell's load on its word line. It and ``on`` have shape (columns, rows).

    ``current`` and ``drop`` are room for the state of each row's line.
    """
    rows = len(current)
    for first in range(0, len(wires.column_at), wires.line_length):
        line = wires.column_at[first : first + wires.line_length]
        current[:] = (wires.line_length - len(line)) * wires.leak  # The last array's spare cells are OFF.
        for column in line:
            for row in range(rows):
                current[row] += np.float32(1) if on[column, row] else wires.leak
        for row in range(rows):
            drop[row] = current[row] * wires.driver + np.float32(0.5)  # The half step rounds to the nearest.
        for column in line:
            for row in range(rows):
                drop[row] += current[row] * wires.word_line_pitch
                current[row] -= np.float32(1) if on[column, row] else wires.leak
                steps[column, row] = np.int32(drop[row])


@fast_kernel
def _fill_bit_slice(
    wires: _Wires, on: Bools, word_line_steps: Ints, connected: Floats, state: _BitLines, cells: BlockCells
) -> None:
    """Fill in the cells of one bit slice, along each bit line from its TIA outwards.

    Args:
        wires: The bank's wires.
        on: The ON cells, shape (rows, output columns).
        word_line_steps: Their loads on the word lines, eight rows to a word, shape (output columns, words).
        connected: The conductance on each bit line, shape (groups that are connected alone, output columns).
        state: Room for the state of each bit line.
        cells: The results, each in the shape of ``on``.
    """
    current, drop, eight_steps, entries = state
    rows, columns = on.shape
    for group in range(len(connected)):
        first_row = wires.connected_rows[group, 0]
        end_row = wires.connected_rows[group, 1]
        # The TIA is past the last row, so the group's whole current crosses the rows that follow it.
        for column in range(columns):
            current[column] = connected[group, column]
            drop[column] = current[column] * (rows - end_row) * wires.bit_line_pitch + np.float32(0.5)
        for row in range(end_row - 1, first_row - 1, -1):
            word, byte = divmod(row, _WORD_BYTES)
            if row == end_row - 1 or byte == _WORD_BYTES - 1:
                for column in range(columns):
                    eight_steps[column] = word_line_steps[column, np.uint32(word)]
            row_on = on[row]
            transfers = cells.transfers[row]
            currents = cells.currents[row]
            for column in range(columns):
                drop[column] += current[column] * wires.bit_line_pitch
                current[column] -= np.float32(1) if row_on[column] else wires.leak
            for column in range(columns):
                word_line_step = np.uint8(eight_steps[column] >> np.uint64(8 * byte))
                entries[column] = np.int32(drop[column]) * (_LOAD_STEPS + 1) + word_line_step
            for column in range(columns):
                transfers[column] = wires.transfers[entries[column]]
            for column in range(columns):
                is_on = row_on[column]
                transfer = transfers[column] + (np.float32(0) if is_on else wires.off_excess)
                transfers[column] = transfer
                currents[column] = transfer * (np.float32(1) if is_on else wires.leak)


@fast_kernel
def _fill_bit_slices(
    wires: _Wires, on: Bools, word_line_steps: Ints, connected: Floats, state: _BitLines, cells: BlockCells
) -> None:
    """Do ``_fill_bit_slice`` for each bit slice, which is the first axis of all but ``connected``."""
    for bit_slice in range(len(on)):
        slice_cells = BlockCells(cells.transfers[bit_slice], cells.currents[bit_slice])
        _fill_bit_slice(
            wires, on[bit_slice], word_line_steps[bit_slice], connected[:, bit_slice], state, slice_cells
        )


class IrDrop:
    """The transfers of a bank's cells."""

    def __init__(self, bank: Bank, model: ColumnModel, leak: float) -> None:
        layout = bank.layout
        output_columns = bank.product.output_columns
        # Selectors connect only the group that is being read.
        groups = layout.groups if model.gated else [slice(0, layout.rows)]

        most_bit_line_load = bit_line_loads(np.ones((1, layout.rows, 1)), groups).max()
        steps = np.linspace(0, 1, _LOAD_STEPS + 1)
        transfers = model.transfers_at(np.ones(()), most_bit_line_load * steps[:, None], steps)
        pitch, driver = word_line_resistances(model.range.columns, model.range.driver_share)
        columns = np.arange(layout.bit_slices * output_columns, dtype=np.uint32)
        self._wires = _Wires(
            transfers=transfers.astype(np.float32).ravel(),
            column_at=columns.reshape(layout.bit_slices, output_columns).T.ravel(),
            line_length=layout.columns,
            connected_rows=np.array([(rows.start, rows.stop) for rows in groups]),
            bit_line_pitch=np.float32(_LOAD_STEPS / most_bit_line_load / full_load(layout.rows)),
            word_line_pitch=np.float32(_LOAD_STEPS * pitch),
            driver=np.float32(_LOAD_STEPS * driver),
            leak=np.float32(leak),
            off_excess=np.float32(model.off_excess * (1 - leak)),
        )
        self._word_lines = aligned_empty((2, layout.rows), np.float32)
        line_types = (np.float32, np.float32, np.uint64, np.uint32)
        self._bit_lines = _BitLines(*(aligned_empty((output_columns,), dtype) for dtype in line_types))
        padded_rows = _WORD_BYTES * math.ceil(layout.rows / _WORD_BYTES)
        self._word_line_steps = aligned_empty((len(columns), padded_rows), np.uint8)
        shape = (layout.bit_slices, layout.rows, output_columns)
        self._cells = BlockCells(aligned_empty(shape, np.float32), aligned_empty(shape, np.float32))

    def of_block(self, words: Ints, connected: Floats) -> BlockCells:
        """Return the cells of one block, in arrays that the next call overwrites.

        Args:
            words: The block's ON cells, shape (bit slices, words, output columns).
            connected: What loads each bit line, shape (groups or 1, bit slices, output columns).
        """
        bit_slices, rows, output_columns = self._cells.currents.shape
        by_column = np.ascontiguousarray(words.swapaxes(1, 2))
        on_by_column = unpack_words(by_column.ravel(), by_column.size * WORD_BITS).reshape(
            len(self._word_line_steps), -1
        )
        current, drop = self._word_lines
        _fill_word_line_steps(self._wires, on_by_column, current, drop, self._word_line_steps)
        steps = self._word_line_steps.view("<u8").reshape(bit_slices, output_columns, -1)
        _fill_bit_slices(
            self._wires, unpack_block(words, rows), steps, connected, self._bit_lines, self._cells
        )
        return self._cells
