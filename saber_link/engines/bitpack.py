"""Cells and inputs packed 64 rows to a word, so that a read's count is an AND and a population count.

Row r of a block is bit ``r % 64`` of word ``r // 64``. In the kernels, a column is an output column.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Ints
from device_models.compiled import compiled
from saber_link.mapping.plan import Bank, Layout
from saber_link.mapping.programming import cell_codes, row_values
from saber_link.numerics.kernels import kernel, popcount

WORD_BITS = 64
_UNUSED = -1
"""This marks a cell that holds no value of the key. As an index, it picks a spare last code of 0."""


class PackedCells(NamedTuple):
    """The cells of one bank on a batch of chips."""

    on: Ints
    """These are the ON cells after flipping, shape (chips, blocks, bit slices, words, output columns)."""
    flipped: Bools
    """These are the flipped columns, shape (chips, blocks, groups, bit slices, output columns)."""
    masks: Ints
    """These are the rows in use of each group, shape (blocks, groups, words)."""
    spans: Ints
    """These are each group's first word and the one after its last, shape (groups, 2)."""


class _NewCells(NamedTuple):
    """The cells that a column's word does not inherit from the column before.

    In a product of polynomials, a column is mostly the one before, moved down a row. So a word can be made by
    a shift, after which only the cells listed here need to be set.
    """

    starts: Ints
    """This is where each (block, word, output column) starts in the two lists, and last their length."""
    bit_positions: Ints
    sources: Ints
    """This says which of the key's values each cell holds."""


def words_per_column(layout: Layout) -> int:
    """Return the number of words that hold the rows of one block."""
    return math.ceil(layout.rows / WORD_BITS)


def _pack_words(bits: Bools) -> Ints:
    """Pack the last axis into words, and fill up the last word with zeros."""
    packed_bytes = np.packbits(bits, axis=-1, bitorder="little")
    missing_bytes = -packed_bytes.shape[-1] % (WORD_BITS // 8)
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, missing_bytes)]
    return np.pad(packed_bytes, padding).view("<u8")


def unpack_words(words: Ints, rows: int) -> Bools:
    """Unpack a last axis of words into its first ``rows`` bits."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=rows, bitorder="little").view(bool)


@lru_cache(maxsize=8)
def _group_words(layout: Layout) -> tuple[Ints, Ints]:
    """Return the ``masks`` and the ``spans`` of ``PackedCells``."""
    rows = np.arange(layout.rows)
    ends = np.cumsum(layout.heights, axis=1)[..., None]
    starts = ends - layout.heights[..., None]
    masks = _pack_words((rows >= starts) & (rows < ends))
    spans = np.array(
        [(group.start // WORD_BITS, math.ceil(group.stop / WORD_BITS)) for group in layout.groups]
    )
    return masks, spans


def _sources_by_word(bank: Bank) -> Ints:
    """Return which of the key's values each cell holds, shape (blocks * words, output columns, 64)."""
    layout = bank.layout
    placement = bank.product.placement
    output_columns = bank.product.output_columns
    by_row = np.full((layout.blocks * layout.rows, output_columns), _UNUSED)
    by_row[: len(placement)] = placement
    padded = np.full((layout.blocks, words_per_column(layout) * WORD_BITS, output_columns), _UNUSED)
    padded[:, : layout.rows] = by_row.reshape(layout.blocks, layout.rows, output_columns)
    return padded.reshape(-1, WORD_BITS, output_columns).swapaxes(1, 2)


@lru_cache(maxsize=8)
def _new_cells(bank: Bank) -> _NewCells:
    sources = _sources_by_word(bank)
    # This is what each cell would hold if it came from the row before, of the column before.
    inherited = np.pad(sources, ((0, 0), (1, 0), (1, 0)), constant_values=_UNUSED)[:, :-1, :-1]
    is_new = sources != inherited
    starts = np.append(0, np.cumsum(is_new.sum(axis=2)))
    _, _, bit_positions = np.nonzero(is_new)
    code_count = bank.product.key_map.shape[0] + 1
    new_sources = sources[is_new] % code_count
    # Unsigned indices spare the kernel a check for negative ones.
    return _NewCells(starts.astype(np.uint64), bit_positions.astype(np.uint64), new_sources.astype(np.uint64))


@compiled()
def _pack_columns(codes: Ints, new_cells: _NewCells, on: Ints) -> None:
    """Fill ``on`` from codes of shape (chips, values), whose bit p is a value's cell in bit slice p."""
    all_starts, bit_positions, sources = new_cells
    chips, blocks, bit_slices, words, columns = on.shape
    one = np.uint64(1)
    top_codes = np.empty(columns, np.uint64)
    for chip, block, word in np.ndindex(chips, blocks, words):
        chip_codes = codes[chip]
        starts = all_starts[(block * words + word) * columns :]
        # Most often only the top cell is new in every column but the first, and those take a faster loop.
        one_new_cell_each = starts[columns] - starts[1] == columns - 1
        only_top_is_new = one_new_cell_each and not bit_positions[starts[1] : starts[columns]].any()
        first_fast_column = 1 if only_top_is_new else columns
        for column in range(first_fast_column, columns):
            top_codes[column] = chip_codes[sources[starts[column]]]

        for bit_slice in range(bit_slices):
            cells = np.uint64(0)
            for column in range(first_fast_column):
                cells <<= one
                for new_cell in range(starts[column], starts[column + 1]):
                    position = bit_positions[new_cell]
                    is_on = np.uint64((chip_codes[sources[new_cell]] >> bit_slice) & 1)
                    cells = (cells & ~(one << position)) | (is_on << position)
                on[chip, block, bit_slice, word, column] = cells
            slice_shift = np.uint64(bit_slice)
            for column in range(first_fast_column, columns):
                top_cell = (top_codes[column] >> slice_shift) & one
                cells = (cells << one) | top_cell
                on[chip, block, bit_slice, word, column] = cells


