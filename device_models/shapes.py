"""The shape of a distribution of errors, which may have a skew and heavy tails, as measured cells do.

A ``Shape`` is a plain value that can be stored in a file, and ``distribution_of`` makes it a distribution to
draw from. It names either one of ``DISTRIBUTIONS``, which have no parameters, or one of ``FAMILIES``, whose
members transform a standard normal by a skew and a tail weight. ``import-cells`` tries every family that is
listed here.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from device_models.distributions import DISTRIBUTIONS, Distribution

MAX_SIGMAS = 300.0
"""Errors are clipped at this many sigmas, since a larger one would leave the circuits' range."""

# A standard normal on a grid, with the probability of each point, over which moments are summed.
_NORMALS = np.linspace(-9, 9, 1441)
_DENSITIES = np.exp(-(_NORMALS**2) / 2)
_PROBABILITIES = _DENSITIES / _DENSITIES.sum()

_MAX_ITERATIONS = 60
_SIGMA_TOLERANCE = 1e-6
"""A clipped distribution's moments have converged once its sigma changes by less than this share."""

_SAFE_NORMAL = -6.0
"""Errors that leave a conductance positive even when all lie at this normal's quantile need no draws."""
_NEGATIVE_CHECK_DRAWS = 10**6
_NEGATIVE_ERROR = -1.001
"""An error of -1 leaves no conductance. The margin lets a shape that is clipped just there pass."""


class Family(NamedTuple):
    """A family of distributions, each a rising transform of a standard normal."""

    transform: Callable[[Floats, float, float], Floats]
    """``transform(normals, skew, weight)`` returns values that do not yet have mean 0 and sigma 1."""
    inverse: Callable[[Floats, float, float], Floats]
    """``inverse(values, skew, weight)`` returns the normals that give these values."""
    skew_range: tuple[float, float]
    weight_range: tuple[float, float]


FAMILIES = {
    "johnson-su": Family(
        transform=lambda normals, skew, weight: np.sinh(weight * normals + skew),
        inverse=lambda values, skew, weight: (np.arcsinh(values) - skew) / weight,
        skew_range=(-3, 3),
        weight_range=(0.1, 1.6),
    ),
    "sinh-arcsinh": Family(
        transform=lambda normals, skew, weight: np.sinh(weight * np.arcsinh(normals) + skew),
        inverse=lambda values, skew, weight: np.sinh((np.arcsinh(values) - skew) / weight),
        skew_range=(-1.5, 1.5),
        weight_range=(0.3, 4),
    ),
}


class Shape(NamedTuple):
    """A distribution of mean 0 and sigma 1."""

    family: str = "normal"
    """This is a key of ``FAMILIES``, or one of ``DISTRIBUTIONS``, which ignores the other fields."""
    skew: float = 0.0
    weight: float = 1.0
    """A larger weight makes the tails heavier."""
    lowest: float = -MAX_SIGMAS
    """Errors are clipped below this many sigmas, where the cell would conduct nothing."""


@cache
def unscaled_moments(shape: Shape) -> tuple[float, float]:
    """Return the mean and sigma of a family's transformed normals, once they are clipped.

    The clipping limits are given in sigmas, and clipping changes the sigma. So the two are iterated.
    """
    values = FAMILIES[shape.family].transform(_NORMALS, shape.skew, shape.weight)
    clipped = values
    sigma = np.inf
    for _ in range(_MAX_ITERATIONS):
        previous_sigma = sigma
        mean = float(_PROBABILITIES @ clipped)
        sigma = float(np.sqrt(_PROBABILITIES @ (clipped - mean) ** 2))
        clipped = np.clip(values, mean + shape.lowest * sigma, mean + MAX_SIGMAS * sigma)
        if abs(sigma / previous_sigma - 1) < _SIGMA_TOLERANCE:
            break
    return mean, sigma


@cache
def distribution_of(shape: Shape) -> Distribution:
    """Return the distribution that has this shape."""
    if shape.family in DISTRIBUTIONS:
        return DISTRIBUTIONS[shape.family]
    unscaled_mean, unscaled_sigma = unscaled_moments(shape)
    transform = FAMILIES[shape.family].transform

    def from_normal(normals: Floats, sigmas: Floats) -> Floats:
        standardized = (transform(normals, shape.skew, shape.weight) - unscaled_mean) / unscaled_sigma
        return sigmas * np.clip(standardized, shape.lowest, MAX_SIGMAS)

    return Distribution.from_quantiles(from_normal, scales=True)


@cache
def goes_negative(*errors: tuple[Shape, float]) -> bool:
    """Return whether some errors together take about one conductance in a million below zero, or more.

    Args:
        errors: The shape and the relative sigma of each independent error of a cell.
    """
    far_normal = np.array([_SAFE_NORMAL])
    far_errors = [distribution_of(shape).from_normal(far_normal, np.array(sigma)) for shape, sigma in errors]
    if np.sum(far_errors) > _NEGATIVE_ERROR:
        return False
    rng = np.random.default_rng(0)
    draws = [distribution_of(shape).draw(rng, sigma, _NEGATIVE_CHECK_DRAWS) for shape, sigma in errors]
    return bool(np.sum(draws, axis=0).min() < _NEGATIVE_ERROR)
