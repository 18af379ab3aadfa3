"""Draws how well each fitted model predicts the samples that it was not fitted to."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from error_models.model import Score
from xbarlab._views.figures.style import LIST_FONT_SIZE, add_grid, top_down_limits
from xbarlab._views.labels import BLUE, ORANGE

_MAX_ROWS = 40
_LONGEST_NAME = 70
_LEAST_ERROR = 1e-9
"""A smaller fit error is drawn as this one, since the axis is logarithmic."""
_UNITS = {
    "noise_variance": "LSB²",
    "noise_bandwidth": "Hz",
    "noise_power": "LSB²/Hz",
    "conductance": "ON cells",
}
"""Every other quantity that a block's model is scored on is in LSB."""
_GOOD_SPREAD_RATIOS = (0.98, 1.02)
"""The band of models whose spread is within 2% of ngspice's is shaded."""


def _listed_scores(fit: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of fit.csv to draw: each model's first quantity, and every quantity of a gate."""
    scores = fit.drop_duplicates(["model", "quantity"])
    is_first_of_model = ~scores.duplicated("model")
    return scores[is_first_of_model | (scores["block"] == "gate")].head(_MAX_ROWS)


def _label(row: Mapping[Any, Any], names: Mapping[str, str], names_kind: bool) -> str:
    label = textwrap.shorten(names[row["bench_id"]], _LONGEST_NAME, placeholder=" ...")
    if names_kind:
        label += f", {row['kind']}"
    return f"{label}: {row['quantity']}" if row["block"] == "gate" else label


def draw_fit_errors(axes: Axes, score: Score, title: str) -> None:
    """Draw a model's error on each held-out sample, against that sample's own value."""
    values = score.values
    axes.axhspan(-score.rms_error, score.rms_error, color="0.92", label=f"rms error, {score.rms_error:.2g}")
    errors = values.predicted - values.actual
    axes.plot(values.actual, errors, "o", color=BLUE, markersize=3, label="held-out samples")
    unit = _UNITS.get(score.quantity, "LSB")
    axes.set_title(title)
    axes.set_xlabel(f"The sample's {score.quantity} ({unit})")
    axes.set_ylabel(f"The model's value less the sample's ({unit})")
    add_grid(axes)
    axes.legend()


def fit_figure(fit: pd.DataFrame, names: Mapping[str, str]) -> Figure:
    """Return a figure with a row for each model in fit.csv: its fit error, and its ratio of spreads.

    ``names`` has the name of each ``bench_id``.
    """
    scores = _listed_scores(fit)
    rows = np.arange(len(scores))
    figure = Figure(figsize=(9, 1.1 + 0.19 * len(scores)), layout="constrained")
    error_axes, spread_axes = figure.subplots(1, 2, sharey=True)

    error_axes.plot(scores["rms_error"].clip(_LEAST_ERROR), rows, "o", color=BLUE, markersize=4, label="rms")
    error_axes.plot(scores["max_error"].clip(_LEAST_ERROR), rows, "|", color=ORANGE, label="largest")
    unit = "LSB, or for a gate a fraction" if scores["block"].eq("gate").any() else "LSB"
    error_axes.set(xlabel=f"Fit error ({unit})", xscale="log", ylim=top_down_limits(len(rows)))
    labels = [_label(row, names, scores["kind"].nunique() > 1) for row in scores.to_dict("records")]
    error_axes.set_yticks(rows, labels, parse_math=False, fontsize=LIST_FONT_SIZE)

    spread_axes.axvspan(*_GOOD_SPREAD_RATIOS, color="0.93")
    spread_axes.plot(scores["spread_ratio"], rows, "o", color=BLUE, markersize=4)
    spread_axes.set(xlabel="Sigma in ngspice ÷ sigma in the model\n(grey is within 2%)")
    spread_axes.locator_params(axis="x", nbins=5)

    add_grid(error_axes, grey="0.85")
    add_grid(spread_axes, grey="0.85")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
