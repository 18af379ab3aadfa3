"""The multiplier's chain of memory blocks: Gentleman and Sande's transform, with a coefficient to a row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from device_models.array_types import Ints
from device_models.vteam import MOST_READS
from logic_pim._gates import Program
from logic_pim.arithmetic import REDUCTIONS, programs

Compute = Callable[..., Ints]
"""Runs a program on the operands of some rows."""


def usual_modulus(degree: int) -> int:
    return 7681 if degree <= 256 else 12289 if degree <= 1024 else 786433


def _switch(column: Ints, shift: int) -> tuple[Ints, Ints]:
    """A fixed-function switch joins each row only to itself and to those this far above and below.

    Returns what the lower and the upper row of each pair then both hold.
    """
    pairs = column.reshape(-1, 2, shift)
    return pairs[:, 0].ravel(), pairs[:, 1].ravel()


@dataclass(frozen=True)
class Multiplier:
    """Modulo ``x**degree + 1``. Twice the degree must divide the modulus less one."""

    degree: int
    modulus: int

    @property
    def levels(self) -> int:
        return self.degree.bit_length() - 1

    @cached_property
    def _reversal(self) -> Ints:
        return np.array([int(f"{row:0{self.levels}b}"[::-1], 2) for row in range(self.degree)])

    @cached_property
    def _powers(self) -> Ints:
        """Of a root of -1, times the radix, which each multiplication takes off again."""
        q, order = self.modulus, 2 * self.degree
        root = next(
            r for base in range(2, q) if pow(r := pow(base, (q - 1) // order, q), self.degree, q) == q - 1
        )
        return np.array([(pow(root, power, q) << REDUCTIONS[q].radix_bits) % q for power in range(order)])

    def _transform(self, column: Ints, direction: int, compute: Compute) -> Ints:
        own, column = programs(self.modulus), column[self._reversal]
        twiddles = self._powers[direction * self._reversal[: self.degree // 2]]
        for shift in (1 << level for level in range(self.levels)):
            lower, upper = _switch(column, shift)
            factors = twiddles[: len(lower) // shift].repeat(shift)
            halves = compute(own.sum, lower, upper), compute(own.scaled_difference, lower, upper, factors)
            column = np.stack([half.reshape(-1, shift) for half in halves], axis=1).ravel()
        return column

    def __call__(self, a: Ints, b: Ints, compute: Compute = Program.__call__) -> Ints:
        q, product, places = self.modulus, programs(self.modulus).product, np.arange(self.degree)
        spectra = [self._transform(compute(product, own, self._powers[places]), 1, compute) for own in (a, b)]
        # The last factors also undo the transform's gain, and the radix that the pointwise product lost.
        scale = (pow(self.degree, -1, q) << REDUCTIONS[q].radix_bits) % q
        column = self._transform(compute(product, *spectra), -1, compute)
        return compute(product, column, self._powers[-places] * scale % q)

    @cached_property
    def reads(self) -> Ints:
        """How many wires of one product are read no time, once, twice and so on."""
        each = [
            (rows, np.bincount([wire for gate in own.gates.tolist() for wire in set(gate)]))
            for own, rows in self.rows.items()
        ]
        return np.sum([rows * np.bincount(times, minlength=MOST_READS + 1) for rows, times in each], axis=0)

    @property
    def rows(self) -> dict[Program, int]:
        """That run each program, over all blocks."""
        butterflies = 3 * self.levels * self.degree // 2
        return dict(zip(programs(self.modulus), (4 * self.degree, butterflies, butterflies), strict=True))
