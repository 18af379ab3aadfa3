"""Computes Ring-Binary-LWE's own noise: exactly for one bit, and by sampling for how wrong bits cluster.

The noise is r1 e1 + r2 e2 + e3. Bits have a mean, so it is three parts of equal variance: a random walk along
the coefficients from the key, another from the ciphertext, and white noise. A walk that strays brings many
bits near their edge.

Of those parts, the persistent noise is what all of a trial's attempts share: the key's walk, and also the
ciphertext's unless a retry resends. The rest is called fresh. Both are in sigmas of one part.
"""

import math
from functools import cache

import numpy as np
import scipy
from scipy.special import log_ndtr, logsumexp, ndtri_exp, softmax

from device_models.array_types import Floats, Ints
from saber_link.numerics.modular_pmf import centred, convolve, wrap_pmf
from saber_link.schemes.protocol import OwnNoise

Q = 256
"""This is the modulus."""

_TILTS = np.arange(8.0)
"""Walks are pushed out by each of these numbers of sigmas, so that the rare ones that fail are drawn."""
_WALKS_PER_TILT = 150
_DRAWS_PER_WALK = 6
"""Each walk gets this many draws of the fresh noise."""
_KIND_EDGES = (1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5.25)
"""Trials are sorted into kinds by the sigmas that their walk reaches."""
_SCALING_ROUNDS = 20


def decoder_offsets(degree: int) -> Ints:
    """Return each coefficient's mean noise, which sweeps the modulus as a product's terms change sign."""
    return np.arange(degree) - degree // 2 + 2


