"""Draws random numbers that depend only on a seed and a position, with the SplitMix64 generator.

A batch of chips or trials is an array of seeds, each of which starts a stream. A value can be drawn late or
never, and is the same whatever else is in the batch. A numpy generator for each seed would cost more than a
whole trial.
"""

import math

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled

Seeds = NDArray[np.uint64]

# These are the constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@compiled(inline="always")
def word(seed: np.uint64, position: int) -> np.uint64:
    """Return the 64 random bits at one position of a seed's stream."""
    state = seed + _INCREMENT * np.uint64(position + 1)
    state = (state ^ (state >> np.uint64(30))) * _FIRST_MULTIPLIER
    state = (state ^ (state >> np.uint64(27))) * _SECOND_MULTIPLIER
    return state ^ (state >> np.uint64(31))


@compiled(inline="always")
def uniform(seed: np.uint64, position: int) -> float:
    """Return the word at one position of a seed's stream as a uniform number above 0 and below 1."""
    top_52_bits = np.int64(word(seed, position) >> np.uint64(12))
    return (top_52_bits + 0.5) * 2.0**-52


@compiled()
def words(seeds: Seeds, count: int) -> Seeds:
    """Return the first ``count`` words of each seed's stream, shape (seeds, count).

    >>> hex(words(np.zeros(1, np.uint64), 1)[0, 0])  # The generator's published first value.
    '0xe220a8397b1dcdaf'
    """
    drawn = np.empty((len(seeds), count), np.uint64)
    for row, seed in enumerate(seeds):
        for position in range(count):
            drawn[row, position] = word(seed, position)
    return drawn


@compiled()
def _child_seeds(seeds: Seeds, labels: Ints) -> Seeds:
    """Return one new seed for each. It comes from the complement's stream, so it repeats no parent's word."""
    children = np.empty_like(seeds)
    for index in range(len(seeds)):
        children[index] = word(~seeds[index], labels[index])
    return children


def derive(seeds: Seeds, *labels: int | Ints) -> Seeds:
    """Return new, unrelated seeds that these labels name. A label is one number, or one for each seed."""
    for label in labels:
        seeds = _child_seeds(seeds, np.full(seeds.shape, label, np.int64))
    return seeds


@compiled()
def _uniforms_and_angles(seeds: Seeds, count: int) -> Floats:
    """Split each word into a uniform number in (0, 1] and an angle within ±pi, shape (2, seeds, count)."""
    drawn = np.empty((2, len(seeds), count), np.float32)
    for row, seed in enumerate(seeds):
        for position in range(count):
            bits = word(seed, position)
            top_31_bits = np.float32(np.int32(bits >> np.uint64(33)))
            signed_low_32_bits = np.float32(np.int32(bits))
            drawn[0, row, position] = (top_31_bits + np.float32(0.5)) * np.float32(2.0**-31)
            drawn[1, row, position] = signed_low_32_bits * np.float32(np.pi * 2.0**-31)
    return drawn


def normals(seeds: Seeds, count: int) -> Floats:
    """Return standard normal numbers in single precision, shape (seeds, count).

    Box and Muller's method turns a uniform u and an angle into two normals: sqrt(-2 ln u) times the angle's
    cosine and its sine. Since u has 31 bits, they reach out to 6.6 sigma.
    """
    pairs = math.ceil(count / 2)
    uniforms, angles = _uniforms_and_angles(seeds, pairs)

    # The arrays are large, so each step works in place.
    radii = np.log(uniforms, out=uniforms)
    radii *= -2
    np.sqrt(radii, out=radii)

    drawn = np.empty((len(seeds), 2, pairs), np.float32)
    np.multiply(radii, np.cos(angles), out=drawn[:, 0])
    np.multiply(radii, np.sin(angles), out=drawn[:, 1])
    return drawn.reshape(len(seeds), -1)[:, :count]


def generator(seed: np.uint64) -> np.random.Generator:
    """Return a numpy generator for one seed, for work that draws many numbers in a fixed order."""
    return np.random.Generator(np.random.SFC64(int(seed)))
