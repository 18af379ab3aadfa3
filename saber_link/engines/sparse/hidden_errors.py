"""Draws a column's programming errors only when one of its reads needs them.

A segment is the cells of one group of rows in one physical column. Under a chip's first input, each of its m
reads sums the errors of the active cells. Such a sum is large if it lies beyond 2.5 of its sigmas, which has
the same chance p for every read. A segment is drawn like this:

1. With chance m * p, it is a candidate. Then one of its reads is picked, and its cells are drawn given that
   this read's sum is large. They are kept if no earlier read's sum is large too.
2. Otherwise its cells are drawn again and again, until no read's sum is large.

Step 1 keeps each set of cells that has a large sum with exactly its natural chance, and step 2 shares the
rest among all other sets. So the cells are independent normals, with no bias. But only candidates need to be
drawn at once, since thinning can allow for all the sums that are not large.

``nearly_normal`` extends this to other distributions. In the kernels, a column is an output column.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfc

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.chip.circuits import Circuits
from saber_link.engines.bitpack import WORD_BITS, PackedCells, unpack_words
from saber_link.engines.cell_errors import CellErrors
from saber_link.engines.sparse.nearly_normal import at_quantiles
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import aligned_empty, fast_kernel
from saber_link.numerics.random_streams import Seeds, fill_normals, uniform, word

LARGE_SIGMAS = 2.5
"""A higher threshold would leave fewer candidates, but more reads that noise could take over an edge."""
_LARGE_CHANCE = float(erfc(LARGE_SIGMAS / math.sqrt(2)))
_NO_READ = -1


class HiddenChips(NamedTuple):
    """All that the segments of one bank on a batch of chips are drawn from."""

    on: Ints
    """These are the ON cells, as in ``PackedCells``."""
    seeds: Seeds
    first_drives: Bools
    """These are the rows that each chip's first input drives, shape (chips, blocks, cycles, rows)."""
    group_rows: Ints
    """These are each group's first row and its end, shape (groups, 2)."""
    reads: Ints
    """This is the index of each read or ``_NO_READ``, shape (blocks, groups, bit slices, cycles)."""
    read_counts: Ints
    """This is the number of a segment's reads, shape (blocks, groups, bit slices)."""
    sigmas: Floats
    """These are the sigmas of an OFF and of an ON cell's error, in units of an ON cell's conductance."""
    scratch: Floats
    """This is room for a segment's normals, its cells' sigmas and its reads' sums, shape (3, length)."""


class HiddenSums(NamedTuple):
    """What has been drawn so far of the reads of some first inputs."""

    sums: Floats
    """These are the sums of normal errors, shape (inputs, sites). Most are never filled in."""
    is_drawn: Bools
    """This has shape (inputs, blocks, groups, bit slices, output columns)."""
    is_large: Bools
    """This has shape (inputs, sites), and holds where the sum is filled in."""
    large_sites: Ints
    """The first ``large_counts`` of each input's row are its sites with large sums."""
    large_counts: Ints


class Hidden(NamedTuple):
    """The cell errors of some chips under their first inputs."""

    chips: HiddenChips
    sums: HiddenSums
    bounds: Floats
    """A read that is not listed as large has a sum of errors of at most this size, in ON-cell currents.

    There is an entry for each number of ON cells that a read can drive, from 0.
    """


# These are the rows of HiddenChips.scratch.
_NORMALS, _SIGMAS, _SUMS = range(3)


@fast_kernel
def _large_normal(seed: np.uint64) -> float:
    """Return a standard normal given that it is large, by Marsaglia's method for a normal's tail."""
    position = 1
    while True:
        size = math.sqrt(LARGE_SIGMAS**2 - 2 * math.log(uniform(seed, position)))
        if size * uniform(seed, position + 1) < LARGE_SIGMAS:
            return size if uniform(seed, 0) < 0.5 else -size
        position += 2


@compiled(inline="always")
def _sum_and_sigma(normals: Floats, sigmas: Floats, driven: Bools) -> tuple[np.float32, np.float32]:
    """Return the sum of the driven cells' errors, and its sigma."""
    total = np.float32(0)
    variance = np.float32(0)
    for row in range(len(driven)):
        sigma = sigmas[row] if driven[row] else np.float32(0)
        total += sigma * normals[row]
        variance += sigma * sigma
    return total, np.sqrt(variance)


@fast_kernel
def _sum_reads(normals: Floats, sigmas: Floats, drives: Bools, reads: Ints, rows: slice, sums: Floats) -> int:
    """Fill ``sums`` for each cycle that has a read, and return a word with a bit for each large one."""
    large_cycles = 0
    for cycle in range(len(reads)):
        if reads[cycle] != _NO_READ:
            sums[cycle], sigma = _sum_and_sigma(normals, sigmas, drives[cycle][rows])
            large_cycles |= int(abs(sums[cycle]) > LARGE_SIGMAS * sigma) << cycle
    return large_cycles


