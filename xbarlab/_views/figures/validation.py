"""Draws validation.png: each design's errors in ngspice against those of its models."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xbarlab._views.figures.render import image_of
from xbarlab._views.labels import BLUE, ORANGE, printable

_MAX_DESIGNS = 12


def _draw_quantiles(axes: Axes, reads: pd.DataFrame, title: str) -> None:
    axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8)
    axes.plot(np.sort(reads["model"]), np.sort(reads["ngspice"]), ".", color=BLUE, markersize=3)
    axes.set(xlabel="Quantiles of the model's error (LSB)", ylabel="Quantiles of ngspice's (LSB)")
    axes.set_title(printable(title), parse_math=False, fontsize="small", loc="left")


def _draw_differences(axes: Axes, reads: pd.DataFrame) -> None:
    axes.plot(reads["model"], reads["model"] - reads["ngspice"], ".", color=ORANGE, markersize=3)
    axes.set(xlabel="The model's error (LSB)", ylabel="The model less ngspice (LSB)")


def validation_image(reads_by_design: Mapping[str, pd.DataFrame]) -> bytes:
    """Return a PNG file with a row of two plots for each design, from the paired reads that simulated."""
    shown = list(reads_by_design.items())[:_MAX_DESIGNS]
    figure = Figure(figsize=(9.6, 3.3 * len(shown)), layout="constrained")
    rows_of_axes = figure.subplots(len(shown), 2, squeeze=False)
    for (title, reads), (left, right) in zip(shown, rows_of_axes, strict=True):
        _draw_quantiles(left, reads, title)
        _draw_differences(right, reads)
    return image_of(figure, dpi=130)
