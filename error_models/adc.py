"""The error model of a SAR ADC, in codes: its bit weights, offset and noise.

Weights and offset are drawn once per converter, sampling noise on each conversion, and comparator noise
on each decision.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from device_models.array_types import Floats, Ints
from device_models.compiled import compiled
from error_models._surface import Surface
from error_models.model import BlockModel

_NOISE_REACH = 8.0
"""Standard deviations. Noise overturns a wider margin less than once in 1e15."""


@dataclass(frozen=True)
class AdcSigmas:
    mismatch: float
    """Of a unit capacitor, relative. The others are in codes."""
    comparator_noise: float
    sampling_noise: float


def _units(bits: int, like: Floats) -> Floats:
    return np.append(2.0 ** np.arange(bits), 1).astype(like.dtype)


def capacitor_weights(mismatch: Floats) -> Floats:
    """Each bit's share of the DAC, in codes, from relative errors of shape (..., bits + 1)."""
    bits = mismatch.shape[-1] - 1
    capacitors = _units(bits, mismatch) * (1 + mismatch)
    return capacitors[..., :bits] * (2**bits / capacitors.sum(axis=-1, keepdims=True))


def decide(levels: Floats, weights: Floats, noise: Floats) -> Ints:
    """Successive approximation. ``weights`` and ``noise`` have a last axis of bits."""
    residue, codes = levels.astype(float), np.zeros(levels.shape, dtype=np.int64)
    for bit in reversed(range(weights.shape[-1])):
        keep = residue - weights[..., bit] + noise[..., bit] > 0
        residue -= keep * weights[..., bit]
        codes += keep * (1 << bit)
    return codes


@compiled(fastmath=True)
def _convert(
    levels: Floats, lines: Ints, weights: Floats, sampling: float, comparator: float, rng: np.random.Generator
) -> Ints:
    """``decide`` for speed: noise is drawn only for conversions that pass close to a threshold."""
    bits, output_columns = weights.shape[1:]
    reach = _NOISE_REACH * np.hypot(sampling, comparator)
    codes = np.zeros(levels.shape, dtype=np.int64)
    residue, margin = np.empty(output_columns), np.empty(output_columns)
    for row in range(len(levels)):
        own, code = weights[lines[row]], codes[row]
        for output_column in range(output_columns):
            residue[output_column], margin[output_column] = levels[row, output_column], reach
        for bit in range(bits - 1, -1, -1):
            for output_column in range(output_columns):
                trial = residue[output_column] - own[bit, output_column]
                margin[output_column] = min(margin[output_column], abs(trial))
                code[output_column] = 2 * code[output_column] + (trial > 0)
                residue[output_column] = trial if trial > 0 else residue[output_column]
        for output_column in range(output_columns):
            if margin[output_column] < reach:
                left, code[output_column] = levels[row, output_column] + sampling * rng.standard_normal(), 0
                for bit in range(bits - 1, -1, -1):
                    trial = left - own[bit, output_column]
                    close = abs(trial) < _NOISE_REACH * comparator
                    keep = trial + (comparator * rng.standard_normal() if close else 0.0) > 0
                    code[output_column] = 2 * code[output_column] + keep
                    left = trial if keep else left
    return codes


class AdcModel(BlockModel):
    block: Literal["adc"] = "adc"
    bits: int = Field(gt=0)
    sigmas: AdcSigmas
    input_gain: float = Field(gt=0)
    """The share of the input that reaches the comparator past the top plate's parasitic."""
    bias: float
    """The offset that all converters share, at the comparator."""
    offset_weights: tuple[float, ...]
    """The offset there for one sigma of each thing that varies in the circuit."""
    bit_weights: tuple[tuple[float, ...], ...] = ()
    """What the first of those things add to each bit's weight, in a user's whole converter."""
    noise_gain: float
    weight_error: Surface
    """By bit, relative to its nominal weight, at the comparator."""
    mismatch_error: Surface
    """By bit, relative to its mismatch, at the comparator."""

    @property
    def comparator_noise(self) -> float:
        """Referred to the input."""
        return self.sigmas.comparator_noise * self.noise_gain / self.input_gain

    @property
    def offset_sigma(self) -> float:
        """Referred to the input."""
        return float(np.linalg.norm(self.offset_weights)) / self.input_gain

    def offsets(self, variation: Floats) -> Floats:
        """Referred to the input, for draws of the circuit's knobs of shape (..., knobs)."""
        return (self.bias + variation @ np.array(self.offset_weights)) / self.input_gain

    def mismatch_of(self, normals: Floats) -> Floats:
        return normals * (self.sigmas.mismatch / np.sqrt(_units(self.bits, normals)))

    def weights(self, mismatch: Floats, variation: Floats) -> Floats:
        bit = np.arange(self.bits, dtype=mismatch.dtype)
        systematic, follows = (
            self.weight_error(bit) / self.input_gain,
            self.mismatch_error(bit) / self.input_gain,
        )
        weights = capacitor_weights(mismatch) * (1 + follows) + 2**bit * (systematic - follows)
        if self.bit_weights:
            weights = weights + variation[..., : len(self.bit_weights)] @ np.array(
                self.bit_weights, bit.dtype
            )
        return weights

    @property
    def freedom(self) -> int:
        """Normals that make one converter. The knobs that only move its offset count as one."""
        return self.bits + 1 + len(self.bit_weights) + 1

    def mix(self, normals: Floats) -> tuple[Floats, Floats]:
        """Bit weights (..., bits) and offsets (...), referred to the input, from (..., freedom)."""
        shaping, variation = len(self.bit_weights), normals[..., self.bits + 1 :]
        factors = [*self.offset_weights[:shaping], np.linalg.norm(self.offset_weights[shaping:])]
        offsets = (self.bias + (variation * np.array(factors, normals.dtype)).sum(axis=-1)) / self.input_gain
        return self.weights(self.mismatch_of(normals[..., : self.bits + 1]), variation), offsets

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        return self.mix(rng.standard_normal((count, self.freedom)))

    def convert(self, rng: np.random.Generator, levels: Floats, lines: Ints, weights: Floats) -> Ints:
        """Codes for levels (n, lanes) with their offsets. Row i uses weights[lines[i]], (bits, lanes)."""
        return _convert(levels, lines, weights, self.sigmas.sampling_noise, self.comparator_noise, rng)
