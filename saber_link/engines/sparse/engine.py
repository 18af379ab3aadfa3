"""The fast engine, for designs that convert each column and whose misreads are rare.

Thinning finds the few reads that can go wrong, and brackets their codes. Only those whose code is uncertain,
and could change the verdict on their message, are worked out through the full models.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.cell import CellSigmas
from device_models.shapes import distribution_of
from saber_link.chip.circuits import Circuits
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.bitpack import count_reads, pack_inputs
from saber_link.engines.cell_errors import CellErrors
from saber_link.engines.protocol import BATCH_BYTES, Attempt, FindUndecided, inputs_by_chip
from saber_link.engines.sparse.applicability import SUPPORT, worth_thinning
from saber_link.engines.sparse.bounds import ReadBounds, bounds_by_bank
from saber_link.engines.sparse.buckets import BLOCK, CYCLE, ROUTE, plan_tables, sort_reads
from saber_link.engines.sparse.converters import Converters
from saber_link.engines.sparse.hidden_errors import HiddenCellErrors
from saber_link.engines.sparse.lazy_chips import LazyChips, SelectedReads
from saber_link.engines.sparse.nearly_normal import hides_errors
from saber_link.engines.sparse.read_noise import noise_sigmas, read_noise
from saber_link.engines.sparse.thinning import AttemptBatch, UncertainReads, codes_of, noise_of, thin
from saber_link.engines.support import Support
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import aligned_empty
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


def _sum_cell_errors(bank: Bank, cell_errors: CellErrors, owners: Ints, inputs: Ints) -> Floats:
    """Return each read's sum of fixed cell errors, as in ``SortedReads``."""
    sums = aligned_empty((len(owners), len(bank.reads.weight), bank.product.output_columns), np.float32)
    for chip, own_inputs in inputs_by_chip(owners):
        for block in range(bank.layout.blocks):
            cell_errors.sum_block(chip, block, inputs[own_inputs], sums[own_inputs])
    return sums.reshape(len(owners), -1)


class _DrivenBank:
    """One bank of a batch of chips, with some inputs applied."""

    def __init__(
        self, chips: LazyChips, converters: Converters, owners: Ints, operands: Ints, seeds: Seeds
    ) -> None:
        self._chips = chips
        self._converters = converters
        self._input_seeds = seeds
        inputs = pack_inputs(chips.bank, operands)
        counts = count_reads(chips.bank, chips.cells, owners, inputs)
        self._hidden = None
        if isinstance(chips.cell_errors, HiddenCellErrors):
            self._hidden = chips.cell_errors.apply(owners, inputs)
        known_errors = np.empty((len(owners), 0), np.float32)
        if chips.cell_errors and not self._hidden:
            known_errors = _sum_cell_errors(chips.bank, chips.cell_errors, owners, inputs)

        self._tables = plan_tables(chips.bank, known_errors.size > 0)
        self._reads = sort_reads(
            self._tables, converters.threshold_errors, owners, inputs, counts, known_errors
        )
        if self._hidden:
            self._reads = self._reads._replace(cell_errors=self._hidden.sums.sums)

    def bracket(self, bounds: ReadBounds, batch: AttemptBatch, brackets: Ints) -> Floats:
        """Add this bank's errors to ``brackets``, and return its table of uncertain reads. See ``thin``."""
        flipped = self._chips.cells.flipped
        return thin(
            self._tables, flipped, self._converters, self._reads, self._hidden, bounds, batch, brackets
        )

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

        seeds = derive(batch.seeds[uncertain.pair.astype(np.int64)], read, selected.output_column)
        noise = read_noise(
            self._chips.bank, circuits, sensed, sigmas[point], noise_of(uncertain.signed_draw), seeds
        )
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
        # Each cell and read is allowed a bit. If cells have errors, a read needs their sum and its place.
        has_cell_errors = any(circuits.has_cell_errors for circuits in self._experiment.circuits)
        bytes_per_trial = 12 * reads if has_cell_errors else reads // 8
        self.chips_at_once = max(1, BATCH_BYTES // (cells // 8))
        self.trials_at_once = max(1, min(BATCH_BYTES // bytes_per_trial, _MOST_PAIRS // len(points)))

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Make a chip for each key."""
        self._banks = []
        for index, (bank, circuits) in enumerate(self._experiment.banks_with_circuits):
            bank_write_seeds = None if write_seeds is None else derive(write_seeds, index)
            chips = LazyChips(
                bank,
                circuits,
                keys,
                derive(seeds, index),
                bank_write_seeds,
                hides_errors(self._experiment, circuits),
            )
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

            # Each error starts at its lower bound. Working out the uncertain reads raises it to its value.
            errors, most_errors = brackets
            undecided = find_undecided(errors, most_errors)
            for bank, batch, uncertain in unsettled:
                bank.settle(uncertain, undecided, batch, self._sigmas, errors)
            return errors

        return attempt
