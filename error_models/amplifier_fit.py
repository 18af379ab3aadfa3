"""Fits and scores the model of a TIA or a SAC, whose equation ``amplifier.py`` gives."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

from device_models.array_types import Bools, Floats
from error_models._fitting import Feature, Term, constants, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.amplifier import AmplifierModel, AmplifierRange
from error_models.model import Kind, ModelError, Samples, Score, TailDistribution, spread_ratio

_PLAUSIBLE_GAINS = (0.2, 5)
"""An amplifier whose gain over the intended one is outside this range is taken to be wired wrongly."""
_LEAST_SCORED_OFFSET = 1e-6
"""An offset with a smaller sigma is rounding error, and its spread is not scored."""
_ASSUMED_TAILS = "Gaussian offset and gain error; Gaussian noise from the small-signal spectrum"
_NOTABLE_LOAD_EFFECT = 0.1
"""A gain that falls by more than this share over the range of loads is fitted finely along them."""
_DIVIDER_DEGREE = 3
_FINE_LOAD_KNOTS = 33
_FINE_LOAD_DEGREE = 8
_SAMPLES_PER_LOAD_KNOT = 12
_TABULATED_POINTS = 65


def _require_plausible_gain(samples: Samples, is_linear: Bools) -> None:
    has_gain = is_linear & (samples["signal"] != 0)
    response = samples["output"] - samples["rest"]
    gain = float(np.median(response[has_gain] / samples["signal"][has_gain]))
    lowest, highest = _PLAUSIBLE_GAINS
    if not lowest < gain < highest:
        advice = "Check its pins and its feedback resistance"
        if lowest < -gain < highest:
            advice = "If its output rises as current flows in, set tia.inverts = false"
        raise ModelError(f"its gain is {gain:.3g} times the intended one. {advice}")


def _features(samples: Samples, block: str, limits: AmplifierRange) -> tuple[Feature, Feature]:
    """Return the signal and the load as features, which are fitted more finely given more samples."""
    signal_axis = Axis(name="signal", low=-limits.linear_limit, high=limits.linear_limit)
    signal = np.clip(samples["signal"], signal_axis.low, signal_axis.high)
    load = samples["load"]
    load_axis = Axis(name=f"the {block.upper()}'s load", low=0, high=max(limits.load_limit, load.max()))

    training_samples = (~samples.held_out).sum()
    if training_samples >= 1200:
        return Feature(signal_axis, signal, knots=25, degree=10), Feature(load_axis, load, knots=7, degree=4)
    if training_samples >= 500:
        return Feature(signal_axis, signal, knots=17, degree=8), Feature(load_axis, load, knots=5, degree=3)
    return Feature(signal_axis, signal, knots=7, degree=4), Feature(load_axis, load, knots=3, degree=2)


def _fit_rest(kind: Kind, samples: Samples, by_load: Feature) -> tuple[Surface, Surface, Floats]:
    """Return the bias, the offset's shape, and the weights of both offsets, (2, mismatch parameters)."""
    train = ~samples.held_out
    variation = samples["variation"]
    rest = samples["rest"]
    load = samples["load"]
    bias_term = Term(np.ones_like(load), (by_load,))

    # First find each parameter's two weights, taking the loaded offset as proportional to the load.
    relative_load = load / load.max()
    offset_terms = [Term(normals) for normals in variation.T]
    loaded_offset_terms = [Term(relative_load * normals) for normals in variation.T]
    _, *surfaces = fit_surfaces(kind, [bias_term, *offset_terms, *loaded_offset_terms], rest, train)
    weights = np.array(constants(surfaces)).reshape(2, -1)

    # Then, with each sample's offsets known, find how the loaded one really follows the load.
    offset, loaded_offset = weights @ variation.T
    terms = [bias_term, Term(loaded_offset, (by_load,))]
    bias, offset_shape = fit_surfaces(kind, terms, rest - offset, train)
    return bias, offset_shape, weights


def _fit_gain(
    kind: Kind,
    samples: Samples,
    features: tuple[Feature, Feature],
    is_linear: Bools,
    divider: Polynomial | None,
) -> tuple[Surface, list[float]]:
    """Return the gain, and the relative gain error for one sigma of each mismatch parameter."""
    response = samples["output"] - samples["rest"]
    signal = samples["signal"] / divider(samples["load"]) if divider else samples["signal"]
    gain_term = Term(signal, features, ideal=1.0)
    gain_error_terms = [Term(response * normals) for normals in samples["variation"].T]
    train = ~samples.held_out & is_linear
    gain, *gain_errors = fit_surfaces(kind, [gain_term, *gain_error_terms], response, train)
    if divider:
        gain = _divided(kind, gain, divider, features)
    return gain, constants(gain_errors)


def _load_divider(samples: Samples, is_linear: Bools) -> Polynomial | None:
    """Return the reciprocal of the gain against the load, or None if the load hardly changes it.

    It does change where the input is no virtual ground. For a load resistor this is a straight line.
    """
    train = ~samples.held_out & is_linear & (samples["output"] != samples["rest"])
    signal = samples["signal"][train]
    response = (samples["output"] - samples["rest"])[train]
    load = samples["load"][train]
    divider = Polynomial.fit(load, signal / response, _DIVIDER_DEGREE, w=np.abs(response))
    lightest, heaviest = divider(np.quantile(load, [0.1, 0.9]))
    return divider if heaviest > (1 + _NOTABLE_LOAD_EFFECT) * lightest else None


