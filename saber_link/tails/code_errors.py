"""The law of one conversion's miss, alone and given what a trial's attempts have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import norm

from device_models.array_types import Floats, Ints
from saber_link.mapping.plan import Conversions
from saber_link.tails.column_statistics import States
from saber_link.tails.distributions import ErrorDistribution, Normal, between

_FIXED_BINS, _PER_SIGMA = 250, 10
OF_CHIP = np.linspace(-30, 30, 241)
"""Sigmas of the error that every input to a chip's column or SAC meets."""
_FINE, _SHORT = np.linspace(-25, 25, 2000), 9


@dataclass(frozen=True, eq=False)
class Shared:
    """What a trial's attempts have in common, a state and a value in it, and the law of a miss given both."""

    states: Floats
    """Their chances, shape (settings, states)."""
    values: Sequence[Floats]
    """Their chances, in each state."""
    laws: Sequence[Floats]
    """In each state, shape (values, misses)."""


class Misreads:
    """Of one conversion, in ON-cell currents."""

    def __init__(self, states: States, plan: Conversions, thresholds: Floats | None, most: int) -> None:
        """``thresholds`` are given for a column, whose states are its counts. No miss is above ``most``."""
        self.states, self.step, self._most = states, plan.step, most
        self.spread = spread = math.sqrt(np.max(states.fixed.variance + states.fresh.variance))
        count, (low, high) = np.arange(len(states.bias))[:, None], plan.span
        clipped = max(len(count) - high, 0) if thresholds is not None and plan.clips else 0
        reach = min(
            math.ceil(np.abs(states.bias).max() + 25 * spread) + plan.step + clipped, max(most, clipped)
        )
        self.misses = np.arange(-reach, reach + 1)
        self._lows: Floats = np.tile(self.misses - plan.step / 2 - 1e-9, (len(count), 1))  # A tie rounds up.
        self._highs: Floats = self._lows + plan.step
        self._limits: Ints | None = None
        if thresholds is not None:
            self._lows += thresholds.take(count + self.misses, mode="clip")
            self._highs += thresholds.take(count + self.misses + 1, mode="clip")
            if plan.clips:
                self._limits = np.clip(np.clip(count + self.misses, low, high) - count, -reach, reach) + reach

    def _law(self, state: int, levels: Floats, noise: ErrorDistribution) -> Floats:
        """Shape (levels, misses). With a coarse step, the true value lies anywhere in its code."""
        lows, highs = self._lows[state] - levels[:, None], self._highs[state] - levels[:, None]
        laws = between(noise, state, lows, highs) / self.step
        beyond = noise.tails(state, lows[:, :1])[0] + noise.tails(state, highs[:, -1:])[1]
        laws += beyond / len(self.misses)  # So wide an error is about uniform.
        if self._limits is not None:
            laws = laws @ np.eye(len(self.misses))[self._limits[state]]
        return laws / laws.sum(axis=-1, keepdims=True)

    def _fixed_errors(self, state: int) -> tuple[Floats, Floats]:
        """Their chances and levels, in bins whose edges include the half codes."""
        fixed, bias = self.states.fixed, self.states.bias[state]
        if not fixed.variance.any():
            return np.ones(1), np.array([bias])
        width = max(math.sqrt(fixed.variance[state]) / _PER_SIGMA, 1e-9)
        width = width if isinstance(fixed, Normal) else max(width, 0.8 / _FIXED_BINS)
        width = 0.5 / math.ceil(0.5 / width) if width < 0.5 else width
        bins = int(np.clip(self._most / width, 7 * _PER_SIGMA, _FIXED_BINS))
        edges = width * (round(bias / width) + np.arange(-bins, bins + 1.0))
        levels, edges[0], edges[-1] = (edges[1:] + edges[:-1]) / 2, -1e9, 1e9
        return between(fixed, state, edges[:-1] - bias, edges[1:] - bias), levels

    @cached_property
    def same_input(self) -> Shared:
        values, levels = zip(*map(self._fixed_errors, range(len(self.states.bias))), strict=True)
        laws = [self._law(state, own, self.states.fresh) for state, own in enumerate(levels)]
        return Shared(self.states.given_setting, values, laws)

    @cached_property
    def _by_state(self) -> Floats:
        shared = self.same_input
        return np.array([a @ b for a, b in zip(shared.values, shared.laws, strict=True)])

    @cached_property
    def law(self) -> Floats:
        return self.states.chances @ self._by_state

    def _given_normal(self, chances: Floats, variance: Floats, grid: Floats) -> Floats:
        """Shape (grid, misses), for a normal error of this variance in states with these chances."""
        states, laws = self.states, np.zeros((len(grid), len(self.misses)))
        rest = Normal(states.fixed.variance + states.fresh.variance - variance)
        for state in np.flatnonzero(chances).tolist():
            levels = states.bias[state] + variance[state] ** 0.5 * (grid if variance[state] else np.zeros(1))
            laws += chances[state] / chances.sum() * self._law(state, levels, rest)
        return laws

    def _sharing(self, kinds: list[tuple[Floats, Floats]]) -> Shared:
        """When attempts have in common only one of these kinds, and a normal error of its variance."""
        # In a short column that normal can be all of the error, so that a misread starts abruptly.
        grid = _FINE if len(kinds) > 1 and len(self.states.chances) <= _SHORT else OF_CHIP
        values = np.outer([chances.sum() for chances, _ in kinds], norm.pdf(grid)).ravel()
        return Shared(
            np.ones((1, 1)),
            [values / values.sum()],
            [np.vstack([self._given_normal(*own, grid) for own in kinds])],
        )

    @cached_property
    def new_input(self) -> Shared:
        return self._sharing(self.states.by_column)

    @cached_property
    def same_cells(self) -> Shared:
        """As ``new_input``, but with all kinds of column taken as one."""
        states = self.states
        return (
            self.new_input
            if len(states.by_column) == 1
            else self._sharing([(states.chances, states.of_chip)])
        )

    @cached_property
    def same_converter(self) -> Shared:
        return self._sharing([(self.states.chances, self.states.of_adc)])

    @cached_property
    def new_write(self) -> Shared:
        states = self.states
        lasting = states.of_chip * (1 - states.written / np.maximum(states.fixed.variance, 1e-300))
        return self._sharing([(states.chances, np.maximum(lasting, 0))])

    @cached_property
    def same_state(self) -> Shared:
        return Shared(np.ones((1, 1)), [self.states.chances], [self._by_state])


class CertainErrors:
    """An error that no noise changes: with some chance it is there, and then the input decides its size."""

    step = 1

    def __init__(self, chance: float, misses: Ints, law: Floats) -> None:
        """``misses`` include 0."""
        self.misses, none = misses, 1.0 * (misses == 0)
        self.law = (1 - chance) * none + chance * law
        self.same_input = Shared(np.ones((1, 1)), [self.law], [np.eye(len(law))])
        self.new_input = Shared(np.ones((1, 1)), [np.array([1 - chance, chance])], [np.array([none, law])])
        self.new_write = self.new_input
        self.same_state = Shared(np.ones((1, 1)), [self.law], self.same_input.laws)
