"""Draws the fixed errors of a batch of chips' cells, a block at a time, and sums cells over reads.

A block's errors come from a seed of their own. They are drawn again whenever they are needed, which is as
fast as fetching them from memory. Its per-cell arrays have shape (bit slices, rows, output columns).
"""

import math
from collections.abc import Callable

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from device_models.sums import cell_table, scaled_sums
from saber_link.chip.chip import draw_cell_errors, selector_sigmas
from saber_link.chip.circuits import Circuits
from saber_link.engines.bitpack import WORD_BITS, PackedCells, unpack_words
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import fast_kernel
from saber_link.numerics.random_streams import BulkGenerator, Seeds, derive, normals, normals_at

_ROWS_AT_ONCE = 4


@compiled()
def unpack_block(words: Ints, rows: int) -> Bools:
    """Return which cells of a block are ON, given its words of shape (bit slices, words, output columns)."""
    bit_slices, _, columns = words.shape
    on = np.empty((bit_slices, rows, columns), np.bool_)
    row_bytes = np.empty(columns, np.uint8)
    for bit_slice in range(bit_slices):
        for row in range(rows):
            if row % 8 == 0:  # Testing bytes is much faster than testing whole words.
                row_words = words[bit_slice, row // WORD_BITS]
                for column in range(columns):
                    row_bytes[column] = row_words[column] >> np.uint64(row % WORD_BITS)
            mask = np.uint8(1 << row % 8)
            for column in range(columns):
                on[bit_slice, row, column] = np.uint8(row_bytes[column] & mask) != 0
    return on


@compiled()
def _sum_active_rows(per_cell: Floats, reads: Ints, inputs: Ints, masks: Ints, sums: Floats) -> None:
    """Do the work of ``BlockReads.sum_active``. Each row of ``reads`` is an index, group, cycle and slice."""
    columns = per_cell.shape[2]
    active = np.empty(masks.shape[1] * WORD_BITS, np.int64)
    for read, group, cycle, bit_slice in reads:
        for input_index in range(len(inputs)):
            active_count = 0
            for word in range(masks.shape[1]):
                driven = inputs[input_index, cycle, word] & masks[group, word]
                for bit in range(WORD_BITS if driven else 0):
                    active[active_count] = word * WORD_BITS + bit
                    active_count += int(driven >> np.uint64(bit) & np.uint64(1))

            total = sums[input_index, read]
            total[:] = 0
            odd_rows = active_count % _ROWS_AT_ONCE
            for index in range(odd_rows):
                cells = per_cell[bit_slice, active[index]]
                for column in range(columns):
                    total[column] += cells[column]
            for index in range(odd_rows, active_count, _ROWS_AT_ONCE):
                first = per_cell[bit_slice, active[index]]
                second = per_cell[bit_slice, active[index + 1]]
                third = per_cell[bit_slice, active[index + 2]]
                fourth = per_cell[bit_slice, active[index + 3]]
                for column in range(columns):
                    total[column] += (first[column] + second[column]) + (third[column] + fourth[column])


class BlockReads:
    """The reads of one block of a bank, in one copy of its arrays or in all of them."""

    def __init__(self, bank: Bank, block: int, copy: int | None = None) -> None:
        reads = bank.reads
        is_here = reads.block == block
        if copy is not None:
            is_here &= reads.copy_of_cycle[reads.cycle] == copy
        table = np.column_stack([np.arange(len(is_here)), reads.group, reads.cycle, reads.bit_slice])
        # Reads of the same cells follow each other, and so find them in the cache.
        order = np.lexsort([reads.group, reads.bit_slice])
        self._table = table[order][is_here[order]]
        self._block = block

    def sum_active(self, per_cell: Floats, cells: PackedCells, inputs: Ints, sums: Floats) -> None:
        """Sum a value of each of the block's cells over the active rows of each of its reads.

        Args:
            per_cell: The values, in single precision.
            cells: The bank's cells.
            inputs: The driven rows, packed, shape (inputs, blocks, cycles, words).
            sums: This block's reads are filled in, shape (inputs, the bank's reads, output columns).
        """
        block_inputs = np.ascontiguousarray(inputs[:, self._block])
        _sum_active_rows(per_cell, self._table, block_inputs, cells.masks[self._block], sums)


@fast_kernel
def _scale_by_level(on: Bools, off_sigma: np.float32, on_sigma: np.float32, draws: Floats) -> None:
    for cell in range(len(on)):
        draws[cell] *= on_sigma if on[cell] else off_sigma


def _programming_errors(circuits: Circuits, on: Bools, draws: Floats) -> Floats:
    """Return the cells' extra conductances at the quantiles of some normals, which it may overwrite."""
    leak = circuits.cell.leak
    errors = circuits.cell.programming(circuits.programming)
    if errors.are_normal:
        _scale_by_level(
            on.ravel(), np.float32(leak * errors.off.sigma), np.float32(errors.on.sigma), draws.ravel()
        )
        return draws
    by_level = np.array([leak * cell_table(errors.off), cell_table(errors.on)], np.float32)
    return scaled_sums(by_level, on.ravel().view(np.uint8), draws.ravel()).reshape(on.shape)


class CellErrors:
    """The errors that manufacturing and programming leave in one bank's cells, on a batch of chips."""

    def __init__(
        self, bank: Bank, circuits: Circuits, cells: PackedCells, seeds: Seeds, write_seeds: Seeds | None
    ) -> None:
        """Keep what the errors are drawn from. The seeds are as in ``Engine.program``."""
        self._bank = bank
        self._circuits = circuits
        self._cells = cells
        self._seeds = self._seeds_of_blocks(seeds)
        if write_seeds is None:
            write_seeds = derive(seeds, bank.layout.blocks)  # No block has this label.
        self._write_seeds = self._seeds_of_blocks(write_seeds)
        self._reads = [
            [BlockReads(bank, block, copy) for copy in range(bank.reads.copies)]
            for block in range(bank.layout.blocks)
        ]

    def _seeds_of_blocks(self, seeds: Seeds) -> Seeds:
        """Return seeds of shape (chips, blocks, copies)."""
        shape = (len(seeds), self._bank.layout.blocks, self._bank.reads.copies)
        chip, block, copy = np.indices(shape).reshape(len(shape), -1)
        return derive(seeds[chip], block, copy).reshape(shape)

    def _errors_from_normals(
        self, on: Bools, draw_normals: Callable[[Seeds], Floats]
    ) -> tuple[Floats, Floats]:
        """Return the two errors of cells without faults. ``draw_normals`` takes the seeds of all blocks."""
        circuits = self._circuits
        errors = np.zeros(on.shape, np.float32)
        selector_errors = np.zeros((), np.float32)
        if circuits.programming:
            errors = _programming_errors(circuits, on, draw_normals(self._write_seeds))
        if circuits.column.selector_sigma:
            selector_errors = draw_normals(self._seeds)
            off_sigma, on_sigma = selector_sigmas(circuits, np.array([False, True])).astype(np.float32)
            _scale_by_level(on.ravel(), off_sigma, on_sigma, selector_errors.ravel())
        return errors, selector_errors

    def of_block(self, chip: int, block: int, copy: int = 0) -> tuple[Floats, Floats]:
        """Return one block's errors, as ``draw_cell_errors`` does. They are the same on every call."""
        on = unpack_block(self._cells.on[chip, block], self._bank.layout.rows)
        place = (chip, block, copy)
        if self._circuits.faults:
            rng = BulkGenerator(self._seeds[place])
            return draw_cell_errors(self._circuits, on, rng, BulkGenerator(self._write_seeds[place]))
        return self._errors_from_normals(
            on, lambda seeds: normals(np.atleast_1d(seeds[place]), on.size).reshape(on.shape)
        )

    def of_columns(self, places: Ints) -> tuple[Floats, Floats]:
        """Return the same two errors for some columns of the first copy. Both broadcast to (places, rows).

        Each row of ``places`` has a chip, a block, a bit slice and an output column.
        """
        if self._circuits.faults:
            return self._of_columns_in_whole_blocks(places)
        chip, block, bit_slice, column = places.T
        rows = self._bank.layout.rows
        shape = (self._bank.layout.bit_slices, rows, self._bank.product.output_columns)
        on = unpack_words(self._cells.on[chip, block, bit_slice, :, column], rows)
        cells = np.ravel_multi_index((bit_slice[:, None], np.arange(rows), column[:, None]), shape)
        return self._errors_from_normals(
            on, lambda seeds: normals_at(seeds[chip, block, 0], math.prod(shape), cells)
        )

    def _of_columns_in_whole_blocks(self, places: Ints) -> tuple[Floats, Floats]:
        """Do the work of ``of_columns`` for cells with faults, which can only be drawn in their order."""
        errors, selector_errors = np.empty((2, len(places), self._bank.layout.rows), np.float32)
        for chip, block in np.unique(places[:, :2], axis=0):
            in_block = np.flatnonzero((places[:, 0] == chip) & (places[:, 1] == block))
            cells = (places[in_block, 2], slice(None), places[in_block, 3])
            block_errors, block_selector_errors = np.broadcast_arrays(*self.of_block(chip, block))
            errors[in_block] = block_errors[cells]
            selector_errors[in_block] = block_selector_errors[cells]
        return errors, selector_errors

    def sum_block(
        self, chip: int, block: int, inputs: Ints, sums: Floats, transfers: Floats | None = None
    ) -> None:
        """Fill in the extra current that the errors give each read of one block, in ON-cell currents.

        The arguments are as in ``BlockReads.sum_active``. Without ``transfers``, all of it arrives.
        """
        for copy, reads in enumerate(self._reads[block]):
            errors, selector_errors = self.of_block(chip, block, copy)
            if transfers is not None:
                errors *= transfers
            if self._circuits.column.selector_sigma:
                errors += selector_errors
            reads.sum_active(np.ascontiguousarray(errors, np.float32), self._cells, inputs, sums)
