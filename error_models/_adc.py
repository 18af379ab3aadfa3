"""The error model of a SAR ADC, in codes: its bit weights, offset and noise.

It is fitted to the comparator's analog input at every decision, never to codes. Weights and offset are
drawn once per converter; sampling noise on each conversion, and comparator noise on each decision.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from numba import njit
from pydantic import Field

from device_models._arrays import Floats, Ints
from error_models._fitting import Feature, Term, fit_surfaces
from error_models._model import BlockModel, Kind, ModelError, Samples, Score, Tail, spread_ratio
from error_models._surface import Axis, Surface

_NOISE_REACH = 8.0
"""Standard deviations. Noise overturns a wider margin less than once in 1e15."""


@dataclass(frozen=True)
class AdcSigmas:
    mismatch: float
    """Of a unit capacitor, relative. The others are in codes."""
    comparator_noise: float
    sampling_noise: float


def _capacitor_weights(mismatch: Floats) -> Floats:
    """Each bit's share of the DAC, in codes, from relative errors of shape (..., bits + 1)."""
    bits = mismatch.shape[-1] - 1
    capacitors = np.append(2.0 ** np.arange(bits), 1) * (1 + mismatch)
    weights: Floats = capacitors[..., :bits] * (2**bits / capacitors.sum(axis=-1, keepdims=True))
    return weights


def decide(levels: Floats, weights: Floats, noise: Floats) -> Ints:
    """Successive approximation. ``weights`` and ``noise`` have a last axis of bits."""
    residue, codes = levels.astype(float), np.zeros(levels.shape, dtype=np.int64)
    for bit in reversed(range(weights.shape[-1])):
        keep = residue - weights[..., bit] + noise[..., bit] > 0
        residue -= keep * weights[..., bit]
        codes += keep * (1 << bit)
    return codes


@njit(cache=True, fastmath=True)
def _convert(
    levels: Floats, lines: Ints, weights: Floats, sampling: float, comparator: float, rng: np.random.Generator
) -> Ints:
    """``decide`` for speed: noise is drawn only for conversions that pass close to a threshold."""
    bits, lanes = weights.shape[1:]
    reach = _NOISE_REACH * np.hypot(sampling, comparator)
    codes = np.zeros(levels.shape, dtype=np.int64)
    residue, margin = np.empty(lanes), np.empty(lanes)
    for row in range(len(levels)):
        own, code = weights[lines[row]], codes[row]
        for lane in range(lanes):
            residue[lane], margin[lane] = levels[row, lane], reach
        for bit in range(bits - 1, -1, -1):
            for lane in range(lanes):
                trial = residue[lane] - own[bit, lane]
                margin[lane] = min(margin[lane], abs(trial))
                code[lane] = 2 * code[lane] + (trial > 0)
                residue[lane] = trial if trial > 0 else residue[lane]
        for lane in range(lanes):
            if margin[lane] < reach:
                left, code[lane] = levels[row, lane] + sampling * rng.standard_normal(), 0
                for bit in range(bits - 1, -1, -1):
                    trial = left - own[bit, lane]
                    close = abs(trial) < _NOISE_REACH * comparator
                    keep = trial + (comparator * rng.standard_normal() if close else 0.0) > 0
                    code[lane] = 2 * code[lane] + keep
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
        return normals * self.sigmas.mismatch / np.sqrt(np.append(2.0 ** np.arange(self.bits), 1))

    def weights(self, mismatch: Floats) -> Floats:
        bit, drawn = np.arange(self.bits, dtype=float), _capacitor_weights(mismatch)
        errors = 2**bit * self.weight_error(bit) + (drawn - 2**bit) * self.mismatch_error(bit)
        return drawn + errors / self.input_gain

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Bit weights (count, bits) and offsets (count,) of new converters, referred to the input."""
        weights = self.weights(self.mismatch_of(rng.standard_normal((count, self.bits + 1))))
        return weights, rng.normal(self.bias / self.input_gain, self.offset_sigma, count)

    def convert(self, rng: np.random.Generator, levels: Floats, lines: Ints, weights: Floats) -> Ints:
        """Codes for levels (n, lanes) with their offsets. Row i uses weights[lines[i]], (bits, lanes)."""
        return _convert(levels, lines, weights, self.sigmas.sampling_noise, self.comparator_noise, rng)

    @classmethod
    def fit(cls, kind: Kind, table: pd.DataFrame, sigmas: AdcSigmas) -> Self:
        samples = Samples.of(table)
        residue, noise, codes = samples["residue"], samples["comparator_noise"], samples["output"].astype(int)
        bits, test = residue.shape[1], samples.held_out
        bit = np.arange(bits)
        level, variation = samples["input"] + samples["sampling_noise"], samples["variation"]
        # While bit k is tried, the DAC holds it and the higher bits that were kept: shape (samples, k, bits).
        held = ((codes[:, None, None] >> bit) & 1) * (bit > bit[:, None]) + np.eye(bits)
        drawn = _capacitor_weights(samples["mismatch"])[:, None, :]
        ideal = level[:, None] - (held * drawn).sum(axis=2)

        by_bit = (
            Feature(
                Axis(name="bit", low=0, high=max(bits - 1, 1)), 1.0 * bit, max(bits, 2), min(bits - 1, 3)
            ),
        )
        terms = [Term(part.ravel(), ideal=1.0) for part in (ideal, noise)]
        terms += [Term(-(held * part).reshape(-1, bits), by_bit) for part in (2.0**bit, drawn - 2.0**bit)]
        terms += [Term(np.repeat(knob, bits)) for knob in (np.ones_like(level), *variation.T)]
        near_threshold = ~test[:, None] / np.maximum(1, np.abs(residue))  # Only there can a code change.
        gain, of_noise, weight_error, mismatch_error, *offsets = fit_surfaces(
            kind, terms, residue.ravel(), near_threshold.ravel()
        )
        input_gain, noise_gain, bias, *offset_weights = (
            float(surface()) for surface in (gain, of_noise, *offsets)
        )
        if not input_gain > 0.2:
            raise ModelError("its decisions do not follow its input. Check the comparator's pins")
        model = cls(
            kind=kind,
            samples=samples.total,
            failed_samples=samples.failed,
            bits=bits,
            sigmas=sigmas,
            input_gain=input_gain,
            bias=bias,
            offset_weights=tuple(offset_weights),
            noise_gain=noise_gain,
            weight_error=weight_error,
            mismatch_error=mismatch_error,
        )

        weights = model.weights(samples["mismatch"])
        added = model.offsets(variation)[:, None] + noise * noise_gain / input_gain
        predicted = (level[:, None] - (held * weights[:, None, :]).sum(axis=2) + added)[test, 0]
        actual, perfect = (
            residue[test, 0] / input_gain,
            (samples["input"] - held[:, 0] @ 2.0**bit + bias / input_gain)[test],
        )
        scores = (
            Score.of(
                "last residue", actual, predicted, spread_ratio(actual - perfect, (predicted - perfect) ** 2)
            ),
            Score.of("code", 1.0 * codes[test], 1.0 * decide(level, weights, added)[test]),
        )
        reach = np.abs(noise[test]).max() / sigmas.comparator_noise if sigmas.comparator_noise else 0.0
        tail = Tail(law="Gaussian mismatch, offset and noise", checked_to_sigma=reach)
        return model.model_copy(update={"scores": scores, "tail": tail})
