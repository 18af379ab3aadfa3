"""The error model of a SAR ADC: its bit weights, offset and noise. Levels and errors are in LSB.

From the highest bit down, the converter keeps a bit if

    input + offset + sampling noise + comparator noise > the weights of that bit and of the bits kept so far

Weights and offset are drawn once per converter, sampling noise on each conversion, and comparator noise
on each decision.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled
from error_models._surface import Surface
from error_models.converter import ConverterModel

_NOISE_REACH = 8.0
"""Noise overturns a margin of over this many standard deviations less than once in 1e15."""


@dataclass(frozen=True)
class AdcSigmas:
    """The standard deviations that a converter is given, as opposed to those that are fitted."""

    mismatch: float
    """This is the relative sigma of a unit capacitor."""
    comparator_noise: float
    """This is in LSB at the comparator."""
    sampling_noise: float
    """This is the kT/C noise, in LSB at the input."""


def _unit_counts(bits: int, like: Floats) -> Floats:
    """Return the unit capacitors of each bit, and last the one that completes the power of two."""
    return np.append(2.0 ** np.arange(bits), 1).astype(like.dtype)


def capacitor_weights(mismatch: Floats) -> Floats:
    """Return each bit's weight in LSB, which is its capacitor's share of the whole DAC times ``2**bits``.

    Args:
        mismatch: The capacitors' relative errors, of shape (..., bits + 1). The result has (..., bits).
    """
    bits = mismatch.shape[-1] - 1
    capacitors = _unit_counts(bits, mismatch) * (1 + mismatch)
    return capacitors[..., :bits] * (2**bits / capacitors.sum(axis=-1, keepdims=True))


def sar_thresholds(weights: Floats) -> Floats:
    """Return the levels at which the codes from 1 up start, for bit weights with the lowest bit first."""
    codes = np.arange(1, 2 ** len(weights))
    set_bits = (codes[:, None] >> np.arange(len(weights))) & 1
    dac_levels = set_bits @ weights
    # A higher bit is decided first and can hide a code, so no code starts above a higher one.
    return np.minimum.accumulate(dac_levels[::-1])[::-1]


def decide(levels: Floats, weights: Floats, noise: Floats) -> Ints:
    """Return the codes that successive approximation gives.

    Args:
        levels: The inputs in LSB, in any shape.
        weights: The bits' weights in LSB, of shape (..., bits), with the lowest bit first.
        noise: What is added to the input at each bit's decision, of shape (..., bits).
    """
    residue = levels.astype(float)
    codes = np.zeros(levels.shape, dtype=np.int64)
    for bit in reversed(range(weights.shape[-1])):
        keep = residue - weights[..., bit] + noise[..., bit] > 0
        residue -= np.where(keep, weights[..., bit], 0)
        codes += np.where(keep, 1 << bit, 0)
    return codes


@compiled(fastmath=True)
def _convert(
    levels: Floats,
    weight_index: Ints,
    weights: Floats,
    sampling_sigma: float,
    comparator_sigma: float,
    rng: np.random.Generator,
) -> Ints:
    """Do what ``decide`` does, but draw noise only for conversions that pass close to a threshold."""
    bits, columns = weights.shape[1:]
    reach = _NOISE_REACH * np.hypot(sampling_sigma, comparator_sigma)
    codes = np.zeros(levels.shape, dtype=np.int64)
    residue = np.empty(columns)
    margin = np.empty(columns)
    for row in range(len(levels)):
        row_weights = weights[weight_index[row]]
        row_codes = codes[row]

        # Convert the whole row without noise, and note how close each conversion comes to a threshold.
        for column in range(columns):
            residue[column] = levels[row, column]
            margin[column] = reach
        for bit in range(bits - 1, -1, -1):
            for column in range(columns):
                trial = residue[column] - row_weights[bit, column]
                margin[column] = min(margin[column], abs(trial))
                row_codes[column] = 2 * row_codes[column] + (trial > 0)
                residue[column] = trial if trial > 0 else residue[column]

        # Convert the close ones again, with noise.
        for column in range(columns):
            if margin[column] < reach:
                noisy_residue = levels[row, column] + sampling_sigma * rng.standard_normal()
                row_codes[column] = 0
                for bit in range(bits - 1, -1, -1):
                    trial = noisy_residue - row_weights[bit, column]
                    is_close = abs(trial) < _NOISE_REACH * comparator_sigma
                    noise = comparator_sigma * rng.standard_normal() if is_close else 0.0
                    keep = trial + noise > 0
                    row_codes[column] = 2 * row_codes[column] + keep
                    noisy_residue = trial if keep else noisy_residue
    return codes


class AdcModel(ConverterModel):
    """A fitted SAR ADC. What is stored "at the comparator" is divided by ``input_gain`` before use."""

    sigmas: AdcSigmas
    input_gain: float = Field(gt=0)
    """This share of the input reaches the comparator past the top plate's parasitic."""
    bias: float
    """All converters share this offset, at the comparator."""
    offset_weights: tuple[float, ...]
    """This is the offset at the comparator for one sigma of each mismatch parameter of the circuit."""
    bit_weights: tuple[tuple[float, ...], ...] = ()
    """In a user's converter, one sigma of each of the first parameters adds this to each bit's weight."""
    noise_gain: float
    """This share of the comparator's noise reaches its decision."""
    weight_error: Surface
    """By bit, this is the error of its weight at the comparator, relative to its nominal weight."""
    mismatch_error: Surface
    """By bit, this is the error of its weight at the comparator, relative to its capacitor's mismatch."""

    @property
    def comparator_noise(self) -> float:
        """The sigma of the comparator's noise, referred to the input."""
        return self.sigmas.comparator_noise * self.noise_gain / self.input_gain

    @property
    def noise_sigmas(self) -> tuple[float, ...]:
        return self.sigmas.sampling_noise, self.comparator_noise

    @property
    def systematic_offset(self) -> float:
        return self.bias / self.input_gain

    @property
    def offset_sigma(self) -> float:
        return float(np.linalg.norm(self.offset_weights)) / self.input_gain

    def offsets(self, variation: Floats) -> Floats:
        """Return offsets referred to the input, for standard normals of shape (..., mismatch parameters)."""
        return (self.bias + variation @ np.array(self.offset_weights)) / self.input_gain

    def mismatch_of(self, normals: Floats) -> Floats:
        """Return the capacitors' relative errors, for standard normals of shape (..., bits + 1).

        A capacitor of n units has a unit's sigma over sqrt(n).
        """
        return normals * (self.sigmas.mismatch / np.sqrt(_unit_counts(self.bits, normals)))

    def weights(self, mismatch: Floats, variation: Floats) -> Floats:
        """Return the bits' weights referred to the input, of shape (..., bits).

        Args:
            mismatch: The capacitors' relative errors, of shape (..., bits + 1).
            variation: Standard normals of shape (..., mismatch parameters).
        """
        bit = np.arange(self.bits, dtype=mismatch.dtype)
        weight_error = self.weight_error(bit) / self.input_gain
        mismatch_error = self.mismatch_error(bit) / self.input_gain
        # This is drawn + nominal * weight_error + (drawn - nominal) * mismatch_error, regrouped.
        drawn = capacitor_weights(mismatch)
        weights = drawn * (1 + mismatch_error) + 2**bit * (weight_error - mismatch_error)
        if self.bit_weights:
            moving_weights = variation[..., : len(self.bit_weights)]
            weights = weights + moving_weights @ np.array(self.bit_weights, bit.dtype)
        return weights

    @property
    def freedom(self) -> int:
        """The number of standard normals that make one converter.

        Each capacitor takes one, and so does each mismatch parameter that moves the weights. All the
        parameters that move only the offset share the last.
        """
        capacitors = self.bits + 1
        return capacitors + len(self.bit_weights) + 1

    def mix(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return the converters that standard normals of shape (..., freedom) make.

        Returns:
            Their bit weights, of shape (..., bits), and their offsets, (...), both referred to the input.
        """
        capacitors = self.bits + 1
        mismatch = self.mismatch_of(normals[..., :capacitors])
        variation = normals[..., capacitors:]

        separate = len(self.bit_weights)
        pooled_weight = np.linalg.norm(self.offset_weights[separate:])
        offset_weights = np.array([*self.offset_weights[:separate], pooled_weight], normals.dtype)
        offsets = (self.bias + (variation * offset_weights).sum(axis=-1)) / self.input_gain
        return self.weights(mismatch, variation), offsets

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Return the bit weights and the offsets of so many new converters, as ``mix`` does."""
        return self.mix(rng.standard_normal((count, self.freedom)))

    def thresholds(self, weights: Floats) -> Floats:
        return sar_thresholds(weights)

    def threshold_errors(self, weights: Floats, offsets: Floats, codes: Ints) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each code's threshold error, without listing all thresholds.

        A threshold is the sum of the weights of the code's set bits, less the offset. So with b for the
        code's bits followed by a 1, and e for the weights' errors followed by minus the offset, the error is
        b . e. Its mean is b . mean(e), and its variance is b' cov(e) b.
        """
        errors = np.column_stack([weights - 2.0 ** np.arange(self.bits), -offsets])
        codes_with_offset_bit = codes[..., None] + (1 << self.bits)
        bits = (codes_with_offset_bit >> np.arange(self.bits + 1)) & 1
        return bits @ errors.mean(axis=0), np.einsum("...i,ij,...j->...", bits, np.cov(errors.T), bits)

    def convert(self, rng: np.random.Generator, levels: Floats, lines: Ints, weights: Floats) -> Ints:
        return _convert(levels, lines, weights, self.sigmas.sampling_noise, self.comparator_noise, rng)

    @property
    def decisions(self) -> int:
        """The number of decisions in one conversion, each with its own noise."""
        return self.bits

    def convert_with(self, normals: Floats, levels: Floats, weights: Floats) -> Ints:
        """Do what ``convert_plainly`` does with chosen noise.

        Each row of ``normals``, shape (converters, 1 + bits), has the sampling noise and then the
        comparator's at each bit from the lowest, all in sigmas.
        """
        sampled_levels = levels + self.sigmas.sampling_noise * normals[:, 0]
        return decide(sampled_levels, weights, self.comparator_noise * normals[:, 1:])

    def convert_plainly(self, rng: np.random.Generator, levels: Floats, weights: Floats) -> Ints:
        comparator_noise = rng.normal(0, self.comparator_noise, (len(levels), self.bits))
        sampled_levels = rng.normal(levels, self.sigmas.sampling_noise)
        return decide(sampled_levels, weights, comparator_noise)
