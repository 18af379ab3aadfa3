"""Polynomial multipliers, as the vector-matrix products that they ask of a crossbar.

Each cuts both operands into parts, multiplies sums of those parts, and recombines the results. The wrap
modulo x**n + 1 is folded into the stored matrices, so all of them are square. The polynomials of a vector
share the columns of one matrix, so results are recombined once and not once a polynomial ("lazily").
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
from saber_link.mapping.plan import ImpossibleDesignError, Product
from saber_link.numerics.modular_pmf import centred


@dataclass(frozen=True, eq=False)
class _Algorithm:
    evaluation: Ints
    """Shape (products, parts)."""
    interpolation: Ints
    """Times the denominator, shape (2 * parts - 1, products)."""
    denominator: int

    @classmethod
    def at(cls, points: Sequence[tuple[int, int]]) -> Self:
        """Toom and Cook's. A point is a numerator and a denominator, so that (1, 0) is infinity."""

        def powers(count: int) -> Ints:
            return np.array([[p**k * q ** (count - 1 - k) for k in range(count)] for p, q in points])

        inverse = np.linalg.inv(powers(len(points)))
        denominator = math.lcm(*(Fraction(value).limit_denominator().denominator for value in inverse.flat))
        return cls(powers((len(points) + 1) // 2), np.rint(inverse * denominator).astype(int), denominator)

    def over(self, inner: Self) -> Self:
        """With each of its products made by another algorithm."""
        evaluation, stride = np.kron(self.evaluation, inner.evaluation), inner.evaluation.shape[1]
        powers = np.add.outer(stride * np.arange(len(self.interpolation)), range(len(inner.interpolation)))
        interpolation = np.zeros((2 * evaluation.shape[1] - 1, len(evaluation)), int)
        np.add.at(interpolation, powers.ravel(), np.kron(self.interpolation, inner.interpolation))
        return type(self)(evaluation, interpolation, self.denominator * inner.denominator)


def _by_power(factors: Ints, powers: Ints, degree: int) -> "csr_array[np.int64]":
    """Row r takes ``factors[j]`` times the coefficient at ``powers[r, j]``, which may wrap."""
    turns, places = np.divmod(powers, degree)
    values, rows = factors * (1 - 2 * (turns % 2)), np.indices(powers.shape)[0]
    matrix = csr_array(coo_array((values.ravel(), (rows.ravel(), places.ravel())), (len(powers), degree)))
    matrix.eliminate_zeros()
    return matrix


def _products(algorithm: _Algorithm, operands: Operands, striding: bool = False) -> tuple[Product, ...]:
    parts, degree, rank = algorithm.evaluation.shape[1], operands.degree, operands.rank
    if degree % parts:
        raise ImpossibleDesignError(f"a polynomial of {degree} coefficients cannot be cut into {parts} parts")
    output_columns = degree // parts
    part_step, output_column_step = (1, parts) if striding else (output_columns, 1)

    def spread(factors: Ints, places: range) -> "csr_array[np.int64]":
        powers = np.add.outer(output_column_step * np.array(places), part_step * np.arange(len(factors)))
        return _by_power(factors, powers, degree)

    # What the denominator shares with the modulus has no inverse. It takes extra bits, and a division.
    divisor = math.gcd(algorithm.denominator, operands.modulus ** algorithm.denominator.bit_length())
    ring = operands.modulus * divisor
    inverse = pow(algorithm.denominator // divisor, -1, ring)
    polynomial, row = np.divmod(np.arange(rank * output_columns)[:, None], output_columns)
    placement, products = (2 * polynomial + 1) * output_columns + np.arange(output_columns) - row, []
    for factors, shares in zip(algorithm.evaluation, algorithm.interpolation.T, strict=True):
        outputs = csr_array(spread(shares * inverse, range(output_columns)).T)
        outputs.data[:] = centred(outputs.data, ring)
        modulus = ring // math.gcd(ring, *outputs.data.tolist())
        largest = modulus - 1 if factors.min() < 0 else int(factors.sum()) * (operands.modulus - 1)
        products.append(
            Product(
                input_modulus=operands.modulus,
                input_map=csr_array(block_diag([spread(factors, range(output_columns))] * rank)),
                cycles=min(largest, modulus - 1).bit_length(),
                key_map=csr_array(
                    block_diag([spread(factors, range(-output_columns, output_columns))] * rank)
                ),
                placement=placement,
                key_bound=int(np.abs(factors).sum()) * operands.key_bound,
                modulus=modulus,
                output_map=outputs,
                divisor=divisor,
            )
        )
    return tuple(products)


_KARATSUBA = _Algorithm.at([(0, 1), (1, 0), (1, 1)])
_TOOM_COOK = _Algorithm.at([(0, 1), (1, 0), (1, 1), (-1, 1), (1, 2), (-1, 2), (2, 1)])

MULTIPLIERS: dict[str, Callable[[Operands], tuple[Product, ...]]] = {
    "schoolbook": partial(_products, _Algorithm.at([(0, 1)])),
    "karatsuba-2": partial(_products, _KARATSUBA),
    "kina": partial(_products, _KARATSUBA, striding=True),
    "karatsuba-4": partial(_products, _KARATSUBA.over(_KARATSUBA)),
    "toom-cook-4": partial(_products, _TOOM_COOK),
    "toom-cook-4-karatsuba-2": partial(_products, _TOOM_COOK.over(_KARATSUBA)),
    "striding-toom-cook-4": partial(_products, _TOOM_COOK, striding=True),
}
