"""Arithmetic on the distribution of how many of a trial's attempts fail.

A trial is imagined to make all of its n attempts. An array called ``failed`` holds the probabilities that
0, 1, ... n of them fail along its last axis, and any axes before that broadcast.

Attempts are alike, so each cause of failure fails a random subset of them, and independent causes fail the
union of their subsets. No union subtracts, so rates keep their precision however small they are.
"""

import math
from functools import cache

import numpy as np
import scipy
from scipy.special import comb, ndtr, ndtri

from device_models.array_types import Floats
from saber_link.tails.precision import TINY

_LASTING_SIGMAS = np.linspace(0, 38, 1901)
"""A grid for the size of a standard normal variable, out to where its density leaves the range of floats."""


def exactly(failures: int, attempts: int) -> Floats:
    """Return the distribution for a cause that always fails just so many attempts."""
    return np.eye(attempts + 1)[failures]


def independent(probabilities: Floats, attempts: int) -> Floats:
    """Return the distribution for a cause that fails each attempt on its own, with probability p.

    It is binomial: P(k) = C(n, k) * p**k * (1 - p)**(n - k). The shape is (*probabilities.shape, n + 1).

    >>> independent(np.array(0.5), 2)
    array([0.25, 0.5 , 0.25])
    """
    failed = np.empty((attempts + 1, *probabilities.shape))
    failed[0] = 1
    for count in range(1, attempts + 1):
        failed[count] = failed[count - 1] * probabilities

    one_passes = np.maximum(1 - probabilities, 0)
    rest_pass = np.ones_like(probabilities)
    for count in range(attempts, -1, -1):
        failed[count] *= comb(attempts, count) * rest_pass
        rest_pass = rest_pass * one_passes
    return np.moveaxis(failed, 0, -1)


def partly_lasting(probability: float, lasting_fraction: float, attempts: int) -> Floats:
    """Return the distribution for an output that fails when one normal error is too large, shape (n + 1,).

    A fraction f of the error's variance is the same in every attempt. Given that this part is z of its own
    sigmas, attempts fail independently, each with probability

        Phi((|z| * sqrt(f) - limit) / sqrt(1 - f)),  where limit = -Phi^-1(probability / 2).
    """
    lasting_errors = _LASTING_SIGMAS * math.sqrt(lasting_fraction)
    redrawn_sigma = math.sqrt(max(1 - lasting_fraction, 1e-12))
    given_lasting = ndtr((lasting_errors + ndtri(probability / 2)) / redrawn_sigma)
    densities = np.exp(-(_LASTING_SIGMAS**2) / 2)
    failed = (densities / densities.sum()) @ independent(given_lasting, attempts)
    return calibrated(failed, np.ones(()), probability)


@cache
def _union_sizes(attempts: int) -> Floats:
    """Return P(k | i, j) that random subsets of i and j attempts have a union of k, indexed as [i, j, k].

    Their overlap, i + j - k, is hypergeometric.
    """
    first, second, union = np.indices((attempts + 1,) * 3)
    return scipy.stats.hypergeom.pmf(first + second - union, attempts, first, second)


def either(first: Floats, second: Floats) -> Floats:
    """Return the distribution for two independent causes: P(k) = sum of P1(i) * P2(j) * P(k | i, j)."""
    attempts = first.shape[-1] - 1
    failed = np.einsum("...i,...j,ijk->...k", first, second, _union_sizes(attempts))
    return failed / failed.sum(axis=-1, keepdims=True)


def any_of(failed: Floats, count: int) -> Floats:
    """Return the distribution for ``count`` independent causes of one kind, by repeated doubling."""
    if count == 1:
        return failed
    pairs = any_of(either(failed, failed), count // 2)
    return either(pairs, failed) if count % 2 else pairs


def scaled(failed: Floats, factor: float) -> Floats:
    """Return the distribution for a cause that is ``factor`` times as common, but at most certain."""
    some_fail = failed[..., 1:] * factor
    some_fail /= np.maximum(some_fail.sum(axis=-1, keepdims=True), 1)
    none_fails = np.maximum(1 - some_fail.sum(axis=-1, keepdims=True), 0)
    return np.concatenate([none_fails, some_fail], axis=-1)


def calibrated(failed: Floats, condition_probabilities: Floats, probability: float) -> Floats:
    """Return a distribution scaled so that, on average, it fails one attempt with this probability.

    ``failed`` has shape (conditions, n + 1), and the average is over those conditions.
    """
    mean_probability = float(np.sum(condition_probabilities * first_all_fail(failed)[..., 0]))
    return scaled(failed, probability / max(mean_probability, TINY))


def first_all_fail(failed: Floats) -> Floats:
    """Return the probability that the first attempt fails, that the first two do, and so on, shape (..., n).

    If k of n attempts fail, the first m are among them with probability C(k, m) / C(n, m).

    >>> first_all_fail(independent(np.array(0.5), 3))
    array([0.5  , 0.25 , 0.125])
    """
    attempts = failed.shape[-1] - 1
    failures = np.arange(attempts + 1)[:, None]
    first = np.arange(1, attempts + 1)
    return failed @ (comb(failures, first) / comb(attempts, first))


def first_all_fail_by_either(first: Floats, second: Floats) -> Floats:
    """Return ``first_all_fail`` for two independent causes, given it for each. All have shape (n,).

    Call those a(m) and b(m), with a(0) = b(0) = 1. Of m attempts, the first cause fails all but some given r
    with probability (-1)**r times the r-th forward difference of a at m - r. The second must fail those r,
    with probability b(r), and there are C(m, r) ways to choose them.

    >>> first_all_fail_by_either(np.array([0.5, 0.25]), np.array([0.5, 0.5]))
    array([0.75 , 0.625])
    """
    first = np.append(1, first)
    second = np.append(1, second)
    rates = []
    for attempts in range(1, len(first)):
        first_spares = []
        for spared in range(attempts + 1):
            difference = np.diff(first[attempts - spared :], spared)[0]
            first_spares.append(max((-1) ** spared * difference, 0))
        choices = comb(attempts, np.arange(attempts + 1))
        rates.append((choices * first_spares) @ second[: attempts + 1])
    return np.minimum.accumulate(np.minimum(rates, 1))
