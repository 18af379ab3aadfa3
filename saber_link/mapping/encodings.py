"""How a signed value becomes a row of one-bit cells."""

from dataclasses import dataclass

import numpy as np

from device_models.array_types import Ints


@dataclass(frozen=True, eq=False)
class Encoding:
    """A value is the sum of the weights of its ON cells, less the offset."""

    weights: Ints
    """By plane."""
    codes: Ints
    """For each value from the least up, a number whose bit p is its cell in plane p."""
    offset: int = 0


def _twos_complement(bound: int) -> Encoding:
    weights = 1 << np.arange(bound.bit_length() + 1)
    weights[-1] *= -1
    return Encoding(weights, np.arange(-bound, bound + 1) % (1 << len(weights)))


def _offset(bound: int) -> Encoding:
    return Encoding(1 << np.arange((2 * bound).bit_length()), np.arange(2 * bound + 1), bound)


def _differential(bound: int) -> Encoding:
    weights, values = 1 << np.arange(bound.bit_length()), np.arange(-bound, bound + 1)
    return Encoding(np.append(weights, -weights), np.where(values < 0, -values << len(weights), values))


ENCODINGS = {"twos-complement": _twos_complement, "offset": _offset, "differential": _differential}
