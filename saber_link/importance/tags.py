"""Lists every way in which an attempt can go wrong. Each of them is a *tag*.

A wrong bit has one of three kinds of cause:

- a *misread* of one high-significance conversion, where a single wrong code can turn a bit;
- a *clipping* of one conversion, whose exact value lies far enough outside the converter's range to do so;
- a *sum* of the scheme's own noise and of all other conversions' errors, which is too large.

Where the line between them is drawn changes only how fast an estimate converges.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats, Ints
from saber_link.chip.experiment import Experiment
from saber_link.mapping.plan import Bank
from saber_link.numerics.modular_pmf import centred
from saber_link.schemes.protocol import as_scheme

_LEAST_HARM = 0.02
"""An error is a cause of its own if it turns a bit at least this often."""
_SAMPLED_CIPHERTEXTS = 16


class Kind(IntEnum):
    """The kinds of tag."""

    MISREAD = 0
    CLIPPING = 1
    SUM = 2


class Tag(NamedTuple):
    """One cause of a wrong bit."""

    kind: int
    bank: int
    conversion: int
    """This and the bank are 0 for a sum."""
    column: int
    """This is an output column of the bank, or for a sum a coefficient of the whole product."""
    direction: int
    """This is 1 for a value that is too high, and -1 for one that is too low."""
    at_high_count: int = 0
    """This is 1 for a misread at a count that ``high_counts`` sets apart, and 0 for any other tag."""


class Scenario(NamedTuple):
    """One way in which a trial can fail."""

    tags: tuple[Tag, ...]
    attempts: tuple[int, ...]
    """This is the attempt that each tag belongs to, from 0."""
    rotations: tuple[int, ...]
    """This is the power of x by which each attempt's input is multiplied."""


class Significance(NamedTuple):
    """What the errors of a bank's conversions can do alone. Each array has shape (conversions,)."""

    harm: Floats
    """This is the probability that an error of one code turns a bit."""
    least_clipping: Ints
    """A value must lie so many ON-cell currents outside the range to be a cause. At 0, none can."""

    @property
    def is_high(self) -> Bools:
        """Whether a misread is a cause of its own."""
        return self.harm >= _LEAST_HARM


def phase_shifts(bank: Bank, factors: Ints) -> Floats:
    """Return how far an error of one ON-cell current moves phases, shape (conversions, factors).

    The factors are entries of the bank's output map.
    """
    product = bank.product
    return centred(np.multiply.outer(bank.conversions.weight, factors), product.ring) / product.divisor


def _harm_by_shift(experiment: Experiment) -> Floats:
    """Return the probability that each shift of a phase, in either direction, turns its bit."""
    scheme = as_scheme(experiment.scheme)
    terms = scheme.decryption_terms
    modulus = scheme.operands.modulus
    rng = np.random.default_rng(0)
    draws = [terms.draw(rng, scheme.operands.rank) for _ in range(_SAMPLED_CIPHERTEXTS)]
    phases = np.concatenate([terms.phases(drawn) for drawn in draws])
    shifts = np.arange(modulus)
    harm = ((phases + shifts[:, None]) % modulus >= modulus // 2).mean(axis=1)
    return (harm + harm[-shifts]) / 2


def _significance(bank: Bank, harm_by_shift: Floats) -> Significance:
    plan = bank.conversions
    modulus = len(harm_by_shift)
    unit_shifts = phase_shifts(bank, bank.product.output_map[:, [0]].data)

    def harm_of(error: int) -> Floats:
        shifts = np.rint(error * unit_shifts).astype(int) % modulus
        return 1 - np.prod(1 - harm_by_shift[shifts], axis=1)

    least_clipping = np.zeros(len(plan.weight), int)
    if plan.clips and not plan.covers:
        for excess in range(modulus // 2, 0, -1):
            least_clipping[harm_of(excess) >= _LEAST_HARM] = excess
    return Significance(harm_of(plan.step), least_clipping)


def significances(experiment: Experiment) -> list[Significance]:
    """Return the significance of each bank's conversions."""
    harm_by_shift = _harm_by_shift(experiment)
    return [_significance(bank, harm_by_shift) for bank in experiment.banks]


def message_bits(outputs: Ints, rotations: Ints, degree: int) -> tuple[Ints, Ints]:
    """Return the message bit that each output of a rotated input stands for, and its error's sign there."""
    wraps, bits = np.divmod((outputs - rotations) % (2 * degree), degree)
    return bits, 1 - 2 * wraps
