"""Fits and scores an ADC's model. Levels and errors are in LSB.

``fit_residues`` is for the built-in SAR ADC, whose bench watches the comparator's input at each decision.
``fit_thresholds`` is for a user's whole converter, which shows only where its codes change.
"""

import numpy as np
import pandas as pd

from device_models.array_types import Floats, Ints
from error_models._fitting import Feature, Term, constants, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.adc import AdcModel, AdcSigmas, capacitor_weights, decide
from error_models.model import Kind, ModelError, Samples, Score, TailDistribution, spread_ratio

_ASSUMED_TAILS = "Gaussian mismatch, offset and noise"
_SAMPLES_PER_UNKNOWN = 2
"""A fit to thresholds needs this many training samples for each coefficient."""
_ADVISED_SAMPLES_PER_UNKNOWN = 3
"""This many samples in all leave enough for training, once some are held out or have failed."""
_LEAST_VISIBLE_SPREAD = 0.02
"""A spread of thresholds below this many LSB is lost in the resolution of the bench's search."""
_DEGREE_IN_BIT = 3
"""The built-in converter's weight errors change smoothly with the bit, so a regression is at most a cubic."""
_LEAST_INPUT_GAIN = 0.2
"""If less of the input reaches the comparator, the circuit is taken to be wired wrongly."""


def _bit_feature(bits: int, max_degree: int) -> Feature:
    """Return the bit's number as a feature, with a knot for each bit."""
    return Feature(
        axis=Axis(name="bit", low=0, high=max(bits - 1, 1)),
        values=np.arange(bits, dtype=float),
        knots=max(bits, 2),
        degree=min(bits - 1, max_degree),
    )


def _set_bits(codes: Ints, bits: int) -> Floats:
    """Return each code's bits as 0 or 1, of shape (codes, bits), with the lowest bit first."""
    return ((codes[:, None] >> np.arange(bits)) & 1).astype(float)


