"""Rounds the numbers that go into tables, so that they show no more digits than they can claim."""

import math

_LEAST_RATE = 2.0**-1000
"""A rate of 0 has no logarithm, so tables show this in its place."""


def significant(value: float, digits: int) -> float:
    """Return a value rounded to so many significant digits.

    >>> significant(0.0123456, 3)
    0.0123
    """
    return float(f"{value:.{digits}g}")


def log2_of(rate: float) -> float:
    """Return the base-2 logarithm of a failure rate, to four decimals."""
    logarithm = round(math.log2(max(rate, _LEAST_RATE)), 4)
    return logarithm + 0.0  # This turns -0.0 into 0.0.
