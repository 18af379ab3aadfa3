"""A converter's static and dynamic figures, from its model."""

import numpy as np

from device_models.array_types import Floats
from error_models.adc import AdcModel


def nonlinearity(weights: Floats) -> tuple[Floats, Floats]:
    """Every code's INL, against the line through the end thresholds, and DNL, for one converter's weights."""
    codes = np.arange(1, 2 ** len(weights))
    thresholds = (codes[:, None] >> np.arange(len(weights)) & 1) @ weights
    thresholds = np.minimum.accumulate(thresholds[::-1])[
        ::-1
    ]  # A higher bit decides first, and can hide a code.
    lsb = (thresholds[-1] - thresholds[0]) / max(len(codes) - 1, 1) or 1.0
    return (thresholds - thresholds[0]) / lsb - (codes - 1), np.diff(thresholds) / lsb - 1


def effective_bits(model: AdcModel, weights: Floats, rng: np.random.Generator) -> float:
    """For a sine near full scale, with noise and distortion, for weights of shape (converters, bits)."""
    phases = rng.uniform(0, 2 * np.pi, (2000, len(weights)))
    # Peaks that dwell on one code's middle would flatter it, so each converter gets its own amplitude.
    levels = 2 ** (model.bits - 1) * (1 + rng.uniform(0.85, 0.99, len(weights)) * np.sin(phases))
    codes = model.convert(
        rng, levels, np.zeros(len(levels), dtype=int), np.ascontiguousarray(weights.T[None])
    )
    errors = [
        code - np.polyval(np.polyfit(level, code, 1), level)
        for level, code in zip(levels.T, codes.T, strict=True)
    ]
    return float(model.bits - np.log2(np.sqrt(12 * np.mean(np.square(errors)))))
