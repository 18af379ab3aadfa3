"""Fits and scores an ADC's model: from its comparator's input where that shows, else from its thresholds."""

import numpy as np
import pandas as pd

from error_models._fitting import Feature, Term, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.adc import AdcModel, AdcSigmas, capacitor_weights, decide
from error_models.model import Kind, ModelError, Samples, Score, TailDistribution, spread_ratio

_LAW = "Gaussian mismatch, offset and noise"


def _by_bit(bits: int, degree: int) -> tuple[Feature, ...]:
    axis = Axis(name="bit", low=0, high=max(bits - 1, 1))
    return (Feature(axis, np.arange(bits, dtype=float), max(bits, 2), min(bits - 1, degree)),)


def fit_thresholds(kind: Kind, table: pd.DataFrame, bits: int, noise: float) -> AdcModel:
    """A threshold is taken as an offset plus a weight for each set bit of the code that starts there."""
    samples = Samples.of(table)
    codes, variation, test = samples["output"].astype(int), samples["variation"], samples.held_out
    error, held = samples["threshold"] - codes, 1.0 * (codes[:, None] >> np.arange(bits) & 1)
    mismatch_parameters, room = variation.shape[1], int((~test).sum()) // 2 - bits
    if mismatch_parameters > room:
        raise ModelError(
            f"{mismatch_parameters} things vary in it; "
            f"set model.samples to {3 * (mismatch_parameters + bits)} or more"
        )
    shaping = min(
        mismatch_parameters, (room - mismatch_parameters) // bits
    )  # Parameters come first, and then transistors.
    terms = [Term(held * 2.0 ** np.arange(bits), _by_bit(bits, bits))]
    terms += [Term(-mismatch_parameter) for mismatch_parameter in (np.ones_like(error), *variation.T)]
    terms += [
        Term(mismatch_parameter * bit) for mismatch_parameter in variation.T[:shaping] for bit in held.T
    ]
    weight_error, *constants = fit_surfaces(kind, terms, error, 1.0 * ~test)
    bias, *weights = (float(constant()) for constant in constants)
    model = AdcModel(
        kind=kind,
        samples=samples.total,
        failed_samples=samples.failed,
        bits=bits,
        sigmas=AdcSigmas(0.0, 0.0, noise),
        input_gain=1.0,
        bias=bias,
        offset_weights=tuple(weights[:mismatch_parameters]),
        bit_weights=np.reshape(weights[mismatch_parameters:], (shaping, bits)).tolist(),
        noise_gain=1.0,
        weight_error=weight_error,
        mismatch_error=Surface(form="polynomial", axes=weight_error.axes, coefficients=((0.0,),)),
    )
    drawn, nominal = (
        (held * model.weights(np.zeros(bits + 1), own)).sum(axis=1) - model.offsets(own) - codes
        for own in (variation, 0 * variation)
    )
    varies = np.std(drawn - nominal) > 0.02  # A smaller spread is lost in the search's resolution.
    ratio = spread_ratio((error - nominal)[test], (drawn - nominal)[test] ** 2) if varies else None
    scores = (Score.of("threshold", error[test], drawn[test], ratio),)
    tail = TailDistribution(law=_LAW, checked_to_sigma=np.abs(variation[test]).max(initial=0))
    return model.model_copy(update={"scores": scores, "tail": tail})


def fit_residues(kind: Kind, table: pd.DataFrame, sigmas: AdcSigmas) -> AdcModel:
    samples = Samples.of(table)
    residue, noise, codes = samples["residue"], samples["comparator_noise"], samples["output"].astype(int)
    bits, test = residue.shape[1], samples.held_out
    bit = np.arange(bits)
    level, variation = samples["input"] + samples["sampling_noise"], samples["variation"]
    # While bit k is tried, the DAC holds it and the higher bits that were kept: shape (samples, k, bits).
    held = ((codes[:, None, None] >> bit) & 1) * (bit > bit[:, None]) + np.eye(bits)
    drawn = capacitor_weights(samples["mismatch"])[:, None, :]
    ideal = level[:, None] - (held * drawn).sum(axis=2)

    by_bit = _by_bit(bits, 3)
    terms = [Term(part.ravel(), ideal=1.0) for part in (ideal, noise)]
    terms += [Term(-(held * part).reshape(-1, bits), by_bit) for part in (2.0**bit, drawn - 2.0**bit)]
    terms += [
        Term(np.repeat(mismatch_parameter, bits))
        for mismatch_parameter in (np.ones_like(level), *variation.T)
    ]
    near_threshold = ~test[:, None] / np.maximum(1, np.abs(residue))  # Only there can a code change.
    gain, of_noise, weight_error, mismatch_error, *offsets = fit_surfaces(
        kind, terms, residue.ravel(), near_threshold.ravel()
    )
    input_gain, noise_gain, bias, *offset_weights = (
        float(surface()) for surface in (gain, of_noise, *offsets)
    )
    if not input_gain > 0.2:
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

    weights = model.weights(samples["mismatch"], variation)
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
    tail = TailDistribution(law=_LAW, checked_to_sigma=reach)
    return model.model_copy(update={"scores": scores, "tail": tail})
