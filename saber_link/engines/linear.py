"""The engine for SACs of perfect circuits. Their sums are linear, so a conversion's noise is drawn once."""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from error_models.column import IdealColumn
from saber_link.chip.circuits import Circuits
from saber_link.chip.experiment import TrialPoint
from saber_link.engines.bitpack import count_reads, pack_cells, pack_inputs
from saber_link.engines.protocol import BATCH_BYTES, Attempt, FindUndecided
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import kernel
from saber_link.numerics.random_streams import Seeds, derive, normals
from saber_link.schemes.operations import POLICIES

_EXACT, _MEAN, _OF_CELLS, _OF_TIAS = range(4)
"""A node's faultless value, its value without noise, and its variance for a sigma of 1 on either."""


def is_linear(point: TrialPoint) -> bool:
    experiment, noise = point
    retries_differ = experiment.max_retries and any(POLICIES[experiment.policy])
    one_input = experiment.decryptions_per_chip == 1 and not (retries_differ or experiment.encrypts)
    return noise.tia <= 0.05 and all(
        bank.rounds
        and isinstance(own.column, IdealColumn)
        and not own.faults
        and not (bank.rounds[0].rewritten and own.sac_weight_sigma)
        and bank.conversions.votes.max() == 1
        and own.cell.reading(noise.cells).are_normal
        and own.cell.programming(own.programming).are_normal
        # Cells that are read only once may as well be drawn as a sum.
        and (not own.programming or (one_input and bank.reads.copies == bank.product.cycles))
        for bank, own in zip(experiment.banks, experiment.circuits, strict=True)
    )


@compiled(inline="always")
def _add(
    sums: Floats, node: int, output_column: int, nominal: float, weight: float, term: tuple[float, ...]
) -> None:
    sums[_EXACT, node, output_column] += nominal * term[_EXACT]
    sums[_MEAN, node, output_column] += weight * term[_MEAN]
    sums[_OF_CELLS, node, output_column] += weight * weight * term[_OF_CELLS]
    sums[_OF_TIAS, node, output_column] += weight * weight * (term[_OF_TIAS] + term[_MEAN] * term[_MEAN])


@kernel
def _first_round(
    terms: Ints, errors: Floats, counts: Ints, flipped: Bools, reads: Ints, sums: Floats
) -> None:
    """``terms`` are rows of source, weight, cell and sum."""
    for index in range(len(terms)):
        read, nominal, cell, node = terms[index, 0], terms[index, 1], terms[index, 2], terms[index, 3]
        flips = flipped[reads[read, 0], reads[read, 1], reads[read, 2]]
        for output_column in range(sums.shape[2]):
            count = 1.0 * counts[read, output_column]
            value = -count if flips[output_column] else count
            _add(
                sums,
                node,
                output_column,
                nominal,
                nominal * (1.0 + errors[cell, output_column]),
                (value, value, count, 0.0),
            )


@kernel
def _later_round(terms: Ints, errors: Floats, nodes: Floats, sums: Floats) -> None:
    for index in range(len(terms)):
        n, nominal, cell, node = terms[index, 0], terms[index, 1], terms[index, 2], terms[index, 3]
        for output_column in range(sums.shape[2]):
            term = (
                nodes[0, n, output_column],
                nodes[1, n, output_column],
                nodes[2, n, output_column],
                nodes[3, n, output_column],
            )
            _add(sums, node, output_column, nominal, nominal * (1.0 + errors[cell, output_column]), term)


@kernel
def _convert(sums: Floats, sigmas: Floats, noise: Floats, weights: Ints, adc: Floats, errors: Ints) -> None:
    step, lowest, highest = adc[0], adc[1], adc[2]
    for node in range(len(weights)):
        for output_column in range(len(errors)):
            variance = (
                sigmas[0] * sums[_OF_CELLS, node, output_column]
                + sigmas[1] * sums[_OF_TIAS, node, output_column]
            )
            level = sums[_MEAN, node, output_column] + np.sqrt(variance) * noise[node, output_column]
            value = min(max(np.floor(level / step + 0.5) * step, lowest), highest)
            errors[output_column] += weights[node] * np.int64(value - sums[_EXACT, node, output_column])


