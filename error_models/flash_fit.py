"""Fits and scores a flash ADC's model. Levels and errors are in LSB."""

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from error_models._fitting import Feature, Term, constants, fit_surfaces
from error_models._surface import Axis
from error_models.flash import FlashModel, ladder_taps
from error_models.model import Kind, ModelError, Samples, Score, TailDistribution, spread_ratio

_ASSUMED_TAILS = "Gaussian mismatch, offsets and noise"
_MOST_KNOTS = 9
_MOST_DEGREE = 4
"""Kickback changes smoothly along the ladder, so a long one's biases are fitted as a curve."""
_LEAST_VISIBLE_SPREAD = 1e-6


def _along_ladder(codes: Floats, top_code: int) -> Feature:
    return Feature(
        axis=Axis(name="comparator", low=1, high=max(top_code, 2)),
        values=codes,
        knots=min(max(top_code, 2), _MOST_KNOTS),
        degree=min(top_code - 1, _MOST_DEGREE),
    )


def _scored(model: FlashModel, samples: Samples, tap_errors: Floats) -> FlashModel:
    """Return the model with its score on held-out thresholds."""
    test = samples.held_out
    codes = samples["output"].astype(int)
    variation = samples["variation"]
    nominal = -np.array(model.biases)[codes - 1]
    predicted = nominal + tap_errors - variation @ np.array(model.offset_weights)
    actual = samples["threshold"] - codes
    ratio = None
    if np.std(predicted - nominal) > _LEAST_VISIBLE_SPREAD:
        ratio = spread_ratio((actual - nominal)[test], (predicted - nominal)[test] ** 2)
    score = Score.of("threshold", actual[test], predicted[test], ratio)
    tail = TailDistribution(law=_ASSUMED_TAILS, checked_to_sigma=np.abs(variation[test]).max(initial=0))
    return model.model_copy(update={"scores": (score,), "tail": tail})


def fit_flash(kind: Kind, table: pd.DataFrame, mismatch_sigma: float) -> FlashModel:
    """Return the model of a flash converter from one threshold of each of many instances.

        threshold k = tap k - bias k - sum over the comparator's mismatch parameters of weight * normal

    The taps follow from the resistors that were drawn, so any departure from them counts as fit error.

    Args:
        kind: Whether the biases are a table or a polynomial along the ladder.
        table: A row for each instance, with the columns of ``FlashBench.sample``.
        mismatch_sigma: The relative sigma that the ladder's resistors were drawn with.
    """
    samples = Samples.of(table)
    codes = samples["output"]
    taps = ladder_taps(samples["mismatch"])
    top_code = taps.shape[1]
    tap_errors = taps[np.arange(len(codes)), codes.astype(int) - 1] - codes
    offsets = codes + tap_errors - samples["threshold"]

    bias_term = Term(np.ones_like(codes), (_along_ladder(codes, top_code),))
    offset_terms = [Term(normals) for normals in samples["variation"].T]
    bias, *weights = fit_surfaces(kind, [bias_term, *offset_terms], offsets, ~samples.held_out)
    model = FlashModel(
        kind=kind,
        samples=samples.total,
        failed_samples=samples.failed,
        bits=top_code.bit_length(),
        biases=tuple(bias(np.arange(1.0, top_code + 1))),
        offset_weights=tuple(constants(weights)),
        ladder_sigma=mismatch_sigma,
        comparator_noise=float(samples["noise_sigma"].mean()),
    )
    return _scored(model, samples, tap_errors)


def inferred_variation(codes: Floats, thresholds: Floats) -> Floats:
    """Return one standard normal for each sample, which explains its threshold's spread, shape (samples, 1).

    It serves for another simulator's samples, which do not say what was drawn.
    """
    by_code = pd.Series(thresholds).groupby(codes)
    if by_code.size().min() < 2:
        raise ModelError("it needs at least two thresholds of every code, to tell their spread")
    offsets = (by_code.transform("mean") - thresholds).to_numpy()
    sigma = np.sqrt((offsets**2).sum() / (len(offsets) - by_code.ngroups))
    return offsets[:, None] / (sigma or 1)
