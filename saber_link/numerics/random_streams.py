"""Random numbers that depend only on a seed and a position, by the SplitMix64 generator.

A batch of chips or trials is an array of seeds. So a value can be drawn late or never, and is the same
whatever else is in the batch; a numpy generator for each would cost more than a whole trial.
"""

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled

Seeds = NDArray[np.uint64]
_STEP = np.uint64(0x9E3779B97F4A7C15)


@compiled(inline="always")
def word(seed: np.uint64, position: int) -> np.uint64:
    z = seed + _STEP * np.uint64(position + 1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled(inline="always")
def uniform(seed: np.uint64, position: int) -> float:
    """Above 0 and below 1."""
    return (np.int64(word(seed, position) >> np.uint64(12)) + 0.5) * 2.0**-52


@compiled()
def words(seeds: Seeds, count: int) -> Seeds:
    """Shape (seeds, count).

    >>> hex(words(np.zeros(1, np.uint64), 1)[0, 0])  # The generator's published first value.
    '0xe220a8397b1dcdaf'
    """
    drawn = np.empty((len(seeds), count), np.uint64)
    for row, seed in enumerate(seeds):
        for position in range(count):
            drawn[row, position] = word(seed, position)
    return drawn


@compiled()
def _children(seeds: Seeds, labels: Ints) -> Seeds:
    children = np.empty_like(seeds)
    for n in range(len(seeds)):
        children[n] = word(~seeds[n], labels[n])
    return children


def derive(seeds: Seeds, *labels: int | Ints) -> Seeds:
    """New, unrelated seeds. A label is one number, or one for each seed."""
    for label in labels:
        seeds = _children(seeds, np.full(seeds.shape, label, np.int64))
    return seeds


@compiled()
def _polar(seeds: Seeds, count: int) -> Floats:
    drawn = np.empty((2, len(seeds), count), np.float32)
    for row, seed in enumerate(seeds):
        for position in range(count):
            bits = word(seed, position)
            drawn[0, row, position] = (
                np.float32(np.int32(bits >> np.uint64(33))) + np.float32(0.5)
            ) * np.float32(2.0**-31)
            drawn[1, row, position] = np.float32(np.int32(bits)) * np.float32(np.pi * 2.0**-31)
    return drawn


def normals(seeds: Seeds, count: int) -> Floats:
    """Standard normals out to 6.6 sigma, shape (seeds, count), by Box and Muller's method."""
    pairs = -(-count // 2)
    radius, angle = _polar(seeds, pairs)
    np.sqrt(np.multiply(np.log(radius, out=radius), -2, out=radius), out=radius)
    drawn = np.empty((len(seeds), 2, pairs), np.float32)
    np.multiply(radius, np.cos(angle), out=drawn[:, 0])
    np.multiply(radius, np.sin(angle), out=drawn[:, 1])
    return drawn.reshape(len(seeds), -1)[:, :count]


def generator(seed: np.uint64) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(int(seed)))
