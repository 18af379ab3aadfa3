"""The values that an operation must keep right, and how errors in its output columns reach them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.chip.experiment import Experiment
from saber_link.mapping.plan import Bank, Plan
from saber_link.schemes.operations import OPERATIONS
from saber_link.schemes.protocol import as_scheme

_RING_ROUNDING_STEPS = 8
"""The ring of a value that must round exactly is cut down to this many rounding steps."""

Gains = Sequence[tuple[float, float]]
"""The factors with which a coefficient's error enters outputs, each with how many outputs get it."""
_UNIT_GAIN: Gains = ((1, 1),)


@dataclass(frozen=True, eq=False)
class OutputKind:
    """Some outputs that are alike. Each is a phase on a ring, to which errors add."""

    phases: Floats
    """The probability of each phase in exact arithmetic, shape (phases,)."""
    right_phases: int
    """Phases below this are right, and the others wrong."""
    count: int
    """The number of such outputs in an operation."""
    wraps: bool = True
    """If not, the ring is only the part that matters, and a larger error counts as half of it."""

    @property
    def ring_size(self) -> int:
        """The number of phases."""
        return len(self.phases)

    def wrong_probability(self, phases: Floats) -> float:
        """Return the probability that an output is wrong, if its phase has this distribution."""
        return float(phases[self.right_phases :].sum())

    def right_part(self, phases: Floats) -> Floats:
        """Return a distribution of phases with the probabilities of the wrong ones set to 0."""
        return np.where(np.arange(self.ring_size) < self.right_phases, phases, 0.0)


class Effect(NamedTuple):
    """One way in which an output column's error e moves outputs: by ``(e * factor mod ring) * gain``."""

    output: OutputKind
    factor: int
    gain: float
    outputs_reached: float
    """How many outputs it moves so, on average."""


class InputKind(NamedTuple):
    """Some of an operation's inputs, whose products' errors reach the outputs in the same way."""

    products: int
    """The number of such inputs."""
    first_cycle: int
    """They drive no row in the cycles before this."""
    effects: list[tuple[Effect, ...]]
    """Entry i lists the effects of an error in one output column of bank i."""


def _coefficient_kinds(plan: Plan) -> Ints:
    """Return a label from 0 up for each coefficient of the result, shape (coefficients,).

    Coefficients that take the same factors from the same banks get the same label.
    """
    factors_by_bank = [abs(bank.product.output_map).tolil().data for bank in plan.banks]
    label_of_factors: dict[tuple[tuple[int, ...], ...], int] = {}
    labels = []
    for coefficient_factors in zip(*factors_by_bank, strict=True):
        key = tuple(tuple(sorted(factors)) for factors in coefficient_factors)
        labels.append(label_of_factors.setdefault(key, len(label_of_factors)))
    return np.array(labels)


def _outputs_by_coefficient(
    kinds: Ints, phases: Floats, right_phases: int, products: int, wraps: bool
) -> list[OutputKind]:
    """Return each coefficient's output, in so many products. Coefficients of one kind get the same object."""
    sizes = np.bincount(kinds).tolist()
    outputs = [OutputKind(phases, right_phases, products * size, wraps) for size in sizes]
    return [outputs[kind] for kind in kinds]


def _bank_effects(bank: Bank, outputs: list[OutputKind], gains: Gains, divisor: int) -> tuple[Effect, ...]:
    """Return the effects of an error in a bank's first output column, which stands for all."""
    factors = bank.product.output_map[:, [0]].toarray()[:, 0]
    reached = Counter((outputs[index], int(factors[index])) for index in np.flatnonzero(factors))
    effects = []
    for (output, factor), coefficients in reached.items():
        for gain, outputs_per_coefficient in gains:
            effects.append(Effect(output, factor, gain / divisor, coefficients * outputs_per_coefficient))
    return tuple(effects)


def _effects(plan: Plan, outputs: list[OutputKind], gains: Gains) -> list[tuple[Effect, ...]]:
    """Return the effects of each bank, given the output of each coefficient."""
    return [_bank_effects(bank, outputs, gains, plan.divisor) for bank in plan.banks]


def input_kinds(experiment: Experiment, phases: Floats) -> list[InputKind]:
    """Return the kinds of input of an experiment with one tile, with the outputs that their errors reach.

    - A decryption has one input, and its outputs are the phases of the message's bits.
    - An encryption has a kind of input for each of the scheme's passes. Its outputs are the phases of the
      message that the receiver decrypts.
    - An encapsulation must give the exact ciphertext, so its outputs are the sums before they are rounded.

    Args:
        experiment: The design and the operation.
        phases: The distribution of a message bit's phase in exact arithmetic, shape (modulus,).
    """
    plan = experiment.plan
    kinds = _coefficient_kinds(plan)
    half_ring = (len(phases) + 1) // 2
    if not experiment.encrypts:
        outputs = _outputs_by_coefficient(kinds, phases, half_ring, products=1, wraps=True)
        return [InputKind(products=1, first_cycle=0, effects=_effects(plan, outputs, _UNIT_GAIN))]

    received_bits = [OutputKind(phases, half_ring, count=len(kinds))] * len(kinds)
    inputs = []
    for products, first_cycle, rounding_step, receiver_gains in as_scheme(experiment.scheme).passes:
        if OPERATIONS[experiment.operation].compares:
            # A sum lies anywhere in its rounding step, and is right as long as it stays there.
            step = rounding_step >> first_cycle
            uniform_in_step = (np.arange(_RING_ROUNDING_STEPS * step) < step) / step
            sums = _outputs_by_coefficient(kinds, uniform_in_step, step, products, wraps=False)
            effects = _effects(plan, sums, [(2.0**-first_cycle, 1)])
        else:
            effects = _effects(plan, received_bits, receiver_gains)
        inputs.append(InputKind(products, first_cycle, effects))
    return inputs
