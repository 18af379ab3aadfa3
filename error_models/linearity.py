"""A converter's static and dynamic figures of merit (INL, DNL and ENOB), from its model."""

import numpy as np

from device_models.array_types import Floats
from error_models.converter import ConverterModel

_SINE_SAMPLES = 2000
_SINE_AMPLITUDES = (0.85, 0.99)
"""Each converter gets its own amplitude between these shares of full scale.

Peaks that dwell on the middle of one code would flatter it.
"""


def nonlinearity(thresholds: Floats) -> tuple[Floats, Floats]:
    """Return one converter's INL and DNL, in LSB of the line through its first and last thresholds.

    Args:
        thresholds: The levels at which its codes from 1 up start.

    Returns:
        The INL of each threshold, and the DNL of each code between two of them.
    """
    codes = np.arange(1, len(thresholds) + 1)
    steps = max(len(codes) - 1, 1)
    lsb = (thresholds[-1] - thresholds[0]) / steps or 1.0
    inl = (thresholds - thresholds[0]) / lsb - (codes - 1)
    dnl = np.diff(thresholds) / lsb - 1
    return inl, dnl


def effective_bits(model: ConverterModel, weights: Floats, rng: np.random.Generator) -> float:
    """Return the effective number of bits for a sine near full scale, with noise and distortion.

        ENOB = log2(codes) - log2(rms error / (1 / sqrt(12)))

    The error is in LSB, against each converter's best straight line. An ideal quantizer has 1 / sqrt(12).

    Args:
        model: The converters' model, which gives their noise.
        weights: Their weights, of shape (converters, weights).
        rng: The random stream.
    """
    converters = len(weights)
    phases = rng.uniform(0, 2 * np.pi, (_SINE_SAMPLES, converters))
    amplitudes = rng.uniform(*_SINE_AMPLITUDES, converters)
    codes_in_range = model.top_code + 1
    levels = codes_in_range / 2 * (1 + amplitudes * np.sin(phases))
    one_set = np.ascontiguousarray(weights.T[None])
    codes = model.convert(rng, levels, np.zeros(_SINE_SAMPLES, dtype=int), one_set)

    errors = []
    for converter_levels, converter_codes in zip(levels.T, codes.T, strict=True):
        best_line = np.polyfit(converter_levels, converter_codes, 1)
        errors.append(converter_codes - np.polyval(best_line, converter_levels))
    return float(np.log2(codes_in_range / np.sqrt(12 * np.mean(np.square(errors)))))
