"""The engine for SACs of perfect circuits. Their sums are linear, so a conversion's noise is drawn once.

Four moments of each node pass through the rounds of sums. A read of ``count`` conducting cells starts with a
value and a mean of ±count, a cell variance of count, and no TIA variance. A sum of terms with nominal weights
``w`` and programmed weights ``w'`` then has

    exact value   = sum of w  * exact value
    mean          = sum of w' * mean
    cell variance = sum of w'^2 * cell variance
    TIA variance  = sum of w'^2 * (TIA variance + mean^2)

The variances are for a relative sigma of 1, so one pass serves a whole sweep of read noise. Values are in
ON-cell currents.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.chip.circuits import Circuits
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.bitpack import count_reads, pack_cells, pack_inputs
from saber_link.engines.protocol import BATCH_BYTES, Attempt, FindUndecided
from saber_link.engines.support import PLAN_FEATURES, TRIAL_FEATURES, Support, any_value, takes_no_votes
from saber_link.mapping.plan import Bank, Round
from saber_link.numerics.kernels import kernel
from saber_link.numerics.random_streams import Seeds, derive, normals
from saber_link.schemes.operations import POLICIES

# An array of moments has these along its first axis, and then nodes and output columns.
_MOMENTS = 4
_EXACT, _MEAN, _CELL_VARIANCE, _TIA_VARIANCE = range(_MOMENTS)
# A round's table of terms has these columns: the node that a term takes, its nominal weight, the row of
# weight errors that it uses, and the sum that it enters.
_SOURCE, _WEIGHT, _CELL, _SUM = range(4)

_MOST_TIA_SIGMA = 0.05
"""The moments leave out products of the TIA's noise with other noise, which are negligible up to here."""


def _sums_in_analog(point: TrialPoint) -> bool:
    return all(bank.rounds for bank in point.experiment.banks)


def _weight_errors_are_fixed(point: TrialPoint) -> bool:
    """Return False for a buffer with errors, whose cells would draw them anew on each attempt."""
    return not any(
        bank.rounds[0].rewritten and circuits.sac_weight_sigma
        for bank, circuits in point.experiment.banks_with_circuits
    )


def _cell_errors_are_normal(point: TrialPoint) -> bool:
    return all(
        circuits.cell.reading(point.noise.cells).are_normal
        and circuits.cell.programming(circuits.programming).are_normal
        for circuits in point.experiment.circuits
    )


def _misprogrammed_cells_are_read_once(point: TrialPoint) -> bool:
    """Return whether each cell with a programming error meets one bit of one input.

    Only then may those errors be drawn as one sum for each conversion.
    """
    experiment = point.experiment
    retries_change_input = experiment.max_retries > 0 and any(POLICIES[experiment.policy])
    one_input = experiment.decryptions_per_chip == 1 and not retries_change_input and not experiment.encrypts
    return all(
        one_input and bank.reads.copies == bank.product.cycles
        for bank, circuits in experiment.banks_with_circuits
        if circuits.programming
    )


_SUPPORT = Support(
    features={
        **TRIAL_FEATURES,
        **PLAN_FEATURES,
        **any_value(
            "circuits.cell.shapes",
            "circuits.cell.devices",
            "circuits.cell.tolerance",
            "circuits.programming.on",
            "circuits.sac_weight_sigma",
            "noise.cells.on",
        ),
        # These have no effect, since it supports only OFF cells that pass nothing.
        **any_value("circuits.cell.r_on", "circuits.programming.off", "noise.cells.off"),
        "noise.tia": lambda sigma: sigma <= _MOST_TIA_SIGMA,
    },
    conditions=(
        _sums_in_analog,
        takes_no_votes,
        _weight_errors_are_fixed,
        _cell_errors_are_normal,
        _misprogrammed_cells_are_read_once,
    ),
)


@compiled(inline="always")
def _add_term(
    sums: Floats, node: int, column: int, nominal_weight: float, weight: float, term: tuple[float, ...]
) -> None:
    """Add a term's four moments to those of one sum, by the equations above."""
    sums[_EXACT, node, column] += nominal_weight * term[_EXACT]
    sums[_MEAN, node, column] += weight * term[_MEAN]
    sums[_CELL_VARIANCE, node, column] += weight * weight * term[_CELL_VARIANCE]
    sums[_TIA_VARIANCE, node, column] += weight * weight * (term[_TIA_VARIANCE] + term[_MEAN] * term[_MEAN])


