"""Finds the errors that the very same circuit has under other conditions, such as another temperature.

Two models of one circuit weigh the same mismatch parameters. Their errors are therefore jointly normal, and
those of one model can be drawn given those of the other.
"""

import numpy as np

from device_models.array_types import Floats
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierInstances, AmplifierModel
from error_models.model import ModelError

_LEAST_SINGULAR_VALUE = 1e-4
"""A mix of errors that varies by less than this share of their sigmas is rounding error."""


def _other_errors(weights: Floats, other_weights: Floats, errors: Floats, rng: np.random.Generator) -> Floats:
    """Return one model's errors, given another's, of shape (errors, ...).

    Both sets of weights have the shape (mismatch parameters, errors).
    """
    if len(weights) != len(other_weights):
        raise ModelError("a circuit has other mismatch parameters at its corner than where it is trimmed")
    if not len(weights):
        return np.zeros_like(errors)
    sigmas = np.linalg.norm(weights, axis=0)
    sigmas[sigmas == 0] = 1
    inverse = np.linalg.pinv(weights / sigmas, _LEAST_SINGULAR_VALUE) / sigmas[:, None]
    regression = inverse @ other_weights
    unexplained_root = np.linalg.qr(other_weights - weights @ regression).R
    normals = rng.standard_normal((len(unexplained_root), *errors.shape[1:]))
    other_errors = np.tensordot(regression.T, errors, 1) + np.tensordot(unexplained_root.T, normals, 1)
    return other_errors.astype(errors.dtype)


def same_amplifiers(
    model: AmplifierModel,
    other_model: AmplifierModel,
    instances: AmplifierInstances,
    rng: np.random.Generator,
) -> AmplifierInstances:
    """Return the errors that some of a model's instances have in another model of the same circuit."""
    errors = np.array(instances)
    return AmplifierInstances(
        *_other_errors(model.mismatch_weights, other_model.mismatch_weights, errors, rng)
    )


def same_offsets(model: AdcModel, other_model: AdcModel, offsets: Floats, rng: np.random.Generator) -> Floats:
    """Return the offsets, in LSB, that some of a model's converters have in another model of the same one."""
    weights, other_weights = (
        np.array(it.offset_weights)[:, None] / it.input_gain for it in (model, other_model)
    )
    (random_offsets,) = _other_errors(weights, other_weights, offsets[None] - model.systematic_offset, rng)
    return other_model.systematic_offset + random_offsets
