"""Bounds that keep divisions and logarithms finite when a probability is exactly 0 or 1."""

TINY = 1e-300
"""A floor on divisors and on arguments of logarithms, near the smallest normal float."""

ALMOST_CERTAIN = 1 - 1e-12
"""A ceiling on a probability p, so that its hazard, -ln(1 - p), is finite."""