@kernel
def _sum_reads(
    terms: Ints, weight_errors: Floats, counts: Ints, flipped: Bools, read_sites: Ints, sums: Floats
) -> None:
    """Add up the moments of the first round in ``sums``, from each read's count.

    ``read_sites`` has each read's block, group and bit slice, which index ``flipped``.
    """
    for index in range(len(terms)):
        read = terms[index, _SOURCE]
        nominal_weight = terms[index, _WEIGHT]
        cell = terms[index, _CELL]
        node = terms[index, _SUM]
        flips = flipped[read_sites[read, 0], read_sites[read, 1], read_sites[read, 2]]
        for column in range(sums.shape[2]):
            count = float(counts[read, column])
            value = -count if flips[column] else count
            weight = nominal_weight * (1.0 + weight_errors[cell, column])
            _add_term(sums, node, column, nominal_weight, weight, (value, value, count, 0.0))


@kernel
def _sum_nodes(terms: Ints, weight_errors: Floats, sources: Floats, sums: Floats) -> None:
    """Add up the moments of a later round in ``sums``, from those of the round before."""
    for index in range(len(terms)):
        source = terms[index, _SOURCE]
        nominal_weight = terms[index, _WEIGHT]
        cell = terms[index, _CELL]
        node = terms[index, _SUM]
        for column in range(sums.shape[2]):
            term = (
                sources[_EXACT, source, column],
                sources[_MEAN, source, column],
                sources[_CELL_VARIANCE, source, column],
                sources[_TIA_VARIANCE, source, column],
            )
            weight = nominal_weight * (1.0 + weight_errors[cell, column])
            _add_term(sums, node, column, nominal_weight, weight, term)


@kernel
def _add_conversion_errors(
    moments: Floats, squared_sigmas: Floats, draws: Floats, weights: Ints, adc: Floats, errors: Ints
) -> None:
    """Convert each node with its noise, and add its weighted error to that of its output column.

    Args:
        moments: Those of the last round, shape (4, conversions, output columns).
        squared_sigmas: The squares of the cells' read sigma and of the TIA's.
        draws: Standard normals, shape (conversions, output columns).
        weights: The digital factor on each conversion.
        adc: The converters' step, and their lowest and highest value.
        errors: The totals, shape (output columns,).
    """
    step = adc[0]
    lowest = adc[1]
    highest = adc[2]
    for node in range(len(weights)):
        for column in range(len(errors)):
            cell_variance = squared_sigmas[0] * moments[_CELL_VARIANCE, node, column]
            tia_variance = squared_sigmas[1] * moments[_TIA_VARIANCE, node, column]
            level = moments[_MEAN, node, column] + np.sqrt(cell_variance + tia_variance) * draws[node, column]
            rounded = np.floor(level / step + 0.5) * step
            value = min(max(rounded, lowest), highest)
            errors[column] += weights[node] * np.int64(value - moments[_EXACT, node, column])


