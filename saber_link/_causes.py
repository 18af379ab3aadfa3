"""Everything that can put an error into one coefficient of the product, with the law of that error."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.stats import norm

from device_models._arrays import Floats, Ints
from saber_link._circuit_errors import CircuitErrors
from saber_link._circuits import Circuits, ReadNoise
from saber_link._error_laws import ErrorLaw, Normal, between
from saber_link._plan import Bank, Conversions
from saber_link._rings import added, ring
from saber_link._scheme import Scheme
from saber_link._states import States, column_states, read_counts
from saber_link._sum_states import clipping_law, stages, sum_states

_FIXED_BINS, _PER_SIGMA = 250, 10
OF_CHIP = np.linspace(-30, 30, 241)
"""Sigmas of the error that every input to a chip's column or SAC meets."""


@dataclass(frozen=True, eq=False)
class Shared:
    """What a trial's attempts have in common, a state and a value in it, and the law of a miss given both."""

    states: Floats
    """Their chances, shape (settings, states)."""
    values: Floats
    """Their chances, shape (states, values)."""
    laws: Floats
    """Shape (states, values, misses)."""


class Misreads:
    """Of one conversion, in ON-cell currents."""

    def __init__(self, states: States, plan: Conversions, thresholds: Floats | None, period: int) -> None:
        """``thresholds`` are given for a column, whose states are its counts."""
        self.states, self._step = states, plan.step
        self.spread = spread = math.sqrt(np.max(states.fixed.variance + states.fresh.variance))
        count, (low, high) = np.arange(len(states.bias))[:, None], plan.span
        clipped = max(len(count) - high, 0) if thresholds is not None and plan.clips else 0
        reach = min(math.ceil(np.abs(states.bias).max() + 25 * spread) + plan.step + clipped, period)
        self.misses = np.arange(-reach, reach + 1)
        self._lows: Floats = np.tile(self.misses - plan.step / 2, (len(count), 1))
        self._highs: Floats = self._lows + plan.step
        self._limits: Ints | None = None
        if thresholds is not None:
            self._lows += thresholds.take(count + self.misses, mode="clip")
            self._highs += thresholds.take(count + self.misses + 1, mode="clip")
            if plan.clips:
                self._limits = np.clip(np.clip(count + self.misses, low, high) - count, -reach, reach) + reach

    def _laws(self, levels: Floats, noise: ErrorLaw) -> Floats:
        """For levels of shape (states, values). With a coarse step, a true value lies anywhere in a code."""
        lows, highs = self._lows[:, None] - levels[..., None], self._highs[:, None] - levels[..., None]
        laws = between(noise, lows, highs) / self._step
        beyond = noise.tails(lows[..., :1])[0] + noise.tails(highs[..., -1:])[1]
        laws += beyond / len(self.misses)  # So wide an error is about uniform.
        if self._limits is not None:
            laws = laws @ np.eye(len(self.misses))[self._limits]
        return laws / laws.sum(axis=-1, keepdims=True)

    @cached_property
    def _by_fixed_error(self) -> tuple[Floats, Floats]:
        """Its chances in bins whose edges include the half codes, and the law in each."""
        states, bias = self.states, self.states.bias[:, None]
        if not states.fixed.variance.any():
            return np.ones_like(bias), self._laws(bias, states.fresh)
        width = np.maximum(np.sqrt(states.fixed.variance)[:, None] / _PER_SIGMA, 1e-9)
        width = width if isinstance(states.fixed, Normal) else np.maximum(width, 0.8 / _FIXED_BINS)
        width = np.where(width < 0.5, 0.5 / np.ceil(0.5 / width), width)
        edges: Floats = width * (np.rint(bias / width) + np.arange(-_FIXED_BINS, _FIXED_BINS + 1))
        middles, edges = (edges[:, 1:] + edges[:, :-1]) / 2, edges - bias
        edges[:, 0], edges[:, -1] = -1e9, 1e9
        return between(states.fixed, edges[:, :-1], edges[:, 1:]), self._laws(middles, states.fresh)

    @cached_property
    def law(self) -> Floats:
        return np.einsum("s,sv,svm->m", self.states.chances, *self._by_fixed_error, optimize=True)

    @cached_property
    def same_input(self) -> Shared:
        return Shared(self.states.given_setting, *self._by_fixed_error)

    @cached_property
    def new_input(self) -> Shared:
        states = self.states
        rest = Normal(states.fixed.variance + states.fresh.variance - states.of_chip)
        laws = self._laws(states.bias[:, None] + np.sqrt(states.of_chip)[:, None] * OF_CHIP, rest)
        chances = norm.pdf(OF_CHIP)[None]
        return Shared(np.ones((1, 1)), chances / chances.sum(), np.tensordot(states.chances, laws, 1)[None])


