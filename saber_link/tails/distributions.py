"""Laws of an analog error whose far tails keep their precision: normal, or a sum of cells of any law."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import betainc, ndtr

from device_models.array_types import Floats, Ints
from saber_link.numerics.modular_pmf import FLOOR

NORMALS = np.linspace(-26, 26, 20_801)
"""Standard normals, whose masses follow. A law is tabulated by passing them through it."""
MASSES = np.exp(-(NORMALS**2) / 2) / np.exp(-(NORMALS**2) / 2).sum()


class ErrorDistribution(Protocol):
    """One for each of some states."""

    @property
    def variance(self) -> Floats: ...

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        """The chances of lying below and above each."""


def between(law: ErrorDistribution, state: int, lows: Floats, highs: Floats) -> Floats:
    """The chance of each interval, from whichever tail is the smaller."""
    (below_low, above_low), (below_high, above_high) = law.tails(state, lows), law.tails(state, highs)
    chances = np.where(above_low < 0.5, above_low - above_high, below_high - below_low)
    return np.where(chances > FLOOR, chances, 0.0)


@dataclass(frozen=True)
class Normal:
    variance: Floats

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        far = ndtr(-np.abs(values) / math.sqrt(max(self.variance[state], 1e-30)))
        return np.where(values < 0, far, 1 - far), np.where(values < 0, 1 - far, far)


@dataclass(frozen=True)
class Median:
    """Of an odd number of independent errors."""

    one: ErrorDistribution
    count: int

    def _most(self, chances: Floats) -> Floats:
        return betainc((self.count + 1) / 2, (self.count + 1) / 2, np.minimum(chances, 1))

    @cached_property
    def variance(self) -> Floats:
        """As for a normal error."""
        return self.one.variance * (np.gradient(self._most(ndtr(NORMALS))) @ NORMALS**2)

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        below, above = self.one.tails(state, values)
        return self._most(below), self._most(above)


def _binned(values: Floats, masses: Floats, step: float, reach: int) -> Floats:
    """On the points -reach .. reach times the step, with the same mean and variance."""
    variance = float(masses @ values**2)
    # Sharing a mass between its two neighbours adds a sixth of the step's square.
    places = (
        np.clip(values * math.sqrt(max(1 - step**2 / 6 / variance, 0)) / step, -reach, reach)
        if variance
        else 0 * values
    )
    left = np.floor(places).astype(int)
    parts = ((left, masses * (1 - places + left)), (np.minimum(left + 1, reach), masses * (places - left)))
    return np.add(*(np.bincount(at + reach, part, 2 * reach + 1) for at, part in parts))


def _added(table: Floats, other: Floats) -> Floats:
    """Both are centred. What falls off the table's ends stays on them."""
    reach = int(np.abs(np.flatnonzero(other > FLOOR) - len(other) // 2).max())
    whole = np.convolve(table, other[len(other) // 2 - reach : len(other) // 2 + reach + 1])
    kept = whole[reach : reach + len(table)].copy()
    kept[0] += whole[:reach].sum()
    kept[-1] += whole[reach + len(table) :].sum()
    return np.where(kept > FLOOR, kept, 0.0)


class Summed(NamedTuple):
    """Cells of one kind. Each one's error is the sum of independent parts of mean 0, given at ``NORMALS``."""

    parts: Sequence[Floats]
    numbers: Ints
    """In each state, like the gain on their sum."""
    gains: Floats
    driven: float = 1.0
    """The chance that each of them is read."""

    @property
    def variance(self) -> Floats:
        return self.driven * self.numbers * (self.gains * self.sigma) ** 2

    @property
    def sigma(self) -> float:
        return math.sqrt(sum(float(MASSES @ part**2) for part in self.parts))

    def sums(self) -> list[tuple[Floats, Floats]]:
        """Values and their chances, for each state."""
        step, reach = self.sigma / 12, int(12 * min(400, 4 / (self.sigma * self.gains.max()) + 30))
        cell = _binned(np.zeros(1), np.ones(1), step, reach)
        tables = [cell]
        for part in self.parts:
            cell = _added(cell, _binned(part, MASSES, step, reach))
        cell = self.driven * cell + (1 - self.driven) * tables[0]
        for _ in range(self.numbers.max()):
            tables.append(_added(tables[-1], cell))
        values = step * np.arange(-reach, reach + 1)
        return [
            (gain * values, tables[number]) for number, gain in zip(self.numbers, self.gains, strict=True)
        ]


class CellSums:
    """In each state, the sum of some cells' errors and a normal error."""

    def __init__(self, kinds: Sequence[Summed], normal_variances: Floats) -> None:
        self.variance = normal_variances + sum(own.variance for own in kinds)
        self._tables = []
        for normal, variance, *sums in zip(
            normal_variances, self.variance, *map(Summed.sums, kinds), strict=True
        ):
            own = math.sqrt(max(variance, 1e-20)) / 24
            size = int(min(max(1000, 2 / own), 8000))
            total = _binned(sums[0][0], sums[0][1], own, size)
            for values, masses in [*sums[1:], (math.sqrt(normal) * NORMALS, MASSES)]:
                total = _added(total, _binned(values, masses, own, size))
            tails = np.cumsum(np.append(0, total)), np.cumsum(np.append(total, 0)[::-1])[::-1]
            edges = own * (np.arange(-size, size + 2) - 0.5)
            self._tables.append((edges, *(np.log(np.maximum(part, 1e-300)) for part in tails)))

    def tails(self, state: int, values: Floats) -> tuple[Floats, Floats]:
        edges, below, above = self._tables[state]
        return np.exp(np.interp(values, edges, below)), np.exp(np.interp(values, edges, above))
