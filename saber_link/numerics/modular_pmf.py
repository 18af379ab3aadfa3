"""Computes the distributions of sums of independent errors, modulo a number.

A distribution here is a probability mass function (PMF): an array of shape (modulus,) that holds the
probability of each residue. Convolutions are made term by term, because an FFT would bury every
probability below 1e-16 in its rounding error.
"""

import numpy as np

from device_models.array_types import Floats, Ints

FLOOR = 1e-150
"""Smaller probabilities are dropped, so that the product of two is never a subnormal number."""


def centred(values: Ints, modulus: int) -> Ints:
    """Return the residues that lie closest to zero. Half of an even modulus counts as positive.

    >>> centred(np.array([3, 4, 5, -9]), 8)
    array([ 3,  4, -3, -1])
    """
    below_zero = (modulus - 1) // 2
    return (values + below_zero) % modulus - below_zero


def wrap_pmf(errors: Ints, probabilities: Floats, modulus: int) -> Floats:
    """Return the PMF, shape (modulus,), of an error that takes these values with these probabilities.

    >>> wrap_pmf(np.array([-1, 0, 3]), np.array([0.25, 0.5, 0.25]), 4)
    array([0.5, 0. , 0. , 0.5])
    """
    return np.bincount(errors % modulus, weights=probabilities, minlength=modulus).astype(float)


def convolve(first: Floats, second: Floats) -> Floats:
    """Return the PMF of the sum of two independent errors, scaled to a total of 1.

    >>> convolve(np.array([0.5, 0.5, 0]), np.array([0.0, 0, 1]))
    array([0.5, 0. , 0.5])
    """
    # The plain convolution is one entry short of two periods.
    two_periods = np.append(np.convolve(first, second), 0)
    wrapped = two_periods.reshape(2, -1).sum(axis=0)
    return np.where(wrapped > FLOOR, wrapped / wrapped.sum(), 0.0)


def convolve_power(pmf: Floats, count: int) -> Floats:
    """Return the PMF of the sum of ``count`` independent errors, at least one, by repeated squaring."""
    if count == 1:
        return pmf
    sum_of_pairs = convolve_power(convolve(pmf, pmf), count // 2)
    if count % 2:
        return convolve(sum_of_pairs, pmf)
    return sum_of_pairs