def _divided(kind: Kind, gain: Surface, divider: Polynomial, features: tuple[Feature, Feature]) -> Surface:
    """Return a gain over the divider, as one surface that is fine along the load."""
    by_signal, by_load = features
    grids = (np.linspace(it.axis.low, it.axis.high, _TABULATED_POINTS) for it in features)
    signal, load = (grid.ravel() for grid in np.meshgrid(*grids))
    fine_features = (
        replace(by_signal, values=signal),
        replace(by_load, values=load, knots=_FINE_LOAD_KNOTS, degree=_FINE_LOAD_DEGREE),
    )
    ones = np.ones_like(load)
    return fit_surfaces(kind, [Term(ones, fine_features)], gain(signal, load) / divider(load), ones)[0]


def _fit_against_load(kind: Kind, samples: Samples, by_load: Feature, column: str) -> Surface:
    """Return one of the table's columns as a function of the load."""
    term = Term(np.ones_like(by_load.values), (by_load,))
    (surface,) = fit_surfaces(kind, [term], samples[column], ~samples.held_out)
    return surface


def _rails(samples: Samples, limits: AmplifierRange) -> tuple[float, float]:
    """Return the lowest and the highest output.

    Only overdriven samples show a rail. Imported samples may have none on one side, and their most extreme
    output there is then just where the sweep ended, so that rail is put out of reach.
    """
    train = ~samples.held_out
    signal = samples["signal"][train]
    low_rail = samples["output"][train].min()
    high_rail = samples["output"][train].max()
    if signal.min() >= -limits.linear_limit:
        low_rail -= limits.signal_limit
    if signal.max() <= limits.linear_limit:
        high_rail += limits.signal_limit
    return low_rail, high_rail


def _scored(model: AmplifierModel, samples: Samples, is_linear: Bools) -> AmplifierModel:
    """Return the model with its scores on the held-out samples."""
    test = samples.held_out
    linear_test = test & is_linear
    overdriven_test = test & ~is_linear
    variation = samples["variation"]
    signal = samples["signal"]
    load = samples["load"]
    output = samples["output"]
    rest = samples["rest"]

    instances = model.instances_from(variation)
    predicted = model.output(signal, load, instances)
    predicted_rest = model.output(np.zeros_like(signal), load, instances)
    offset_ratio = None
    if model.offset_sigma(load.max()) > _LEAST_SCORED_OFFSET:
        bias = model.bias(load)
        offset_ratio = spread_ratio((rest - bias)[test], (predicted_rest - bias)[test] ** 2)

    scores = [
        Score.of("output less rest", (output - rest)[linear_test], (predicted - predicted_rest)[linear_test]),
        Score.of("rest", rest[test], predicted_rest[test], offset_ratio),
        Score.of("noise_variance", samples["noise_variance"][test], model.own_noise_variance(load[test])),
        Score.of("noise_bandwidth", samples["noise_bandwidth"][test], model.noise_bandwidth(load[test])),
    ]
    if overdriven_test.any():
        scores.append(Score.of("output, overdriven", output[overdriven_test], predicted[overdriven_test]))
    largest_draw = np.abs(variation[linear_test]).max(initial=0)
    tail = TailDistribution(law=_ASSUMED_TAILS, checked_to_sigma=largest_draw)
    return model.model_copy(update={"scores": tuple(scores), "tail": tail})


def fit_amplifier(
    kind: Kind, table: pd.DataFrame, block: Literal["tia", "sac"], limits: AmplifierRange
) -> AmplifierModel:
    """Return the scored model of a TIA or a SAC.

    Args:
        kind: Whether to fit tables or polynomials.
        table: A row for each instance. It has what was drawn: ``signal``, ``load``, and in ``variation`` a
            standard normal for each mismatch parameter. And it has what was measured: ``output``, ``rest``,
            ``noise_variance`` and ``noise_bandwidth``.
        block: Which of the two it is.
        limits: The range that the samples were drawn from.
    """
    samples = Samples.of(table)
    is_linear = np.abs(samples["signal"]) <= limits.linear_limit
    _require_plausible_gain(samples, is_linear)

    by_signal, by_load = _features(samples, block, limits)
    divider = _load_divider(samples, is_linear)
    gain, gain_weights = _fit_gain(kind, samples, (by_signal, by_load), is_linear, divider)
    if divider:  # The offsets and the noise then bend with the load too.
        knots = min(len(samples.table) // _SAMPLES_PER_LOAD_KNOT, _FINE_LOAD_KNOTS)
        by_load = replace(by_load, knots=max(knots, by_load.knots), degree=_FINE_LOAD_DEGREE)
    bias, offset_shape, (offset_weights, loaded_offset_weights) = _fit_rest(kind, samples, by_load)
    model = AmplifierModel(
        block=block,
        kind=kind,
        samples=samples.total,
        failed_samples=samples.failed,
        range=limits,
        rails=_rails(samples, limits),
        gain=gain,
        bias=bias,
        offset_shape=offset_shape,
        knob_weights=tuple(zip(offset_weights, loaded_offset_weights, gain_weights, strict=True)),
        own_noise_variance=_fit_against_load(kind, samples, by_load, "noise_variance"),
        noise_bandwidth=_fit_against_load(kind, samples, by_load, "noise_bandwidth"),
        noise_floor=np.sqrt(samples["noise_variance"].mean()),
    )
    return _scored(model, samples, is_linear)
