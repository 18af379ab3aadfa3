"""Turns weighted trials into a failure rate with an interval, and says when not to trust it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import logsumexp

from device_models.array_types import Floats
from saber_link.importance.batches import SCENARIOS, WeightedTrial
from saber_link.importance.term_estimate import WORST_CHAIN_VARIANCE, TermEstimate

LEAST_EFFECTIVE_TRIALS = 25
"""With fewer, the weights' own scatter says too little of how far the estimate may be off."""
LEAST_LOG2_RATE = -1000.0
TAKEN_AS_RANDOM = "messages with many wrong bits are taken to pass the CRC as often as random ones"
"""More trials cannot remove this doubt."""

_CONFIDENCE = 0.95
_SKEW_PER_ATTEMPT = 0.9
"""An interval is widened by this share for each attempt, over the root of the effective number of trials."""
_REPLICATES_DISAGREE = 0.001
"""Replicates disagree if they scatter so much more than their trials explain, with this probability."""
_NOTABLE_SHARE = 0.1
"""A doubt about a part of a rate counts if that part is at least this share of it."""
_LARGE_LEVEL_ERROR = 0.01
"""The local model should be within this many LSB of the whole chip, in most trials."""
_LOG_2 = math.log(2)


class Summand(NamedTuple):
    """One of the things that a rate adds up: a field of the outcomes of one term."""

    estimate: TermEstimate
    outcome: str


@dataclass(frozen=True)
class Rate:
    """An estimated failure rate with its 95% interval, all as logarithms to base 2."""

    log2_rate: float
    log2_low: float
    log2_high: float
    trials: int = 0
    failures: int = 0
    """So many of the trials failed. Weighted ones are made to, so this says nothing of the rate."""
    effective_trials: float = 0.0
    """So many trials of equal weight would be as precise."""
    doubts: tuple[str, ...] = ()
    """These are the reasons why the interval may be wrong."""
    part_shares: dict[str, float] = field(default_factory=dict)
    culprit_shares: dict[str, float] = field(default_factory=dict)
    depth: float = 0.0
    """The circuits' errors behind it are as rare as normal errors of so many sigmas."""

    @property
    def width(self) -> float:
        """How many bits the interval reaches to either side, on the wider one."""
        return max(self.log2_rate - self.log2_low, self.log2_high - self.log2_rate)


class _Weights:
    """The weights of one summand's trials, over a common factor that keeps them within a float's range."""

    def __init__(self, summand: Summand, log_scale: float) -> None:
        self.estimate = summand.estimate
        replicates = summand.estimate.replicates()
        self.trials = [trial for replicate in replicates for trial in replicate.trials]
        self.replicate_shares = np.array([replicate.share * SCENARIOS for replicate in replicates])
        self.replicate_of_trial = np.repeat(np.arange(len(replicates)), [len(r.trials) for r in replicates])
        self.values: Floats = np.exp(log_weights(summand) - log_scale)
        self.total = float(self.values.sum())

    @property
    def variance(self) -> float:
        """The variance of the total, from the scatter of all scenarios, with or without a failed trial."""
        mean_squares = np.sum(self.replicate_shares**2) / SCENARIOS
        scenarios = SCENARIOS * len(self.replicate_shares)
        if not scenarios:
            return 0.0
        return (
            max(self.values @ self.values - self.total**2 * mean_squares, 0.0) * scenarios / (scenarios - 1)
        )

    @property
    def replicate_variance(self) -> float:
        """The same from the scatter of the replicates alone."""
        count = len(self.replicate_shares)
        totals = np.bincount(self.replicate_of_trial, self.values, count)
        return float(np.sum((totals - self.total * self.replicate_shares) ** 2)) * count / max(count - 1, 1)

    def doubts(self) -> Iterator[str]:
        """Yield each reason to doubt this part of a rate."""
        freedom = len(self.replicate_shares) - 1
        if freedom > 0 and self.variance:
            scatter = freedom * self.replicate_variance / self.variance
            if scipy.stats.chi2.sf(scatter, freedom) < _REPLICATES_DISAGREE:
                yield "independent replicates disagree"
        if self.estimate.chain_variance > WORST_CHAIN_VARIANCE:
            yield "its Markov chains have not converged, so it may be too low"
        if np.quantile(self.estimate.level_errors, 0.75) > _LARGE_LEVEL_ERROR:
            yield "the model that steers its trials differs from the chip, so it may be too low"


