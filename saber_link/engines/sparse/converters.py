"""The ADCs of a batch of chips, in the form that the sparse engine's kernels use. All values are in codes."""

from typing import NamedTuple, Self

import numpy as np

from device_models.array_types import Floats
from saber_link.numerics.kernels import kernel

ROUNDING_MARGIN = 1e-5
"""This is added to a bound, to cover the rounding of single precision."""


@kernel
def _fill_converters(by_bit: Floats, offsets: Floats, by_converter: Floats, threshold_errors: Floats) -> None:
    """Copy weights of shape (chips, bits, converters) to ``by_converter``, and fill ``threshold_errors``.

    A threshold is the sum of some bits' weights. So its error is half the sum of all the bits' errors, give
    or take at most half the sum of their sizes.
    """
    chips, bits, converters = by_bit.shape
    for chip in range(chips):
        for converter in range(converters):
            error_sum = 0.0
            size_sum = 0.0
            for bit in range(bits):
                weight = by_bit[chip, bit, converter]
                by_converter[chip, converter, bit] = weight
                error_sum = error_sum + weight - (1 << bit)
                size_sum += abs(weight - (1 << bit))
            mean_error = error_sum / 2 - offsets[chip, converter]
            threshold_errors[chip, converter] = abs(mean_error) + size_sum / 2 + ROUNDING_MARGIN


class Converters(NamedTuple):
    """The fixed errors of each ADC of one bank."""

    weights: Floats
    """These are the bits' weights, shape (chips, converters, bits). An ideal converter has no bits."""
    offsets: Floats
    """These are what calibration has left, shape (chips, converters)."""
    threshold_errors: Floats
    """No threshold is farther than this from its place, shape (chips, converters)."""

    @classmethod
    def of(cls, weights: Floats, offsets: Floats) -> Self:
        """Return converters with these weights and offsets."""
        by_converter = np.empty(weights.shape, np.float32)
        threshold_errors = np.empty(offsets.shape, np.float32)
        _fill_converters(np.ascontiguousarray(weights.mT), offsets, by_converter, threshold_errors)
        return cls(by_converter, offsets, threshold_errors)