def _parameters_with_bit_terms(parameters: int, bits: int, training_samples: int) -> int:
    """Return how many mismatch parameters the samples allow an effect on each bit's weight.

    Every parameter has an effect on the offset. The first ones get the room that is left, since a
    subcircuit's own parameters come before its transistors.
    """
    room = training_samples // _SAMPLES_PER_UNKNOWN - bits
    if parameters > room:
        advised = _ADVISED_SAMPLES_PER_UNKNOWN * (parameters + bits)
        raise ModelError(f"{parameters} things vary in it; set model.adc_samples to {advised} or more")
    return min(parameters, (room - parameters) // bits)


def _score_thresholds(model: AdcModel, samples: Samples) -> AdcModel:
    """Return the model with its score on held-out thresholds."""
    test = samples.held_out
    variation = samples["variation"]
    codes = samples["output"].astype(int)
    set_bits = _set_bits(codes, model.bits)

    def threshold_errors(normals: Floats) -> Floats:
        weights = model.weights(np.zeros(model.bits + 1), normals)
        return (set_bits * weights).sum(axis=1) - model.offsets(normals) - codes

    actual = samples["threshold"] - codes
    predicted = threshold_errors(variation)
    nominal = threshold_errors(np.zeros_like(variation))
    ratio = None
    if np.std(predicted - nominal) > _LEAST_VISIBLE_SPREAD:
        ratio = spread_ratio((actual - nominal)[test], (predicted - nominal)[test] ** 2)
    score = Score.of("threshold", actual[test], predicted[test], ratio)
    tail = TailDistribution(law=_ASSUMED_TAILS, checked_to_sigma=np.abs(variation[test]).max(initial=0))
    return model.model_copy(update={"scores": (score,), "tail": tail})


def fit_thresholds(kind: Kind, table: pd.DataFrame, bits: int, noise: float) -> AdcModel:
    """Return the model of a converter from one threshold of each of many instances.

    A threshold is taken as the sum of the weights of the set bits of the code that starts there, less an
    offset. Weights and offset are linear in the mismatch parameters.

    Args:
        kind: Whether to fit tables or polynomials.
        table: A row for each instance. ``output`` is a code, ``threshold`` the input at which it starts, and
            ``variation`` has a standard normal for each mismatch parameter.
        bits: The converter's width.
        noise: The sigma of its noise, which thresholds do not show.
    """
    samples = Samples.of(table)
    train = ~samples.held_out
    variation = samples["variation"]
    codes = samples["output"].astype(int)
    set_bits = _set_bits(codes, bits)
    threshold_error = samples["threshold"] - codes
    parameters = variation.shape[1]
    with_bit_terms = _parameters_with_bit_terms(parameters, bits, int(train.sum()))

    weight_term = Term(set_bits * 2.0 ** np.arange(bits), (_bit_feature(bits, max_degree=bits),))
    bias_term = Term(-np.ones_like(threshold_error))
    offset_terms = [Term(-normals) for normals in variation.T]
    bit_terms = [Term(normals * is_set) for normals in variation.T[:with_bit_terms] for is_set in set_bits.T]
    terms = [weight_term, bias_term, *offset_terms, *bit_terms]
    weight_error, *others = fit_surfaces(kind, terms, threshold_error, train)
    bias, *parameter_weights = constants(others)

    model = AdcModel(
        kind=kind,
        samples=samples.total,
        failed_samples=samples.failed,
        bits=bits,
        sigmas=AdcSigmas(mismatch=0.0, comparator_noise=0.0, sampling_noise=noise),
        input_gain=1.0,
        bias=bias,
        offset_weights=tuple(parameter_weights[:parameters]),
        bit_weights=np.reshape(parameter_weights[parameters:], (with_bit_terms, bits)).tolist(),
        noise_gain=1.0,
        weight_error=weight_error,
        mismatch_error=Surface(form="polynomial", axes=weight_error.axes, coefficients=((0.0,),)),
    )
    return _score_thresholds(model, samples)


def _dac_states(codes: Ints, bits: int) -> Floats:
    """Return which bits the DAC holds at each decision, as 0 or 1, of shape (codes, bit tried, bits).

    It holds the bit that is being tried, and the higher bits that were kept.
    """
    bit = np.arange(bits)
    is_higher = bit > bit[:, None]
    kept = np.where(is_higher, _set_bits(codes, bits)[:, None, :], 0.0)
    return kept + np.eye(bits)


def score_residues(model: AdcModel, samples: Samples) -> AdcModel:
    """Return the model with its scores on held-out conversions: their last residues, and their codes."""
    test = samples.held_out
    variation = samples["variation"]
    noise = samples["comparator_noise"]
    codes = samples["output"].astype(int)
    level = samples["input"] + samples["sampling_noise"]
    dac = _dac_states(codes, model.bits)

    # All of these are referred to the input. The last decision is that of bit 0.
    weights = model.weights(samples["mismatch"], variation)
    offset_and_noise = model.offsets(variation)[:, None] + noise * model.noise_gain / model.input_gain
    residues = level[:, None] - (dac * weights[:, None, :]).sum(axis=2) + offset_and_noise
    nominal_dac_level = dac[:, 0] @ 2.0 ** np.arange(model.bits)
    nominal = (samples["input"] - nominal_dac_level + model.bias / model.input_gain)[test]
    actual = samples["residue"][test, 0] / model.input_gain
    predicted = residues[test, 0]

    ratio = spread_ratio(actual - nominal, (predicted - nominal) ** 2)
    predicted_codes = decide(level, weights, offset_and_noise)
    scores = (
        Score.of("last residue", actual, predicted, ratio),
        Score.of("code", codes[test].astype(float), predicted_codes[test].astype(float)),
    )
    noise_sigma = model.sigmas.comparator_noise
    largest_draw = np.abs(noise[test]).max() / noise_sigma if noise_sigma else 0.0
    tail = TailDistribution(law=_ASSUMED_TAILS, checked_to_sigma=largest_draw)
    return model.model_copy(update={"scores": scores, "tail": tail})


def fit_residues(kind: Kind, table: pd.DataFrame, sigmas: AdcSigmas) -> AdcModel:
    """Return the model of a SAR ADC from its residues, which are the comparator's input at each decision.

        residue = input_gain * ideal residue + noise_gain * noise + bias + offset
                  - sum over held bits of (nominal * weight_error + (drawn - nominal) * mismatch_error)

    A bit's nominal weight is a power of two, and its drawn weight is what its mismatched capacitor gives.

    Args:
        kind: Whether to fit tables or polynomials.
        table: A row for each instance, which made one conversion. It has the ``input``, the code in
            ``output``, a ``residue`` for each bit, and all that was drawn: ``mismatch``, ``variation``,
            ``sampling_noise`` and ``comparator_noise``.
        sigmas: The sigmas that those were drawn with.
    """
    samples = Samples.of(table)
    residue = samples["residue"]
    bits = residue.shape[1]
    level = samples["input"] + samples["sampling_noise"]
    dac = _dac_states(samples["output"].astype(int), bits)
    nominal_weights = 2.0 ** np.arange(bits)
    drawn_weights = capacitor_weights(samples["mismatch"])[:, None, :]
    ideal_residue = level[:, None] - (dac * drawn_weights).sum(axis=2)

    # Each decision is one sample of the fit.
    by_bit = (_bit_feature(bits, _DEGREE_IN_BIT),)
    terms = [
        Term(ideal_residue.ravel(), ideal=1.0),
        Term(samples["comparator_noise"].ravel(), ideal=1.0),
        Term(-(dac * nominal_weights).reshape(-1, bits), by_bit),
        Term(-(dac * (drawn_weights - nominal_weights)).reshape(-1, bits), by_bit),
        Term(np.ones(residue.size)),
        *(Term(np.repeat(normals, bits)) for normals in samples["variation"].T),
    ]
    # Decisions near a threshold count most, since only there can a code change.
    importance = np.where(samples.held_out[:, None], 0.0, 1 / np.maximum(1, np.abs(residue)))
    surfaces = fit_surfaces(kind, terms, residue.ravel(), importance.ravel())
    input_gain, noise_gain = constants(surfaces[:2])
    weight_error, mismatch_error = surfaces[2:4]
    bias, *offset_weights = constants(surfaces[4:])
    if not input_gain > _LEAST_INPUT_GAIN:
        raise ModelError("its decisions do not follow its input. Check the comparator's pins")

    model = AdcModel(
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
    return score_residues(model, samples)
