"""Polynomials modulo x**n + 1, and their packing into bytes. Coefficients lie along the last axis."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Ints
from device_models.compiled import compiled
from saber_link.numerics.kernels import kernel


def pack(values: Ints, width: int) -> bytes:
    """The low ``width`` bits of each value, least significant first.

    >>> pack(np.array([1, -1]), 4)
    b'\\xf1'
    """
    words = values.astype("<u2").reshape(-1, 1).view(np.uint8)
    bits = np.unpackbits(words, axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def require_length(name: str, data: bytes, length: int) -> None:
    if len(data) != length:
        raise ValueError(f"the {name} has {len(data)} bytes, but this parameter set needs {length}")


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


@kernel
def _add_four(total: Ints, shifted: Ints, a: int, b: int, c: int, d: int) -> None:
    for k in range(len(total)):
        total[k] += a * shifted[k + 3] + b * shifted[k + 2] + c * shifted[k + 1] + d * shifted[k]


@compiled()
def _wrapping_product(matrices: Ints, vectors: Ints, out: Ints) -> None:
    degree = out.shape[2]
    ring, total = np.empty(2 * degree, np.uint16), np.empty(degree, np.uint16)
    for n, row in np.ndindex(out.shape[:2]):
        total[:] = 0
        for column in range(vectors.shape[1]):
            polynomial, factors = matrices[n, row, column], vectors[n, column]
            for k in range(degree):
                ring[k], ring[degree + k] = -polynomial[k], polynomial[k]
            for i in range(0, degree, 4):  # Four terms to a pass, which halves the time.
                _add_four(
                    total, ring[degree - i - 3 :], factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
                )
        for k in range(degree):
            out[n, row, k] = total[k]


def wrapping_product(matrices: Ints, vectors: Ints) -> Ints:
    """Modulo 2**16: shape (n, rows, columns, degree) times (n, columns, degree) is (n, rows, degree)."""
    out = np.empty((*matrices.shape[:2], matrices.shape[3]), np.uint16)
    _wrapping_product(
        np.ascontiguousarray(matrices, np.uint16), np.ascontiguousarray(vectors, np.uint16), out
    )
    return out


def rotate(polynomials: Ints, powers: Ints) -> Ints:
    """Multiply each of shape (n, ..., degree) by x to its own power, which may be negative.

    >>> rotate(np.array([[1, 2, 3]]), np.array([1]))
    array([[-3,  1,  2]])
    """
    degree = polynomials.shape[-1]
    sources = (np.arange(degree) - powers.reshape(-1, *[1] * (polynomials.ndim - 1))) % (2 * degree)
    return np.take_along_axis(np.concatenate([polynomials, -polynomials], axis=-1), sources, axis=-1)
