"""Multiplies polynomials modulo x**n + 1, and packs them into bytes.

Coefficients lie along an array's last axis, the constant term first, and ``degree`` is their number, n.
Since x**n = -1, a term that wraps around changes its sign.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Ints
from device_models.compiled import compiled
from saber_link.numerics.kernels import kernel


def pack(values: Ints, width: int) -> bytes:
    """Return the low ``width`` bits of each value, at most 16, as bytes with the least significant first.

    >>> pack(np.array([1, -1]), 4)
    b'\\xf1'
    """
    byte_pairs = values.astype("<u2").reshape(-1, 1).view(np.uint8)
    bits = np.unpackbits(byte_pairs, axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def unpack(data: bytes, width: int) -> Ints:
    """Return the unsigned values of ``width`` bits that `pack` turned into these bytes, as a flat array."""
    bits = np.unpackbits(np.frombuffer(data, dtype=np.uint8), bitorder="little")
    return bits.reshape(-1, width) @ (1 << np.arange(width))


@cache
def _twist(degree: int) -> NDArray[np.complexfloating[Any, Any]]:
    """Return the factors exp(i pi k / n) that turn a product modulo x**n + 1 into a cyclic convolution."""
    return np.exp(1j * np.pi * np.arange(degree) / degree)


def inner_product(left: Ints, right: Ints) -> Ints:
    """Return the exact inner product of two vectors of polynomials, with no modulus on the coefficients.

    The FFT is exact after rounding while sums stay far below 2**53. Two 13-bit operands reach 2**36.

    Args:
        left, right: The vectors, shape (..., rank, degree). The leading axes broadcast.

    Returns:
        The sum of the ``rank`` products, shape (..., degree).
    """
    twist = _twist(left.shape[-1])
    spectra = np.fft.fft(left * twist) * np.fft.fft(right * twist)
    product = np.fft.ifft(spectra.sum(axis=-2)) / twist
    return np.rint(product.real).astype(np.int64)


@kernel
def _add_four_terms(total: Ints, shifted: Ints, a: int, b: int, c: int, d: int) -> None:
    """Add (a + b x + c x**2 + d x**3) times the polynomial that starts at ``shifted[3]`` to ``total``."""
    for k in range(len(total)):
        total[k] += a * shifted[k + 3] + b * shifted[k + 2] + c * shifted[k + 1] + d * shifted[k]


@compiled()
def _multiply_schoolbook(matrices: Ints, vectors: Ints, out: Ints) -> None:
    """Write the products that `wrapping_product` returns into ``out``."""
    degree = out.shape[2]
    # This holds -p and then p, so that the coefficients of p times x**i start at index degree - i.
    extended = np.empty(2 * degree, np.uint16)
    total = np.empty(degree, np.uint16)
    for item, row in np.ndindex(out.shape[:2]):
        total[:] = 0
        for column in range(vectors.shape[1]):
            polynomial = matrices[item, row, column]
            factors = vectors[item, column]
            for k in range(degree):
                coefficient = polynomial[k]
                extended[k] = -coefficient
                extended[degree + k] = coefficient
            # Taking four terms in a pass halves the time.
            for i in range(0, degree, 4):
                shifted = extended[degree - i - 3 :]
                _add_four_terms(total, shifted, factors[i], factors[i + 1], factors[i + 2], factors[i + 3])
        for k in range(degree):
            out[item, row, k] = total[k]


def wrapping_product(matrices: Ints, vectors: Ints) -> Ints:
    """Return a batch of matrix-vector products of polynomials, with coefficients modulo 2**16.

    Args:
        matrices: Shape (batch, rows, columns, degree). The degree must be a multiple of 4.
        vectors: Shape (batch, columns, degree).

    Returns:
        Unsigned 16-bit coefficients, shape (batch, rows, degree).
    """
    batch, rows, _, degree = matrices.shape
    matrices = np.ascontiguousarray(matrices, np.uint16)
    vectors = np.ascontiguousarray(vectors, np.uint16)
    products = np.empty((batch, rows, degree), np.uint16)
    _multiply_schoolbook(matrices, vectors, products)
    return products


def rotate(polynomials: Ints, powers: Ints) -> Ints:
    """Return each item of a batch times x to its own power, which may be negative.

    The polynomials have shape (batch, ..., degree), and the powers (batch,).

    >>> rotate(np.array([[1, 2, 3]]), np.array([1]))
    array([[-3,  1,  2]])
    """
    degree = polynomials.shape[-1]
    shifts = np.expand_dims(powers, tuple(range(1, polynomials.ndim)))
    # With their signs, the coefficients repeat after two turns.
    two_turns = np.concatenate([polynomials, -polynomials], axis=-1)
    sources = (np.arange(degree) - shifts) % (2 * degree)
    return np.take_along_axis(two_turns, sources, axis=-1)
