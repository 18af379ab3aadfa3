"""Runs a weighted trial through whole chips and the dense engine's reader, as an ordinary trial runs.

The local model's values are pinned, and everything else is drawn as usual. Only this decides whether the
trial failed, and which causes it had.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.chip.chip import Chip
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.importance.local.hardware import CoveredConverter
from saber_link.importance.local.model import LocalModel
from saber_link.importance.pinning import Pins
from saber_link.importance.tag_space import output_sites
from saber_link.importance.tags import Kind, Tag, message_bits
from saber_link.importance.terms import Term, fewest_cancelling_columns
from saber_link.mapping.programming import input_bits
from saber_link.numerics.modular_pmf import centred
from saber_link.numerics.polynomials import inner_product, rotate
from saber_link.schemes.crc import MOST_COUNTED_BITS
from saber_link.trials.decoding import REJECTED, RIGHT, UNDETECTED, Decoder, judge_known_errors

_WIDEST_SAMPLED_CRC = 8
"""A wider CRC passes many wrong bits too seldom to be seen, so they count as a random message."""


class Outcome(NamedTuple):
    """What a trial adds to its term, for a weight of 1.

    A trial with several causes could have been drawn by several scenarios, so each of them gets a share.
    """

    wrong: float = 0.0
    """This counts if the last attempt is wrong."""
    undetected: float = 0.0
    """This counts if it is wrong and passes the CRC."""
    taken_as_random: float = 0.0
    """This part of ``undetected`` is not seen, but taken as the share of random messages that pass."""
    wrong_bits: float = 0.0


class _BankReading(NamedTuple):
    """One bank's part of an attempt. The arrays but the first have shape (conversions, output columns)."""

    product: Ints
    exact: Ints
    errors: Ints
    """These are the converted values less the exact ones, in ON-cell currents."""
    code_signs: Ints


class _Attempt(NamedTuple):
    verdict: int
    wrong_bits: int
    causes: set[Tag]


def _ordered_choices(causes_per_column: list[int], count: int) -> float:
    """Return in how many ways so many causes can be chosen in order, each from another column."""
    ways = np.zeros(count + 1)
    ways[0] = 1
    for causes in causes_per_column:
        ways[1:] += causes * ways[:-1]
    return math.factorial(count) * ways[count]