@compiled()
def _flip_columns(cells: PackedCells, heights: Ints) -> None:
    """Invert each column of a group in which more than half of the cells are ON, and mark it as flipped."""
    columns = cells.on.shape[4]
    on_counts = np.empty(columns, np.int64)
    for chip, block, group, bit_slice in np.ndindex(cells.flipped.shape[:4]):
        first_word = cells.spans[group, 0]
        end_word = cells.spans[group, 1]
        on_counts[:] = 0
        for word in range(first_word, end_word):
            on = cells.on[chip, block, bit_slice, word]
            mask = cells.masks[block, group, word]
            for column in range(columns):
                on_counts[column] += popcount(on[column] & mask)

        half = heights[block, group] // 2
        flipped = cells.flipped[chip, block, group, bit_slice]
        for word in range(first_word, end_word):
            on = cells.on[chip, block, bit_slice, word]
            mask = cells.masks[block, group, word]
            for column in range(columns):
                flipped[column] = on_counts[column] > half
                on[column] ^= mask if on_counts[column] > half else np.uint64(0)


def pack_cells(bank: Bank, keys: Ints) -> PackedCells:
    """Return the cells that ``program`` gives, packed, for keys of shape (chips, rank, degree)."""
    layout = bank.layout
    chips = len(keys)
    output_columns = bank.product.output_columns
    codes = np.ascontiguousarray(cell_codes(bank, keys))
    codes = np.pad(codes, ((0, 0), (0, 1)))  # The spare code of 0 is for unused cells.
    on = np.empty(
        (chips, layout.blocks, layout.bit_slices, words_per_column(layout), output_columns), np.uint64
    )
    _pack_columns(codes, _new_cells(bank), on)

    flipped = np.zeros((chips, layout.blocks, len(layout.groups), layout.bit_slices, output_columns), bool)
    masks, spans = _group_words(layout)
    cells = PackedCells(on, flipped, masks, spans)
    if layout.flip:
        _flip_columns(cells, layout.heights)
    return cells


@kernel
def _pack_rows(values: Ints, inputs: Ints) -> None:
    """Fill ``inputs`` from values of shape (inputs, blocks, rows), whose bit c drives a row in cycle c."""
    input_count, blocks, cycles, words = inputs.shape
    for input_index in range(input_count):
        for block in range(blocks):
            for word in range(words):
                word_values = values[input_index, block, WORD_BITS * word : WORD_BITS * word + WORD_BITS]
                for cycle in range(cycles):
                    driven = 0
                    for row in range(len(word_values)):
                        driven |= ((word_values[row] >> cycle) & 1) << row
                    inputs[input_index, block, cycle, word] = driven


def pack_inputs(bank: Bank, operands: Ints) -> Ints:
    """Return the driven rows that ``input_bits`` gives, packed, shape (inputs, blocks, cycles, words)."""
    layout = bank.layout
    inputs = np.empty(
        (len(operands), layout.blocks, bank.product.cycles, words_per_column(layout)), np.uint64
    )
    _pack_rows(row_values(bank, operands), inputs)
    return inputs


@kernel
def _count_conducting(reads: Ints, cells: PackedCells, owners: Ints, inputs: Ints, counts: Ints) -> None:
    """Fill ``counts``. Each row of ``reads`` has a block, a group, a cycle and a bit slice."""
    on, _, masks, spans = cells
    for input_index, chip in enumerate(owners):
        for read in range(len(reads)):
            counts[input_index, read] = 0  # Clearing it here leaves it in the cache.
            block = reads[read, 0]
            group = reads[read, 1]
            cycle = reads[read, 2]
            bit_slice = reads[read, 3]
            last_word = spans[group, 1] - 1
            # Taking two words to a pass is faster. An odd word out is paired with no rows.
            for word in range(spans[group, 0], last_word + 1, 2):
                next_word = min(word + 1, last_word)
                active = inputs[input_index, block, cycle, word] & masks[block, group, word]
                next_active = inputs[input_index, block, cycle, next_word] & masks[block, group, next_word]
                if next_word == word:
                    next_active = np.uint64(0)
                for column in range(counts.shape[2]):
                    conducting = on[chip, block, bit_slice, word, column] & active
                    next_conducting = on[chip, block, bit_slice, next_word, column] & next_active
                    counts[input_index, read, column] += popcount(conducting) + popcount(next_conducting)


def count_reads(bank: Bank, cells: PackedCells, owners: Ints, inputs: Ints) -> Ints:
    """Return the number of conducting cells in every read, shape (inputs, reads, output columns).

    ``owners`` has the index of each input's chip, and ``inputs`` is what ``pack_inputs`` returns.
    """
    reads = bank.reads
    read_table = np.column_stack([reads.block, reads.group, reads.cycle, reads.bit_slice])
    narrowest_type = np.min_scalar_type(bank.layout.max_counts.max())
    counts = np.empty((len(owners), len(read_table), bank.product.output_columns), narrowest_type)
    _count_conducting(read_table, cells, owners, inputs, counts)
    return counts
