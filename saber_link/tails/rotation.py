"""What rotated inputs have in common that new inputs would not.

- Two retries can draw the same power of x, and then have the very same input.
- A power can negate an earlier input, and leave some of its bits as they were. That is in ``negation``.
- Inputs whose powers are close drive a column with nearly the same bits, shifted by a few rows. That is
  in ``overlap``.
- A rotated input meets the same key coefficients again in another column, and so has a similar count there.
- It also drives a similar number of rows in some group, which raises the counts of all columns.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.causes import Cause
from saber_link.tails.conversion.code_errors import Misreads
from saber_link.tails.conversion.states import ConversionStates
from saber_link.tails.failed_attempts import any_of, either, exactly, first_all_fail, independent, scaled
from saber_link.tails.first_attempt import FirstAttempt
from saber_link.tails.precision import TINY

_INDEPENDENCE_EXPONENT = 1.5
"""This shapes an interpolation between two exact limits."""


class AlikePowers(NamedTuple):
    """The probabilities that a retry repeats the input of one earlier attempt."""

    same: float
    """This is by drawing its power again. The first attempt's is never drawn."""
    opposite: float
    """This is by drawing the power that negates it, as far as that acts as a repeat."""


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


def distinct_inputs(alike: AlikePowers, attempts: int) -> Iterator[Floats]:
    """Yield the probabilities of 1, 2, ... distinct inputs in the first attempt, the first two, and so on.

    An input can be negated only once. The power that did so can then be drawn again like any other.
    """
    retried_inputs, negated_inputs = np.indices((attempts, attempts))
    unnegated_inputs = np.maximum(1 + retried_inputs - negated_inputs, 0)
    probabilities = np.zeros((attempts, attempts))
    probabilities[0, 0] = 1
    for attempt in range(1, attempts + 1):
        yield probabilities.sum(axis=1)[:attempt]
        same = probabilities * (retried_inputs + negated_inputs) * alike.same
        opposite = probabilities * unnegated_inputs * alike.opposite
        new = probabilities - same - opposite
        probabilities = same + np.roll(opposite, 1, axis=1) + np.roll(new, 1, axis=0)


def with_repeated_powers(distinct_rates: Floats, repeat_rates: Floats, alike: AlikePowers) -> Floats:
    """Return the probability that the first n attempts all fail, if retries can repeat an input.

    Args:
        distinct_rates: The same probability if all powers differ, shape (attempts,).
        repeat_rates: The same if all attempts have one input.
        alike: How often they do.
    """
    rates = []
    for attempts, input_probabilities in enumerate(distinct_inputs(alike, len(distinct_rates)), start=1):
        by_inputs = [
            _rate_with_repeats(distinct_rates, repeat_rates, inputs, attempts)
            for inputs in range(1, attempts + 1)
        ]
        rates.append(input_probabilities @ by_inputs)
    return np.array(rates)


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
