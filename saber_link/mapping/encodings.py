"""Says how a signed value is stored in a row of one-bit cells, one in each bit slice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Ints


@dataclass(frozen=True, eq=False)
class Encoding:
    """A way to store values from -bound to bound: as the sum of the ON cells' weights, less an offset."""

    weights: Ints
    """The weight of each bit slice, shape (bit slices,)."""
    codes: Ints
    """For each value from -bound up, a number whose bit s says whether its cell in bit slice s is ON."""
    offset: int = 0


def _twos_complement(bound: int) -> Encoding:
    """Store a value's bits, the top one with a negative weight."""
    bit_slices = bound.bit_length() + 1
    weights = 1 << np.arange(bit_slices)
    weights[-1] *= -1
    values = np.arange(-bound, bound + 1)
    return Encoding(weights, codes=values % (1 << bit_slices))


def _offset(bound: int) -> Encoding:
    """Store the value plus the bound, which is never negative."""
    bit_slices = (2 * bound).bit_length()
    weights = 1 << np.arange(bit_slices)
    values = np.arange(-bound, bound + 1)
    return Encoding(weights, codes=values + bound, offset=bound)


def _differential(bound: int) -> Encoding:
    """Store a value's magnitude in either a positive or a negative set of bit slices."""
    slices_per_sign = bound.bit_length()
    positive_weights = 1 << np.arange(slices_per_sign)
    values = np.arange(-bound, bound + 1)
    magnitudes = np.abs(values)
    codes = np.where(values < 0, magnitudes << slices_per_sign, magnitudes)
    return Encoding(np.append(positive_weights, -positive_weights), codes)


ENCODINGS: dict[str, Callable[[int], Encoding]] = {
    "twos-complement": _twos_complement,
    "offset": _offset,
    "differential": _differential,
}
"""Each takes the largest magnitude that must be stored."""
