"""Least squares for ``target = sum of multiplier * surface(features)``, by lookup or by regression.

Multipliers are known, drawn values. So a fit finds how the block responds to each of them, and the
spread of the output follows from their known sigmas instead of being estimated from the samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, lstsq
from sklearn.linear_model import RidgeCV

from device_models.array_types import Floats
from error_models._surface import Axis, Surface
from error_models.model import Kind

_SMOOTHING = 1e-4
"""Just enough to carry a table straight across knots that no sample is near."""
_CHUNK = 1000


@dataclass(frozen=True)
class Feature:
    axis: Axis
    values: Floats
    """Shaped like the term's multiplier, or broadcasting to it."""
    knots: int
    degree: int


@dataclass(frozen=True)
class Term:
    multiplier: Floats
    """Shape (samples,), or (samples, elements) where a sample sums over elements."""
    features: tuple[Feature, ...] = ()
    ideal: float = 0.0
    """The surface's value in a perfect block. Only the departure from it is fitted."""

    def shape(self, kind: Kind) -> tuple[int, int]:
        sizes = [feature.knots if kind == "lookup" else feature.degree + 1 for feature in self.features]
        first, second, *_ = (*sizes, 1, 1)
        return first, second


def _basis(kind: Kind, feature: Feature, values: Floats) -> Floats:
    unit = (values[..., None] - feature.axis.low) / (feature.axis.high - feature.axis.low)
    if kind == "lookup":
        return np.maximum(0, 1 - np.abs(unit * (feature.knots - 1) - np.arange(feature.knots)))
    return np.polynomial.polynomial.polyvander(2 * unit[..., 0] - 1, feature.degree)


def _design(kind: Kind, term: Term) -> Floats:
    count = len(term.multiplier)
    multiplier = term.multiplier.reshape(count, -1)
    values = [np.broadcast_to(f.values, term.multiplier.shape).reshape(count, -1) for f in term.features]
    pieces = []
    for start in range(0, count, _CHUNK):
        part = slice(start, start + _CHUNK)
        one = np.ones((*multiplier[part].shape, 1))
        first, second, *_ = (
            *(_basis(kind, f, v[part]) for f, v in zip(term.features, values, strict=True)),
            one,
            one,
        )
        pieces.append(((first * multiplier[part, :, None]).swapaxes(1, 2) @ second).reshape(len(one), -1))
    return np.concatenate(pieces)


def _roughness(shape: tuple[int, int]) -> Floats:
    first, second = np.eye(shape[0]), np.eye(shape[1])
    return np.vstack([np.kron(np.diff(first, 2, axis=0), second), np.kron(first, np.diff(second, 2, axis=0))])


def _surface(kind: Kind, term: Term, departure: Floats) -> Surface:
    table = departure.reshape(term.shape(kind))
    if kind == "lookup":
        table = np.broadcast_to(table + term.ideal, np.maximum(table.shape, 2))
    else:
        table[0, 0] += term.ideal
    form = "table" if kind == "lookup" else "polynomial"
    return Surface(form=form, axes=tuple(f.axis for f in term.features), coefficients=table.tolist())  # type: ignore[arg-type]


def fit_surfaces(kind: Kind, terms: Sequence[Term], target: Floats, weights: Floats) -> list[Surface]:
    """A surface per term. ``weights`` multiply each sample's error; 0 leaves a sample out."""
    used = weights > 0
    ideal = sum(term.ideal * term.multiplier.reshape(len(target), -1).sum(axis=1) for term in terms)
    departure = ((target - ideal) * weights)[used]
    blocks = [(_design(kind, term) * weights[:, None])[used] for term in terms]
    scales = [float(np.sqrt(np.mean(np.sum(block**2, axis=0)))) or 1.0 for block in blocks]
    design = np.hstack([block / scale for block, scale in zip(blocks, scales, strict=True)])
    if kind == "lookup":
        penalty = _SMOOTHING * block_diag(*(_roughness(term.shape(kind)) for term in terms))
    else:
        # RidgeCV only chooses the penalty. Before scikit-learn 1.9 its own coefficients come from the
        # residuals divided by alpha, which magnifies their rounding errors up to 1e16 times.
        ridge = RidgeCV(alphas=np.logspace(-16, 0, 17), fit_intercept=False, gcv_mode="svd")
        penalty = np.sqrt(ridge.fit(design, departure).alpha_) * np.eye(design.shape[1])
    solution = lstsq(np.vstack([design, penalty]), np.append(departure, np.zeros(len(penalty))))[0]
    parts = np.split(solution, np.cumsum([block.shape[1] for block in blocks])[:-1])
    return [
        _surface(kind, term, part / scale) for term, part, scale in zip(terms, parts, scales, strict=True)
    ]
