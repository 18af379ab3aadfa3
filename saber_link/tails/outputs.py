"""The values that an operation must keep right, and how the lanes of its banks reach them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.chip.experiment import Experiment
from saber_link.mapping.plan import Plan
from saber_link.schemes.operations import OPERATIONS


@dataclass(frozen=True, eq=False)
class Output:
    """Some values that are alike. Each is a phase on a ring, to which errors add."""

    phases: Floats
    right: int
    """Phases below this are right."""
    number: int
    wraps: bool = True
    """If not, the ring is only the part that matters, and a larger error counts as half of it."""

    def wrong(self, phases: Floats) -> float:
        return float(phases[self.right :].sum())


class Effect(NamedTuple):
    """A lane's error times the factor, modulo the plan's ring, times the gain, enters so many outputs."""

    output: Output
    factor: int
    gain: float
    times: float


class InputKind(NamedTuple):
    """Inputs of one kind."""

    products: int
    first_cycle: int
    effects: list[tuple[Effect, ...]]
    """Of a lane of each bank."""


def _kinds(plan: Plan) -> Ints:
    """The same for coefficients that take the same factors from the same banks."""
    by_bank = (abs(bank.product.output_map).tolil().data for bank in plan.banks)
    factors = [tuple(tuple(sorted(own)) for own in rows) for rows in zip(*by_bank, strict=True)]
    kinds = list(dict.fromkeys(factors))
    return np.array([kinds.index(own) for own in factors])


def _effects(
    plan: Plan, outputs: list[Output], gains: tuple[tuple[float, float], ...]
) -> list[tuple[Effect, ...]]:
    """The first lane stands for all. ``outputs`` has one for each coefficient."""

    def of_output_column(factors: Ints) -> Iterator[Effect]:
        reached = Counter((outputs[place], int(factors[place])) for place in np.flatnonzero(factors))
        for (output, factor), number in reached.items():
            yield from (Effect(output, factor, gain / plan.divisor, number * times) for gain, times in gains)

    return [tuple(of_output_column(bank.product.output_map[:, [0]].toarray()[:, 0])) for bank in plan.banks]


def drives_of(experiment: Experiment, phases: Floats) -> list[InputKind]:
    """For an experiment with one tile, and this law of its message's phases."""
    plan, scheme = experiment.plan, experiment.scheme
    kinds, half = _kinds(plan), (len(phases) + 1) // 2

    def by_kind(phases: Floats, right: int, products: int, wraps: bool) -> list[Output]:
        outputs = [Output(phases, right, products * size, wraps) for size in np.bincount(kinds).tolist()]
        return [outputs[kind] for kind in kinds]

    if not experiment.encrypts:
        return [InputKind(1, 0, _effects(plan, by_kind(phases, half, 1, True), ((1, 1),)))]
    received, drives = [Output(phases, half, len(kinds))] * len(kinds), []
    for products, first_cycle, step, gains in scheme.passes:
        outputs = received
        if OPERATIONS[experiment.operation].compares:  # A sum lies anywhere in its rounding step.
            right = step >> first_cycle
            outputs = by_kind((np.arange(8 * right) < right) / right, right, products, False)
            gains = ((2.0**-first_cycle, 1),)
        drives.append(InputKind(products, first_cycle, _effects(plan, outputs, gains)))
    return drives
