"""The designs for which sampling or an independent estimate has shown the computed tail to be wrong.

docs/tails.md lists them under "Where it is unreliable".
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import binom, norm

from saber_link.chip.experiment import Experiment
from saber_link.schemes.operations import POLICIES
from saber_link.tails.conversion.circuit_moments import variance_along_word_line

_COMMON_RATE = 1e-2
"""Programming errors that are not normal draw a warning only for rates below this."""
_RARE_RATE = 1e-6
"""Rates below this have not been held against sampling."""
_TOLERATED_RATIO = 2.0
"""Pooling the circuits' errors draws a warning if it is estimated to lower the rate by more than this."""
_HIGH_COUNT_VARIANCE_RATIO = 1.5
"""The reads that fail have more conducting cells than most, and about this much more circuit variance."""
_MAX_LOG_RATIO = 100
"""A ceiling on the logarithm of a ratio of probabilities, so that it cannot overflow."""
_CLIPPING_RATIO = 100
"""Clipping draws a warning if it could be more than the failure rate over this."""


def _pooling_ratio(experiment: Experiment, bank_index: int, depth: float) -> float:
    """Estimate the true probability of a misread in one bank, over that with one pooled circuit variance.

    A misread ``depth`` sigmas out implies a whole variance of (half a code / depth)**2. The circuits' part of
    it is v(x) at position x on the word line, and the rest is r. With Q for the normal upper tail, this is

        mean over x of Q(half a code / sqrt(r + v(x))) / Q(half a code / sqrt(r + mean(v))).
    """
    half_code = experiment.banks[bank_index].conversions.step / 2
    total_variance = (half_code / depth) ** 2
    by_position = _HIGH_COUNT_VARIANCE_RATIO * variance_along_word_line(experiment, bank_index)
    other_variance = max(total_variance - by_position.mean(), 0.0)
    log_by_position = norm.logsf(half_code / np.sqrt(other_variance + by_position + 1e-12))
    log_pooled = norm.logsf(half_code / np.sqrt(other_variance + by_position.mean() + 1e-12))
    return float(np.exp(np.minimum(log_by_position - log_pooled, _MAX_LOG_RATIO)).mean())


def _varies_along_word_line(experiment: Experiment, depth: float) -> bool:
    """Return whether pooling costs too much in any bank that converts each column."""
    if not depth > 0:
        return False
    for tile in experiment.tiles:
        for bank_index, bank in enumerate(tile.banks):
            if not bank.rounds and _pooling_ratio(tile, bank_index, depth) > _TOLERATED_RATIO:
                return True
    return False


def _clipping_matters(experiment: Experiment, rate: float) -> bool:
    """Return whether conversions could clip often enough to be a noticeable part of this failure rate.

    A column is taken to hold all the ON cells that it can, each driven half of the time. After SACs, any
    converter that is too narrow counts.
    """
    for bank in experiment.banks:
        if bank.conversions.covers:
            continue
        if bank.rounds:
            return True
        _, highest_value = bank.conversions.span
        clip_probability = binom.sf(highest_value, bank.layout.max_counts.max(), 0.5)
        if _CLIPPING_RATIO * clip_probability * len(bank.reads.weight) * bank.product.output_columns > rate:
            return True
    return False


def _has_non_normal_programming(experiment: Experiment) -> bool:
    """Return whether any bank's programming errors are verified, or are not normal to begin with."""
    return not all(
        circuits.cell.programming(circuits.programming).are_normal for circuits in experiment.circuits
    )


def _doubts_about_retries(experiment: Experiment, rates: Sequence[float], undetected: float) -> Iterator[str]:
    """Yield each reason why the rates after retries are unreliable."""
    policy = POLICIES[experiment.policy]
    design = experiment.design
    rate = rates[-1]
    same_input = not (policy.resends or policy.rotates)
    retries_help = rate < rates[0] / 2
    small_errors_add_up = experiment.banks[0].rounds or design.heavy_rows_per_read or design.votes > 1
    if policy.rotates and rate < _RARE_RATE:
        yield (
            'rates after retries under "rotate" come out too low, by 2 bits near 2^-48 and by up to 46 '
            "bits further down, since attempts share more than is computed"
        )
    if same_input and small_errors_add_up and rate < _RARE_RATE and retries_help:
        yield (
            'rates after retries under "repeat" may be many bits too low where small errors add up, '
            "since every attempt has the same noise of the scheme itself"
        )
    if _has_non_normal_programming(experiment) and rate < _COMMON_RATE and retries_help:
        yield (
            "rates after retries can be wrong by 9 bits where programming errors are verified or not normal, "
            "since what attempts share is taken as normal"
        )
    if design.multiplier != "schoolbook" and undetected > rate / 2:
        yield (
            "rates after retries may be far too high, since they are mostly errors that pass the CRC, "
            "and it may catch all the patterns of wrong bits that this multiplier makes"
        )
    if _clipping_matters(experiment, rate):
        yield "rates after retries may be several times too low, since a converter's clipping persists"


def doubts_about(
    experiment: Experiment, rates: Sequence[float], depths: Sequence[float], undetected: float
) -> Iterator[str]:
    """Yield each reason why these computed rates are unreliable.

    Args:
        experiment: The design that they were computed for.
        rates: The failure rate for each retry limit, from 0.
        depths: How many sigmas out the misreads behind each rate lie.
        undetected: The part of the last rate that is wrong messages which passed the CRC.
    """
    if _varies_along_word_line(experiment, max(depths)):
        yield (
            "rates may be hundreds of times too low or more, since circuit errors grow along the word line "
            "with its IR drop but are pooled into one normal distribution"
        )
    if len(rates) > 1:
        yield from _doubts_about_retries(experiment, rates, undetected)
