"""Distributions of an analog error whose far tails keep their precision.

An error is normal, or a sum of the errors of cells of any distribution, or the median of several such errors.
Each class holds one distribution for every state of a conversion. Errors have a mean of zero, and are in
ON-cell currents.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from device_models.array_types import Floats, Ints
from saber_link.numerics.modular_pmf import FLOOR
from saber_link.tails.precision import TINY

NORMALS = np.linspace(-26, 26, 20_801)
"""A fine grid of standard normal values. Any distribution is tabulated as its quantiles at these."""
MASSES = np.exp(-(NORMALS**2) / 2) / np.exp(-(NORMALS**2) / 2).sum()
"""The probability of each point of ``NORMALS``, so that ``MASSES @ quantiles`` is a mean."""

# The grid on which cells of one kind are added up. Its step follows the sigma of one cell. It reaches some
# sigmas beyond an error of a few ON-cell currents, within a limit that bounds the work.
_STEPS_PER_CELL_SIGMA = 12
_CELL_GRID_CURRENTS = 4
_CELL_GRID_MARGIN_SIGMAS = 30
_CELL_GRID_MAX_SIGMAS = 400

# The grid on which a state's whole error is tabulated. Its step follows the sigma of that error.
_STEPS_PER_TOTAL_SIGMA = 24
_TOTAL_GRID_CURRENTS = 2
_TOTAL_GRID_MIN_STEPS = 1000
_TOTAL_GRID_MAX_STEPS = 8000


class ErrorDistribution(Protocol):
    """The distribution of an analog error in each state of a conversion."""

    @property
    def variance(self) -> Floats:
        """The variance in each state, in ON-cell currents squared, shape (states,)."""

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        """Return P(error < value) and P(error > value) in one state, each in the shape of ``values``.

        Both are given because taking one from 1 would lose every probability below 1e-16.
        """


def probability_between(distribution: ErrorDistribution, state: int, lows: Floats, highs: Floats) -> Floats:
    """Return P(low < error < high) in one state, in the shape of ``lows`` and ``highs``.

    Each is a difference within whichever tail is the smaller, so that it keeps its precision.
    """
    below_low, above_low = distribution.tails(state, lows)
    below_high, above_high = distribution.tails(state, highs)
    probabilities = np.where(above_low < 0.5, above_low - above_high, below_high - below_low)
    return np.where(probabilities > FLOOR, probabilities, 0.0)


@dataclass(frozen=True)
class Normal:
    """A normal error, with one variance for each state, or an array of them that broadcasts with values."""

    variance: Floats

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        """Return Phi(value / sigma) and Phi(-value / sigma), where Phi is the standard normal CDF."""
        sigma = np.sqrt(np.maximum(self.variance[state], 1e-30))
        small_tail = ndtr(-np.abs(values) / sigma)
        large_tail = 1 - small_tail
        is_negative = values < 0
        return np.where(is_negative, small_tail, large_tail), np.where(is_negative, large_tail, small_tail)


@dataclass(frozen=True)
class Median:
    """The median of an odd number of independent errors, which is what a vote leaves."""

    single: ErrorDistribution
    count: int

    def _majority(self, probabilities: Floats) -> Floats:
        """Return the probability that most of the errors do what each one does with probability p.

        That binomial tail is the regularized incomplete beta function I_p(m, m), with m = (count + 1) / 2.
        """
        majority = (self.count + 1) / 2
        return betainc(majority, majority, np.minimum(probabilities, 1))

    @cached_property
    def variance(self) -> Floats:
        """The variance in each state, as it would be if the single error were normal."""
        median_masses = np.gradient(self._majority(ndtr(NORMALS)))
        return self.single.variance * (median_masses @ NORMALS**2)

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        """Return both tails of the median, which lies beyond a value if most of the errors do."""
        below, above = self.single.tails(state, values)
        return self._majority(below), self._majority(above)


def _on_grid(values: Floats, masses: Floats, step: float, reach: int) -> Floats:
    """Return a distribution of mean 0 moved onto an even grid, with the same mean and variance.

    Args:
        values: The values that the error takes.
        masses: The probability of each.
        step: The grid's spacing, in the unit of ``values``.
        reach: The grid's points are ``-reach .. reach`` times the step.

    Returns:
        The probability of each point, shape (2 * reach + 1,).
    """
    variance = float(masses @ values**2)
    if variance:
        # Sharing a mass between its two neighbours adds a sixth of the step's square, so shrink first.
        shrink = math.sqrt(max(1 - step**2 / 6 / variance, 0))
        positions = np.clip(values * shrink / step, -reach, reach)
    else:
        positions = np.zeros_like(values)
    left = np.floor(positions).astype(int)
    right = np.minimum(left + 1, reach)
    size = 2 * reach + 1
    to_left = np.bincount(left + reach, masses * (1 - positions + left), size)
    to_right = np.bincount(right + reach, masses * (positions - left), size)
    return np.add(to_left, to_right)


def _pmf_of_sum(first: Floats, second: Floats) -> Floats:
    """Return the convolution of two distributions on one grid, whose middle point is 0.

    What falls off the grid's ends stays on them.
    """
    middle = len(second) // 2
    reach = int(np.abs(np.flatnonzero(second > FLOOR) - middle).max())
    full = np.convolve(first, second[middle - reach : middle + reach + 1])
    pmf = full[reach : reach + len(first)].copy()
    pmf[0] += full[:reach].sum()
    pmf[-1] += full[reach + len(first) :].sum()
    return np.where(pmf > FLOOR, pmf, 0.0)


class SumShape(NamedTuple):
    """How the errors of some cells are spread, given that their sum has some normal score."""

    sigmas: Floats
    """The normal scores, rising."""
    sums: Floats
    """The sum at each, over its standard deviation. For normal cells it is the score itself."""
    spreads: Floats
    """The variance among the cells at each, over a cell's variance. For normal cells it is 1."""


