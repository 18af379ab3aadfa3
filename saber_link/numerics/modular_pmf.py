"""Sums of independent errors modulo a number. An error is an array of the chance of each residue.

These convolve term by term. An FFT would bury every chance below 1e-16 in its rounding error.
"""

import numpy as np

from device_models.array_types import Floats, Ints


def centred(values: Ints, modulus: int) -> Ints:
    """
    >>> centred(np.array([3, 4, 5, -9]), 8)
    array([ 3,  4, -3, -1])
    """
    return (values + (modulus - 1) // 2) % modulus - (modulus - 1) // 2


def wrap_pmf(errors: Ints, chances: Floats, modulus: int) -> Floats:
    return np.bincount(errors % modulus, chances, modulus).astype(float)


def convolve(first: Floats, second: Floats) -> Floats:
    """
    >>> convolve(np.array([0.5, 0.5, 0]), np.array([0.0, 0, 1]))
    array([0.5, 0. , 0.5])
    """
    whole = np.append(np.convolve(first, second), 0).reshape(2, -1).sum(axis=0)
    return np.where(whole > FLOOR, whole / whole.sum(), 0.0)


def convolve_power(one: Floats, count: int) -> Floats:
    if count == 1:
        return one
    half = convolve_power(convolve(one, one), count // 2)
    return convolve(half, one) if count % 2 else half


FLOOR = 1e-150
"""Smaller chances are dropped, so that a product of two is still a normal number."""
