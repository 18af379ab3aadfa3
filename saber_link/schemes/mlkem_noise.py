"""Computes ML-KEM's own noise: what its errors and compression add to a phase in exact arithmetic."""

import math
from functools import cache

import numpy as np

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import centred, convolve, convolve_power, wrap_pmf
from saber_link.schemes.mlkem_auxiliary import ETA_2, HALF_Q, N, Q, compress, decompress
from saber_link.schemes.primitives import centred_binomial
from saber_link.schemes.protocol import OwnNoise

_RESIDUES = np.arange(Q)
_SIGNED_RESIDUES = centred(_RESIDUES, Q)


def _binomial_pmf(eta: int) -> Floats:
    """Return the centred binomial distribution modulo Q."""
    values, probabilities = centred_binomial(eta)
    return wrap_pmf(values, probabilities, Q)


def _compression_error_pmf(width: int) -> Floats:
    """Return the distribution of the error of compressing a uniform value to ``width`` bits and back."""
    restored = decompress(compress(_RESIDUES, width), width)
    return wrap_pmf(restored - _RESIDUES, np.full(Q, 1 / Q), Q)


def _times_secret(error_pmf: Floats, eta: int) -> Floats:
    """Return the distribution of an error times an independent coefficient of a secret."""
    secrets, secret_probabilities = centred_binomial(eta)
    products = np.outer(secrets, _SIGNED_RESIDUES)
    probabilities = np.outer(secret_probabilities, error_pmf)
    return wrap_pmf(products.ravel(), probabilities.ravel(), Q)


@cache
def decryption_noise(rank: int, eta: int, u_bits: int, v_bits: int) -> OwnNoise:
    """Return the noise of the parameter set with this k, eta_1, d_u and d_v.

    The noise is e * y - s * (e1 + u's compression error) + e2 + v's compression error. All of these are taken
    to be independent.
    """
    terms = rank * N
    key_error = _binomial_pmf(eta)
    u_error = convolve(_binomial_pmf(ETA_2), _compression_error_pmf(u_bits))
    v_error = convolve(_binomial_pmf(ETA_2), _compression_error_pmf(v_bits))

    one_term = convolve(_times_secret(key_error, eta), _times_secret(u_error, eta))
    noise = convolve(convolve_power(one_term, terms), v_error)
    phases = np.roll(noise, Q // 4)
    # Q is odd, so a bit that is 1 has one right phase fewer. Half of the last one therefore counts as wrong.
    phases[HALF_Q - 1] /= 2
    phases[HALF_Q] += phases[HALF_Q - 1]

    # A key's two shares of the variance go with the squares of its e and of its s. A sum of squares has a
    # relative variance of (kurtosis - 1) / terms.
    variances = np.array([key_error @ _SIGNED_RESIDUES**2, u_error @ _SIGNED_RESIDUES**2])
    kurtosis = 3 - 1 / eta
    key_spread = math.sqrt((kurtosis - 1) / terms) * np.linalg.norm(variances) / variances.sum()
    return OwnNoise.of_independent_bits(phases, N, float(key_spread))
