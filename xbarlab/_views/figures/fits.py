"""Draws how well each fitted model predicts the samples that it was not fitted to."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xbarlab._views.figures.style import LIST_FONT_SIZE, add_grid, top_down_limits
from xbarlab._views.labels import BLUE, ORANGE

_MAX_ROWS = 40
_LEAST_ERROR = 1e-9
"""A smaller fit error is drawn as this one, since the axis is logarithmic."""
_GOOD_SPREAD_RATIOS = (0.98, 1.02)
"""The band of models whose spread is within 2% of ngspice's is shaded."""


def _listed_scores(fit: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of fit.csv to draw: each model's first quantity, and every quantity of a gate."""
    scores = fit.drop_duplicates(["model", "quantity"])
    is_first_of_model = ~scores.duplicated("model")
    return scores[is_first_of_model | (scores["block"] == "gate")].head(_MAX_ROWS)


def fit_figure(fit: pd.DataFrame) -> Figure:
    """Return a figure with a row for each model in fit.csv: its fit error, and its ratio of spreads."""
    scores = _listed_scores(fit)
    rows = np.arange(len(scores))
    figure = Figure(figsize=(9, 1.1 + 0.19 * len(scores)), layout="constrained")
    error_axes, spread_axes = figure.subplots(1, 2, sharey=True)

    error_axes.plot(scores["rms_error"].clip(_LEAST_ERROR), rows, "o", color=BLUE, markersize=4, label="rms")
    error_axes.plot(scores["max_error"].clip(_LEAST_ERROR), rows, "|", color=ORANGE, label="largest")
    error_axes.set(
        xlabel="Held-out miss (LSB; of a gate, relative)", xscale="log", ylim=top_down_limits(len(rows))
    )
    labels = [f"{row['block']} {row['bench_id']}: {row['quantity']}" for row in scores.to_dict("records")]
    error_axes.set_yticks(rows, labels, parse_math=False, fontsize=LIST_FONT_SIZE)

    spread_axes.axvspan(*_GOOD_SPREAD_RATIOS, color="0.93")
    spread_axes.plot(scores["spread_ratio"], rows, "o", color=BLUE, markersize=4)
    spread_axes.set(xlabel="ngspice's spread over the model's")

    add_grid(error_axes, grey="0.85")
    add_grid(spread_axes, grey="0.85")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