class _LinearBank:
    """One bank of a batch of chips: their cells, and the errors of their SACs' weights."""

    def __init__(self, bank: Bank, circuits: Circuits, keys: Ints, seeds: Seeds) -> None:
        self._bank = bank
        self._circuits = circuits
        self._cells = pack_cells(bank, keys)
        self._rounds = [
            self._draw_round(plan, derive(seeds, index)) for index, plan in enumerate(bank.rounds)
        ]

    def _draw_round(self, plan: Round, seeds: Seeds) -> tuple[Ints, Floats]:
        """Return a round's table of terms, and its weights' errors, shape (chips, cells, output columns)."""
        output_columns = self._bank.product.output_columns
        sigma = np.array(self._circuits.sac_weight_sigma, np.float32)
        # Exact weights can all use one row of errors, which is zero.
        cell_of_term = plan.cell if sigma else np.zeros_like(plan.cell)
        sum_of_term = np.searchsorted(plan.starts, np.arange(len(plan.source)), "right") - 1
        terms = np.column_stack([plan.source, plan.weight, cell_of_term, sum_of_term])

        cell_count = int(cell_of_term.max()) + 1
        draws = normals(seeds, cell_count * output_columns)
        errors = np.ascontiguousarray(
            self._circuits.cell.weight_distribution.from_normal(draws, sigma), np.float32
        )
        return terms, errors.reshape(len(seeds), cell_count, output_columns)

    def moments(self, owners: Ints, operands: Ints, seeds: Seeds) -> Floats:
        """Return the moments at the converters, shape (inputs, 4, conversions, output columns)."""
        bank = self._bank
        counts = count_reads(bank, self._cells, owners, pack_inputs(bank, operands))
        read_sites = np.column_stack([bank.reads.block, bank.reads.group, bank.reads.bit_slice])
        moments = np.array(
            [
                self._sum_rounds(chip, input_counts, read_sites)
                for chip, input_counts in zip(owners, counts, strict=True)
            ]
        )
        programming_sigma = self._circuits.programming.on
        if programming_sigma:
            draws = self._conversion_normals(seeds)
            moments[:, _MEAN] += programming_sigma * np.sqrt(moments[:, _CELL_VARIANCE]) * draws
        return moments

    def _sum_rounds(self, chip: int, counts: Ints, read_sites: Ints) -> Floats:
        """Return the moments of the last round, given the counts of one input's reads on one chip."""
        output_columns = self._bank.product.output_columns
        previous = None
        for plan, (terms, weight_errors) in zip(self._bank.rounds, self._rounds, strict=True):
            sums = np.zeros((_MOMENTS, len(plan.starts), output_columns))
            if previous is None:
                _sum_reads(terms, weight_errors[chip], counts, self._cells.flipped[chip], read_sites, sums)
            else:
                _sum_nodes(terms, weight_errors[chip], previous, sums)
            previous = sums
        return sums

    def _conversion_normals(self, seeds: Seeds) -> Floats:
        """Return standard normals of shape (seeds, conversions, output columns)."""
        conversions = len(self._bank.conversions.weight)
        output_columns = self._bank.product.output_columns
        return normals(seeds, conversions * output_columns).reshape(len(seeds), conversions, output_columns)

    def errors(self, moments: Floats, sigmas: Floats, inputs: Ints, seeds: Seeds) -> Ints:
        """Return this bank's part of the products' errors in one attempt, shape (pairs, degree).

        Args:
            moments: What the method of that name returned.
            sigmas: The cells' read sigma and the TIA's for each pair of point and input, shape (pairs, 2).
            inputs: Each pair's index into ``moments``.
            seeds: The seed of each pair's noise.
        """
        plan = self._bank.conversions
        product = self._bank.product
        lowest, highest = plan.span if plan.clips else (-np.inf, np.inf)
        adc = np.array([plan.step, lowest, highest], float)
        squared_sigmas = sigmas**2
        draws = self._conversion_normals(seeds)
        errors = np.zeros((len(seeds), product.output_columns), np.int64)
        for pair, input_index in enumerate(inputs):
            _add_conversion_errors(
                moments[input_index], squared_sigmas[pair], draws[pair], plan.weight, adc, errors[pair]
            )
        return np.asarray(product.output_map @ errors.T).T


class LinearEngine:
    """The ``Engine`` for SACs of perfect circuits. Its points may differ only in read noise."""

    support: ClassVar[Support] = _SUPPORT

    @staticmethod
    def pays_off(point: TrialPoint) -> bool:
        """Return True, since its work does not grow with the noise."""
        return True

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        self._experiment = points[0].experiment
        self._sigmas = np.array([(noise.cells.on, noise.tia) for _, noise in points])

        banks = self._experiment.plan.banks
        reads = sum(len(bank.reads.weight) * bank.product.output_columns for bank in banks)
        conversions = sum(len(bank.conversions.weight) * bank.product.output_columns for bank in banks)
        # A read takes up to 4 bytes. A conversion takes 8 for each moment, and 8 for each point's noise.
        bytes_per_trial = 4 * reads + 8 * (_MOMENTS + len(points)) * conversions
        self.trials_at_once = max(1, BATCH_BYTES // bytes_per_trial)
        self.chips_at_once = self.trials_at_once

    def program(self, keys: Ints, seeds: Seeds, write_seeds: Seeds | None = None) -> None:
        """Make a chip for each key. Programming errors are drawn later, with the chip's only input."""
        self._banks = [
            _LinearBank(bank, circuits, keys, derive(seeds, index))
            for index, (bank, circuits) in enumerate(self._experiment.banks_with_circuits)
        ]

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        """Work out the moments of every conversion, and return the function that draws their noise."""
        banks = self._banks
        moments = [bank.moments(owners, operands, derive(seeds, index)) for index, bank in enumerate(banks)]

        def attempt(pairs: Ints, noise_seeds: Seeds, find_undecided: FindUndecided) -> Ints:
            points, inputs = pairs.T
            errors_by_bank = [
                bank.errors(moments[index], self._sigmas[points], inputs, derive(noise_seeds, index))
                for index, bank in enumerate(banks)
            ]
            return np.ascontiguousarray(np.add.reduce(errors_by_bank))

        return attempt
