"""Converts the levels of one bank, and weighs the codes as its logic does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from saber_link.chip.chip import Rng, draw_adcs
from saber_link.chip.circuits import Circuits
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import fast_kernel
from saber_link.numerics.random_streams import Seeds, generator

_UNCLIPPED_CODES = (-(2.0**40), 2.0**40)
"""No level reaches these codes, which stand for the range of a converter that never clips."""


class ChipAdcs(NamedTuple):
    """One chip's converters, as ``Chip`` holds them."""

    weights: Floats
    offsets: Floats
    """These have a row for each conversion, or none if the converters are ideal."""


@fast_kernel
def _convert_ideally(levels: Floats, lowest: float, highest: float, codes: Ints) -> None:
    for n in range(len(levels)):
        codes[n] = np.floor(min(max(levels[n], lowest), highest))


@fast_kernel
def add_weighted(weights: Ints, signs: Floats, values: Ints, zero: int, totals: Floats) -> None:
    """Add to each output column's total its values less ``zero``, times their signs and their rows' weights.

    The totals are floats, which multiply faster and hold these whole numbers exactly.
    """
    for row in range(len(weights)):
        weight = float(weights[row])
        for column in range(len(totals)):
            totals[column] += weight * signs[row, column] * (float(values[row, column]) - zero)


class BankConversions:
    """Makes the conversions of one bank, on any chip."""

    def __init__(self, bank: Bank, circuits: Circuits) -> None:
        self._bank = bank
        self._circuits = circuits
        plan = bank.conversions
        self._code_range = (0.0, float(plan.top_code)) if plan.clips else _UNCLIPPED_CODES

    def draw(self, rng: Rng) -> ChipAdcs:
        """Draw and calibrate a chip's converters."""
        if self._circuits.adc is None:
            return ChipAdcs(np.empty(0), np.empty(0))
        weights, offsets = draw_adcs(self._bank, self._circuits, rng)
        return ChipAdcs(weights, offsets[self._bank.conversions.route])

    def codes(self, adcs: Sequence[ChipAdcs], values: Floats, seeds: Seeds) -> Ints:
        """Return the codes of some draws, each with its converters and a seed for their noise.

        The values are in ON-cell currents, shape (draws, conversions, output columns), and are overwritten.
        """
        plan = self._bank.conversions
        levels = values
        if plan.step > 1:
            levels /= plan.step
        levels += plan.zero_code + 0.5  # A converter rounds down, and half a code makes that the nearest.
        codes = np.empty(levels.shape, np.int64)
        model = self._circuits.adc
        if model is None:
            _convert_ideally(levels.ravel(), *self._code_range, codes.ravel())
            return codes
        for draw, (weights, offsets) in enumerate(adcs):
            codes[draw] = model.convert(generator(seeds[draw]), levels[draw] + offsets, plan.route, weights)
        return codes