class SummedCells(NamedTuple):
    """The cells of one kind, ON or OFF, whose errors add up in a read.

    In each state the sum is ``gain * sum_i(driven_i * error_i)`` over ``count`` cells, where ``driven_i`` is
    0 or 1.
    """

    parts: Sequence[Floats]
    """The independent parts of one cell's relative error. Each has mean 0, and is given at ``NORMALS``."""
    counts: Ints
    """The number of cells in each state, shape (states,)."""
    gains: Floats
    """The factor from their summed relative errors to ON-cell currents, shape (states,)."""
    driven_probability: float = 1.0
    """The probability that each of the cells is read."""

    @property
    def sigma(self) -> float:
        """The standard deviation of one cell's relative error."""
        return math.sqrt(sum(float(MASSES @ part**2) for part in self.parts))

    @property
    def variance(self) -> Floats:
        """The variance of the sum, in ON-cell currents squared, shape (states,)."""
        return self.driven_probability * self.counts * (self.gains * self.sigma) ** 2

    def _pmfs_by_count(self) -> tuple[Floats, list[Floats]]:
        """Return a grid of summed relative errors, and their distribution for 0, 1, ... cells."""
        sigma = self.sigma
        step = sigma / _STEPS_PER_CELL_SIGMA
        wanted_sigmas = _CELL_GRID_CURRENTS / (sigma * self.gains.max()) + _CELL_GRID_MARGIN_SIGMAS
        reach = int(_STEPS_PER_CELL_SIGMA * min(_CELL_GRID_MAX_SIGMAS, wanted_sigmas))

        no_error = _on_grid(np.zeros(1), np.ones(1), step, reach)
        one_cell = no_error
        for part in self.parts:
            one_cell = _pmf_of_sum(one_cell, _on_grid(part, MASSES, step, reach))
        one_cell = self.driven_probability * one_cell + (1 - self.driven_probability) * no_error

        pmfs = [no_error]
        for _ in range(self.counts.max()):
            pmfs.append(_pmf_of_sum(pmfs[-1], one_cell))
        return step * np.arange(-reach, reach + 1), pmfs

    def sums(self) -> list[tuple[Floats, Floats]]:
        """Return, for each state, the values of the sum in ON-cell currents and their probabilities."""
        values, pmfs = self._pmfs_by_count()
        return [(gain * values, pmfs[count]) for count, gain in zip(self.counts, self.gains, strict=True)]

    def shapes(self) -> list[SumShape]:
        """Return the shape of the sum in each state, which must have at least two cells.

        A large sum of bounded errors has them all alike, and one of heavy-tailed errors has one stray cell.
        Given that n errors e sum to s, their variance is (n * E[e**2 | s] - s**2 / n) / (n - 1).
        """
        values, pmfs = self._pmfs_by_count()
        shapes = []
        for count in self.counts.tolist():
            square_masses = _pmf_of_sum(pmfs[count - 1], pmfs[1] * values**2)
            possible = np.flatnonzero(square_masses * pmfs[count])
            pmf = pmfs[count][possible]
            sums = values[possible]
            below = np.cumsum(pmf) - pmf / 2
            above = np.cumsum(pmf[::-1])[::-1] - pmf / 2
            spreads = (count * square_masses[possible] / pmf - sums**2 / count) / (count - 1)
            shape = SumShape(
                sigmas=np.where(below < above, ndtri(below), -ndtri(above)),
                sums=sums / (self.sigma * math.sqrt(count)),
                spreads=np.maximum(spreads, 0) / self.sigma**2,
            )
            shapes.append(shape)
        return shapes


