"""Computes SABER's own noise: what its roundings add to a decryption's phase in exact arithmetic."""

import math
from functools import cache

import numpy as np

from saber_link.numerics.modular_pmf import convolve, convolve_power, wrap_pmf
from saber_link.schemes.primitives import centred_binomial
from saber_link.schemes.protocol import OwnNoise


@cache
def rounding_noise(degree: int, rank: int, mu: int, q: int, p: int, t: int) -> OwnNoise:
    """Return the noise of one parameter set, whose arguments have the specification's names.

    The sender and the receiver each add their secret times the other's errors of rounding from q to p. The
    phase gets the difference of those two sums, which agree modulo q / p, and the error of rounding c to t.
    """
    terms = rank * degree
    step = q // p
    secrets, secret_probabilities = centred_binomial(mu // 2)
    rounding_errors = np.arange(-step // 2, step // 2)

    # These are in units of 1 / q.
    term_values = np.outer(secrets, rounding_errors).ravel()
    term_probabilities = np.repeat(secret_probabilities / step, step)
    one_side = convolve_power(wrap_pmf(term_values, term_probabilities, q), terms)

    # Two sums with the same residue differ by whole steps, so from here on the unit is 1 / p.
    differences = []
    for given_residue in one_side.reshape(p, step).T:
        negated = np.roll(given_residue[::-1], 1)
        differences.append(convolve(given_residue, negated))
    difference = np.sum(differences, axis=0)

    # The rounding of c is uniform over its step, and the constant h2 centres it on p / 4.
    c_step = p // t
    c_rounding = np.roll(np.arange(p) < c_step, p // 4 - c_step // 2) / c_step
    phases = convolve(difference / difference.sum(), c_rounding)

    # Half of the variance goes with the squares of the key's secret, and half with those of its rounding
    # errors. A sum of squares has a relative variance of (kurtosis - 1) / terms.
    secret_kurtosis = secret_probabilities @ secrets**4 / (secret_probabilities @ secrets**2) ** 2
    error_kurtosis = np.mean(rounding_errors**4) / np.mean(rounding_errors**2) ** 2
    key_spread = math.sqrt((secret_kurtosis + error_kurtosis - 2) / terms) / 2
    return OwnNoise.of_independent_bits(phases, degree, key_spread)
