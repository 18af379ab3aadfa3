"""Laws with a skew and tails of their own, as measured cells have. Each bends a standard normal."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from device_models.distributions import DISTRIBUTIONS, Distribution, Size

_NORMALS = np.linspace(-9, 9, 1441)
_MASSES = np.exp(-(_NORMALS**2) / 2) / np.exp(-(_NORMALS**2) / 2).sum()
FARTHEST = 300.0
"""Sigmas. Errors stop there, since a larger one would leave the circuits' range."""


class Family(NamedTuple):
    bend: Callable[[Floats, float, float], Floats]
    """Takes normals, a skew and a weight of the tails."""
    unbend: Callable[[Floats, float, float], Floats]
    skews: tuple[float, float]
    weights: tuple[float, float]


FAMILIES = {
    "johnson-su": Family(
        lambda z, skew, weight: np.sinh(weight * z + skew),
        lambda y, skew, weight: (np.arcsinh(y) - skew) / weight,
        (-3, 3),
        (0.1, 1.6),
    ),
    "sinh-arcsinh": Family(
        lambda z, skew, weight: np.sinh(weight * np.arcsinh(z) + skew),
        lambda y, skew, weight: np.sinh((np.arcsinh(y) - skew) / weight),
        (-1.5, 1.5),
        (0.3, 4),
    ),
}


class Shape(NamedTuple):
    """A law of mean 0 and sigma 1: one of ``DISTRIBUTIONS``, or of ``FAMILIES`` with these parameters."""

    family: str = "normal"
    skew: float = 0.0
    weight: float = 1.0
    lowest: float = -FARTHEST
    """In sigmas. It is where the cell would conduct nothing."""


@cache
def standardizing(shape: Shape) -> tuple[float, float]:
    """What to take from its bent normals, and then to divide them by."""
    values, mean, sigma = FAMILIES[shape.family].bend(_NORMALS, shape.skew, shape.weight), 0.0, np.inf
    kept = values
    for _ in range(60):  # Its limits are in sigmas, which they change.
        before, mean = sigma, float(_MASSES @ kept)
        sigma = float(np.sqrt(_MASSES @ (kept - mean) ** 2))
        kept = np.clip(values, mean + shape.lowest * sigma, mean + FARTHEST * sigma)
        if abs(sigma / before - 1) < 1e-6:
            break
    return mean, sigma


@cache
def distribution_of(shape: Shape) -> Distribution:
    if shape.family in DISTRIBUTIONS:
        return DISTRIBUTIONS[shape.family]
    (mean, sigma), bend = standardizing(shape), FAMILIES[shape.family].bend

    def from_normal(normals: Floats, sigmas: Floats) -> Floats:
        return sigmas * np.clip(
            (bend(normals, shape.skew, shape.weight) - mean) / sigma, shape.lowest, FARTHEST
        )

    def draw(rng: np.random.Generator, sigma: float, size: Size) -> Floats:
        return from_normal(rng.standard_normal(size, np.float32), np.full((), sigma, np.float32))

    return Distribution(draw, from_normal, scales=True)


@cache
def goes_negative(*errors: tuple[Shape, float]) -> bool:
    """Whether errors of these shapes and sigmas take one conductance in a million or so below zero."""
    if sum(sigma for _, sigma in errors) < 0.15:
        return False
    rng = np.random.default_rng(0)
    return bool(
        np.sum([distribution_of(shape).draw(rng, sigma, 10**6) for shape, sigma in errors], axis=0).min()
        < -1.001
    )
