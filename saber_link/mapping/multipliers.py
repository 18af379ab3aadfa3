"""Describes polynomial multipliers by the vector-matrix products that they ask of a crossbar.

Each cuts both operands into parts, multiplies weighted sums of those parts (evaluation), and recombines the
results (interpolation). The wrap modulo x**n + 1 is folded into the stored matrices, so each polynomial's
matrix is square. The polynomials of a vector share the columns of one matrix, so results are recombined once
and not once for each polynomial, which is called lazy interpolation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import block_diag, coo_array, csr_array

from device_models.array_types import Ints
from saber_link.mapping.design import Operands
from saber_link.mapping.plan import ImpossibleDesignError, LinearMap, Product
from saber_link.numerics.modular_pmf import centred

_EvaluationPoint = tuple[int, int]
"""A numerator and a denominator, so that (1, 0) is infinity."""


def _vandermonde(points: Sequence[_EvaluationPoint], terms: int) -> Ints:
    """Return the matrix, shape (points, terms), that evaluates a polynomial, scaled to whole numbers."""
    rows = []
    for numerator, denominator in points:
        rows.append([numerator**k * denominator ** (terms - 1 - k) for k in range(terms)])
    return np.array(rows)


@dataclass(frozen=True, eq=False)
class _Algorithm:
    """A way to multiply two operands that are cut into parts, as polynomials in those parts."""

    evaluation: Ints
    """The factor on each part in each product's operands, shape (products, parts)."""
    interpolation: Ints
    """The factor on each product in each part of the result, shape (2 * parts - 1, products)."""
    denominator: int
    """The number by which the interpolation was multiplied to make it whole."""

    @property
    def parts(self) -> int:
        """The number of parts that an operand is cut into."""
        return int(self.evaluation.shape[1])

    @classmethod
    def from_points(cls, points: Sequence[_EvaluationPoint]) -> Self:
        """Return Toom and Cook's algorithm for these 2 * parts - 1 evaluation points."""
        parts = (len(points) + 1) // 2
        inverse = np.linalg.inv(_vandermonde(points, len(points)))
        denominators = [Fraction(value).limit_denominator().denominator for value in inverse.flat]
        denominator = math.lcm(*denominators)
        interpolation = np.rint(inverse * denominator).astype(int)
        return cls(_vandermonde(points, parts), interpolation, denominator)

    def with_inner(self, inner: Self) -> Self:
        """Return this algorithm with each of its products made by another."""
        evaluation = np.kron(self.evaluation, inner.evaluation)
        products, parts = evaluation.shape

        # Part j of the inner result of outer part i lands on part i * inner.parts + j. These overlap.
        outer_starts = inner.parts * np.arange(len(self.interpolation))
        result_parts = np.add.outer(outer_starts, np.arange(len(inner.interpolation)))
        interpolation = np.zeros((2 * parts - 1, products), int)
        np.add.at(interpolation, result_parts.ravel(), np.kron(self.interpolation, inner.interpolation))
        return type(self)(evaluation, interpolation, self.denominator * inner.denominator)


@dataclass(frozen=True)
class _Partition:
    """A cut of a polynomial into parts of equal length."""

    degree: int
    parts: int
    striding: bool
    """Whether the parts interleave, as even and odd coefficients do, rather than follow one another."""

    @property
    def length(self) -> int:
        """The number of coefficients in a part."""
        return self.degree // self.parts

    def weighted_sum(self, factors: Ints, positions: range) -> LinearMap:
        """Return the map from a polynomial to a weighted sum of its parts, shape (positions, degree).

        Args:
            factors: The factor on each part.
            positions: The coefficients of the sum that are wanted. Any power of x that falls outside the
                polynomial wraps around, with x**degree = -1.
        """
        position = np.array(positions)[:, None]
        part = np.arange(len(factors))
        powers = position * self.parts + part if self.striding else part * self.length + position

        wraps, coefficients = np.divmod(powers, self.degree)
        values = np.where(wraps % 2, -factors, factors)
        rows = np.indices(powers.shape)[0]
        entries = (values.ravel(), (rows.ravel(), coefficients.ravel()))
        matrix = csr_array(coo_array(entries, (len(positions), self.degree)))
        matrix.eliminate_zeros()
        return matrix


