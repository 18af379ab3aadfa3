"""Counts of outcomes that add up across batches, and the intervals that follow from them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Outcome:
    attempts: int
    accepted: bool
    """The last attempt passed the CRC."""
    correct: bool


@dataclass(frozen=True)
class Tally:
    """Tuples have an entry per retry budget, from 0."""

    trials: int
    chips: int
    correct: tuple[int, ...]
    """Trials that ended right at exactly this many retries."""
    undetected: tuple[int, ...]
    """Trials that ended there with a wrong message that passed the CRC."""
    size_squares: int
    """Over chips: trials times trials, failures times failures, and failures times trials."""
    failure_squares: tuple[int, ...]
    failure_sizes: tuple[int, ...]

    @classmethod
    def empty(cls, max_retries: int) -> Self:
        return cls.of_chip([], max_retries)

    @classmethod
    def of_chip(cls, outcomes: Sequence[Outcome], max_retries: int) -> Self:
        size, budgets = len(outcomes), range(max_retries + 1)
        correct = tuple(sum(o.correct and o.attempts == r + 1 for o in outcomes) for r in budgets)
        undetected = tuple(
            sum(o.accepted and not o.correct and o.attempts == r + 1 for o in outcomes) for r in budgets
        )
        failures = [size - sum(correct[: r + 1]) for r in budgets]
        squares, sizes = tuple(f * f for f in failures), tuple(f * size for f in failures)
        return cls(size, min(size, 1), correct, undetected, size * size, squares, sizes)

    def __add__(self, other: Self) -> Self:
        pairs = zip(astuple(self), astuple(other), strict=True)
        return type(self)(*(a + b if isinstance(a, int) else tuple(map(int, np.add(a, b))) for a, b in pairs))  # type: ignore[arg-type]

    def failures(self, retries: int) -> int:
        """Trials still wrong with this budget, noticed or not."""
        return self.trials - sum(self.correct[: retries + 1])

    def unresolved(self, retries: int) -> int:
        """Trials that the CRC still rejects with this budget."""
        return self.failures(retries) - sum(self.undetected[: retries + 1])

    def mean_attempts(self, retries: int) -> float:
        return 1 + sum(self.unresolved(r) for r in range(retries)) / self.trials

    def _effective_trials(self, retries: int) -> float:
        """Independent trials that would be as informative, between the number of chips and of trials.

        Chips that behave unlike all those seen cannot be ruled out. So the spread between chips is taken
        as if one more had always failed and one more never, which with no failures leaves one trial a chip.
        """
        if self.chips == self.trials:
            return self.trials
        size = self.size_squares / self.trials
        trials = self.trials + 2 * size
        rate = (self.failures(retries) + size) / trials
        scatter = (
            self.failure_squares[retries]
            - 2 * rate * self.failure_sizes[retries]
            + rate**2 * self.size_squares
        )
        scatter += size**2 * (rate**2 + (1 - rate) ** 2)
        return self.trials / max(1.0, scatter / (trials * rate * (1 - rate)))

    def interval(self, retries: int) -> tuple[float, float]:
        """Clopper and Pearson's exact interval for the failure rate, on the effective number of trials."""
        failures, tail = self.failures(retries), (1 - CONFIDENCE) / 2
        trials = self._effective_trials(retries)
        failed = failures * trials / self.trials
        low = betaincinv(failed, trials - failed + 1, tail) if failures else 0.0
        high = betaincinv(failed + 1, trials - failed, 1 - tail) if failures < self.trials else 1.0
        return float(low), float(high)