class _Chips:
    def __init__(self, bank: Bank, circuits: Circuits, keys: Ints, seeds: Seeds) -> None:
        self.bank, self._programming, self._cells = bank, circuits.programming.on, pack_cells(bank, keys)
        self._terms, self._errors, sigma = [], [], np.array(circuits.sac_weight_sigma, np.float32)
        for index, sums in enumerate(bank.rounds):
            nodes = np.searchsorted(sums.starts, np.arange(len(sums.source)), "right") - 1
            self._terms.append(np.column_stack([sums.source, sums.weight, sums.cell * bool(sigma), nodes]))
            size = (int(sums.cell.max()) * bool(sigma) + 1) * bank.product.output_columns
            drawn = circuits.cell.weight_law.from_normal(normals(derive(seeds, index), size), sigma)
            self._errors.append(
                np.ascontiguousarray(drawn, np.float32).reshape(len(keys), -1, bank.product.output_columns)
            )

    def sums(self, owners: Ints, operands: Ints, seeds: Seeds) -> Floats:
        """Shape (inputs, 4, conversions, lanes)."""
        bank, output_columns = self.bank, self.bank.product.output_columns
        counts, results = count_reads(bank, self._cells, owners, pack_inputs(bank, operands)), []
        reads = np.column_stack([bank.reads.block, bank.reads.group, bank.reads.bit_slice])
        for own, chip in zip(counts, owners, strict=True):
            first, *later = (np.zeros((4, len(sums.starts), output_columns)) for sums in bank.rounds)
            _first_round(self._terms[0], self._errors[0][chip], own, self._cells.flipped[chip], reads, first)
            for terms, errors, sums in zip(self._terms[1:], self._errors[1:], later, strict=True):
                _later_round(terms, errors[chip], first, sums)
                first = sums
            results.append(first)
        sums = np.array(results)
        if self._programming:
            fixed = normals(seeds, sums[0, 0].size).reshape(sums[:, 0].shape)
            sums[:, _MEAN] += self._programming * np.sqrt(sums[:, _OF_CELLS]) * fixed
        return sums

    def errors(self, sums: Floats, sigmas: Floats, inputs: Ints, seeds: Seeds) -> Ints:
        plan, output_columns = self.bank.conversions, self.bank.product.output_columns
        adc = np.array([plan.step, *(plan.span if plan.clips else (-np.inf, np.inf))], float)
        noises = normals(seeds, sums[0, 0].size).reshape(len(seeds), -1, output_columns)
        errors = np.zeros((len(seeds), output_columns), np.int64)
        for pair, n in enumerate(inputs):
            _convert(sums[n], sigmas[pair] ** 2, noises[pair], plan.weight, adc, errors[pair])
        return np.asarray(self.bank.product.output_map @ errors.T).T


class LinearEngine:
    """For points that differ only in read noise."""

    def __init__(self, points: Sequence[TrialPoint]) -> None:
        self._experiment = points[0].experiment
        self._sigmas = np.array([(noise.cells.on, noise.tia) for _, noise in points])
        banks = self._experiment.plan.banks
        reads = sum(len(bank.reads.weight) * bank.product.output_columns for bank in banks)
        sums = sum(len(bank.conversions.weight) * bank.product.output_columns for bank in banks)
        self.chips_at_once = self.trials_at_once = max(
            1, BATCH_BYTES // (4 * reads + sums * (32 + 8 * len(points)))
        )

    def program(self, keys: Ints, seeds: Seeds, writes: Seeds | None = None) -> None:
        banks = enumerate(zip(self._experiment.plan.banks, self._experiment.circuits, strict=True))
        self._chips = [
            _Chips(bank, circuits, keys, derive(seeds, index)) for index, (bank, circuits) in banks
        ]

    def apply(self, owners: Ints, operands: Ints, seeds: Seeds) -> Attempt:
        sums = [chips.sums(owners, operands, derive(seeds, index)) for index, chips in enumerate(self._chips)]

        def attempt(pairs: Ints, seeds: Seeds, doubt: FindUndecided) -> Ints:
            point, inputs = pairs.T
            banks = enumerate(zip(self._chips, sums, strict=True))
            parts = [
                chips.errors(own, self._sigmas[point], inputs, derive(seeds, n)) for n, (chips, own) in banks
            ]
            return np.ascontiguousarray(np.add.reduce(parts))

        return attempt
