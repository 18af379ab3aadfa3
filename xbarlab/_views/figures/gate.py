"""Draws the data sheet of an in-memory gate: how its margin, delay and energy vary over Monte Carlo runs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from xbarlab._views.figures.render import image_of
from xbarlab._views.labels import COLOURS


def gate_image(runs: pd.DataFrame, title: str) -> bytes:
    """Return a PNG file that shows, for each input pattern, the share of runs that are worse than a value."""
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    margin_axes, delay_axes, energy_axes = figure.subplots(1, 3, sharey=True)
    varied = runs[(runs["run"] > 0) & (runs["status"] == "ok")]
    for (pattern, rows), colour in zip(varied.groupby("pattern", sort=False), COLOURS, strict=False):
        shares = np.arange(1, len(rows) + 1) / len(rows)
        # The worst run comes first: it has the least margin, the longest delay or the most energy.
        # Sorting the negated values leaves last the runs that never switched, whose delay is NaN.
        margins = np.sort(rows["margin"])
        delays_ns = -np.sort(-1e9 * rows["delay"])
        energies_pj = -np.sort(-1e12 * rows["energy"])
        margin_axes.step(margins, shares, color=colour, label=pattern)
        delay_axes.step(delays_ns, shares, color=colour)
        energy_axes.step(energies_pj, shares, color=colour)
    margin_axes.set(
        xlabel="Noise margin; below 0 the output is wrong",
        ylabel="Share of runs that are worse",
        yscale="log",
    )
    delay_axes.set(xlabel="Delay (ns), where it switched within the cycle")
    energy_axes.set(xlabel="Energy (pJ)", xscale="log")
    figure.legend(*margin_axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title, fontsize="medium")
    return image_of(figure, dpi=110)
