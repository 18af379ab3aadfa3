"""Says what chips, engines, tails, exports and data sheets need from the model of any converter.

Levels and errors are in LSB at the converter's input, and an ideal converter's code k starts at the level k.
One converter is its *weights*, which place its thresholds, and an offset that adds to its input. What the
weights mean is up to the model: those of the SAR in ``adc.py`` are the weights of its bits, and those
of the flash converter in ``flash.py`` are its thresholds.
"""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from device_models.array_types import Floats, Ints
from error_models.model import BlockModel


class ConverterModel(BlockModel):
    """A fitted converter of any architecture."""

    block: Literal["adc"] = "adc"
    bits: int = Field(gt=0)

    @property
    def top_code(self) -> int:
        """Its highest code."""
        return (1 << self.bits) - 1

    @property
    @abstractmethod
    def systematic_offset(self) -> float:
        """The offset that all converters share."""

    @property
    @abstractmethod
    def offset_sigma(self) -> float:
        """The sigma of the offset between converters."""

    @property
    @abstractmethod
    def noise_sigmas(self) -> tuple[float, ...]:
        """The sigma of each of its independent sources of noise."""

    @property
    def noise_variance(self) -> float:
        """The variance of all the noise of one conversion, in LSB squared."""
        return sum(sigma**2 for sigma in self.noise_sigmas)

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Return the weights, shape (count, weights), and the offsets, shape (count,), of new converters."""

    @abstractmethod
    def thresholds(self, weights: Floats) -> Floats:
        """Return the levels at which one converter's codes from 1 up start, without its offset."""

    @abstractmethod
    def threshold_errors(self, weights: Floats, offsets: Floats, codes: Ints) -> tuple[Floats, Floats]:
        """Return the mean and the variance, over some converters, of the error of each code's threshold.

        Args:
            weights: The converters' weights, of shape (converters, weights).
            offsets: What calibration has left of their offsets, of shape (converters,).
            codes: Codes from 1 up, in any shape, which both results have too.
        """

    @abstractmethod
    def convert(self, rng: np.random.Generator, levels: Floats, lines: Ints, weights: Floats) -> Ints:
        """Return the codes of some levels, with fresh noise on each conversion.

        Args:
            rng: The random stream.
            levels: Inputs with their converters' offsets added, of shape (rows, output columns).
            lines: For each row of levels, the index of its converters in ``weights``.
            weights: The converters' weights, of shape (sets of converters, weights, output columns).
        """

    @abstractmethod
    def convert_plainly(self, rng: np.random.Generator, levels: Floats, weights: Floats) -> Ints:
        """Do what ``convert`` does with no shortcut, for the cell-by-cell engine that checks the others.

        Each level goes to a converter of its own. ``levels`` has shape (converters,), and ``weights`` has
        shape (converters, weights).
        """
