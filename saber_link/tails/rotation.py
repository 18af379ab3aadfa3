"""What rotated inputs have in common that new inputs would not.

- Two retries can draw the same power of x, and then have the very same input.
- Inputs whose powers are close drive a column with nearly the same bits, shifted by a few rows.
- A rotated input meets the same key coefficients again in another column, and so has a similar count there.
- It also drives a similar number of rows in some group, which raises the counts of all columns.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import binom

from device_models.array_types import Floats
from saber_link.tails.causes import Cause
from saber_link.tails.conversion.code_errors import CodeErrors, Misreads
from saber_link.tails.conversion.states import ConversionStates
from saber_link.tails.failed_attempts import any_of, either, exactly, first_all_fail, independent, scaled
from saber_link.tails.first_attempt import FirstAttempt
from saber_link.tails.precision import TINY

_TILT_FACTORS = np.geomspace(0.1, 4, 120)
"""Tilts are tried at these multiples of the one that would be best if the count were fixed."""
_LOG_FUGACITIES = np.linspace(-12, 4, 161)
_OVERLAPS = np.linspace(0, 1, 5)
_MAX_LOG_GAIN = 30
_LEAST_MARGIN = 0.01
_INDEPENDENCE_EXPONENT = 1.5
"""This shapes an interpolation between two exact limits."""


def _rate_with_repeats(distinct_rates: Floats, repeat_rates: Floats, inputs: int, attempts: int) -> float:
    """Return the probability that so many attempts all fail, if they have only so many distinct inputs.

    Those inputs must fail, and then fail again. If they fail through one fault, they repeat as often as one
    input that has failed so many times. If they fail independently, one of them repeats as if it were alone.
    The result lies between the two, by how far the distinct inputs' failures go together.
    """
    log_distinct, log_repeat = np.log(np.maximum([distinct_rates, repeat_rates], TINY))
    with_one_fault = log_repeat[attempts - 1] - log_repeat[inputs - 1]
    if_independent = log_repeat[attempts - inputs] - log_repeat[0]

    log_independent = inputs * log_distinct[0]
    distinct_gain = log_distinct[inputs - 1] - log_independent
    repeat_gain = log_repeat[inputs - 1] - log_independent
    togetherness = float(np.clip(distinct_gain / max(repeat_gain, TINY), 0, 1))
    independence = (1 - togetherness) ** _INDEPENDENCE_EXPONENT
    log_again = independence * if_independent + (1 - independence) * with_one_fault
    return float(distinct_rates[inputs - 1] * np.exp(log_again))


def with_repeated_powers(distinct_rates: Floats, repeat_rates: Floats, powers: int) -> Floats:
    """Return the probability that the first n attempts all fail, if retries draw powers with replacement.

    Args:
        distinct_rates: The same probability if all powers differ, shape (attempts,).
        repeat_rates: The same if all attempts have one input.
        powers: The number of powers that a retry chooses from. The first attempt's is not among them.
    """
    powers_drawn = np.arange(len(distinct_rates))
    probabilities = (powers_drawn == 0).astype(float)
    rates = []
    for attempts in range(1, len(distinct_rates) + 1):
        by_inputs = [
            _rate_with_repeats(distinct_rates, repeat_rates, inputs, attempts)
            for inputs in range(1, attempts + 1)
        ]
        rates.append(probabilities[:attempts] @ by_inputs)
        repeats = probabilities * powers_drawn / powers
        probabilities = repeats + np.roll(probabilities - repeats, 1)
    return np.array(rates)


class BadColumn(NamedTuple):
    """A column of the kind that is misread most, with normal errors. They are in ON-cell currents."""

    rows: int
    on_cells: float
    margin: float
    """The analog error at which it is misread."""
    cell_variance: float
    """That of one ON cell's fixed error."""
    shared_variance: float
    """That of the other errors which all attempts meet."""
    fresh_variance: float
    """That of all that is left."""


def bad_column(errors: CodeErrors, harm_by_code_error: Floats) -> BadColumn | None:
    """Return the column at the count where these errors do most harm, unless its cells are not to blame."""
    if not isinstance(errors, Misreads) or not (cells := errors.states.cells):
        return None
    states = errors.states
    harms = states.probabilities[:, None] * errors.pmf_by_state * harm_by_code_error
    count, code_index = np.unravel_index(harms.argmax(), harms.shape)
    if errors.is_clipped[count] or not cells.on_variance[count]:
        return None
    code_error = errors.code_errors[code_index]
    on_cells = cells.mean_stored[count]
    shared_variance = max(states.chip_variance[count] - cells.on_variance[count] * count / on_cells, 0)
    other_variance = states.fixed.variance[count] + states.fresh.variance[count] - cells.on_variance[count]
    return BadColumn(
        rows=cells.rows,
        on_cells=on_cells,
        margin=max(
            abs(code_error) - errors.step / 2 - np.sign(code_error) * states.bias[count], _LEAST_MARGIN
        ),
        cell_variance=cells.on_variance[count] / count,
        shared_variance=shared_variance,
        fresh_variance=max(other_variance - shared_variance, 0),
    )