class _LogTails(NamedTuple):
    """The natural logarithms of P(error < edge) and P(error > edge), at the edges of a grid's bins."""

    edges: Floats
    below: Floats
    above: Floats


def _tabulate_tails(terms: Sequence[tuple[Floats, Floats]], variance: float) -> _LogTails:
    """Return the tails of a sum of independent terms, each given as its values and their probabilities.

    ``variance`` is that of the sum, and only sets the grid.
    """
    step = math.sqrt(max(variance, 1e-20)) / _STEPS_PER_TOTAL_SIGMA
    reach = int(min(max(_TOTAL_GRID_MIN_STEPS, _TOTAL_GRID_CURRENTS / step), _TOTAL_GRID_MAX_STEPS))
    pmf = _on_grid(*terms[0], step, reach)
    for values, masses in terms[1:]:
        pmf = _pmf_of_sum(pmf, _on_grid(values, masses, step, reach))

    # Each tail is summed from its own end, smallest terms first.
    below = np.cumsum(np.append(0, pmf))
    above = np.cumsum(np.append(pmf, 0)[::-1])[::-1]
    edges = step * (np.arange(-reach, reach + 2) - 0.5)
    return _LogTails(edges, np.log(np.maximum(below, TINY)), np.log(np.maximum(above, TINY)))


class CellSums:
    """In each state, the sum of some cells' errors and of a normal error, found by convolution."""

    def __init__(self, cell_kinds: Sequence[SummedCells], normal_variances: Floats) -> None:
        """Tabulate every state. ``normal_variances`` has shape (states,)."""
        self.variance = normal_variances + sum(cells.variance for cells in cell_kinds)
        sums_by_kind = [cells.sums() for cells in cell_kinds]
        self._tables: list[_LogTails] = []
        for state, normal_variance in enumerate(normal_variances):
            terms = [sums[state] for sums in sums_by_kind]
            terms.append((math.sqrt(normal_variance) * NORMALS, MASSES))
            self._tables.append(_tabulate_tails(terms, self.variance[state]))

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        """Return both tails, by interpolating their logarithms."""
        table = self._tables[state]
        below = np.exp(np.interp(values, table.edges, table.below))
        above = np.exp(np.interp(values, table.edges, table.above))
        return below, above
