"""Multiplies polynomials as CryptoPIM's chain of memory blocks does, with one coefficient in each row.

The blocks compute Gentleman and Sande's number-theoretic transform (NTT). Every constant is stored times
Montgomery's radix, which each multiplication takes off again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from device_models.array_types import Ints
from device_models.vteam import MOST_READS
from logic_pim._gates import Program
from logic_pim.arithmetic import REDUCTIONS, programs

ProgramRunner = Callable[..., Ints]
"""A runner is called as ``run(program, *operands)``, and returns the result of each row."""

_FORWARD = 1
_INVERSE = -1
_TRANSFORMS = 3
"""A product takes a forward transform of each factor, and an inverse one."""
_POINTWISE_PRODUCTS = 4
"""A product twists each factor, multiplies their spectra, and untwists the result."""


def usual_modulus(degree: int) -> int:
    """Return the modulus that CryptoPIM uses for polynomials of this degree."""
    if degree <= 256:
        return 7681
    if degree <= 1024:
        return 12289
    return 786433


def _pair_rows(coefficients: Ints, distance: int) -> tuple[Ints, Ints]:
    """Return the lower and the upper value of each butterfly's pair of rows, each of shape (degree / 2,).

    This is a fixed-function switch, which joins each row only to itself and to those this far above and
    below. Both rows of a pair then hold both values.
    """
    pairs = coefficients.reshape(-1, 2, distance)
    return pairs[:, 0].ravel(), pairs[:, 1].ravel()


def _unpair_rows(lower: Ints, upper: Ints, distance: int) -> Ints:
    """Return the coefficients that ``_pair_rows`` would part into these two halves."""
    pairs = np.stack([lower.reshape(-1, distance), upper.reshape(-1, distance)], axis=1)
    return pairs.ravel()


@dataclass(frozen=True)
class Multiplier:
    """A multiplier of polynomials modulo ``x**degree + 1``, whose coefficients are taken modulo a prime."""

    degree: int
    """The number of coefficients, a power of two. Twice the degree must divide the modulus less one."""
    modulus: int

    def __call__(self, a: Ints, b: Ints, run: ProgramRunner = Program.__call__) -> Ints:
        """Return the product of two polynomials.

        Args:
            a, b: The coefficients of the factors, shape (degree,), with the constant term first.
            run: What runs each block's program. By default it makes no faults.
        """
        product = programs(self.modulus).product
        exponents = np.arange(self.degree)

        # Twisting by the powers of a root of -1 makes the transform's cyclic product wrap with a minus sign.
        spectra = []
        for polynomial in (a, b):
            twisted = run(product, polynomial, self._root_powers[exponents])
            spectra.append(self._transform(twisted, _FORWARD, run))
        product_spectrum = run(product, *spectra)
        twisted_product = self._transform(product_spectrum, _INVERSE, run)

        # The last factors also undo the transform's gain, and the radix that the product of the spectra lost.
        scale = self._times_radix(pow(self.degree, -1, self.modulus))
        untwisting_factors = self._root_powers[-exponents] * scale % self.modulus
        return run(product, twisted_product, untwisting_factors)

    @property
    def levels(self) -> int:
        """The number of levels of butterflies in one transform, which is log2(degree)."""
        return self.degree.bit_length() - 1

    @property
    def rows_by_program(self) -> dict[Program, int]:
        """The number of rows that run each program in one product, over all blocks."""
        butterflies = _TRANSFORMS * self.levels * self.degree // 2
        product, total, scaled_difference = programs(self.modulus)
        return {
            product: _POINTWISE_PRODUCTS * self.degree,
            total: butterflies,
            scaled_difference: butterflies,
        }

    @cached_property
    def reads(self) -> Ints:
        """At index n, the number of cells that n gates read in one product, shape (MOST_READS + 1,)."""
        histograms = []
        for program, rows in self.rows_by_program.items():
            read_wires = [wire for inputs in program.gates.tolist() for wire in set(inputs)]
            reads_of_each_wire = np.bincount(read_wires)
            histograms.append(rows * np.bincount(reads_of_each_wire, minlength=MOST_READS + 1))
        return np.sum(histograms, axis=0)

    def _transform(self, coefficients: Ints, direction: int, run: ProgramRunner) -> Ints:
        """Return the forward or the inverse NTT, shape (degree,). The inverse is ``degree`` times too large.

        Each butterfly turns a pair (lower, upper) into (lower + upper, (lower - upper) * twiddle).
        """
        arithmetic = programs(self.modulus)
        coefficients = coefficients[self._bit_reversal]
        twiddles = self._root_powers[direction * self._bit_reversal[: self.degree // 2]]
        for level in range(self.levels):
            distance = 1 << level
            lower, upper = _pair_rows(coefficients, distance)
            groups = len(lower) // distance  # The butterflies of a group share a twiddle.
            factors = twiddles[:groups].repeat(distance)
            sums = run(arithmetic.sum, lower, upper)
            differences = run(arithmetic.scaled_difference, lower, upper, factors)
            coefficients = _unpair_rows(sums, differences, distance)
        return coefficients

    @cached_property
    def _bit_reversal(self) -> Ints:
        """Each row's index with its bits in reverse order, shape (degree,)."""
        binary_indices = (f"{row:0{self.levels}b}" for row in range(self.degree))
        return np.array([int(digits[::-1], 2) for digits in binary_indices])

    @cached_property
    def _root_powers(self) -> Ints:
        """All powers of the root of -1 times the radix, shape (2 * degree,). Negative indices work too."""
        root = self._root_of_minus_one()
        powers = (pow(root, exponent, self.modulus) for exponent in range(2 * self.degree))
        return np.array([self._times_radix(power) for power in powers])

    def _root_of_minus_one(self) -> int:
        """Return a residue whose ``degree``-th power is -1."""
        exponent = (self.modulus - 1) // (2 * self.degree)
        roots_of_unity = (pow(base, exponent, self.modulus) for base in range(2, self.modulus))
        minus_one = self.modulus - 1
        return next(root for root in roots_of_unity if pow(root, self.degree, self.modulus) == minus_one)

    def _times_radix(self, residue: int) -> int:
        """Return a residue times Montgomery's radix."""
        return (residue << REDUCTIONS[self.modulus].radix_bits) % self.modulus
