"""Everything that can put an error into one coefficient of the product, with the law of that error."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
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

    def _law(self, state: int, levels: Floats, noise: ErrorLaw) -> Floats:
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
    def law(self) -> Floats:
        shared = self.same_input
        return self.states.chances @ np.array(
            [a @ b for a, b in zip(shared.values, shared.laws, strict=True)]
        )

    def _sharing(self, variance: Floats) -> Shared:
        """When attempts have only a normal error of this variance in common."""
        states, chances = self.states, norm.pdf(OF_CHIP)
        rest, laws = Normal(states.fixed.variance + states.fresh.variance - variance), np.zeros((1, 1))
        for state, chance in enumerate(states.chances):
            laws = laws + chance * self._law(
                state, states.bias[state] + variance[state] ** 0.5 * OF_CHIP, rest
            )
        return Shared(np.ones((1, 1)), [chances / chances.sum()], [laws])

    @cached_property
    def new_input(self) -> Shared:
        return self._sharing(self.states.of_chip)

    @cached_property
    def same_converter(self) -> Shared:
        return self._sharing(self.states.of_adc)


class Certain:
    """An error that no noise changes: with some chance it is there, and then the input decides its size."""

    step = 1

    def __init__(self, chance: float, law: Floats) -> None:
        self.misses, none = np.arange(len(law)), np.eye(len(law))[0]
        self.law = (1 - chance) * none + chance * law
        self.same_input = Shared(np.ones((1, 1)), [self.law], [np.eye(len(law))])
        self.new_input = Shared(np.ones((1, 1)), [np.array([1 - chance, chance])], [np.array([none, law])])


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
    by_converter: Counter[tuple[Cause, ...]]
    """Groups that one real converter makes, counted over all lanes."""


def _by_converter(plan: Conversions, lines: dict[int, list[Cause]]) -> Counter[tuple[Cause, ...]]:
    converters: dict[int, list[Cause]] = defaultdict(list)
    for line, causes in lines.items():
        for converter in plan.adc[line].tolist():
            converters[converter] += causes
    return Counter(map(tuple, converters.values()))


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
    lines: dict[int, list[Cause]] = defaultdict(list)
    for node, weight in enumerate(plan.weight.tolist()):
        terms = slice(*matrix.indptr[node : node + 2])
        own, gains = matrix.indices[terms], matrix.data[terms]
        heights, first = bank.layout.heights[reads.block[own], reads.group[own]], own[0]
        kind = tuple(sorted(zip(reads.plane[own].tolist(), heights.tolist(), gains.tolist(), strict=True)))
        if kind not in laws and bank.rounds:
            laws[kind] = [
                Misreads(sum_states(scheme, bank, node, errors, circuits, noise), plan, None, modulus // 2)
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
            lines[int(plan.line[node])] += [cause] if circuits.adc and not alone else []
    stuck: Counter[tuple[Cause, ...]] = Counter(
        {(cause,): number for cause, number in _stuck_cells(scheme, bank, circuits)}
    )
    by_input, by_hardware = (Counter(map(tuple, own.values())) + stuck for own in groups)
    return Causes(by_input, by_hardware, _by_converter(plan, {n: own for n, own in lines.items() if own}))
