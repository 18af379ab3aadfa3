"""The error model of a flash ADC, in which each threshold has its own error. Levels and errors are in LSB.

Comparator k, counted from 1, says that the input is above its threshold if

    input + noise > tap k of the ladder - offset k

and the code is the number of comparators that say so. The ladder's resistors and the offsets are drawn once
per converter, and the noise for each comparator on each conversion.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled
from error_models.converter import ConverterModel
from error_models.model import ModelError

_NOISE_REACH = 8.0
"""Noise overturns a margin of over this many standard deviations less than once in 1e15."""


def ladder_taps(mismatch: Floats) -> Floats:
    """Return a ladder's taps in LSB, given its resistors' relative errors, of shape (..., taps + 1)."""
    below = np.cumsum(1 + mismatch, axis=-1)
    return below[..., :-1] * (mismatch.shape[-1] / below[..., -1:])


@compiled(fastmath=True)
def _convert(levels: Floats, lines: Ints, thresholds: Floats, sigma: float, rng: np.random.Generator) -> Ints:
    """Return the codes, and draw noise only for comparators whose thresholds are close."""
    comparators, columns = thresholds.shape[1:]
    reach = _NOISE_REACH * sigma
    codes = np.zeros(levels.shape, dtype=np.int64)
    for row in range(len(levels)):
        row_thresholds = thresholds[lines[row]]
        for comparator in range(comparators):
            for column in range(columns):
                margin = levels[row, column] - row_thresholds[comparator, column]
                if abs(margin) < reach:
                    margin += sigma * rng.standard_normal()
                codes[row, column] += margin > 0
    return codes


class FlashModel(ConverterModel):
    """A fitted flash ADC. Its weights are its thresholds, offsets included, so it has no common offset."""

    architecture: Literal["flash"] = "flash"
    biases: tuple[float, ...] = Field(min_length=1)
    """All converters share this offset of each comparator, which comes mostly from its kickback."""
    offset_weights: tuple[float, ...]
    """This is a comparator's offset for one sigma of each of its mismatch parameters."""
    ladder_sigma: float = Field(ge=0)
    """This is the relative sigma of a resistor of the ladder, as it shows in the thresholds."""
    comparator_noise: float = Field(ge=0)
    """This is the sigma of the noise of a decision, with that of the ladder."""

    @property
    def top_code(self) -> int:
        return len(self.biases)

    @property
    def decisions(self) -> int:
        """The number of decisions in one conversion, each with its own noise."""
        return self.top_code

    @property
    def trim_step(self) -> float:
        """The step of each comparator's trim DAC, or 0 if it has none."""
        return 0.0

    @property
    def systematic_offset(self) -> float:
        return float(np.mean(self.biases))

    @property
    def offset_sigma(self) -> float:
        """The sigma of one comparator's offset, before any trim."""
        return float(np.linalg.norm(self.offset_weights))

    @property
    def noise_sigmas(self) -> tuple[float, ...]:
        return (self.comparator_noise,)

    @property
    def freedom(self) -> int:
        """The number of standard normals that make one converter: each resistor's, then each comparator's."""
        return 2 * self.top_code + 1

    def offsets(self, variation: Floats) -> Floats:
        """Return each comparator's offset, for standard normals of shape (..., comparators, parameters)."""
        return self.biases + variation @ np.array(self.offset_weights)

    def trims(self, offsets: Floats) -> Floats:
        """Return what calibration takes off offsets of shape (..., comparators)."""
        return np.zeros_like(offsets)

    def _offsets_left(self, normals: Floats) -> Floats:
        """Return what calibration leaves of the offsets, given a standard normal for each comparator."""
        return self.biases + self.offset_sigma * normals[..., : self.top_code]

    def mix(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return the thresholds that standard normals of shape (..., freedom) make, and offsets of 0."""
        resistors = self.top_code + 1
        taps = ladder_taps(self.ladder_sigma * normals[..., :resistors])
        return taps - self._offsets_left(normals[..., resistors:]), np.zeros(normals.shape[:-1])

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        return self.mix(rng.standard_normal((count, self.freedom)))

    def thresholds(self, weights: Floats) -> Floats:
        return np.sort(weights)

    def threshold_errors(self, weights: Floats, offsets: Floats, codes: Ints) -> tuple[Floats, Floats]:
        errors = np.sort(weights) - np.arange(1, self.top_code + 1) - offsets[:, None]
        return errors.mean(axis=0)[codes - 1], errors.var(axis=0)[codes - 1]

    def convert(self, rng: np.random.Generator, levels: Floats, lines: Ints, weights: Floats) -> Ints:
        return _convert(levels, lines, weights, self.comparator_noise, rng)

    def convert_with(self, normals: Floats, levels: Floats, weights: Floats) -> Ints:
        """Do what ``convert_plainly`` does with chosen normals, of shape (converters, 1 + decisions).

        The first of each row would be the sampling noise, which a flash converter does not have.
        """
        return (levels[:, None] + self.comparator_noise * normals[:, 1:] > weights).sum(axis=1)

    def convert_plainly(self, rng: np.random.Generator, levels: Floats, weights: Floats) -> Ints:
        return self.convert_with(rng.standard_normal((len(levels), 1 + self.decisions)), levels, weights)

    def trimmed(self, when_trimmed: "FlashModel", step: float) -> "TrimmedFlashModel":
        """Return it with each comparator's offset nulled to the nearest step, as it was in another model."""
        if len(when_trimmed.offset_weights) != len(self.offset_weights):
            raise ModelError("a circuit has other mismatch parameters at its corner than where it is trimmed")
        return TrimmedFlashModel(
            **dict(self),
            step=step,
            bias_drifts=tuple(np.subtract(self.biases, when_trimmed.biases)),
            drift_sigma=float(np.linalg.norm(np.subtract(self.offset_weights, when_trimmed.offset_weights))),
        )


class TrimmedFlashModel(FlashModel):
    """A flash ADC whose comparators each have a trim DAC. The ladder's errors stay whole."""

    step: float
    bias_drifts: tuple[float, ...]
    """Each comparator's bias has changed by this since it was trimmed."""
    drift_sigma: float
    """This is the sigma of the change that its mismatch adds."""

    @property
    def trim_step(self) -> float:
        return self.step

    @property
    def freedom(self) -> int:
        return super().freedom + (self.top_code if self.drift_sigma else 0)

    def trims(self, offsets: Floats) -> Floats:
        return np.rint(offsets / self.step) * self.step

    def _offsets_left(self, normals: Floats) -> Floats:
        offsets = super()._offsets_left(normals)
        left = offsets - self.trims(offsets) + self.bias_drifts
        if self.drift_sigma:
            left = left + self.drift_sigma * normals[..., self.top_code :]
        return left
