"""Cells and inputs packed 64 rows to a word, so that a read's count is an AND and a population count."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.mapping.plan import Bank
from saber_link.mapping.programming import cell_codes, row_values
from saber_link.numerics.kernels import kernel, popcount


class Packed(NamedTuple):
    on: Ints
    """Shape (chips, blocks, planes, words, lanes), after flipping."""
    flipped: Bools
    """Shape (chips, blocks, groups, planes, lanes)."""
    masks: Ints
    """The rows of each group, shape (blocks, groups, words)."""
    spans: Ints
    """Each group's first word and the one after its last, shape (groups, 2)."""


def _words(bits: Bools) -> Ints:
    """Along the last axis."""
    packed = np.packbits(bits, axis=-1, bitorder="little")
    return np.pad(packed, [(0, 0)] * (bits.ndim - 1) + [(0, -packed.shape[-1] % 8)]).view("<u8")


@lru_cache(maxsize=8)
def _recipe(bank: Bank) -> tuple[Ints, ...]:
    """A lane's column is mostly the one before, moved down a row. This lists the cells where it is not."""
    layout, output_columns = bank.layout, bank.product.output_columns
    words = -(-layout.rows // 64)
    rows = np.full((layout.blocks * layout.rows, output_columns), -1)  # The last value is a spare 0.
    rows[: len(bank.product.placement)] = bank.product.placement
    cells = np.full((layout.blocks, words * 64, output_columns), -1)
    cells[:, : layout.rows] = rows.reshape(layout.blocks, layout.rows, output_columns)
    cells = cells.reshape(-1, 64, output_columns).swapaxes(1, 2)
    moved = np.pad(cells, ((0, 0), (1, 0), (1, 0)), constant_values=-1)[:, :-1, :-1]
    fresh = cells != moved
    starts = np.append(0, np.cumsum(fresh.sum(axis=2)))
    row, ends = np.arange(layout.rows), np.cumsum(layout.heights, axis=1)[..., None]
    masks = _words((row < ends) & (row >= ends - layout.heights[..., None]))
    spans = np.array([(group.start // 64, -(-group.stop // 64)) for group in layout.groups])
    parts = starts, np.nonzero(fresh)[2], cells[fresh] % (bank.product.key_map.shape[0] + 1)
    return *(part.astype(np.uint64) for part in parts), masks, spans


@compiled()
def _pack(values: Ints, starts: Ints, bits: Ints, sources: Ints, on: Ints) -> None:
    chips, blocks, bit_slices, words, output_columns = on.shape
    one, entering = np.uint64(1), np.empty(output_columns, np.uint64)
    for chip, block, word in np.ndindex(chips, blocks, words):
        own, ends = values[chip], starts[(block * words + word) * output_columns :]
        # Most often only the top cell is new in every lane but the first.
        plain = (
            ends[output_columns] - ends[1] == output_columns - 1
            and not bits[ends[1] : ends[output_columns]].any()
        )
        for output_column in range(1, output_columns if plain else 0):
            entering[output_column] = own[sources[ends[output_column]]]
        for bit_slice in range(bit_slices):
            column, shift = np.uint64(0), np.uint64(bit_slice)
            for output_column in range(1 if plain else output_columns):
                column <<= one
                for cell in range(ends[output_column], ends[output_column + 1]):
                    bit = np.uint64((own[sources[cell]] >> bit_slice) & 1)
                    column = (column & ~(one << bits[cell])) | bit << bits[cell]
                on[chip, block, bit_slice, word, output_column] = column
            for output_column in range(1, output_columns if plain else 0):
                column = column << one | entering[output_column] >> shift & one
                on[chip, block, bit_slice, word, output_column] = column


@compiled()
def _flip(cells: Packed, heights: Ints) -> None:
    output_columns = cells.on.shape[4]
    totals = np.empty(output_columns, np.int64)
    for chip, block, group, bit_slice in np.ndindex(cells.flipped.shape[:4]):
        totals[:], flipped, half = 0, cells.flipped[chip, block, group, bit_slice], heights[block, group] // 2
        for word in range(cells.spans[group, 0], cells.spans[group, 1]):
            on, mask = cells.on[chip, block, bit_slice, word], cells.masks[block, group, word]
            for output_column in range(output_columns):
                totals[output_column] += popcount(on[output_column] & mask)
        for word in range(cells.spans[group, 0], cells.spans[group, 1]):
            on, mask = cells.on[chip, block, bit_slice, word], cells.masks[block, group, word]
            for output_column in range(output_columns):
                flipped[output_column] = totals[output_column] > half
                on[output_column] ^= mask if totals[output_column] > half else np.uint64(0)


def pack_cells(bank: Bank, keys: Ints) -> Packed:
    """What ``program`` gives, for keys of shape (chips, rank, degree)."""
    layout, output_columns = bank.layout, bank.product.output_columns
    starts, bits, sources, masks, spans = _recipe(bank)
    on = np.empty((len(keys), layout.blocks, layout.bit_slices, masks.shape[2], output_columns), np.uint64)
    _pack(
        np.pad(np.ascontiguousarray(cell_codes(bank, keys)), ((0, 0), (0, 1))),
        starts,
        bits,
        sources,
        on,
    )
    cells = Packed(
        on,
        np.zeros((len(keys), *layout.heights.shape, layout.bit_slices, output_columns), bool),
        masks,
        spans,
    )
    if layout.flip:
        _flip(cells, layout.heights)
    return cells


@kernel
def _pack_rows(values: Ints, inputs: Ints) -> None:
    for n in range(len(values)):
        for block in range(values.shape[1]):
            for word in range(inputs.shape[3]):
                rows = values[n, block, 64 * word : 64 * word + 64]
                for cycle in range(inputs.shape[2]):
                    bits = 0
                    for row in range(len(rows)):
                        bits |= (rows[row] >> cycle & 1) << row
                    inputs[n, block, cycle, word] = bits


def pack_inputs(bank: Bank, operands: Ints) -> Ints:
    """What ``input_bits`` gives, shape (inputs, blocks, cycles, words)."""
    layout = bank.layout
    inputs = np.empty((len(operands), layout.blocks, bank.product.cycles, -(-layout.rows // 64)), np.uint64)
    _pack_rows(row_values(bank, operands), inputs)
    return inputs


@kernel
def _count(reads: Ints, cells: Packed, chips: Ints, inputs: Ints, counts: Ints) -> None:
    on, _, masks, spans = cells
    for n, chip in enumerate(chips):
        for read in range(len(reads)):
            counts[n, read] = 0  # Here, while it is in the cache.
            block, group, cycle, bit_slice = reads[read, 0], reads[read, 1], reads[read, 2], reads[read, 3]
            for word in range(spans[group, 0], spans[group, 1], 2):  # Two to a pass, which is faster.
                other = min(word + 1, spans[group, 1] - 1)
                rows = inputs[n, block, cycle, word] & masks[block, group, word]
                more = inputs[n, block, cycle, other] & masks[block, group, other] * np.uint64(other - word)
                for output_column in range(counts.shape[2]):
                    first, second = (
                        on[chip, block, bit_slice, word, output_column],
                        on[chip, block, bit_slice, other, output_column],
                    )
                    counts[n, read, output_column] += popcount(first & rows) + popcount(second & more)


def count_reads(bank: Bank, cells: Packed, chips: Ints, inputs: Ints) -> Ints:
    """The conducting cells of every read, shape (inputs, reads, lanes)."""
    reads, kind = bank.reads, np.min_scalar_type(bank.layout.max_counts.max())
    counts = np.empty((len(chips), len(reads.weight), bank.product.output_columns), kind)
    _count(
        np.column_stack([reads.block, reads.group, reads.cycle, reads.bit_slice]),
        cells,
        chips,
        inputs,
        counts,
    )
    return counts


def unpack_words(words: Ints, rows: int) -> Bools:
    return np.unpackbits(words.view(np.uint8), axis=-1, count=rows, bitorder="little").view(bool)


@compiled()
def rows_of(words: Ints, rows: int) -> Bools:
    """From shape (reads, words) to (rows, reads)."""
    bits, by_word = np.empty((rows, len(words)), np.bool_), np.ascontiguousarray(words.T)
    for row in range(rows):
        word, mask = row >> 6, np.uint64(1) << np.uint64(row & 63)
        for n in range(len(words)):
            bits[row, n] = by_word[word, n] & mask != 0
    return bits


@compiled(fastmath=True)
def loads_along_rows(on: Ints, sites: Ints, columns: Ints, weights: Floats, leak: float, rows: int) -> Floats:
    """For each cell of some columns, the weighted conductance on its word line. Shape (rows, columns).

    ``sites`` are (chip, block), and ``weights[own position, other position]``.
    """
    bit_slices, words, output_columns = on.shape[2:]
    loads, halves = np.empty((rows, len(columns))), np.empty((2 * words, len(weights)), np.uint32)
    for n, column in enumerate(columns):
        first, cells = column - column % len(weights), on[sites[n, 0], sites[n, 1]]
        (output_column, bit_slice), own = divmod(first, bit_slices), weights[column - first]
        for other in range(len(weights)):
            for word in range(words):
                bits = (
                    cells[bit_slice, word, output_column] if output_column < output_columns else np.uint64(0)
                )
                halves[2 * word, other], halves[2 * word + 1, other] = bits, bits >> np.uint64(32)
            output_column, bit_slice = (
                (output_column, bit_slice + 1) if bit_slice + 1 < bit_slices else (output_column + 1, 0)
            )
        least = leak * own.sum()
        for row in range(rows):
            half, mask, total = row >> 5, np.uint32(1 << (row & 31)), np.float32(0)
            for other in range(len(own)):
                weight = own[other]
                total += weight if np.uint32(halves[half, other] & mask) else np.float32(0)
            loads[row, n] = least + (1 - leak) * total
    return loads