class Certain:
    """An error that no noise changes: with some chance it is there, and then the input decides its size."""

    def __init__(self, chance: float, law: Floats) -> None:
        self.misses, none = np.arange(len(law)), np.eye(len(law))[0]
        self.law = (1 - chance) * none + chance * law
        self.same_input = Shared(np.ones((1, 1)), self.law[None], np.eye(len(law))[None])
        self.new_input = Shared(np.ones((1, 1)), np.array([[1 - chance, chance]]), np.array([[none, law]]))


@dataclass(frozen=True, eq=False)
class Cause:
    errors: Misreads | Certain
    weight: int
    """Of its misses in the product."""


@dataclass(frozen=True)
class Causes:
    """Each counter has the kinds of group, and how many of each there are in a lane."""

    by_input: Counter[tuple[Cause, ...]]
    """Groups that one input drives, in this lane and all others."""
    by_hardware: Counter[tuple[Cause, ...]]
    """Groups that meet the same cells."""


def _stuck_cells(scheme: Scheme, bank: Bank, circuits: Circuits) -> Iterator[tuple[Cause, int]]:
    reads, faults, modulus = bank.reads, circuits.faults, bank.product.modulus
    columns: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for *column, weight in zip(
        reads.block, reads.group, reads.plane, reads.copy_of_cycle[reads.cycle], reads.weight, strict=True
    ):
        columns[tuple(map(int, column))].append(int(weight))
    kinds = Counter((c[2], int(bank.layout.heights[c[:2]]), *weights) for c, weights in columns.items())
    for (plane, height, *weights), number in kinds.items() if faults.stuck_on or faults.stuck_off else ():
        counts = read_counts(scheme, bank, plane, height)
        on = float(counts.chances @ counts.stored) / height
        law = reduce(added, (ring(np.array([0, weight]), np.full(2, 0.5), modulus) for weight in weights))
        both_signs = (law + np.roll(law[::-1], 1)) / 2
        yield (
            Cause(Certain(on * faults.stuck_off + (1 - on) * faults.stuck_on, both_signs), 1),
            number * height,
        )


def find_causes(
    scheme: Scheme, bank: Bank, errors: CircuitErrors, circuits: Circuits, noise: ReadNoise
) -> Causes:
    reads, plan, modulus, matrix = bank.reads, bank.conversions, bank.product.modulus, stages(bank)[-1]
    laws: dict[Hashable, list[Misreads | Certain]] = {}
    causes: dict[Hashable, Cause] = {}
    groups: tuple[dict[Hashable, list[Cause]], ...] = defaultdict(list), defaultdict(list)
    for node, weight in enumerate(plan.weight.tolist()):
        terms = slice(*matrix.indptr[node : node + 2])
        own, gains = matrix.indices[terms], matrix.data[terms]
        heights, first = bank.layout.heights[reads.block[own], reads.group[own]], own[0]
        kind = tuple(sorted(zip(reads.plane[own].tolist(), heights.tolist(), gains.tolist(), strict=True)))
        if kind not in laws and bank.rounds:
            laws[kind] = [
                Misreads(sum_states(scheme, bank, node, errors, circuits, noise), plan, None, modulus)
            ]
            laws[kind] += (
                [Certain(1.0, clipping_law(scheme, bank, node))] if plan.clips and not plan.covers else []
            )
        elif kind not in laws:
            states = column_states(
                read_counts(scheme, bank, *kind[0][:2]), bank.product.lanes, errors, circuits, noise
            )
            laws[kind] = [Misreads(states, plan, errors.thresholds, 64)]
        for law in laws[kind] if weight % modulus else ():
            cause = causes.setdefault((law, weight), Cause(law, weight))
            alone = isinstance(law, Certain) and node + 1
            groups[0][alone, reads.block[first], reads.group[first], reads.cycle[first]].append(cause)
            groups[1][alone, plan.line[node], reads.group[first]].append(cause)
    stuck: Counter[tuple[Cause, ...]] = Counter(
        {(cause,): number for cause, number in _stuck_cells(scheme, bank, circuits)}
    )
    return Causes(*(Counter(map(tuple, own.values())) + stuck for own in groups))
