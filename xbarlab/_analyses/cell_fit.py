"""Fits a cell model to a lab's reads, and makes its files."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from device_models.measured import DOUBTFUL, FEWEST_CELLS, MeasuredCells
from device_models.measured_fit import binned_times, fit_levels
from device_models.mixtures import are_separate, has_several_peaks, is_flat_and_wide
from xbarlab._base.errors import CampaignError
from xbarlab._readers.cell_model import CELLS_FILE
from xbarlab._readers.measurements import OFF, MeasurementReader, few
from xbarlab._results.csv_files import to_csv
from xbarlab._views.figures.cells import cell_figure
from xbarlab._views.figures.render import font_warnings, images_of

_FEWEST_FOR_STRAYS = 40
_RARE_NEGATIVES = 1e-3


def _mixture_notes(reads: pd.DataFrame, reader: MeasurementReader, file: str) -> Iterator[str]:
    """A level is judged at one time and by its cells' means, since drift and repeats make groups too."""
    keys = [key for key in ("level", "time") if key in reads]
    means = reads.groupby([*keys, "cell"], observed=True)["siemens"].mean()
    states = [(cells.index[0][0], cells.to_numpy()) for _, cells in means.groupby(level=keys, observed=True)]
    states = [(level, siemens) for level, siemens in states if len(siemens) >= FEWEST_CELLS]
    if reader.has_levels and reads["level"].nunique() > 1:
        if mixed := dict.fromkeys(repr(level) for level, siemens in states if has_several_peaks(siemens)):
            yield (
                f"the readings of level {few(list(mixed))} have several peaks, as a mixture of levels or of "
                "conditions has, but are fitted as one; check --level, or split the file"
            )
    elif reader.guesses_levels and any(are_separate(siemens) for _, siemens in states):
        raise CampaignError(
            f"{file}: its values fall into separate groups, as a mixture of several levels does, but nothing "
            "says which level each read is of; add a column for that, and name it with --level. "
            f"With --level {OFF} they are fitted as one"
        )
    elif any(has_several_peaks(siemens) or is_flat_and_wide(siemens) for _, siemens in states):
        yield (
            "its values look like a mixture of several levels, but are fitted as one, whose mean and sigma "
            "then describe no real level; add a column that says each read's level, and name it with --level"
        )


def _negative_notes(reads: pd.DataFrame) -> Iterator[str]:
    """A meter's noise leaves a rare reading below zero. Many of them are a script's code for a failure."""
    lines = reads.index[reads["siemens"] < 0]
    if lines.size:
        note = f"readings below zero are fitted as they are: {lines.size:,}, the first on line {lines[0]}"
        is_common = lines.size > _RARE_NEGATIVES * len(reads)
        yield DOUBTFUL + note if is_common else note


def _strays(reads: pd.DataFrame, keys: list[str]) -> list[str]:
    """Return the lines whose reading alone makes most of the variance of the rows that share these keys."""
    siemens = reads["siemens"].reset_index(drop=True)
    groups = [reads[key].to_numpy() for key in keys]
    squares = (siemens - siemens.groupby(groups).transform("mean")) ** 2
    by_group = squares.groupby(groups)
    strays = (by_group.transform("size") >= _FEWEST_FOR_STRAYS) & (2 * squares > by_group.transform("sum"))
    return [str(line) for line in reads.index[strays].unique()]


def _stray_notes(reads: pd.DataFrame) -> Iterator[str]:
    """A number in a header or a footer looks like any reading. So does one cell of a heavy tail."""
    if lines := _strays(reads, ["level"]):
        yield f"{DOUBTFUL}the reading on line {few(lines)} alone makes most of its level's variance; check it"
    elif "time" in reads and (lines := _strays(reads, ["level", "time"])):
        yield f"the reading on line {few(lines)} alone makes most of its level's variance at its time"


def fit_cells(
    reader: MeasurementReader, reads: pd.DataFrame, law: str | None, file: str, origin: str
) -> MeasuredCells:
    """Return the model of these reads, with notes on all that was assumed. Their times may be gathered."""
    notes = list(reader.notes)
    if "time" in reads:
        times = reads["time"]
        reads["time"] = binned_times(times.to_numpy())
        if not times.equals(reads["time"]):
            notes.append("its many times are gathered by half decades")
    notes += [*_negative_notes(reads), *_stray_notes(reads)]
    doubts = list(_mixture_notes(reads, reader, file))
    levels = fit_levels(reads, law)
    if not any(level.usable for level in levels):
        raise CampaignError(
            f"{file}: no level of it has {FEWEST_CELLS} cells at one time, which a fit needs. It was read "
            f"{reader.summary}, with one read on each row"
        )
    if small := [repr(level.name) for level in levels if not level.usable]:
        notes.append(
            f"levels with under {FEWEST_CELLS} cells are not used, and may be misspelt: {few(small)}"
        )
    if not any(state.reads > state.cells for level in levels for state in level.states):
        notes.append("no cell was read twice at one time, so all spread counts as fixed per chip")
    noisy = (
        repr(level.name)
        for level in levels
        if any(state.between_reads.sigma > state.between_cells.sigma for state in level.usable)
    )
    if names := list(noisy):
        doubts.append(
            f"in level {few(names)}, a cell's reads differ more than the cells do, and that counts as read "
            f"noise, which retries cure; if a cell was programmed again between its rows, give --cell {OFF}"
        )
    notes += [DOUBTFUL + doubt for doubt in doubts]
    notes += font_warnings(level.name for level in levels)
    return MeasuredCells(origin=origin, notes=tuple(dict.fromkeys(notes)), levels=tuple(levels))


def _excess_kurtosis(values: "pd.Series[float]") -> float:
    squares = (values.to_numpy() - values.mean()) ** 2
    return float(np.mean(squares**2) / squares.mean() ** 2 - 3) if squares.any() else np.nan


def cell_table(model: MeasuredCells, reads: pd.DataFrame) -> pd.DataFrame:
    """Return cells.csv, with a row for each level and time."""
    keys = [key for key in ("level", "time") if key in reads]
    kurtoses = reads.groupby(keys, observed=True)["siemens"].agg(_excess_kurtosis)
    return pd.DataFrame(
        {
            "level": level.name,
            "time_s": state.time,
            "cells": state.cells,
            "reads": state.reads,
            "mean_siemens": state.mean,
            "cell_sigma_siemens": state.between_cells.sigma,
            "read_sigma_siemens": state.between_reads.sigma if state.reads > state.cells else None,
            "excess_kurtosis": kurtoses[level.name if state.time is None else (level.name, state.time)],
            "law": state.between_cells.shape.family,
            "gain_over_normal": state.between_cells.held_out.get(state.between_cells.shape.family),
            "read_law": state.between_reads.shape.family if state.reads > state.cells else None,
        }
        for level in model.levels
        for state in level.states
    )


def cell_files(model: MeasuredCells, table: pd.DataFrame, reads: pd.DataFrame) -> dict[str, bytes]:
    """Return the files of ``import-cells`` by their names."""
    files = {CELLS_FILE: model.model_dump_json(indent=1).encode(), "cells.csv": to_csv(table)}
    return files | images_of("cells", partial(cell_figure, model, reads), ["png"])
