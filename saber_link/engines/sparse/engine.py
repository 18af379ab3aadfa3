"""The fast engine, for designs that convert each column and whose misreads are rare.

Thinning finds the few reads that can go wrong, and brackets their codes. Only those whose code is in doubt,
and could change the verdict on their message, are worked out through the full models.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import erfc

from device_models.array_types import Bools, Floats, Ints
from device_models.cell import CellSigmas
from device_models.shapes import distribution_of
from error_models.column import IdealColumn
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.engines.bitpack import count_reads, pack_inputs, unpack_words
from saber_link.engines.protocol import BATCH_BYTES, Attempt, FindUndecided
from saber_link.engines.sparse.bounds import Bounds, Limits, sigmas_of, total_variance
from saber_link.engines.sparse.buckets import sort_reads, wiring_of
from saber_link.engines.sparse.lazy_chips import LazyChips, SelectedReads
from saber_link.engines.sparse.thinning import Attempts, Converters, codes_of, noise_of, thin
from saber_link.numerics.memo import by_repr
from saber_link.numerics.modular_pmf import centred
from saber_link.numerics.random_streams import Seeds, derive

_READS_AT_ONCE = 1200


@by_repr
def _bounds(experiment: Experiment) -> list[Bounds]:
    banks = zip(experiment.plan.banks, experiment.circuits, strict=True)
    return [Bounds(experiment.scheme, bank, circuits) for bank, circuits in banks]


def _fixed_spread(circuits: Circuits) -> CellSigmas:
    faults = circuits.faults
    other = circuits.column.selector_sigma
    programming, most = circuits.programming, circuits.cell.tolerance or np.inf
    return (
        CellSigmas(min(programming.on, most), min(programming.off, most))
        + CellSigmas(other, other)
        + faults.drift
        + CellSigmas(np.sqrt(faults.stuck_on + faults.stuck_off))
    )


def _limits(point: TrialPoint) -> list[tuple[Limits, int]]:
    """For each bank, with a count that few of its reads exceed."""
    experiment, noise = point
    banks = zip(_bounds(experiment.without_cell_errors()), experiment.circuits, strict=True)
    return [(bounds.limits(_fixed_spread(own), noise), bounds.usual_count) for bounds, own in banks]


def _knows_noise(circuits: Circuits, noise: ReadNoise) -> bool:
    """Whether a read's noise is normal, or else only a sum of cells whose law is tabulated."""
    errors = circuits.cell.reading(noise.cells)
    alone = isinstance(circuits.column, IdealColumn) and not noise.tia
    return errors.are_normal or (alone and bool(errors.on.law.sum_from_normal))


def _of_law(circuits: Circuits, normals: Floats, counts: Ints) -> Floats:
    """The noise of reads, in their sigmas, at these quantiles."""
    if of_sum := distribution_of(circuits.cell.shapes.read).sum_from_normal:
        for count in np.unique(counts[counts > 0]).tolist():
            normals[counts == count] = of_sum(normals[counts == count], count * circuits.cell.devices)
    return normals


def can_thin(point: TrialPoint) -> bool:
    """Whether this engine is right for a point at all."""
    experiment, noise = point
    return all(
        not bank.rounds
        and bank.conversions.step == 1
        and own.calibration != "reference"
        and bank.conversions.votes.max() == 1
        and _knows_noise(own, noise)
        # Each decision draws its own noise, but if that is small only the closest one matters.
        and not (own.adc and own.adc.comparator_noise > 0.1)
        for bank, own in zip(experiment.banks, experiment.circuits, strict=True)
    )


def worth_thinning(point: TrialPoint) -> bool:
    """Whether its bounds are tight, and few reads come near them."""
    for (limits, count), circuits in zip(_limits(point), point.experiment.circuits, strict=True):
        sigma = np.hypot(limits.most_sigma[count], _fixed_spread(circuits).on * np.sqrt(count))
        if limits.miss[count] > 0.2 or erfc((0.5 - limits.miss[count]) / sigma / np.sqrt(2)) > 0.08:
            return False
    return True


def unit_chips(experiment: Experiment) -> tuple[Experiment, float]:
    """Chips that a sweep of programming sigma can share, and the scale on their errors."""
    spread = experiment.circuits[0].programming
    scale = max(spread.on, spread.off)
    if not scale or any(
        own.programming != spread
        or own.faults
        or own.column.selector_sigma
        or own.cell.tolerance
        or not all(distribution_of(shape).scales for shape in own.cell.shapes[:2])
        for own in experiment.circuits
    ):
        return experiment, 1.0
    return experiment.programmed(CellSigmas(spread.on / scale, spread.off / scale)), scale


