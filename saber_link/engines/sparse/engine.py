"""The fast engine, for designs that convert each column and whose misreads are rare.

Thinning finds the few reads that can go wrong, and brackets their codes. Only those whose code is uncertain,
and could change the verdict on their message, are worked out through the full models.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.cell import CellSigmas
from device_models.shapes import distribution_of
from saber_link.chip.circuits import Circuits
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.bitpack import count_reads, pack_inputs, unpack_words
from saber_link.engines.protocol import BATCH_BYTES, Attempt, FindUndecided
from saber_link.engines.sparse.applicability import SUPPORT, worth_thinning
from saber_link.engines.sparse.bounds import ReadBounds, bounds_by_bank, noise_sigmas, total_variance
from saber_link.engines.sparse.buckets import BLOCK, CYCLE, ROUTE, plan_tables, sort_reads
from saber_link.engines.sparse.converters import Converters
from saber_link.engines.sparse.lazy_chips import LazyChips, SelectedReads
from saber_link.engines.sparse.thinning import AttemptBatch, UncertainReads, codes_of, noise_of, thin
from saber_link.engines.support import Support
from saber_link.numerics.modular_pmf import centred
from saber_link.numerics.random_streams import Seeds, derive

_READS_AT_ONCE = 1200
"""This many reads are worked out together, so that the arrays of their cells stay near the cache."""
_MOST_PAIRS = 4096
"""A batch has at most this many pairs of point and input, each of which holds two errors for every output."""


def _errors_scale_with_sigma(circuits: Circuits) -> bool:
    """Return whether all of the cells' fixed errors are proportional to the programming sigma."""
    if circuits.faults or circuits.column.selector_sigma or circuits.cell.tolerance:
        return False
    shapes = circuits.cell.shapes
    return distribution_of(shapes.programming).scales and distribution_of(shapes.off_programming).scales


def unit_chips(experiment: Experiment) -> tuple[Experiment, float]:
    """Return the chips that a sweep of programming sigma can share, and this point's factor on their errors.

    The larger of their ON and OFF sigmas is 1. An experiment whose errors do not simply scale is returned as
    it is, with a factor of 1.
    """
    sigmas = experiment.circuits[0].programming
    scale = max(sigmas.on, sigmas.off)
    if not scale:
        return experiment, 1.0
    for circuits in experiment.circuits:
        if circuits.programming != sigmas or not _errors_scale_with_sigma(circuits):
            return experiment, 1.0
    return experiment.programmed(CellSigmas(sigmas.on / scale, sigmas.off / scale)), scale


def _shaped_noise(circuits: Circuits, normals: Floats, noisy_cells: Ints) -> Floats:
    """Return the noise of reads in their sigmas, at the quantiles of these normals, which it overwrites.

    Where the cells' distribution is not normal, a read's noise is the sum of that of its noisy cells.
    """
    sum_from_normal = distribution_of(circuits.cell.shapes.read).sum_from_normal
    if sum_from_normal is None:
        return normals
    for count in np.unique(noisy_cells[noisy_cells > 0]).tolist():
        has_count = noisy_cells == count
        normals[has_count] = sum_from_normal(normals[has_count], count * circuits.cell.devices)
    return normals


def _sum_cell_errors(chips: LazyChips, owners: Ints, inputs: Ints) -> Floats:
    """Return each read's sum of fixed cell errors, as in ``SortedReads``.

    All the reads of a chip's inputs are one matrix product for each group of rows.
    """
    layout = chips.bank.layout
    cycles = chips.bank.product.cycles
    output_columns = chips.bank.product.output_columns
    blocks, groups = layout.heights.shape
    if not chips.cell_errors:
        return np.empty((blocks, groups, 0, cycles, layout.bit_slices, output_columns), np.float32)

    # A drive is one cycle of one input.
    drives = len(owners) * cycles
    columns = layout.bit_slices * output_columns
    bits = unpack_words(inputs, layout.rows).swapaxes(0, 1).astype(np.float32, order="C")
    bits = bits.reshape(blocks, drives, layout.rows)
    first_drives = np.searchsorted(owners, np.arange(len(chips.cell_errors) + 1)) * cycles
    sums = np.empty((blocks, groups, drives, columns), np.float32)
    for errors, (start, end) in zip(chips.cell_errors, pairwise(first_drives), strict=True):
        by_column = errors.reshape(blocks, layout.rows, columns)
        for group, rows in enumerate(layout.groups):
            np.matmul(bits[:, start:end, rows], by_column[:, rows], out=sums[:, group, start:end])
    return sums.reshape(blocks, groups, len(owners), cycles, layout.bit_slices, output_columns)


