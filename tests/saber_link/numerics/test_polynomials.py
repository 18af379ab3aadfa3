"""Polynomial arithmetic and packing against plain integer arithmetic."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from saber_link.numerics.polynomials import inner_product, pack, rotate, unpack, wrapping_product


@given(st.integers(0, 2**32), st.booleans())
def test_inner_product_equals_integer_convolution(seed, extreme):
    left, right = np.random.default_rng(seed).integers(0, 8192, (2, 4, 256))
    if extreme:
        left[:] = 8191
        right[:] = -4096
    unwrapped = np.append(sum(np.convolve(a, b) for a, b in zip(left, right, strict=True)), 0)
    expected = unwrapped[:256] - unwrapped[256:]
    assert np.array_equal(inner_product(left, right), expected)
    assert np.array_equal(wrapping_product(left[None, None], right[None])[0, 0], expected % 2**16)


@given(st.integers(0, 2**32), st.integers(1, 13), st.integers(-600, 600))
def test_packing_and_rotation_can_be_undone(seed, width, power):
    values = np.random.default_rng(seed).integers(-9000, 9000, 256)
    assert np.array_equal(unpack(pack(values, width), width), values % 2**width)
    rotated = rotate(values[None], np.array([power]))
    assert np.array_equal(rotate(rotated, np.array([-power]))[0], values)
