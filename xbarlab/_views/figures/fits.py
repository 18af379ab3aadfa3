"""How well each fitted model predicts the samples that it was not fitted to."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xbarlab._views.labels import BLUE, ORANGE

_MOST_LISTED = 40


def fit_figure(fit: pd.DataFrame) -> Figure:
    every = fit.drop_duplicates(["model", "quantity"])
    scores = every[~every.duplicated("model") | (every["block"] == "gate")].head(_MOST_LISTED)
    figure, rows = Figure(figsize=(9, 1.1 + 0.19 * len(scores)), layout="constrained"), np.arange(len(scores))
    errors, spreads = figure.subplots(1, 2, sharey=True)
    errors.plot(scores["rms_error"].clip(1e-9), rows, "o", color=BLUE, markersize=4, label="rms")
    errors.plot(scores["max_error"].clip(1e-9), rows, "|", color=ORANGE, label="largest")
    errors.set(xlabel="Held-out miss (LSB; of a gate, relative)", xscale="log", ylim=(len(rows) - 0.4, -0.6))
    labels = [f"{row['block']} {row['bench_id']}: {row['quantity']}" for row in scores.to_dict("records")]
    errors.set_yticks(rows, labels, parse_math=False, fontsize=7.5)
    spreads.axvspan(0.98, 1.02, color="0.93")
    spreads.plot(scores["spread_ratio"], rows, "o", color=BLUE, markersize=4)
    spreads.set(xlabel="ngspice's spread over the model's")
    for ax in (errors, spreads):
        ax.grid(True, color="0.85", linewidth=0.6)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