class _DrivenBank:
    """One bank of a batch of chips, with some inputs applied."""

    def __init__(
        self, chips: LazyChips, converters: Converters, owners: Ints, operands: Ints, seeds: Seeds
    ) -> None:
        self._chips = chips
        self._converters = converters
        self._input_seeds = seeds
        self._tables = plan_tables(chips.bank, bool(chips.cell_errors))
        inputs = pack_inputs(chips.bank, operands)
        counts = count_reads(chips.bank, chips.cells, owners, inputs)
        cell_errors = _sum_cell_errors(chips, owners, inputs)
        self._reads = sort_reads(
            self._tables, converters.threshold_errors, owners, inputs, counts, cell_errors
        )

    def bracket(self, bounds: ReadBounds, batch: AttemptBatch, brackets: Ints) -> Floats:
        """Add this bank's errors to ``brackets``, and return its table of uncertain reads. See ``thin``."""
        flipped = self._chips.cells.flipped
        return thin(self._tables, flipped, self._converters, self._reads, bounds, batch, brackets)

    def settle(
        self, table: Floats, undecided: Bools, batch: AttemptBatch, sigmas: Floats, errors: Ints
    ) -> None:
        """Work out the uncertain reads that matter, and raise ``errors`` from the least that they could give.

        Args:
            table: What ``bracket`` returned.
            undecided: The outputs that the verdicts depend on, shape (pairs, degree).
            batch: The attempts that were bracketed.
            sigmas: The read noise of each point, as rows of ``noise_sigmas``.
            errors: The lower brackets, shape (pairs, degree).
        """
        uncertain = UncertainReads(*table.T)
        outputs = self._tables.outputs[uncertain.output_column.astype(np.intp)]
        matters = undecided[uncertain.pair.astype(np.intp)[:, None], outputs].any(axis=1)
        table = table[matters]
        for start in range(0, len(table), _READS_AT_ONCE):
            piece = UncertainReads(*table[start : start + _READS_AT_ONCE].T)
            self._raise_errors(piece, self._code_errors(piece, batch, sigmas), errors)

    def _code_errors(self, uncertain: UncertainReads, batch: AttemptBatch, sigmas: Floats) -> Ints:
        """Return each read's code less its count, from the full models and the noise that it has drawn."""
        circuits = self._chips.circuits
        point, input_index = batch.pairs[uncertain.pair.astype(np.int64)].T
        read = uncertain.read.astype(np.int64)
        read_rows = self._tables.reads[read]
        selected = SelectedReads(
            chip=self._reads.owners[input_index],
            read=read,
            output_column=uncertain.output_column.astype(np.int64),
            active=self._reads.inputs[input_index, read_rows[:, BLOCK], read_rows[:, CYCLE]],
            seeds=self._input_seeds[input_index],
            error_scale=batch.error_scales[point],
        )
        sensed = self._chips.sense(selected)

        rms_noise = np.sqrt(total_variance(sensed.variances, sigmas[point], circuits))
        on_sigma = sigmas[point, 0]
        noisy_cells = np.where(on_sigma > 0, sensed.count, 0)
        noise = rms_noise * _shaped_noise(circuits, noise_of(uncertain.signed_draw), noisy_cells)
        adcs = self._tables.adc[read_rows[:, ROUTE], selected.output_column]
        codes = codes_of(sensed.level + noise, selected.chip, adcs, self._converters, self._tables.code_range)
        return codes - sensed.count

    def _raise_errors(self, uncertain: UncertainReads, code_errors: Ints, errors: Ints) -> None:
        """Replace, in ``errors``, the least that each read could add by what it does add."""
        pair = uncertain.pair.astype(np.int64)[:, None]
        weight = uncertain.weight.astype(np.int64)[:, None]
        least = uncertain.least_code_error.astype(np.int64)[:, None]
        most = uncertain.most_code_error.astype(np.int64)[:, None]
        output_column = uncertain.output_column.astype(np.int64)
        factors = centred(self._tables.factors[output_column] * weight, self._tables.ring)
        # Verdicts already rest on the brackets, so the rare code that lies outside its own is held to it.
        actual = factors * np.clip(code_errors[:, None], least, most)
        assumed = np.minimum(factors * least, factors * most)
        np.add.at(errors, (pair, self._tables.outputs[output_column]), actual - assumed)


