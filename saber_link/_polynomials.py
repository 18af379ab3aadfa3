"""Polynomials modulo x**n + 1, and their packing into bytes. Coefficients lie along the last axis."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_models._arrays import Ints


def pack(values: Ints, width: int) -> bytes:
    """The low ``width`` bits of each value, least significant first.

    >>> pack(np.array([1, -1]), 4)
    b'\\xf1'
    """
    words = values.astype("<u2").reshape(-1, 1).view(np.uint8)
    bits = np.unpackbits(words, axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def unpack(data: bytes, width: int) -> Ints:
    bits = np.unpackbits(np.frombuffer(data, dtype=np.uint8), bitorder="little")
    return bits.reshape(-1, width) @ (1 << np.arange(width))


@cache
def _twist(degree: int) -> NDArray[np.complexfloating[Any, Any]]:
    return np.exp(1j * np.pi * np.arange(degree) / degree)


def inner_product(left: Ints, right: Ints) -> Ints:
    """Sum over the second-last axis of the polynomial products.

    The FFT is exact after rounding while sums stay far below 2**53; two 13-bit operands reach 2**36.
    """
    twist = _twist(left.shape[-1])
    spectrum = (np.fft.fft(left * twist) * np.fft.fft(right * twist)).sum(axis=-2)
    product: Ints = np.rint((np.fft.ifft(spectrum) / twist).real).astype(np.int64)
    return product


def rotate(polynomials: Ints, power: int) -> Ints:
    """Multiply by x**power, which may be negative.

    >>> rotate(np.array([1, 2, 3]), 1)
    array([-3,  1,  2])
    """
    degree = polynomials.shape[-1]
    return np.roll(np.concatenate([polynomials, -polynomials], axis=-1), power, axis=-1)[..., :degree]
