"""Ring-Binary-LWE's own noise. Its law for one bit is exact, and how wrong bits cluster is sampled.

Bits have a mean, so the noise is three parts of equal variance: a random walk along the coefficients from
the key, another from the ciphertext, and white noise. A walk that strays brings many bits near their edge.
"""

import math
from functools import cache

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp, softmax
from scipy.stats import binom

from device_models.array_types import Floats, Ints
from saber_link.numerics.modular_pmf import centred, convolve, wrap_pmf
from saber_link.schemes.protocol import OwnNoise

Q = 256
_TILTS, _WALKS_A_TILT, _DRAWS_A_WALK = np.arange(8.0), 150, 6
_KINDS = (1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5.25)
"""Trials are sorted by the sigmas that their walk reaches."""


def offsets(degree: int) -> Ints:
    """The noise's mean, which sweeps the modulus as a product's terms change their sign."""
    return np.arange(degree) - degree // 2 + 2


def _phase_law(degree: int) -> Floats:
    """Coefficient k adds 2k + 2 products of two bits, subtracts the others, and adds a bit."""
    law = np.zeros(Q)
    for k, offset in enumerate(offsets(degree)):
        plus, minus = (binom.pmf(np.arange(n + 1), n, 0.25) for n in (2 * k + 2, 2 * (degree - k - 1)))
        noise = np.convolve(np.convolve(plus, minus[::-1]), np.full(2, 0.5))
        law += wrap_pmf(np.arange(len(noise)) - (len(minus) - 1) - offset + Q // 4, noise, Q)
    return law / degree


def _walks(rng: np.random.Generator, count: int, degree: int) -> Floats:
    """Random polynomials times the one whose coefficients are all 1, with a variance of 1."""
    sums = rng.standard_normal((count, degree)).cumsum(axis=1) / math.sqrt(degree)
    return 2 * sums - sums[:, -1:]


def _tilted_walks(rng: np.random.Generator, degree: int) -> tuple[Floats, Floats]:
    """Many of which stray, and the chance that each stands for."""
    tilts = np.repeat(_TILTS, _WALKS_A_TILT)[:, None]
    walks = _walks(rng, len(tilts), degree) + tilts * (1 - 2 * np.arange(degree) / degree)
    ratios = [logsumexp(np.hstack([walks, -walks]) * tilt, axis=1) - tilt**2 / 2 for tilt in _TILTS]
    return walks, softmax(-logsumexp(ratios, axis=0))


def _wrong(rng: np.random.Generator, kept: Floats, new_walks: int) -> tuple[Floats, Floats]:
    """For each kept noise, in sigmas of one part: the mean number of wrong bits, and the chance of any."""
    (rows, places), variance, shares = map(np.arange, kept.shape), 1 + new_walks, []
    margin = Q / 4 / math.sqrt(len(places) / 8)
    chances = log_ndtr((np.abs(kept) - margin) / math.sqrt(variance))
    # Given that one bit is wrong, one over the number that are is on average that chance over that mean.
    for _ in range(_DRAWS_A_WALK):
        own = (chances + rng.gumbel(size=kept.shape)).argmax(axis=1)
        noise = new_walks * _walks(rng, *kept.shape) + rng.standard_normal(kept.shape)
        beyond = -math.sqrt(variance) * ndtri_exp(chances[rows, own] - rng.exponential(size=len(kept)))
        likeness = new_walks * (1 - 2 * np.abs(places - own[:, None]) / len(places)) + (
            places == own[:, None]
        )
        noise += likeness / variance * (np.sign(kept[rows, own]) * beyond - noise[rows, own])[:, None]
        shares.append(1 / np.maximum((np.abs(kept + noise) > margin).sum(axis=1), 1))
    bits = np.exp(logsumexp(chances, axis=1))
    return bits, bits * np.mean(shares, axis=0)


@cache
def binary_noise(degree: int, resends: bool) -> tuple[OwnNoise, ...]:
    """The three parts are taken as normal, and then scaled so that a bit has its exact law."""
    rng, exact, sigma = np.random.default_rng(0), _phase_law(degree), math.sqrt(degree / 8)
    walks, chances = _tilted_walks(rng, degree)
    kept, kinds = walks * math.sqrt(2 - resends), np.digitize(np.abs(walks).max(axis=1), _KINDS)
    bits, failures = _wrong(rng, kept, int(resends))
    failures = np.minimum(failures * degree * exact[Q // 2 :].sum() / (chances @ bits), 1)
    rest = softmax(-((centred(np.arange(Q), Q) / sigma) ** 2) / 2 / (1 + resends))
    members, laws = [kinds == kind for kind in np.unique(kinds)], []
    for own in members:
        phases = np.floor(Q // 4 + sigma * np.hstack([kept[own], -kept[own]])).astype(int)
        laws.append(
            chances[own].sum() * convolve(wrap_pmf(phases.ravel(), chances[own].repeat(2 * degree), Q), rest)
        )
    scaled, masses = np.array(laws), np.sum(laws, axis=1, keepdims=True)
    for _ in range(20):  # Until each kind keeps its chance, too.
        scaled *= exact / scaled.sum(axis=0)
        scaled *= masses / scaled.sum(axis=1, keepdims=True)
    return tuple(
        OwnNoise(law, chances[own], failures[own]) for law, own in zip(scaled / masses, members, strict=True)
    )