def log_weights(summand: Summand) -> Floats:
    """Return the logarithm of what each of a summand's trials adds to it."""
    logs = []
    for replicate in summand.estimate.replicates():
        for trial in replicate.trials:
            counted = getattr(trial.outcome, summand.outcome)
            logs.append(trial.log_weight + math.log(replicate.share * counted) if counted else -math.inf)
    return np.array(logs)


def log_total(summands: Sequence[Summand]) -> float:
    """Return the natural logarithm of the sum of some summands."""
    return float(logsumexp(np.concatenate([[-math.inf], *map(log_weights, summands)])))


def variance_shares(summands: Sequence[Summand]) -> Floats:
    """Return how much of the variance of a sum, which must not be 0, each summand makes."""
    variances = np.array([_Weights(summand, log_total(summands)).variance for summand in summands])
    return variances / max(variances.sum(), 1e-300)


def _attributed(
    trials: Sequence[WeightedTrial], weights: Floats
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the shares of the parts and of the culprits, the largest first. The weights add up to 1."""
    parts: dict[str, float] = defaultdict(float)
    culprits: dict[str, float] = defaultdict(float)
    for trial, weight in zip(trials, weights.tolist(), strict=True):
        if weight:
            culprits[trial.attribution.culprit] += weight
            for part, share in trial.attribution.shares.items():
                parts[part] += weight * share
    return dict(sorted(parts.items(), key=lambda item: -item[1])), dict(
        sorted(culprits.items(), key=lambda item: -item[1])
    )


def _skew_allowance(attempts: int, effective_trials: float) -> float:
    """Return the factor by which an interval is widened for large weights that have not been seen yet.

    Each attempt adds a tag whose choice the guide can misjudge. With four attempts and some thirty effective
    trials, estimates from different seeds scatter about 1.7 times as much as their own weights predict.
    """
    return 1 + _SKEW_PER_ATTEMPT * attempts / math.sqrt(max(effective_trials, LEAST_EFFECTIVE_TRIALS))


def rate_of(summands: Sequence[Summand]) -> Rate:
    """Return the rate that these summands add up to.

    Weights are skewed, so an estimate is more often too low than too high. The interval is therefore even on
    a logarithmic scale, with Student's t for the effective number of trials.
    """
    log_rate = log_total(summands)
    if log_rate == -math.inf:
        is_hopeless = all(summand.estimate.is_hopeless for summand in summands)
        if is_hopeless:
            return Rate(LEAST_LOG2_RATE, LEAST_LOG2_RATE, LEAST_LOG2_RATE)
        return Rate(math.nan, LEAST_LOG2_RATE, 0.0, doubts=("no weighted trial has failed yet",))

    parts = [_Weights(summand, log_rate) for summand in summands]
    weights = np.concatenate([part.values for part in parts])
    trials = [trial for part in parts for trial in part.trials]
    effective_trials = 1 / float(weights @ weights)
    variance = sum(max(part.variance, part.replicate_variance) for part in parts)
    reach = scipy.stats.t.ppf((1 + _CONFIDENCE) / 2, max(effective_trials - 1, 1)) * math.sqrt(variance)
    reach *= _skew_allowance(max(part.estimate.term.attempts for part in parts), effective_trials)

    doubts = []
    if effective_trials < LEAST_EFFECTIVE_TRIALS:
        doubts.append(f"a few weights dominate, and count as fewer than {LEAST_EFFECTIVE_TRIALS} trials")
    for part in parts:
        if part.total > _NOTABLE_SHARE:
            doubts += part.doubts()
    as_random = [
        Summand(estimate, "taken_as_random") for estimate, outcome in summands if outcome == "undetected"
    ]
    if log_total(as_random) - log_rate > math.log(_NOTABLE_SHARE):
        doubts.append(TAKEN_AS_RANDOM)

    log2_rate, log2_low, log2_high = np.clip(
        (log_rate + np.array([0, -reach, reach])) / _LOG_2, LEAST_LOG2_RATE, 0
    )
    part_shares, culprit_shares = _attributed(trials, weights)
    return Rate(
        log2_rate=float(log2_rate),
        log2_low=float(log2_low),
        log2_high=float(log2_high),
        trials=SCENARIOS * sum(len(part.replicate_shares) for part in parts),
        failures=int(np.count_nonzero(weights)),
        effective_trials=effective_trials,
        doubts=tuple(dict.fromkeys(doubts)),
        part_shares=part_shares,
        culprit_shares=culprit_shares,
        depth=float(weights @ [trial.attribution.depth for trial in trials]),
    )
