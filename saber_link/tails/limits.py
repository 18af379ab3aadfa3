"""The designs for which sampling or an independent estimate has shown the computed tail to be wrong."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import binom, norm

from saber_link.chip.experiment import Experiment
from saber_link.schemes.operations import POLICIES
from saber_link.tails.circuit_moments import variance_along_word_line

_COMMON = 1e-2
_RARE = 1e-6
"""Rates below this have not been held against sampling."""
_TOLERATED_RATIO = 2.0
_AT_HIGH_COUNTS = 1.5
"""The reads that fail have more conducting cells than most, and about this much more circuit variance."""


def _pooling_ratio(experiment: Experiment, index: int, depth: float) -> float:
    """Estimate the true chance of a misread in one bank over that with one pooled circuit variance."""
    half_code = experiment.banks[index].conversions.step / 2
    total = (half_code / depth) ** 2
    by_position = _AT_HIGH_COUNTS * variance_along_word_line(experiment, index)
    others = max(total - by_position.mean(), 0.0)
    chances = norm.logsf(half_code / np.sqrt(others + by_position + 1e-12))
    pooled = norm.logsf(half_code / np.sqrt(others + by_position.mean() + 1e-12))
    return float(np.exp(np.minimum(chances - pooled, 100)).mean())


def _varies_along_word_line(experiment: Experiment, depth: float) -> bool:
    return depth > 0 and any(
        _pooling_ratio(tile, index, depth) > _TOLERATED_RATIO
        for tile in experiment.tiles
        for index, bank in enumerate(tile.banks)
        if not bank.rounds
    )


def _clipping_matters(experiment: Experiment, rate: float) -> bool:
    """Whether a conversion clips often enough to be a hundredth of this failure rate."""
    for bank in experiment.banks:
        if bank.conversions.covers:
            continue
        if bank.rounds:
            return True
        clips = binom.sf(bank.conversions.span[1], bank.layout.max_counts.max(), 0.5)
        if 100 * clips * len(bank.reads.weight) * bank.product.output_columns > rate:
            return True
    return False


def _has_non_normal_programming(experiment: Experiment) -> bool:
    return not all(
        circuits.cell.programming(circuits.programming).are_normal for circuits in experiment.circuits
    )


def _of_retries(experiment: Experiment, rates: Sequence[float], undetected: float) -> Iterator[str]:
    policy = POLICIES[experiment.policy]
    design = experiment.design
    rate = rates[-1]
    small_errors_add_up = experiment.banks[0].rounds or design.heavy_rows_per_read or design.votes > 1
    if policy.rotates and rate < _RARE:
        yield (
            'rates after retries under "rotate" come out too low, by 2 bits near 2^-48 and by up to 46 '
            "bits further down, since attempts share more than is computed"
        )
    if not any(policy) and small_errors_add_up and rate < _RARE and rate < rates[0] / 2:
        yield (
            'rates after retries under "repeat" may be many bits too low where small errors add up, '
            "since every attempt has the same noise of the scheme itself"
        )
    if _has_non_normal_programming(experiment) and rate < _COMMON and rate < rates[0] / 2:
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
        yield from _of_retries(experiment, rates, undetected)