class _Driven:
    """One bank's chips under some inputs."""

    def __init__(
        self, chips: LazyChips, converters: Converters, owners: Ints, operands: Ints, seeds: Seeds
    ) -> None:
        self._chips, self._converters, self._seeds = chips, converters, seeds
        self._wiring, inputs = wiring_of(chips.bank, bool(chips.errors)), pack_inputs(chips.bank, operands)
        counts, errors = (
            count_reads(chips.bank, chips.cells, owners, inputs),
            self._sum_errors(owners, inputs),
        )
        self._applied = sort_reads(self._wiring, converters.reach, owners, inputs, counts, errors)

    def _sum_errors(self, owners: Ints, inputs: Ints) -> Floats:
        """All reads of a chip's inputs as one matrix product per group of rows."""
        layout, product = self._chips.bank.layout, self._chips.bank.product
        count, columns = len(owners) * bool(self._chips.errors), layout.bit_slices * product.output_columns
        sums = np.empty((*layout.heights.shape, count * product.cycles, columns), np.float32)
        if count:
            bits = unpack_words(inputs, layout.rows).swapaxes(0, 1).astype(np.float32, order="C")
            bits, ends = bits.reshape(layout.blocks, -1, layout.rows), np.arange(len(self._chips.errors) + 1)
            ends = np.searchsorted(owners, ends) * product.cycles
            for errors, own in zip(self._chips.errors, map(slice, ends[:-1], ends[1:]), strict=True):
                for group, rows in enumerate(layout.groups):
                    cells = errors.reshape(layout.blocks, layout.rows, columns)[:, rows]
                    np.matmul(bits[:, own, rows], cells, out=sums[:, group, own])
        return sums.reshape(
            *layout.heights.shape, count, product.cycles, layout.bit_slices, product.output_columns
        )

    def bracket(self, limits: Limits, attempts: Attempts, brackets: Ints) -> Floats:
        state = self._wiring, self._chips.cells.flipped, self._converters, self._applied
        return thin(*state, limits, attempts, brackets)

    def settle(
        self, doubts: Floats, matters: Bools, noises: Floats, scales: Floats, pairs: Ints, errors: Ints
    ) -> None:
        """Works out the reads that matter, and raises ``errors`` from the least that they could give."""
        wiring, applied = self._wiring, self._applied
        pair, output_column = doubts[:, 0].astype(np.intp), doubts[:, 2].astype(np.intp)
        doubts = doubts[matters[pair[:, None], wiring.outputs[output_column]].any(axis=1)]
        for start in range(0, len(doubts), _READS_AT_ONCE):
            part = doubts[start : start + _READS_AT_ONCE]
            pair, read, output_column, weight, low, high, _ = part.T.astype(np.int64)
            (point, n), (block, _, cycle, _, _, route) = pairs[pair].T, wiring.reads[read].T
            chosen = SelectedReads(
                applied.chips[n],
                read,
                output_column,
                applied.inputs[n, block, cycle],
                self._seeds[n],
                scales[point],
            )
            sensed = self._chips.sense(chosen)
            sigma = np.sqrt(total_variance(sensed.variances, noises[point], self._chips.circuits))
            summed = sensed.count * (noises[point, 0] > 0)
            level = sensed.level + sigma * _of_law(self._chips.circuits, noise_of(part[:, 6]), summed)
            codes = codes_of(
                level, chosen.chip, wiring.adc[route, output_column], self._converters, wiring.code_limits
            )
            factors, miss = (
                centred(wiring.factors[output_column] * weight[:, None], wiring.ring),
                np.clip(codes - sensed.count, low, high),
            )
            more = factors * miss[:, None] - np.minimum(factors * low[:, None], factors * high[:, None])
            np.add.at(errors, (pair[:, None], wiring.outputs[output_column]), more)


class SparseEngine:
    """For points that ``unit_chips`` takes to the same experiment."""

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        self._experiment = experiment = unit_chips(points[0].experiment)[0]
        self._scales = np.array([unit_chips(point.experiment)[1] for point in points])
        self._noises = np.array([sigmas_of(point.noise) for point in points])
        by_bank = zip(*([limits for limits, _ in _limits(point)] for point in points), strict=True)
        self._limits = [Limits(*map(np.array, zip(*own, strict=True))) for own in by_bank]
        banks, with_errors = experiment.plan.banks, any(own.has_cell_errors for own in experiment.circuits)
        cells = sum(bank.product.placement.size * bank.layout.bit_slices for bank in banks)
        reads = sum(len(bank.reads.weight) * bank.product.output_columns for bank in banks)
        self.chips_at_once = max(1, BATCH_BYTES // (4 * cells if with_errors else cells // 8))
        self.trials_at_once = max(
            1, min(BATCH_BYTES // (4 * reads if with_errors else reads // 8), 4096 // len(points))
        )

    def program(self, keys: Ints, seeds: Seeds, writes: Seeds | None = None) -> None:
        banks = enumerate(zip(self._experiment.plan.banks, self._experiment.circuits, strict=True))
        self._chips = [
            LazyChips(
                bank, circuits, keys, derive(seeds, index), None if writes is None else derive(writes, index)
            )
            for index, (bank, circuits) in banks
        ]
        self._converters = [Converters.of(own.adc_weights, own.adc_offsets) for own in self._chips]

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        banks = [
            _Driven(chips, converters, owners, operands, derive(seeds, index))
            for index, (chips, converters) in enumerate(zip(self._chips, self._converters, strict=True))
        ]

        def attempt(pairs: Ints, seeds: Seeds, doubt: FindUndecided) -> Ints:
            brackets = np.zeros((2, len(pairs), operands.shape[2]), np.int32)
            doubts = [
                bank.bracket(limits, Attempts(pairs, derive(seeds, index), self._scales), brackets)
                for index, (bank, limits) in enumerate(zip(banks, self._limits, strict=True))
            ]
            matters, errors = doubt(*brackets), brackets[0]
            for bank, own in zip(banks, doubts, strict=True):
                bank.settle(own, matters, self._noises, self._scales, pairs, errors)
            return errors

        return attempt