def _log_overlap_gains(column: BadColumn, attempts: int) -> Floats:
    """Return by how much overlap raises ln P(the column is misread in all attempts), at ``_OVERLAPS``.

    Two of the inputs are the same bits, shifted so that a fraction f of the rows has a partner. The Chernoff
    bound gives ln P, but for a factor that cancels, as the least over a tilt t and a fugacity u of

        rows * (f * ln(top eigenvalue of T) + (1 - f) * ln(sum of T / 2)) - ON cells * ln u + terms in t.

    T[b, c] = (1 + u * E[exp(t * cell's error * times driven)]) / 2 is the weight of a row that those two
    inputs drive with bits b and c. Rows that share a bit form chains, for which T is the transfer matrix.
    """
    count = column.on_cells / 2
    lasting_variance = column.cell_variance * count / 2 + column.shared_variance
    variance = attempts * lasting_variance + column.cell_variance * count / 2 + column.fresh_variance
    tilts = _TILT_FACTORS * column.margin / variance

    other_drives = np.arange(attempts - 1)
    times_driven = np.arange(3)[:, None, None] + other_drives
    exponents = column.cell_variance * (tilts[:, None] * times_driven) ** 2 / 2
    log_cell = logsumexp(exponents, b=binom.pmf(other_drives, attempts - 2, 0.5), axis=2)
    # A fugacity counts from the one at which as many rows would be ON as OFF.
    log_fugacities = _LOG_FUGACITIES - logsumexp(log_cell, b=[[0.25], [0.5], [0.25]], axis=0)[:, None]
    neither, one, both = (1 + np.exp(log_fugacities + log_cell[:, :, None])) / 2
    log_chained = np.log((neither + both) / 2 + np.hypot((neither - both) / 2, one))
    log_unchained = np.log((neither + both) / 2 + one)

    other_variance = attempts * column.shared_variance + column.fresh_variance
    of_tilt = attempts * (tilts**2 * other_variance / 2 - tilts * column.margin)
    unchained = column.rows * log_unchained - column.on_cells * log_fugacities + of_tilt[:, None]
    bounds = [
        np.min(unchained + overlap * column.rows * (log_chained - log_unchained)) for overlap in _OVERLAPS
    ]
    return np.minimum(np.array(bounds) - bounds[0], _MAX_LOG_GAIN)


def overlap_gains(column: BadColumn, degree: int, attempts: int) -> Floats:
    """Return how much more often one column fails k rotated inputs than k new ones, for k from 0.

    The gain g of one pair of attempts is a mean over the shift between them, and the shifts of up to a
    column's height leave an overlap. All k attempts can be linked by k - 1 pairs, in k**(k - 2) ways.
    """
    height = min(column.rows, degree)
    overlaps = 1 - np.arange(1, height) / height
    gains = np.ones(attempts + 1)
    for count in range(2, attempts + 1):
        log_gains = np.interp(overlaps, _OVERLAPS, _log_overlap_gains(column, count))
        excess = 2 * np.expm1(log_gains).sum() / (2 * degree - 1)
        gains[count] = (1 + count * excess) ** (count - 2) * (1 + excess)
    return gains


def _failed_when_split(probability: float, pair_probability: float, rows: int, attempts: int) -> Floats:
    """Return the distribution of the attempts that are failed by something which a rotation moves.

    A rotation splits a group's rows between two groups, and half of the rotations negate them too. What keeps
    a fraction f of its rows is taken to fail G**f times as often as usual, where G is that factor for all.

    Args:
        probability: That it fails an attempt.
        pair_probability: That it fails two, if all of its rows are kept.
        rows: The number of rows in a read.
        attempts: The number of attempts in a trial.
    """
    again = float(np.clip(pair_probability / probability, probability, 1))
    kept_fractions = 1 - np.abs(np.arange(1 - rows, rows)) / rows
    by_split = again**kept_fractions * probability ** (1 - kept_fractions)
    when_rotated = max(by_split.sum() / rows / 2, probability)
    return scaled(independent(np.array(when_rotated), attempts), probability / when_rotated)


def _column_reads(first: FirstAttempt, group: Iterable[Cause]) -> list[tuple[ConversionStates, Floats]]:
    """Return the states of each column's read in a group, and P(it fails an attempt | its count)."""
    return [
        (cause.errors.states, first.retries.given_shared_value(cause, first.clustered[cause], "same_state"))
        for cause in group
        if isinstance(cause.errors, Misreads) and cause.errors.states.cells and first.clustered[cause]
    ]


def _persistence(failed: Floats) -> Floats:
    """Return how much more often the first n attempts all fail than independent ones would."""
    rates = first_all_fail(failed)
    if_independent = rates[0] ** np.arange(1, len(rates) + 1)
    return np.maximum(rates / np.maximum(if_independent, TINY), 1)


def gain_from_like_counts(first: FirstAttempt, attempts: int) -> Floats:
    """Return how much more often the first n rotated inputs all fail than new ones, shape (attempts,).

    This is for failures in different columns, which go together through a read's count and through the
    number of rows that an input drives.
    """
    by_count = by_input_weight = exactly(0, attempts)
    for group, count in first.causes.by_input.items():
        reads = _column_reads(first, group)
        if not reads:
            continue
        states, _ = reads[0]
        rows = states.cells.rows if states.cells else 1
        for read_states, given_count in reads:
            probability, pair_probability = (
                float(read_states.probabilities @ given_count**n) for n in (1, 2)
            )
            by_count = either(
                by_count, any_of(_failed_when_split(probability, pair_probability, rows, attempts), count)
            )

        hazards = states.run_length * sum(each.given_condition @ given_count for each, given_count in reads)
        probability, pair_probability = (
            float(states.condition_probabilities @ (-np.expm1(-hazards)) ** n) for n in (1, 2)
        )
        one_run = _failed_when_split(probability, pair_probability, rows, attempts)
        by_input_weight = either(by_input_weight, any_of(one_run, count // states.run_length))
    # A large count is largely due to a heavy input, so the two are not independent effects.
    return np.maximum(_persistence(by_count), _persistence(by_input_weight))