class WholeTrial:
    """One chip and its attempts, around the present state of a local model.

    Attributes:
        level_error: The most by which the local model has missed a tag's score in the attempts so far.
    """

    def __init__(self, model: LocalModel, rng: np.random.Generator) -> None:
        self._model = model
        self._design = model.design
        self._rng = rng
        self._pins = Pins(model)
        self._message = rng.random(self._design.sizes.degree) < 0.5
        self._levels: dict[tuple[int, int, int], Floats] = {}
        self.level_error = 0.0

        key = model.coefficients(0).key
        self._chips = [Chip(bank.plan, bank.circuits, key, rng) for bank in self._design.banks]
        for bank, chip in enumerate(self._chips):
            self._pins.pin_chip(chip, bank)
        self._residual_seed = int(rng.integers(2**63))

    def _codes(self, reader: MatrixReader, chip: Chip, which: tuple[int, int, int]) -> Ints:
        """Return the codes of one pass, which is given by its bank, attempt and ballot."""
        levels = reader.levels(reader.analog(self._design.noise, self._rng, self._pins.draws[which]))
        self._levels[which] = levels
        codes = reader.convert(levels, self._rng)
        noise = self._pins.converter_noise[which]
        if noise and isinstance(chip.circuits.adc, CoveredConverter):
            conversions, columns = np.array(list(noise)).T
            weights = chip.adc_weights[chip.bank.conversions.route[conversions], :, columns]
            normals = np.array(list(noise.values()))
            codes[conversions, columns] = chip.circuits.adc.convert_with(
                normals, levels[conversions, columns], weights
            )
        return codes

    def _read_bank(self, bank: int, attempt: int, operand: Ints) -> _BankReading:
        chip = self._chips[bank]
        plan = chip.bank.conversions
        input_rng = np.random.default_rng(
            [self._residual_seed, bank, self._model.names.input_of_attempt[attempt]]
        )
        reader = MatrixReader(
            chip, input_bits(chip.bank, operand), input_rng, self._pins.draws[bank, attempt, 0]
        )
        codes = plan.vote(
            [self._codes(reader, chip, (bank, attempt, ballot)) for ballot in range(plan.votes.max())]
        )
        exact = reader.exact_values()
        errors = (codes - plan.zero_code) * plan.step - exact
        return _BankReading(
            reader.product(codes), exact, errors, np.broadcast_to(reader.code_signs, exact.shape)
        )

    def _compare_levels(self, attempt: int) -> None:
        network = self._model.network
        errors = np.zeros(len(network.tags))
        for (place, index), conversion in zip(
            self._model.names.conversions, network.conversions, strict=True
        ):
            if place.attempt == attempt:
                level = self._levels[place.bank, attempt, place.ballot][index, place.column]
                errors[conversion["tag"]] += conversion["gain"] * (level - conversion["level"])
        self.level_error = max(self.level_error, float(np.abs(errors).max()))

    def _conversion_causes(self, bank: int, reading: _BankReading, is_wrong: Bools) -> tuple[set[Tag], Bools]:
        """Return a bank's misreads and clippings that reach a wrong output, and which outputs they reach."""
        plan = self._design.banks[bank].plan
        significance = self._design.banks[bank].significance
        lowest, highest = plan.conversions.span
        excess = np.maximum(reading.exact - highest, lowest - reading.exact)
        least_clipping = significance.least_clipping[:, None]
        is_clipped = (least_clipping > 0) & (excess >= least_clipping)
        is_misread = significance.is_high[:, None] & (reading.errors != 0)

        reach = abs(plan.product.output_map)
        is_cause = (is_clipped | is_misread) & (reach.T @ is_wrong > 0)
        causes = set()
        for conversion, column in np.argwhere(is_cause).tolist():
            sign = int(np.sign(reading.errors[conversion, column]))
            if is_clipped[conversion, column]:
                causes.add(Tag(Kind.CLIPPING, bank, conversion, column, -sign))
            else:
                is_high = (
                    reading.exact[conversion, column] >= self._design.banks[bank].least_high_counts[sign]
                )
                causes.add(Tag(Kind.MISREAD, bank, conversion, column, sign, int(is_high)))
        return causes, reach @ is_cause.any(axis=0) > 0

    def _causes(self, readings: list[_BankReading], is_wrong: Bools, noise: Ints) -> set[Tag]:
        """Return the causes of an attempt's wrong outputs. ``noise`` is the scheme's own noise in each."""
        causes: set[Tag] = set()
        is_unexplained = is_wrong.copy()
        for bank, reading in enumerate(readings):
            of_bank, is_reached = self._conversion_causes(bank, reading, is_wrong)
            causes |= of_bank
            is_unexplained &= ~is_reached

        outputs = np.flatnonzero(is_unexplained)
        totals = noise[outputs].astype(float)
        for local_bank, reading in zip(self._design.banks, readings, strict=True):
            product = local_bank.plan.product
            terms = product.output_map[outputs].tocoo()
            shifts = (
                centred(np.outer(local_bank.plan.conversions.weight, terms.data), product.ring)
                / product.divisor
            )
            errors = reading.errors[:, terms.col] * reading.code_signs[:, terms.col]
            np.add.at(totals, terms.row, (shifts * errors).sum(axis=0))
        for output, total in zip(outputs.tolist(), totals.tolist(), strict=True):
            causes.add(Tag(Kind.SUM, 0, 0, output, 1 if total > 0 else -1))
        return causes

    def attempt(self, attempt: int) -> _Attempt:
        """Make one attempt, and return what became of it."""
        design = self._design
        degree = design.sizes.degree
        modulus = design.sizes.modulus
        divisor = design.experiment.plan.divisor
        drawn = self._model.coefficients(attempt)
        rotations = np.array([self._model.scenario.rotations[attempt]])
        (operand,) = rotate(drawn.operand[None], rotations)

        readings = [self._read_bank(bank, attempt, operand) for bank in range(len(self._chips))]
        self._compare_levels(attempt)
        parts = [
            np.asarray(chip.bank.product.output_map @ reading.product)
            for chip, reading in zip(self._chips, readings, strict=True)
        ]
        errors = (np.add.reduce(parts) - inner_product(operand, drawn.key) * divisor) // divisor

        half = (modulus + 1) // 2
        zero_phases = design.terms.phases(drawn)
        phases = ((zero_phases + half * self._message) % modulus).astype(np.uint16)
        decoder = Decoder.unrotated(phases[None], self._message[None], design.experiment.crc_bits, modulus)
        decoder = decoder.rotated(rotations)
        (verdict,) = judge_known_errors(decoder, np.zeros(1, np.int64), errors[None])
        if verdict == RIGHT:
            return _Attempt(RIGHT, 0, set())

        bits, signs = message_bits(np.arange(degree), rotations, degree)
        is_wrong = ((phases[bits] + signs * errors) % modulus >= half) != self._message[bits]
        causes = self._causes(readings, is_wrong, noise=signs * (zero_phases[bits] - modulus // 4))
        return _Attempt(int(verdict), int(is_wrong.sum()), causes)

    def _last_outcome(self, term: Term, attempt: _Attempt) -> Outcome:
        experiment = self._design.experiment
        sites = output_sites(self._design)
        columns = Counter(
            sites[cause.column] if cause.kind == Kind.SUM else cause.column for cause in attempt.causes
        )
        passes = float(attempt.verdict == UNDETECTED)
        if term.last_tags == 1:
            share = 1 / len(attempt.causes)
            has_own_term = len(columns) >= fewest_cancelling_columns(experiment)
            return Outcome(share, 0.0 if has_own_term else share * passes, 0.0, share * attempt.wrong_bits)

        share = 1 / _ordered_choices(list(columns.values()), term.last_tags)
        if attempt.wrong_bits > MOST_COUNTED_BITS and experiment.crc_bits > _WIDEST_SAMPLED_CRC:
            share *= 2.0**-experiment.crc_bits
            return Outcome(undetected=share, taken_as_random=share)
        return Outcome(undetected=share * passes)

    def outcome(self, term: Term) -> Outcome:
        """Make the attempts of a term. A trial counts only if each of its tags is a cause in its attempt."""
        scenario = self._model.scenario
        share = 1.0
        for index in range(term.attempts):
            attempt = self.attempt(index)
            tags = {
                tag for tag, owner in zip(scenario.tags, scenario.attempts, strict=True) if owner == index
            }
            if not tags <= attempt.causes:
                return Outcome()
            if index < term.attempts - 1:
                if attempt.verdict != REJECTED:
                    return Outcome()
                share /= len(attempt.causes)
        return Outcome._make(share * value for value in self._last_outcome(term, attempt))
