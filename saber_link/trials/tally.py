"""Counts the outcomes of trials so that batches add up, and gives confidence intervals on their rates.

An outcome is one byte. It is 0 if every attempt was rejected. Otherwise it is twice the number of attempts,
and one more if the CRC let a wrong message through.
"""

from collections import Counter
from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np
from scipy.special import betaincinv

from device_models.array_types import Bools, Ints

CONFIDENCE = 0.95
"""Every interval is two-sided, at this level."""

UNRESOLVED = 0
"""This is the outcome of a trial whose every attempt was rejected."""

GroupCounts = Counter[tuple[int, int]]
"""This maps a number of trials and a number of failures to how many chips, or keys, had them."""


def accepted_outcomes(attempts: int, is_wrong: Bools) -> Ints:
    """Return the outcomes of trials that end at this attempt, counted from 1, rightly or wrongly."""
    return np.where(is_wrong, 2 * attempts + 1, 2 * attempts)


def failed(outcomes: Ints) -> Bools:
    """Return which trials ended wrong or unresolved, and so fail under every retry limit."""
    return (outcomes == UNRESOLVED) | (outcomes % 2 == 1)


def exact_interval(count: float, trials: float) -> tuple[float, float]:
    """Return Clopper and Pearson's interval on a rate, from ``count`` events in so many trials.

    Neither number need be whole.
    """
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(count, trials - count + 1, tail) if count else 0.0
    high = betaincinv(count + 1, trials - count, 1 - tail) if count < trials else 1.0
    return float(low), float(high)


def _count_groups(failures: Bools, group_size: int) -> GroupCounts:
    """Count the groups of so many consecutive trials by their trials and failures. The last may be short."""
    if group_size == 1:
        failure_count = int(failures.sum())
        counts = Counter({(1, 0): len(failures) - failure_count, (1, 1): failure_count})
        return +counts  # The plus drops counts of zero.
    group_of_trial = np.arange(len(failures)) // group_size
    trials_by_group = np.bincount(group_of_trial)
    failures_by_group = np.bincount(group_of_trial, weights=failures).astype(int)
    return Counter(zip(trials_by_group.tolist(), failures_by_group.tolist(), strict=True))


@dataclass(frozen=True)
class Tally:
    """The counts of some trials' outcomes. Each tuple has an entry for each number of retries, from 0."""

    trials: int
    correct: tuple[int, ...]
    """The trials that ended right after exactly this many retries."""
    undetected: tuple[int, ...]
    """The trials that ended after exactly this many retries with a wrong message that passed the CRC."""
    chips: tuple[GroupCounts, ...]
    """The failures of each chip under this retry limit."""
    keys: tuple[GroupCounts, ...]
    """The failures of each key under this retry limit."""

    @classmethod
    def empty(cls, max_retries: int) -> Self:
        """Return the tally of no trials."""
        return cls.of(np.zeros(0, np.uint8), per_chip=1, max_retries=max_retries)

    @classmethod
    def of(cls, outcomes: Ints, per_chip: int, max_retries: int, chips_per_key: int = 1) -> Self:
        """Count one point's outcomes from `run_trials`.

        Args:
            outcomes: Those of consecutive trials that start on a new key, shape (trials,).
            per_chip: The number of trials that share a chip.
            max_retries: The retry limit with which they ran.
            chips_per_key: The number of chips that share a key.
        """
        always_fails = failed(outcomes)
        attempts = outcomes // 2
        chips = []
        keys = []
        for retries in range(max_retries + 1):
            failures = always_fails | (attempts > retries + 1)
            chips.append(_count_groups(failures, per_chip))
            keys.append(_count_groups(failures, per_chip * chips_per_key))

        highest_outcome = 2 * (max_retries + 1) + 1
        counts = np.bincount(outcomes, minlength=highest_outcome + 1).tolist()
        return cls(
            trials=len(outcomes),
            correct=tuple(counts[2::2]),
            undetected=tuple(counts[3::2]),
            chips=tuple(chips),
            keys=tuple(keys),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            trials=self.trials + other.trials,
            correct=tuple(map(add, self.correct, other.correct)),
            undetected=tuple(map(add, self.undetected, other.undetected)),
            chips=tuple(map(add, self.chips, other.chips)),
            keys=tuple(map(add, self.keys, other.keys)),
        )

    def failures(self, retries: int) -> int:
        """Return the number of trials that are still wrong under this retry limit, noticed or not."""
        return self.trials - sum(self.correct[: retries + 1])

    def unresolved(self, retries: int) -> int:
        """Return the number of trials that the CRC still rejects under this retry limit."""
        return self.failures(retries) - sum(self.undetected[: retries + 1])

    def mean_attempts(self, retries: int) -> float:
        """Return the mean number of attempts that a trial takes under this retry limit."""
        total_retries = sum(self.unresolved(earlier) for earlier in range(retries))
        return 1 + total_retries / self.trials

    def interval(self, retries: int) -> tuple[float, float]:
        """Return the exact interval on the failure rate, taken on the effective number of trials."""
        effective_trials = self._effective_trials(retries)
        failure_rate = self.failures(retries) / self.trials
        return exact_interval(effective_trials * failure_rate, effective_trials)

    def _effective_trials(self, retries: int) -> float:
        """Return how many independent trials would be as informative.

        It lies between the number of keys and of trials. It is the trials over the design effect, which is
        the scatter of the keys' failure counts over the scatter that independent trials would give.

        Keys whose chips behave unlike all those seen cannot be ruled out. So the scatter is taken as if one
        more key had always failed and one more never, which with no failures leaves one trial a key.
        """
        keys = self.keys[retries]
        if keys.total() == self.trials:
            return self.trials

        # Each of the two imagined keys has as many trials as the key of an average trial.
        key_size = sum(number * trials**2 for (trials, _), number in keys.items()) / self.trials
        padded_trials = self.trials + 2 * key_size
        rate = (self.failures(retries) + key_size) / padded_trials

        scatter = sum(
            number * (failures - rate * trials) ** 2 for (trials, failures), number in sorted(keys.items())
        )
        scatter += key_size**2 * (rate**2 + (1 - rate) ** 2)
        binomial_scatter = padded_trials * rate * (1 - rate)
        design_effect = max(1.0, scatter / binomial_scatter)
        return self.trials / design_effect