def _toeplitz_placement(rank: int, length: int) -> Ints:
    """Return the index of the stored value at each entry of a matrix, shape (rank * length, length).

    Each polynomial of the key gives 2 * length values, for the positions from -length up. In its square of
    the matrix, an entry holds the one at position ``column - row``.
    """
    polynomial, row = np.divmod(np.arange(rank * length)[:, None], length)
    position_zero = polynomial * 2 * length + length
    return position_zero + np.arange(length) - row


def _input_bits(factors: Ints, input_modulus: int, modulus: int) -> int:
    """Return the width in bits of a weighted sum of an input's parts, once it is reduced by ``modulus``."""
    largest = modulus - 1
    # A negative sum wraps to the top of the modulus, so only a positive one can be narrower.
    if factors.min() >= 0:
        largest = min(int(factors.sum()) * (input_modulus - 1), largest)
    return largest.bit_length()


def _products(algorithm: _Algorithm, operands: Operands, striding: bool = False) -> tuple[Product, ...]:
    """Return the vector-matrix products by which an algorithm multiplies these operands."""
    if operands.degree % algorithm.parts:
        raise ImpossibleDesignError(
            f"a polynomial of {operands.degree} coefficients cannot be cut into {algorithm.parts} parts"
        )
    partition = _Partition(operands.degree, algorithm.parts, striding)
    length = partition.length
    placement = _toeplitz_placement(operands.rank, length)

    # What the denominator shares with the modulus has no inverse. It takes extra bits, and a division.
    divisor = math.gcd(algorithm.denominator, operands.modulus ** algorithm.denominator.bit_length())
    ring = operands.modulus * divisor
    inverse_of_rest = pow(algorithm.denominator // divisor, -1, ring)

    products = []
    for factors, result_factors in zip(algorithm.evaluation, algorithm.interpolation.T, strict=True):
        input_sum = partition.weighted_sum(factors, range(length))
        key_sum = partition.weighted_sum(factors, range(-length, length))
        # Interpolation scatters a product over the result's parts, which is the transpose of summing them.
        output_map = csr_array(partition.weighted_sum(result_factors * inverse_of_rest, range(length)).T)
        output_map.data[:] = centred(output_map.data, ring)
        # A factor that the whole output map shares with the ring makes the product's top bits irrelevant.
        modulus = ring // math.gcd(ring, *output_map.data.tolist())
        product = Product(
            input_modulus=operands.modulus,
            input_map=csr_array(block_diag([input_sum] * operands.rank)),
            cycles=_input_bits(factors, operands.modulus, modulus),
            key_map=csr_array(block_diag([key_sum] * operands.rank)),
            placement=placement,
            key_bound=int(np.abs(factors).sum()) * operands.key_bound,
            modulus=modulus,
            output_map=output_map,
            divisor=divisor,
        )
        products.append(product)
    return tuple(products)


_ZERO = (0, 1)
_INFINITY = (1, 0)
_SCHOOLBOOK = _Algorithm.from_points([_ZERO])
_KARATSUBA = _Algorithm.from_points([_ZERO, _INFINITY, (1, 1)])
_TOOM_COOK_4 = _Algorithm.from_points([_ZERO, _INFINITY, (1, 1), (-1, 1), (1, 2), (-1, 2), (2, 1)])

MULTIPLIERS: dict[str, Callable[[Operands], tuple[Product, ...]]] = {
    "schoolbook": partial(_products, _SCHOOLBOOK),
    "karatsuba-2": partial(_products, _KARATSUBA),
    "kina": partial(_products, _KARATSUBA, striding=True),
    "karatsuba-4": partial(_products, _KARATSUBA.with_inner(_KARATSUBA)),
    "toom-cook-4": partial(_products, _TOOM_COOK_4),
    "toom-cook-4-karatsuba-2": partial(_products, _TOOM_COOK_4.with_inner(_KARATSUBA)),
    "striding-toom-cook-4": partial(_products, _TOOM_COOK_4, striding=True),
}