def _stacked_bounds(points: Sequence[TrialPoint]) -> list[ReadBounds]:
    """Return the bounds of each bank, with a first axis of points."""
    by_point = [bounds_by_bank(point) for point in points]
    stacked = []
    for bank_entries in zip(*by_point, strict=True):
        point_bounds = [bounds for bounds, _ in bank_entries]
        fields = zip(*point_bounds, strict=True)
        stacked.append(ReadBounds(*map(np.array, fields)))
    return stacked


class SparseEngine:
    """The ``Engine`` for rare misreads. ``unit_chips`` must take all of its points to the same experiment."""

    support: ClassVar[Support] = SUPPORT

    @staticmethod
    def pays_off(point: TrialPoint) -> bool:
        """Return whether so few reads come near a threshold that thinning saves time."""
        return worth_thinning(point)

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        self._experiment, _ = unit_chips(points[0].experiment)
        self._error_scales = np.array([unit_chips(point.experiment)[1] for point in points])
        self._sigmas = np.array([noise_sigmas(point.noise) for point in points])
        self._bounds = _stacked_bounds(points)

        banks = self._experiment.plan.banks
        cells = sum(bank.product.placement.size * bank.layout.bit_slices for bank in banks)
        reads = sum(len(bank.reads.weight) * bank.product.output_columns for bank in banks)
        # Each cell and read is allowed a single-precision float if cells have errors, and otherwise a bit.
        has_cell_errors = any(circuits.has_cell_errors for circuits in self._experiment.circuits)
        bits_each = 32 if has_cell_errors else 1
        bytes_per_chip = cells * bits_each // 8
        bytes_per_trial = reads * bits_each // 8
        self.chips_at_once = max(1, BATCH_BYTES // bytes_per_chip)
        self.trials_at_once = max(1, min(BATCH_BYTES // bytes_per_trial, _MOST_PAIRS // len(points)))

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Make a chip for each key."""
        self._banks = []
        for index, (bank, circuits) in enumerate(self._experiment.banks_with_circuits):
            bank_write_seeds = None if write_seeds is None else derive(write_seeds, index)
            chips = LazyChips(bank, circuits, keys, derive(seeds, index), bank_write_seeds)
            self._banks.append((chips, Converters.of(chips.adc_weights, chips.adc_offsets)))

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Count and sort the reads of each input, and return the function that draws their misreads."""
        banks = [
            _DrivenBank(chips, converters, owners, operands, derive(seeds, index))
            for index, (chips, converters) in enumerate(self._banks)
        ]
        degree = operands.shape[2]

        def attempt(pairs: Ints, noise_seeds: Seeds, find_undecided: FindUndecided) -> Ints:
            brackets = np.zeros((2, len(pairs), degree), np.int32)
            unsettled = []
            for index, bank in enumerate(banks):
                batch = AttemptBatch(pairs, derive(noise_seeds, index), self._error_scales)
                uncertain = bank.bracket(self._bounds[index], batch, brackets)
                unsettled.append((bank, batch, uncertain))

            errors, most_errors = brackets  # Errors start at their least, and settling raises them.
            undecided = find_undecided(errors, most_errors)
            for bank, batch, uncertain in unsettled:
                bank.settle(uncertain, undecided, batch, self._sigmas, errors)
            return errors

        return attempt