@cache
def binary_noise(degree: int, resends: bool) -> tuple[OwnNoise, ...]:
    """Return the noise for each kind of trial.

    The three parts are taken as normal, and the result is scaled so that a bit has its exact distribution.
    """
    rng = np.random.default_rng(0)
    exact_phases = _exact_phase_pmf(degree)
    fresh_walks = 1 if resends else 0
    persistent_walks = 2 - fresh_walks

    # The sum of two walks is a walk of twice the variance.
    walks, walk_probabilities = _draw_tilted_walks(rng, degree)
    persistent = walks * math.sqrt(persistent_walks)

    mean_wrong_bits, failures = _failures_given(persistent, fresh_walks, rng)
    exact_bit_rate = exact_phases[Q // 2 :].sum()
    failures = failures * degree * exact_bit_rate / (walk_probabilities @ mean_wrong_bits)
    failures = np.minimum(failures, 1)

    kind_of_walk = np.digitize(np.abs(walks).max(axis=1), _KIND_EDGES)
    kinds = [kind_of_walk == kind for kind in np.unique(kind_of_walk)]
    joint_probabilities = [
        _phase_probabilities(persistent[kind], walk_probabilities[kind], fresh_walks) for kind in kinds
    ]
    phases_by_kind = _scale_to_exact(np.array(joint_probabilities), exact_phases)
    return tuple(
        OwnNoise(phases, walk_probabilities[kind], failures[kind])
        for phases, kind in zip(phases_by_kind, kinds, strict=True)
    )


def _part_sigma(degree: int) -> float:
    """Return the standard deviation of each of the noise's three parts, in steps of the phase."""
    return math.sqrt(degree / 8)


def _bit_products_pmf(count: int) -> Floats:
    """Return the distribution of a sum of ``count`` products of two random bits."""
    return scipy.stats.binom.pmf(np.arange(count + 1), count, 0.25)


def _exact_phase_pmf(degree: int) -> Floats:
    """Return the distribution of the phase of a bit that is 0, averaged over the coefficients, shape (Q,).

    Coefficient k adds 2k + 2 products of two bits, subtracts the other products, and adds one bit.
    """
    one_bit = np.full(2, 0.5)
    total = np.zeros(Q)
    for k, offset in enumerate(decoder_offsets(degree)):
        added = 2 * k + 2
        subtracted = 2 * degree - added
        difference = np.convolve(_bit_products_pmf(added), _bit_products_pmf(subtracted)[::-1])
        probabilities = np.convolve(difference, one_bit)
        noise = np.arange(len(probabilities)) - subtracted
        total += wrap_pmf(noise - offset + Q // 4, probabilities, Q)
    return total / degree


def _draw_walks(rng: np.random.Generator, count: int, degree: int) -> Floats:
    """Draw random polynomials times the one whose coefficients are all 1, shape (count, degree).

    Each coefficient has a variance of 1.
    """
    partial_sums = rng.standard_normal((count, degree)).cumsum(axis=1) / math.sqrt(degree)
    # The terms after a coefficient wrap around, and so are subtracted.
    return 2 * partial_sums - partial_sums[:, -1:]


def _walk_covariance(distance: Ints, degree: int) -> Floats:
    """Return the covariance of two coefficients of a walk that are this far apart."""
    return 1 - 2 * distance / degree


def _draw_tilted_walks(rng: np.random.Generator, degree: int) -> tuple[Floats, Floats]:
    """Draw walks of which many stray, and return them with the probability that each stands for.

    This is importance sampling. Each walk is pushed out at its first coefficient. Every coefficient and both
    signs are alike, so a walk's weight comes from the mixture of all tilts at all of them.
    """
    tilts = np.repeat(_TILTS, _WALKS_PER_TILT)[:, None]
    push = tilts * _walk_covariance(np.arange(degree), degree)
    walks = _draw_walks(rng, len(tilts), degree) + push

    both_signs = np.hstack([walks, -walks])
    log_likelihood_ratios = [logsumexp(both_signs * tilt, axis=1) - tilt**2 / 2 for tilt in _TILTS]
    return walks, softmax(-logsumexp(log_likelihood_ratios, axis=0))


def _failures_given(persistent: Floats, fresh_walks: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the mean number of wrong bits, and the probability of any, for each persistent noise.

    P(any bit is wrong) = E[wrong bits] * E[1 / wrong bits, given that a chosen bit is wrong], where the bit
    is chosen in proportion to its probability of being wrong. Only the last factor is sampled.

    Args:
        persistent: The noise that is held, shape (trials, degree).
        fresh_walks: The number of walks, 0 or 1, that are drawn anew with the white noise.
        rng: The source of those draws.
    """
    degree = persistent.shape[1]
    margin = Q / 4 / _part_sigma(degree)
    fresh_sigma = math.sqrt(1 + fresh_walks)
    log_bit_rates = log_ndtr((np.abs(persistent) - margin) / fresh_sigma)

    reciprocals = []
    for _ in range(_DRAWS_PER_WALK):
        fresh = _draw_failing_noise(persistent, log_bit_rates, fresh_walks, rng)
        wrong_bits = (np.abs(persistent + fresh) > margin).sum(axis=1)
        reciprocals.append(1 / np.maximum(wrong_bits, 1))
    mean_wrong_bits = np.exp(logsumexp(log_bit_rates, axis=1))
    return mean_wrong_bits, mean_wrong_bits * np.mean(reciprocals, axis=0)


def _draw_failing_noise(
    persistent: Floats, log_bit_rates: Floats, fresh_walks: int, rng: np.random.Generator
) -> Floats:
    """Draw each trial's fresh noise, given that it turns a chosen bit. Arrays have shape (trials, degree)."""
    trials, degree = persistent.shape
    variance = 1 + fresh_walks
    # The largest of log-probabilities plus Gumbel noise is a choice in proportion to those probabilities.
    chosen_bit = (log_bit_rates + rng.gumbel(size=persistent.shape)).argmax(axis=1)
    at_chosen = (np.arange(trials), chosen_bit)
    noise = fresh_walks * _draw_walks(rng, trials, degree) + rng.standard_normal(persistent.shape)

    # The chosen bit's noise comes from the normal's tail beyond the nearer edge.
    log_tail = log_bit_rates[at_chosen] - rng.exponential(size=trials)
    magnitude = -math.sqrt(variance) * ndtri_exp(log_tail)
    correction = np.sign(persistent[at_chosen]) * magnitude - noise[at_chosen]

    # The other bits follow it by their covariance with it. White noise adds only to its own.
    distance = np.abs(np.arange(degree) - chosen_bit[:, None])
    covariance = fresh_walks * _walk_covariance(distance, degree)
    covariance[at_chosen] += 1
    return noise + covariance / variance * correction[:, None]


def _phase_probabilities(persistent: Floats, walk_probabilities: Floats, fresh_walks: int) -> Floats:
    """Return the probability that a trial has one of these persistent noises and each phase, shape (Q,)."""
    degree = persistent.shape[1]
    sigma = _part_sigma(degree)
    both_signs = np.hstack([persistent, -persistent])
    persistent_phases = np.floor(Q // 4 + sigma * both_signs).astype(int)
    persistent_pmf = wrap_pmf(persistent_phases.ravel(), walk_probabilities.repeat(2 * degree), Q)

    sigmas = centred(np.arange(Q), Q) / sigma
    fresh_pmf = softmax(-(sigmas**2) / 2 / (1 + fresh_walks))
    return walk_probabilities.sum() * convolve(persistent_pmf, fresh_pmf)


def _scale_to_exact(joint_probabilities: Floats, exact_phases: Floats) -> Floats:
    """Return each kind's distribution of phases, scaled so that their mixture is exact, shape (kinds, Q).

    The columns and the rows of the joint probabilities are scaled in turn, until each kind keeps its own
    probability too.
    """
    kind_probabilities = joint_probabilities.sum(axis=1, keepdims=True)
    scaled = joint_probabilities.copy()
    for _ in range(_SCALING_ROUNDS):
        scaled *= exact_phases / scaled.sum(axis=0)
        scaled *= kind_probabilities / scaled.sum(axis=1, keepdims=True)
    return scaled / kind_probabilities
