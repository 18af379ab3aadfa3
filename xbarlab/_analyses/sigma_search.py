"""Searches for the largest value of one sigma at which a point's computed failure rate meets a target."""

import math
from collections.abc import Callable
from typing import NamedTuple

import scipy

from error_models.model import ModelError
from saber_link.mapping.plan import ImpossibleDesignError
from saber_link.tails.failure_rate import Tail
from xbarlab._analyses.tails import tail_of
from xbarlab._hardware.experiments import PointExperiment

_LEAST_SIGMA = 1e-6
_LARGEST_SIGMA = 0.5
_FIRST_GUESS = 0.003
_RANGE_SHRINKAGE = 0.98
"""The largest sigma is multiplied by this until the models cover it."""
_LEAST_STEP = 0.05
_LARGEST_STEP = 0.7
_PRECISION = 1e-3
"""These last three are differences in the natural logarithm of sigma."""
_LEAST_RATE = 1e-300
_LARGEST_RATE = 1 - 1e-12


def squared_depth(rate: float, log_opportunities: float) -> float:
    """Return about half the square of how many sigmas out the errors lie that fail at this rate.

    If each of N reads errs beyond z sigmas with a probability near exp(-z^2 / 2), then
    -ln(1 - rate) = N exp(-z^2 / 2), and so z^2 / 2 = ln N - ln(-ln(1 - rate)). Since z goes as 1 / sigma,
    the logarithm of this is nearly a straight line in the logarithm of sigma, which suits a root search.

    Args:
        rate: A failure rate.
        log_opportunities: ln N, which need only be roughly right.
    """
    rate = min(max(rate, _LEAST_RATE), _LARGEST_RATE)
    return log_opportunities - math.log(-math.log1p(-rate))


class SigmaLimit(NamedTuple):
    """The outcome of a search."""

    sigma: float | None
    """This is None if even the least sigma misses the target."""
    limited_by: str
    tail: Tail
    """These are the failure rates at that sigma."""


class SigmaSearch:
    """Searches one sigma of one point. Each tail takes seconds, so all retry limits share those tried.

    Args:
        case: An error message names this.
        experiment_at: A function from a sigma to the point's experiment with that sigma.
    """

    _LOG_OPPORTUNITIES = 10

    def __init__(self, case: str, experiment_at: Callable[[float], PointExperiment]) -> None:
        self._case = case
        self._experiment_at = experiment_at
        self._tails: dict[float, Tail] = {}
        """These are listed by the logarithm of their sigma."""
        self._largest_sigma = _LARGEST_SIGMA
        while not self._is_covered(self._largest_sigma):
            self._largest_sigma *= _RANGE_SHRINKAGE
        self._lowest = math.log(_LEAST_SIGMA)
        self._highest = math.log(self._largest_sigma)

    def _is_covered(self, sigma: float) -> bool:
        try:
            self._experiment_at(sigma).check_model_ranges()
        except (ModelError, ImpossibleDesignError):
            return False
        return True

    def _tail(self, log_sigma: float) -> Tail:
        if log_sigma not in self._tails:
            self._tails[log_sigma] = tail_of(self._case, self._experiment_at(math.exp(log_sigma)))
        return self._tails[log_sigma]

    def _bracket(self, excess: Callable[[float], float]) -> tuple[float, float]:
        """Return two logarithms of sigma around the root, or up to the end of the range if it lies beyond.

        The excess is about twice the distance to the root, so it sizes each step. A general bracketing
        routine would try far sigmas, whose tails take many times longer.
        """
        tried = self._tails.keys() - {self._lowest}
        nearest = min(tried, key=lambda log_sigma: abs(excess(log_sigma)), default=math.log(_FIRST_GUESS))
        low = high = min(nearest, self._highest)
        while excess(low) > 0:
            step = min(_LEAST_STEP + excess(low), _LARGEST_STEP)
            high = low
            low = max(low - step, self._lowest)
        while excess(high) <= 0 and high < self._highest:
            step = min(_LEAST_STEP - excess(high), _LARGEST_STEP)
            low = high
            high = min(high + step, self._highest)
        return low, high

    def _limit(self, target: float, retries: int) -> SigmaLimit:
        def excess(log_sigma: float) -> float:
            """Return a number that is positive where the rate misses the target."""
            rate = self._tail(log_sigma).rates[retries]
            needed = squared_depth(target, self._LOG_OPPORTUNITIES)
            return math.log(needed / squared_depth(rate, self._LOG_OPPORTUNITIES))

        if excess(self._lowest) > 0:
            return SigmaLimit(None, "other errors", self._tail(self._lowest))
        low, high = self._bracket(excess)
        if excess(high) <= 0:
            return SigmaLimit(self._largest_sigma, "the range searched", self._tail(high))
        root = scipy.optimize.brentq(excess, low, high, xtol=_PRECISION)
        # Stepping back by the precision keeps the answer on the safe side of the root.
        return SigmaLimit(math.exp(root - _PRECISION), "the target", self._tail(root))

    def limits(self, target: float) -> list[SigmaLimit]:
        """Return the largest sigma that meets a failure rate, for each retry limit from 0."""
        retry_limits = range(len(self._tail(self._lowest).rates))
        return [self._limit(target, retries) for retries in retry_limits]
