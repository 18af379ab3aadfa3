"""Measured cells against their model: levels, drift, and the tails of the ON and OFF levels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from device_models.array_types import Floats
from device_models.measured import MeasuredCells, MeasuredLevel, Variation
from device_models.measured_fit import split_reads
from device_models.shapes import distribution_of
from xbarlab._views.labels import BLUE, ORANGE, printable

_MOST_DOTS = 400


def _quantiles(ax: Axes, values: Floats, variation: Variation, title: str) -> None:
    """A normal law is a straight line here."""
    normals = ndtri((np.arange(len(values)) + 0.5) / len(values))
    shown = np.unique(
        np.searchsorted(normals, np.linspace(normals[0], normals[-1], _MOST_DOTS)).clip(max=len(values) - 1)
    )
    line, mean, sigma = (
        np.linspace(normals[0] - 0.5, normals[-1] + 0.5, 200),
        values.mean(),
        values.std(ddof=1),
    )
    ax.plot(normals[shown], 1e6 * np.sort(values)[shown], ".", color="0.25", markersize=3, label="measured")
    if (family := variation.shape.family) != "normal":
        ax.plot(line, 1e6 * (mean + sigma * line), "--", color=ORANGE, linewidth=1, label="normal")
    fitted = mean + distribution_of(variation.shape).from_normal(line, np.array(sigma))
    ax.plot(line, 1e6 * fitted, color=BLUE, label=f"fit: {family}")
    ax.set(xlabel="Quantile, in sigmas of a normal", ylabel="µS")
    ax.set_title(printable(title)[:70], fontsize="medium", parse_math=False)
    ax.legend(frameon=False)


def _levels(ax: Axes, model: MeasuredCells) -> None:
    states = [level.nominal for level in model.levels if level.usable]
    for kind, colour in (("cells", BLUE), ("reads", ORANGE)):
        if any(sigmas := [1e6 * getattr(own, f"between_{kind}").sigma for own in states]):
            ax.plot(
                [1e6 * own.mean for own in states],
                sigmas,
                "o",
                color=colour,
                markersize=4,
                label=f"between {kind}",
            )
    ax.set(xlabel="Mean of the level (µS)", ylabel="Sigma (µS)", ylim=(0, 1.2 * ax.get_ylim()[1]))
    ax.set_title("Each level", fontsize="medium")
    if ax.lines:
        ax.legend(frameon=False)


def _drift(ax: Axes, ends: dict[str, MeasuredLevel]) -> None:
    for (name, level), colour in zip(ends.items(), (BLUE, ORANGE), strict=False):
        times, means, sigmas = np.array(
            [(own.time, own.mean, own.between_cells.sigma) for own in level.usable]
        ).T
        ax.errorbar(
            times,
            1e6 * (means - level.nominal.mean),
            1e6 * sigmas,
            fmt="o-",
            color=colour,
            capsize=3,
            markersize=3,
            label=name,
        )
    ax.set_xscale("symlog", linthresh=min(times[times > 0], default=1))
    ax.set(xlabel="Seconds since programming", ylabel="Change of the mean, ± sigma (µS)")
    ax.set_title("Drift", fontsize="medium")
    ax.legend(frameon=False)


def cell_figure(model: MeasuredCells, reads: pd.DataFrame) -> Figure:
    common = model.common_levels
    ends = {"ON": common[-1], "OFF": common[0]} if len(common) > 1 else {"ON": common[0]}
    panels = []
    for name, level in ends.items():
        state, own = level.nominal, reads[reads["level"] == level.name]
        own = own if state.time is None else own[own["time"] == state.time]
        means, errors, _ = split_reads(own["siemens"].to_numpy(), pd.factorize(own["cell"])[0])
        title = f"{name}, level {level.name}" + ("" if state.time is None else f" at {state.time:g} s")
        panels.append((means, state.between_cells, f"{title}: {state.cells:,} cells"))
        panels += [(errors, state.between_reads, f"{title}: between reads")] * bool(errors.size)
    count = len(panels) + 1 + (drifts := len(common[-1].usable) > 1)
    figure = Figure(figsize=(10, 3.6 * -(-count // 2)), layout="constrained")
    axes = (figure.add_subplot(-(-count // 2), 2, place + 1) for place in range(count))
    for panel in panels:
        _quantiles(next(axes), *panel)
    _levels(next(axes), model)
    if drifts:
        _drift(next(axes), ends)
    return figure
