"""Draws measured cells against their model: the tails of the ON and OFF levels, every level, and drift."""

import math
from typing import NamedTuple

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

_MICROSIEMENS_PER_SIEMENS = 1e6
_MAX_DOTS = 400
_MAX_TITLE_LENGTH = 70
_COLUMN_COUNT = 2


class _QuantilePanel(NamedTuple):
    """Measured values, in siemens, with the variation that was fitted to them."""

    values: Floats
    variation: Variation
    title: str


def _quantile_panels(role: str, level: MeasuredLevel, reads: pd.DataFrame) -> list[_QuantilePanel]:
    """Return a level's panel of cells at its nominal time, and one of reads if cells were read again."""
    state = level.nominal
    level_reads = reads[reads["level"] == level.name]
    title = f"{role}, level {level.name}"
    if state.time is not None:
        level_reads = level_reads[level_reads["time"] == state.time]
        title += f" at {state.time:g} s"

    cell_numbers, _ = pd.factorize(level_reads["cell"])
    cell_means, read_errors, _ = split_reads(level_reads["siemens"].to_numpy(), cell_numbers)
    panels = [_QuantilePanel(cell_means, state.between_cells, f"{title}: {state.cells:,} cells")]
    if read_errors.size:
        panels.append(_QuantilePanel(read_errors, state.between_reads, f"{title}: between reads"))
    return panels


def _draw_quantiles(axes: Axes, panel: _QuantilePanel) -> None:
    """Draw a normal quantile plot, on which a normal distribution is a straight line."""
    values, variation, title = panel
    count = len(values)
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    # Dots are evenly spaced along the axis, which thins out the middle and keeps the tails.
    even_quantiles = np.linspace(quantiles[0], quantiles[-1], _MAX_DOTS)
    shown = np.unique(np.searchsorted(quantiles, even_quantiles).clip(max=count - 1))
    measured = _MICROSIEMENS_PER_SIEMENS * np.sort(values)[shown]
    axes.plot(quantiles[shown], measured, ".", color="0.25", markersize=3, label="measured")

    line_quantiles = np.linspace(quantiles[0] - 0.5, quantiles[-1] + 0.5, 200)
    mean = values.mean()
    sigma = values.std(ddof=1)
    family = variation.shape.family
    if family != "normal":
        normal = _MICROSIEMENS_PER_SIEMENS * (mean + sigma * line_quantiles)
        axes.plot(line_quantiles, normal, "--", color=ORANGE, linewidth=1, label="normal")
    fitted = mean + distribution_of(variation.shape).from_normal(line_quantiles, np.array(sigma))
    axes.plot(line_quantiles, _MICROSIEMENS_PER_SIEMENS * fitted, color=BLUE, label=f"fit: {family}")

    axes.set(xlabel="Quantile, in sigmas of a normal", ylabel="µS")
    axes.set_title(printable(title)[:_MAX_TITLE_LENGTH], fontsize="medium", parse_math=False)
    axes.legend(frameon=False)


def _draw_levels(axes: Axes, model: MeasuredCells) -> None:
    """Draw each level's sigmas against its mean."""
    states = [level.nominal for level in model.levels if level.usable]
    means = [_MICROSIEMENS_PER_SIEMENS * state.mean for state in states]
    cell_sigmas = [_MICROSIEMENS_PER_SIEMENS * state.between_cells.sigma for state in states]
    read_sigmas = [_MICROSIEMENS_PER_SIEMENS * state.between_reads.sigma for state in states]
    if any(cell_sigmas):
        axes.plot(means, cell_sigmas, "o", color=BLUE, markersize=4, label="between cells")
    if any(read_sigmas):
        axes.plot(means, read_sigmas, "o", color=ORANGE, markersize=4, label="between reads")

    _, highest_sigma = axes.get_ylim()
    axes.set(xlabel="Mean of the level (µS)", ylabel="Sigma (µS)", ylim=(0, 1.2 * highest_sigma))
    axes.set_title("Each level", fontsize="medium")
    if axes.lines:
        axes.legend(frameon=False)


def _draw_drift(axes: Axes, levels_by_role: dict[str, MeasuredLevel]) -> None:
    """Draw how the means of the ON and OFF levels move from their nominal values over time."""
    for (role, level), colour in zip(levels_by_role.items(), (BLUE, ORANGE), strict=False):
        times = np.array([state.time for state in level.usable])
        means = np.array([state.mean for state in level.usable])
        sigmas = np.array([state.between_cells.sigma for state in level.usable])
        axes.errorbar(
            times,
            _MICROSIEMENS_PER_SIEMENS * (means - level.nominal.mean),
            _MICROSIEMENS_PER_SIEMENS * sigmas,
            fmt="o-",
            color=colour,
            capsize=3,
            markersize=3,
            label=role,
        )
    # A read at time 0 has no logarithm, so the axis is linear up to the first later one.
    axes.set_xscale("symlog", linthresh=min(times[times > 0], default=1))
    axes.set(xlabel="Seconds since programming", ylabel="Change of the mean, ± sigma (µS)")
    axes.set_title("Drift", fontsize="medium")
    axes.legend(frameon=False)


def cell_figure(model: MeasuredCells, reads: pd.DataFrame) -> Figure:
    """Return the figure of ``import-cells``.

    Args:
        model: The fitted cells.
        reads: A row for each measurement, with its ``level``, ``cell``, ``siemens`` and perhaps ``time``.
    """
    levels = model.common_levels
    levels_by_role = {"ON": levels[-1]}
    if len(levels) > 1:
        levels_by_role["OFF"] = levels[0]
    quantile_panels = []
    for role, level in levels_by_role.items():
        quantile_panels += _quantile_panels(role, level, reads)
    has_drift = len(levels_by_role["ON"].usable) > 1

    panel_count = len(quantile_panels) + (2 if has_drift else 1)
    row_count = math.ceil(panel_count / _COLUMN_COUNT)
    figure = Figure(figsize=(10, 3.6 * row_count), layout="constrained")
    free_axes = (figure.add_subplot(row_count, _COLUMN_COUNT, place + 1) for place in range(panel_count))
    for panel in quantile_panels:
        _draw_quantiles(next(free_axes), panel)
    _draw_levels(next(free_axes), model)
    if has_drift:
        _draw_drift(next(free_axes), levels_by_role)
    return figure
