"""Least squares for ``target = sum of multiplier * surface(features)``, by lookup or by regression.

Multipliers are known, drawn values. So a fit finds how the block responds to each of them, and the
spread of the output follows from their known sigmas instead of being estimated from the samples.

A surface is a sum of basis functions: a triangle around each knot of a lookup table, or the powers of a
regression's polynomial. So all the coefficients of all terms are found by one linear solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, lstsq

from device_models.array_types import Bools, Floats
from error_models._surface import Axis, Surface
from error_models.model import Kind

_SMOOTHING = 1e-4
"""This penalty on curvature is just enough to carry a table straight across knots that no sample is near."""
_RIDGE_PENALTIES = np.logspace(-16, 0, 17)
"""Cross-validation chooses a regression's penalty from these."""
_CHUNK = 1000
"""Basis functions are evaluated for this many samples at a time, to bound the memory that they take."""


@dataclass(frozen=True)
class Feature:
    """One argument of a surface: its range, its value in each sample, and how finely to fit it."""

    axis: Axis
    values: Floats
    """These have the shape of the term's multiplier, or broadcast to it."""
    knots: int
    """A lookup table has this many along the axis."""
    degree: int
    """A regression's polynomial has this degree in the feature."""

    def basis_size(self, kind: Kind) -> int:
        """Return the number of basis functions along the axis."""
        return self.knots if kind == "lookup" else self.degree + 1

    def basis(self, kind: Kind, values: Floats) -> Floats:
        """Return each basis function at these values, along a new last axis."""
        fraction = (values - self.axis.low) / (self.axis.high - self.axis.low)
        if kind == "lookup":
            distance_in_knots = np.abs(fraction[..., None] * (self.knots - 1) - np.arange(self.knots))
            return np.maximum(0, 1 - distance_in_knots)
        return np.polynomial.polynomial.polyvander(2 * fraction - 1, self.degree)


@dataclass(frozen=True)
class Term:
    """One ``multiplier * surface(features)``. Without features, the surface is a constant."""

    multiplier: Floats
    """Its shape is (samples,), or (samples, elements) where a sample sums over elements."""
    features: tuple[Feature, ...] = ()
    ideal: float = 0.0
    """This is the surface's value in a perfect block. Only the departure from it is fitted."""

    def coefficient_shape(self, kind: Kind) -> tuple[int, int]:
        """Return the number of basis functions in x and in y. A missing feature has one."""
        sizes = [feature.basis_size(kind) for feature in self.features]
        x_size, y_size = (*sizes, 1, 1)[:2]
        return x_size, y_size


def _design_matrix(kind: Kind, term: Term) -> Floats:
    """Return what each of a term's coefficients adds to each sample, of shape (samples, coefficients)."""
    count = len(term.multiplier)
    multiplier = term.multiplier.reshape(count, -1)
    feature_values = [
        np.broadcast_to(feature.values, term.multiplier.shape).reshape(count, -1) for feature in term.features
    ]
    pieces = []
    for start in range(0, count, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        # Each basis has the shape (samples, elements, functions).
        bases = [
            feature.basis(kind, values[chunk])
            for feature, values in zip(term.features, feature_values, strict=True)
        ]
        constant = np.ones((*multiplier[chunk].shape, 1))
        x_basis, y_basis = (*bases, constant, constant)[:2]
        summed_over_elements = (x_basis * multiplier[chunk, :, None]).swapaxes(1, 2) @ y_basis
        pieces.append(summed_over_elements.reshape(len(constant), -1))
    return np.concatenate(pieces)


def _second_differences(shape: tuple[int, int]) -> Floats:
    """Return the matrix that takes a flattened table to its second differences along both axes."""
    x_identity = np.eye(shape[0])
    y_identity = np.eye(shape[1])
    along_x = np.kron(np.diff(x_identity, 2, axis=0), y_identity)
    along_y = np.kron(x_identity, np.diff(y_identity, 2, axis=0))
    return np.vstack([along_x, along_y])


def _penalty(kind: Kind, terms: Sequence[Term], design: Floats, target: Floats) -> Floats:
    """Return rows to add to the design matrix, with targets of 0, which keep the fit well posed."""
    if kind == "lookup":
        curvatures = [_second_differences(term.coefficient_shape(kind)) for term in terms]
        return _SMOOTHING * block_diag(*curvatures)

    from sklearn.linear_model import RidgeCV  # It takes a second to import, and only fits need it.

    # RidgeCV only chooses the penalty. Before scikit-learn 1.9 its own coefficients come from the
    # residuals divided by alpha, which magnifies their rounding errors up to 1e16 times.
    ridge = RidgeCV(alphas=_RIDGE_PENALTIES, fit_intercept=False, gcv_mode="svd")
    return np.sqrt(ridge.fit(design, target).alpha_) * np.eye(design.shape[1])


def _rows_of(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def _surface(kind: Kind, term: Term, departure: Floats) -> Surface:
    """Return a term's surface, given the flat coefficients of its departure from the ideal."""
    axes = tuple(feature.axis for feature in term.features)
    coefficients = departure.reshape(term.coefficient_shape(kind))
    if kind == "lookup":
        # A table needs two knots each way, even along a missing feature.
        table = np.broadcast_to(coefficients + term.ideal, np.maximum(coefficients.shape, 2))
        return Surface(form="table", axes=axes, coefficients=_rows_of(table))
    coefficients[0, 0] += term.ideal
    return Surface(form="polynomial", axes=axes, coefficients=_rows_of(coefficients))


def fit_surfaces(kind: Kind, terms: Sequence[Term], target: Floats, weights: Floats | Bools) -> list[Surface]:
    """Return a surface for each term, such that the terms add up to the target as nearly as they can.

    Args:
        kind: Whether to fit tables or polynomials.
        terms: The terms of the sum.
        target: What each sample gave, of shape (samples,).
        weights: A factor on each sample's fit error, where 0 leaves it out; or a mask of the samples to use.
    """
    factors = weights.astype(float)
    used = factors > 0
    ideal = sum(term.ideal * term.multiplier.reshape(len(target), -1).sum(axis=1) for term in terms)
    departure = ((target - ideal) * factors)[used]
    matrices = [(_design_matrix(kind, term) * factors[:, None])[used] for term in terms]

    # Each term's columns are scaled to an rms norm of 1, so that one penalty suits terms of any size.
    scales = [float(np.sqrt(np.mean(np.sum(matrix**2, axis=0)))) or 1.0 for matrix in matrices]
    design = np.hstack([matrix / scale for matrix, scale in zip(matrices, scales, strict=True)])
    penalty = _penalty(kind, terms, design, departure)
    solution = lstsq(np.vstack([design, penalty]), np.append(departure, np.zeros(len(penalty))))[0]

    term_ends = np.cumsum([matrix.shape[1] for matrix in matrices])
    by_term = np.split(solution, term_ends[:-1])
    return [
        _surface(kind, term, coefficients / scale)
        for term, coefficients, scale in zip(terms, by_term, scales, strict=True)
    ]


def constants(surfaces: Sequence[Surface]) -> list[float]:
    """Return the values of surfaces that were fitted to terms without features."""
    return [float(surface()) for surface in surfaces]
