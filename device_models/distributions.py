"""Laws for a cell's relative conductance error.

Every law has mean 0 and standard deviation sigma, so changing the law changes only the shape.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtr, ndtri

from device_models.array_types import Floats, Ints

Size = int | tuple[int, ...]


@dataclass(frozen=True)
class Distribution:
    draw: Callable[[np.random.Generator, float, Size], Floats]
    """Independent relative errors of a given sigma."""
    from_normal: Callable[[Floats, Floats], Floats]
    """The errors at the quantiles of standard normals, given their sigmas."""
    scales: bool = False
    """Whether its errors are proportional to sigma, so that one draw serves a sweep."""
    gaussian: bool = False
    """Whether a sum of errors may be drawn as one Gaussian."""
    sum_from_normal: Callable[[Floats, int], Floats] | None = None
    """A sum of so many errors, in its sigmas, at the quantiles of standard normals. It has their signs, and
    at most 1 + 0.4 / count times their size."""

    def draw_sums(self, rng: np.random.Generator, sigma: float, counts: Ints) -> Floats:
        """For each count, the sum of that many independent errors."""
        flat = counts.ravel()
        sums = np.zeros(flat.size)
        filled = np.flatnonzero(flat)
        if filled.size:
            ends = np.cumsum(flat[filled])
            sums[filled] = np.add.reduceat(self.draw(rng, sigma, int(ends[-1])), ends - flat[filled])
        return sums.reshape(counts.shape)


def _normal(rng: np.random.Generator, sigma: float, shape: Size) -> Floats:
    errors = rng.standard_normal(shape, dtype=np.float32)
    errors *= sigma
    return errors


def _uniform(rng: np.random.Generator, sigma: float, shape: Size) -> Floats:
    errors = rng.random(shape, dtype=np.float32)
    errors -= 0.5
    errors *= math.sqrt(12) * sigma
    return errors


@cache
def _uniform_sums(count: int) -> tuple[Floats, Floats]:
    """Sizes of a normal, and of the sum with the same tail. That sum's density is a B-spline."""
    sizes = np.linspace(0, min(math.sqrt(3 * count) * (1 - 1e-9), 13), 600)
    below = BSpline.basis_element(np.arange(count + 1)).antiderivative()
    return -ndtri(np.maximum(below(count / 2 - sizes * math.sqrt(count / 12)), 1e-300)), sizes


def _uniform_sum(normals: Floats, count: int) -> Floats:
    return np.sign(normals) * np.interp(np.abs(normals), *_uniform_sums(count))


def _lognormal(rng: np.random.Generator, sigma: float, shape: Size) -> Floats:
    return _lognormal_of(_normal(rng, 1, shape), np.full((), sigma, np.float32))


def log_factors(normals: Floats, sigmas: Floats) -> Floats:
    """The logarithms of lognormal factors whose mean is 1."""
    log_variance = np.log1p(sigmas**2)
    return normals * np.sqrt(log_variance) - log_variance / 2


def _lognormal_of(normals: Floats, sigmas: Floats) -> Floats:
    return np.expm1(log_factors(normals, sigmas))


DISTRIBUTIONS = {
    "normal": Distribution(_normal, np.multiply, scales=True, gaussian=True),
    "uniform": Distribution(
        _uniform,
        lambda normals, sigmas: (ndtr(normals) - 0.5) * math.sqrt(12) * sigmas,
        scales=True,
        sum_from_normal=_uniform_sum,
    ),
    "lognormal": Distribution(_lognormal, _lognormal_of),
}
