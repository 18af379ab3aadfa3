"""How many of a trial's attempts fail, as a distribution along the last axis, from 0 to all of them.

Attempts are alike, so each cause of failure spoils a random subset of them, and independent causes spoil
the union. No union subtracts, so rates keep their precision however small they are.
"""

from functools import cache

import numpy as np
from scipy.special import comb
from scipy.stats import hypergeom

from device_models.array_types import Floats


@cache
def _unions(attempts: int) -> Floats:
    first, second, together = np.indices((attempts + 1,) * 3)
    return hypergeom.pmf(first + second - together, attempts, first, second)


def independent(chances: Floats, attempts: int) -> Floats:
    """For a cause that spoils each attempt on its own."""
    kills = np.empty((attempts + 1, *chances.shape))
    kills[0], spared, power = 1, np.maximum(1 - chances, 0), np.ones_like(chances)
    for count in range(1, attempts + 1):
        kills[count] = kills[count - 1] * chances
    for count in range(attempts, -1, -1):
        kills[count] *= comb(attempts, count) * power
        power = power * spared
    return np.moveaxis(kills, 0, -1)


def either(first: Floats, second: Floats) -> Floats:
    kills = np.einsum("...i,...j,ijk->...k", first, second, _unions(first.shape[-1] - 1))
    return kills / kills.sum(axis=-1, keepdims=True)


def any_of(kills: Floats, count: int) -> Floats:
    """For that many independent causes of one kind."""
    if count == 1:
        return kills
    half = any_of(either(kills, kills), count // 2)
    return either(half, kills) if count % 2 else half


def scaled(kills: Floats, factor: float) -> Floats:
    """For a cause that is so many times as common."""
    some = kills[..., 1:] * factor
    some /= np.maximum(some.sum(axis=-1, keepdims=True), 1)
    return np.concatenate([np.maximum(1 - some.sum(axis=-1, keepdims=True), 0), some], axis=-1)


def calibrated(kills: Floats, settings: Floats, chance: float) -> Floats:
    """So that on average over its settings it fails an attempt with this chance."""
    return scaled(kills, chance / max(float(np.sum(settings * leading(kills)[..., 0])), 1e-300))


def leading(kills: Floats) -> Floats:
    """The chance that the first attempt fails, that the first two do, and so on.

    >>> leading(independent(np.array(0.5), 3))
    array([0.5  , 0.25 , 0.125])
    """
    attempts = kills.shape[-1] - 1
    spoiled, first = np.arange(attempts + 1)[:, None], np.arange(1, attempts + 1)
    return kills @ (comb(spoiled, first) / comb(attempts, first))


def leading_of_either(first: Floats, second: Floats) -> Floats:
    """From what ``leading`` gives for two independent causes.

    >>> leading_of_either(np.array([0.5, 0.25]), np.array([0.5, 0.5]))
    array([0.75 , 0.625])
    """
    first, second, rates = np.append(1, first), np.append(1, second), []
    for attempts in range(1, len(first)):
        # The chance that the first cause spoils just some attempts, whose rest the second must spoil.
        just = [
            max((-1) ** rest * np.diff(first[attempts - rest :], rest)[0], 0) for rest in range(attempts + 1)
        ]
        rates.append(comb(attempts, np.arange(attempts + 1)) * just @ second[: attempts + 1])
    return np.minimum.accumulate(np.minimum(rates, 1))
