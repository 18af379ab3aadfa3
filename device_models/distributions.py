"""The distributions of a cell's relative conductance error, which ``cell.distribution`` chooses from.

Every distribution has mean 0 and standard deviation sigma, so changing it changes only the shape.

To add a distribution, this file is the only code to change:

1. Write a function like ``_lognormal_from_normal``, which turns standard normals into errors at the same
   quantiles. It must rise with the normal, and stay finite out to 30 sigmas either way. The normals may
   be float32, so take far tails from ``log_ndtr``.
2. List it in ``DISTRIBUTIONS``, as ``"name": Distribution.from_quantiles(your_function)``. Add
   ``scales=True`` if its errors are proportional to sigma.

Campaigns then accept the name, and the engines, benches, tails and exports all use it. To test it, give its
SciPy equivalent in ``EXPECTED`` in ``tests/device_models/test_variation.py``. To tell users of it, name it in
the description of ``cell.distribution`` in the campaign's schema, run ``make docs``, and see the limits in
``docs/method.md``.

A family whose skew and tails are fitted to measurements belongs in ``device_models.shapes`` instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from device_models.array_types import Floats, Ints

Size = int | tuple[int, ...]
"""The length or the shape of an array to draw."""

_UNIFORM_WIDTH = math.sqrt(12)
"""A uniform distribution is this many of its sigmas wide."""


@dataclass(frozen=True)
class Distribution:
    """A distribution of relative errors with mean 0, for any sigma.

    The last two fields only allow faster engines. Their defaults are always safe.
    """

    draw: Callable[[np.random.Generator, float, Size], Floats]
    """``draw(rng, sigma, size)`` returns independent errors, in float32 for speed."""
    from_normal: Callable[[Floats, Floats], Floats]
    """``from_normal(normals, sigmas)`` returns the errors at the quantiles of these standard normals."""
    scales: bool = False
    """This says that the errors are proportional to sigma, so that one draw serves a sweep."""
    gaussian: bool = False
    """This says that a sum of errors may be drawn as one Gaussian."""

    @classmethod
    def from_quantiles(cls, from_normal: Callable[[Floats, Floats], Floats], scales: bool = False) -> Self:
        """Return the distribution that is drawn by passing standard normals through ``from_normal``."""

        def draw(rng: np.random.Generator, sigma: float, size: Size) -> Floats:
            normals = rng.standard_normal(size, np.float32)
            return from_normal(normals, np.full((), sigma, np.float32))

        return cls(draw, from_normal, scales=scales)

    def draw_sums(self, rng: np.random.Generator, sigma: float, counts: Ints) -> Floats:
        """Return, for each count, the sum of that many independent errors."""
        flat_counts = counts.ravel()
        sums = np.zeros(flat_counts.size)
        nonzero = np.flatnonzero(flat_counts)
        if nonzero.size:
            ends = np.cumsum(flat_counts[nonzero])
            starts = ends - flat_counts[nonzero]
            errors = self.draw(rng, sigma, int(ends[-1]))
            sums[nonzero] = np.add.reduceat(errors, starts)
        return sums.reshape(counts.shape)


def _draw_normal(rng: np.random.Generator, sigma: float, size: Size) -> Floats:
    errors = rng.standard_normal(size, dtype=np.float32)
    errors *= sigma
    return errors


def _draw_uniform(rng: np.random.Generator, sigma: float, size: Size) -> Floats:
    errors = rng.random(size, dtype=np.float32)
    errors -= 0.5
    errors *= _UNIFORM_WIDTH * sigma
    return errors


def _uniform_from_normal(normals: Floats, sigmas: Floats) -> Floats:
    return (ndtr(normals) - 0.5) * _UNIFORM_WIDTH * sigmas


def log_factors(normals: Floats, sigmas: Floats) -> Floats:
    """Return the logarithms of lognormal factors with mean 1 and these sigmas, at the normals' quantiles.

    The logarithm is normal, with variance ``v = ln(1 + sigma**2)`` and mean ``-v / 2``.
    """
    log_variance = np.log1p(sigmas**2)
    logarithms = normals * np.sqrt(log_variance)
    logarithms -= log_variance / 2
    return logarithms


def _lognormal_from_normal(normals: Floats, sigmas: Floats) -> Floats:
    return np.expm1(log_factors(normals, sigmas))


DISTRIBUTIONS = {
    "normal": Distribution(draw=_draw_normal, from_normal=np.multiply, scales=True, gaussian=True),
    "uniform": Distribution(
        draw=_draw_uniform,
        from_normal=_uniform_from_normal,
        scales=True,
    ),
    "lognormal": Distribution.from_quantiles(_lognormal_from_normal),
}
"""These are the values of ``cell.distribution``."""