@compiled(inline="always")
def _segment_seed(
    chips: HiddenChips, chip: int, block: int, group: int, bit_slice: int, column: int
) -> np.uint64:
    _, groups, bit_slices = chips.read_counts.shape
    line = (block * groups + group) * bit_slices + bit_slice
    return word(chips.seeds[chip], line * chips.on.shape[4] + column)


@fast_kernel
def _draw_segment(chips: HiddenChips, chip: int, block: int, group: int, bit_slice: int, column: int) -> int:
    """Leave a segment's normals and sums in the scratch space, and return what ``_sum_reads`` does."""
    rows = slice(chips.group_rows[group, 0], chips.group_rows[group, 1])
    height = rows.stop - rows.start
    normals = chips.scratch[_NORMALS]
    sigmas = chips.scratch[_SIGMAS]
    sums = chips.scratch[_SUMS]
    off_sigma, on_sigma = chips.sigmas
    for word_index in range(rows.start // WORD_BITS, (rows.stop - 1) // WORD_BITS + 1):
        cells = chips.on[chip, block, bit_slice, word_index, column]
        word_sigmas = sigmas[word_index * WORD_BITS :]
        for bit in range(WORD_BITS):
            word_sigmas[bit] = on_sigma if cells >> np.uint64(bit) & np.uint64(1) else off_sigma
    sigmas = sigmas[rows]
    pairs = (height + 1) // 2
    drives = chips.first_drives[chip, block]
    reads = chips.reads[block, group, bit_slice]
    seed = _segment_seed(chips, chip, block, group, bit_slice, column)

    picked = int(uniform(seed, 0) / _LARGE_CHANCE)
    if picked < chips.read_counts[block, group, bit_slice]:
        cycle = -1
        for _ in range(picked + 1):
            cycle += 1
            while reads[cycle] == _NO_READ:
                cycle += 1
        fill_normals(word(seed, 1), normals[:pairs], normals[pairs : 2 * pairs])
        driven = drives[cycle][rows]
        total, sigma = _sum_and_sigma(normals, sigmas, driven)
        if sigma > 0:
            # Given their weighted sum, normals are independent ones that are shifted along the weights.
            shift = np.float32((_large_normal(~seed) - total / sigma) / sigma)
            for row in range(height):
                normals[row] += shift * sigmas[row] if driven[row] else np.float32(0)
            large_cycles = _sum_reads(normals, sigmas, drives, reads, rows, sums)
            if large_cycles & ((1 << cycle) - 1) == 0:
                return large_cycles

    position = 2
    while True:
        fill_normals(word(seed, position), normals[:pairs], normals[pairs : 2 * pairs])
        if not _sum_reads(normals, sigmas, drives, reads, rows, sums):
            return 0
        position += 1


@fast_kernel
def draw_sums(
    chips: HiddenChips, hidden: HiddenSums, input_index: int, chip: int, segment: tuple[int, int, int, int]
) -> None:
    """Fill in the sums of one segment, which is a block, a group, a bit slice and a column."""
    block, group, bit_slice, column = segment
    large_cycles = _draw_segment(chips, chip, block, group, bit_slice, column)
    hidden.is_drawn[input_index, block, group, bit_slice, column] = True
    for cycle, read in enumerate(chips.reads[block, group, bit_slice]):
        if read != _NO_READ:
            site = read * chips.on.shape[4] + column
            is_large = large_cycles >> cycle & 1
            hidden.sums[input_index, site] = chips.scratch[_SUMS, cycle]
            hidden.is_large[input_index, site] = is_large
            if is_large:
                hidden.large_sites[input_index, hidden.large_counts[input_index]] = site
                hidden.large_counts[input_index] += 1


@fast_kernel
def _draw_candidates(chips: HiddenChips, owners: Ints, hidden: HiddenSums) -> None:
    for input_index, chip in enumerate(owners):
        for block, group, bit_slice in np.ndindex(chips.read_counts.shape):
            read_count = chips.read_counts[block, group, bit_slice]
            for column in range(chips.on.shape[4]):
                seed = _segment_seed(chips, chip, block, group, bit_slice, column)
                if uniform(seed, 0) < read_count * _LARGE_CHANCE:
                    draw_sums(chips, hidden, input_index, chip, (block, group, bit_slice, column))


@fast_kernel
def _fill_column_normals(chips: HiddenChips, places: Ints, normals: Floats) -> None:
    """Fill ``normals``, shape (places, rows). A place is a chip, a block, a bit slice and a column."""
    for index in range(len(places)):
        chip, block, bit_slice, column = places[index]
        for group in range(len(chips.group_rows)):
            _draw_segment(chips, chip, block, group, bit_slice, column)
            group_normals = normals[index, chips.group_rows[group, 0] : chips.group_rows[group, 1]]
            for row in range(len(group_normals)):
                group_normals[row] = chips.scratch[_NORMALS, row]


def _hidden_chips(bank: Bank, circuits: Circuits, cells: PackedCells, seeds: Seeds) -> HiddenChips:
    """Return some chips that have had no input yet."""
    layout = bank.layout
    cycles = bank.product.cycles
    planned = bank.reads
    reads = np.full((layout.blocks, len(layout.groups), layout.bit_slices, cycles), _NO_READ)
    reads[planned.block, planned.group, planned.bit_slice, planned.cycle] = np.arange(len(planned.block))
    return HiddenChips(
        on=cells.on,
        seeds=seeds,
        first_drives=np.zeros((len(seeds), layout.blocks, cycles, layout.rows), bool),
        group_rows=np.array([(rows.start, rows.stop) for rows in layout.groups]),
        reads=reads,
        read_counts=(reads != _NO_READ).sum(axis=-1),
        sigmas=np.array([circuits.programming.off * circuits.cell.leak, circuits.programming.on], np.float32),
        scratch=aligned_empty((3, WORD_BITS * cells.on.shape[3]), np.float32),
    )


def _hidden_sums(chips: HiddenChips, input_count: int) -> HiddenSums:
    """Return room for the reads of some inputs, with nothing drawn."""
    output_columns = chips.on.shape[4]
    by_site = (input_count, int(chips.read_counts.sum()) * output_columns)
    return HiddenSums(
        sums=np.empty(by_site, np.float32),
        is_drawn=np.zeros((input_count, *chips.read_counts.shape, output_columns), bool),
        is_large=np.empty(by_site, bool),
        large_sites=np.empty(by_site, np.uint32),
        large_counts=np.zeros(input_count, np.int64),
    )


class HiddenCellErrors(CellErrors):
    """The programming errors of a bank that ``hides_errors``. A chip must get its first input before use."""

    def __init__(self, bank: Bank, circuits: Circuits, cells: PackedCells, seeds: Seeds) -> None:
        super().__init__(bank, circuits, cells, seeds, write_seeds=None)
        self._chips = _hidden_chips(bank, circuits, cells, seeds)
        self._has_had_input = np.zeros(len(seeds), bool)

    def apply(self, owners: Ints, inputs: Ints) -> Hidden | None:
        """Drive the chips with packed inputs. If each is its chip's first, return their candidates' sums."""
        chips, first_inputs = np.unique(owners, return_index=True)
        is_new = ~self._has_had_input[chips]
        self._chips.first_drives[chips[is_new]] = unpack_words(
            inputs[first_inputs[is_new]], self._bank.layout.rows
        )
        self._has_had_input[chips] = True
        if is_new.sum() < len(owners):
            return None
        sums = _hidden_sums(self._chips, len(owners))
        _draw_candidates(self._chips, owners, sums)
        layout = self._bank.layout
        off_variance, on_variance = self._chips.sigmas.astype(float) ** 2
        variances = on_variance * np.arange(layout.max_counts.max() + 1) + off_variance * layout.heights.max()
        return Hidden(self._chips, sums, LARGE_SIGMAS * np.sqrt(variances))

    def of_columns(self, places: Ints) -> tuple[Floats, Floats]:
        rows = self._bank.layout.rows
        normals = np.empty((len(places), rows), np.float32)
        _fill_column_normals(self._chips, places, normals)
        chip, block, bit_slice, column = places.T
        on = unpack_words(self._cells.on[chip, block, bit_slice, :, column], rows)
        cell = self._circuits.cell
        on_error, off_error = cell.programming(self._circuits.programming)
        errors = at_quantiles(on_error, normals) * on
        errors += at_quantiles(off_error, normals) * ~on * cell.leak
        return errors, np.zeros((), np.float32)

    def of_block(self, chip: int, block: int, copy: int = 0) -> tuple[Floats, Floats]:
        shape = (self._bank.layout.bit_slices, self._bank.product.output_columns)
        bit_slice, column = np.indices(shape).reshape(len(shape), -1)
        places = np.column_stack(np.broadcast_arrays(chip, block, bit_slice, column))
        errors, selector_errors = self.of_columns(places)
        return errors.reshape(*shape, -1).swapaxes(1, 2), selector_errors
