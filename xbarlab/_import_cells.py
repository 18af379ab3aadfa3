"""``import-cells``: from a file of measurements to a cell model."""

import os
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from device_models._measured import FEWEST_CELLS, MeasuredCells
from device_models._measured_fit import LAW_NAMES, binned_times, fit_levels
from xbarlab._cell_figure import cell_figure
from xbarlab._csv import to_csv
from xbarlab._errors import CampaignError, CampaignWarning
from xbarlab._figures import images_of
from xbarlab._files import read_data_file
from xbarlab._measurements import Choices, Reader
from xbarlab._numbers import DECIMALS
from xbarlab._sheets import read_sheet
from xbarlab._store import default_folder, write_keeping_earlier
from xbarlab._stored_cells import CELLS_FILE
from xbarlab._values import choice

Columns = str | Sequence[str]
_MIXED = 0.88
"""Of the variance, between the best two halves. One normal law has 0.64, and a uniform one 0.75."""


def _option(name: str, value: str | None, options: Sequence[str]) -> str | None:
    try:
        return None if value is None else choice(value, options)
    except ValueError as error:
        raise CampaignError(f"--{name} {value!r} {error}") from None


def _names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, columns))


def _refuse_mixed_levels(siemens: "pd.Series[float]", origin: str) -> None:
    for values in (siemens, np.log(siemens[siemens > 0])):
        ordered, size = np.sort(values) - np.mean(values), len(values)
        below = np.arange(size // 10 + 1, size - size // 10)
        between = np.cumsum(ordered)[below - 1] ** 2 * size / (below * (size - below))
        if between.size and between.max() > _MIXED * (ordered @ ordered) > 0:
            raise CampaignError(
                f"{origin}: its values fall into separate groups, but nothing says which level each read is "
                "of; add a column for that, and name it with --level"
            )


def _excess_kurtosis(values: "pd.Series[float]") -> float:
    squares = (values.to_numpy() - values.mean()) ** 2
    return float(np.mean(squares**2) / squares.mean() ** 2 - 3) if squares.any() else np.nan


def _table(model: MeasuredCells, reads: pd.DataFrame) -> pd.DataFrame:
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


def import_cells(
    file: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    value: Columns = (),
    level: str | None = None,
    cell: Columns = (),
    time: str | None = None,
    unit: str | None = None,
    law: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    skip_unreadable: bool = False,
) -> pd.DataFrame:
    """Fit a cell model to measurements, and write ``cells.json``, ``cells.csv`` and a plot.

    Returns a row per level and time. Its ``attrs`` have the ``folder``, the ``on_level`` and ``off_level``
    that a campaign would take, and the ``notes`` on what was assumed, which are also issued as warnings.

    Args:
        file: CSV, TSV, a workbook, or one number a line.
        out: The folder; ``runs/<the file's name>`` by default.
        value: The column of the readings, by name or by number from 1. Of several, each is a level.
        level: The column that says which level a cell was programmed to.
        cell: The columns that tell cells apart.
        time: The column of times since programming.
        unit: Of the values, such as ``"kohm"`` or ``"uS"``.
        law: ``"normal"``, ``"johnson-su"`` or ``"sinh-arcsinh"``, in place of the best on held-out cells.
        sheet: Of a workbook that has several.
        decimal: ``"point"`` or ``"comma"``, where the numbers could have either.
        skip_unreadable: Whether to leave out rows that cannot be read, in place of stopping.
    """
    law, decimal = _option("law", law, LAW_NAMES), _option("decimal", decimal, list(DECIMALS))
    path, choices = (
        Path(file).expanduser(),
        Choices(_names(value), level, _names(cell), time, unit, decimal, skip_unreadable),
    )
    reader = Reader(read_sheet(read_data_file(path).content, str(file), sheet), choices)
    reads = reader.reads()
    if "time" in reads:
        times, reads["time"] = reads["time"], binned_times(reads["time"].to_numpy())
        reader.notes += ["its many times are gathered by half decades"] * (not times.equals(reads["time"]))
    if reads["level"].nunique() == 1:
        _refuse_mixed_levels(reads["siemens"], str(file))
    levels = fit_levels(reads, law)
    if not any(own.usable for own in levels):
        raise CampaignError(f"{file}: no level of it has {FEWEST_CELLS} cells at one time, which a fit needs")
    if few := [repr(own.name) for own in levels if not own.usable]:
        listed = ", ".join(few[:8]) + ", ..." * (len(few) > 8)
        reader.notes.append(
            f"levels with under {FEWEST_CELLS} cells are not used, and may be misspelt: {listed}"
        )
    if not any(state.reads > state.cells for own in levels for state in own.states):
        reader.notes.append("no cell was read twice at one time, so all spread counts as fixed per chip")
    origin = f"{len(reads):,} reads in {path.name}, {reader.summary}"
    model = MeasuredCells(origin=origin, notes=tuple(dict.fromkeys(reader.notes)), levels=tuple(levels))
    table, folder = _table(model, reads), default_folder(path.stem) if out is None else Path(out).expanduser()
    files = {CELLS_FILE: model.model_dump_json(indent=1).encode(), "cells.csv": to_csv(table)}
    earlier = write_keeping_earlier(
        folder, files | images_of("cells", partial(cell_figure, model, reads), ["png"])
    )
    ends = {"on_level": model.common_levels[-1].name, "off_level": model.common_levels[0].name}
    table.attrs.update(folder=folder, origin=origin, notes=[*model.notes, *earlier], **ends)
    for note in table.attrs["notes"]:
        warnings.warn(note, CampaignWarning, stacklevel=2)
    return table
