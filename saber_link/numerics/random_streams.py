"""Draws random numbers that depend only on a seed and a position, with the SplitMix64 generator.

A batch of chips or trials is an array of seeds, each of which starts a stream. A value can be drawn late or
never, and is the same whatever else is in the batch. A numpy generator for each seed would cost more than a
whole trial.
"""

import math
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled
from device_models.distributions import Size
from saber_link.numerics.kernels import aligned_empty, kernel

Seeds = NDArray[np.uint64]

# These are the constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)

# These Taylor series are in the square of their variable, from the highest power. Each is good to 1e-7.
_LOG_SERIES = tuple(np.float32(2 / (2 * n + 1)) for n in reversed(range(4)))
"""This gives ln((1 + r) / (1 - r)) / r, for r within ±0.172."""
_SINE_SERIES = tuple(np.float32((-1) ** n / math.factorial(2 * n + 1)) for n in reversed(range(6)))
"""This gives sin(x) / x, and the next gives cos(x), for x within ±pi / 2."""
_COSINE_SERIES = tuple(np.float32((-1) ** n / math.factorial(2 * n)) for n in reversed(range(7)))
_MANTISSA_BITS = 23
_ROOT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)

_exact_kernel = compiled(error_model="numpy", fastmath={"contract"}, _nrt=False)
"""This decorator keeps the order of arithmetic, on which the logarithm's precision depends."""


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


@compiled(inline="always")
def _polynomial(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    """Return a polynomial's value by Horner's rule. Its coefficients start from the highest power."""
    value = np.float32(0)
    for index in range(len(coefficients)):
        value = value * x + coefficients[index]
    return value


@compiled(inline="always")
def _log(x: np.float32) -> np.float32:
    """Return a logarithm in single precision. Unlike the library's, this can be vectorized."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> np.int32(_MANTISSA_BITS)
    near_one = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    ratio = (near_one - np.float32(1)) / (near_one + np.float32(1))
    return ratio * _polynomial(_LOG_SERIES, ratio * ratio) + np.float32(exponent) * np.float32(math.log(2))


@compiled(inline="always")
def _uniform_and_half_angle(bits: np.uint64) -> tuple[np.float32, np.float32]:
    top_31_bits = np.float32(np.int32(bits >> np.uint64(33)))
    low_9_bits = np.float32(np.int32(bits & np.uint64(511)))
    fraction = (low_9_bits + np.float32(0.5)) * np.float32(2.0**-9)
    half_angle = np.float32(np.int32(bits)) * np.float32(np.pi * 2.0**-32)
    return (top_31_bits + fraction) * np.float32(2.0**-31), half_angle


@compiled(inline="always")
def _box_muller(first: Floats, second: Floats) -> None:
    """Turn uniform numbers and half angles into normals. Short loops run faster than one long one."""
    for pair in range(len(first)):
        first[pair] = np.float32(-2) * _log(first[pair])
    for pair in range(len(first)):
        radius = np.sqrt(first[pair])
        half_angle = second[pair]
        sine = half_angle * _polynomial(_SINE_SERIES, half_angle * half_angle)
        cosine = _polynomial(_COSINE_SERIES, half_angle * half_angle)
        first[pair] = radius * (cosine * cosine - sine * sine)
        second[pair] = radius * (np.float32(2) * sine * cosine)


@_exact_kernel
def fill_normals(seed: np.uint64, first: Floats, second: Floats) -> None:
    """Fill two arrays of equal length with a pair of normals from each word of a stream. See ``normals``."""
    for pair in range(len(first)):
        first[pair], second[pair] = _uniform_and_half_angle(word(seed, pair))
    _box_muller(first, second)


@_exact_kernel
def _fill_pairs_at(seeds: Seeds, positions: Ints, drawn: Floats) -> None:
    for row, seed in enumerate(seeds):
        first = drawn[0, row]
        second = drawn[1, row]
        for pair in range(len(first)):
            first[pair], second[pair] = _uniform_and_half_angle(word(seed, positions[row, pair]))
        _box_muller(first, second)


@kernel
def _fill_streams(seeds: Seeds, drawn: Floats) -> None:
    for row, seed in enumerate(seeds):
        fill_normals(seed, drawn[row, 0], drawn[row, 1])


def normals(seeds: Seeds, count: int) -> Floats:
    """Return standard normal numbers in single precision, shape (seeds, count).

    Box and Muller's method turns a uniform u and an angle into two normals: sqrt(-2 ln u) times the angle's
    cosine and its sine. Since u has 40 bits, they reach out to 7.5 sigma.
    """
    drawn = aligned_empty((len(seeds), 2, math.ceil(count / 2)), np.float32)
    _fill_streams(seeds, drawn)
    return drawn.reshape(len(seeds), -1)[:, :count]


def normals_at(seeds: Seeds, count: int, indices: Ints) -> Floats:
    """Return a few of ``normals(seeds, count)``, and draw no others. ``indices`` has a row for each seed."""
    pair_count = math.ceil(count / 2)
    is_second = indices >= pair_count
    drawn = aligned_empty((2, *indices.shape), np.float32)
    _fill_pairs_at(seeds, indices - pair_count * is_second, drawn)
    return np.where(is_second, drawn[1], drawn[0])


def generator(seed: np.uint64) -> np.random.Generator:
    """Return a numpy generator for one seed, for work that draws many numbers in a fixed order."""
    return np.random.Generator(np.random.SFC64(int(seed)))


class _StreamState(ISeedSequence):
    """Seeds a numpy generator with the words of a stream, which need none of numpy's slow mixing."""

    def __init__(self, seed: np.uint64) -> None:
        self._seeds = np.array([seed], np.uint64)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return words(self._seeds, n_words)[0].astype(dtype)


class BulkGenerator(np.random.Generator):
    """A numpy generator for whole arrays of cells, whose normals come from the much faster ``normals``."""

    def __init__(self, seed: np.uint64) -> None:
        super().__init__(np.random.SFC64(_StreamState(seed)))  # type: ignore[arg-type]

    def standard_normal(self, size: Size, dtype: Any = np.float64) -> Floats:  # type: ignore[override]
        """Return standard normal numbers in an array of this size, with single precision in any dtype."""
        count = math.prod(np.broadcast_shapes(size))
        return normals(self.bit_generator.random_raw(1), count).reshape(size).astype(dtype, copy=False)
