"""The ``import-cells`` command turns a lab's file of measurements into a cell model."""

import warnings
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignWarning
from xbarlab._readers.measurements import ImportChoices, MeasurementReader
from xbarlab._readers.numbers import DECIMALS
from xbarlab._readers.sheets import read_sheet
from xbarlab._readers.text import read_data_file
from xbarlab._results.cache import default_folder
from xbarlab._results.contents import Contents, Delivery, content_digest
from xbarlab._results.csv_files import to_csv
from xbarlab._results.registry import CELL_MODEL, CELLS


def _read_option(flag: str, given: str | None, options: Collection[str]) -> str | None:
    return None if given is None else read_choice(flag, given, options)


def _column_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else [str(column) for column in columns]


def _fit_and_publish(
    reader: MeasurementReader, reads: pd.DataFrame, law: str | None, file: PathLike, folder: Path
) -> pd.DataFrame:
    """Write the model of these reads into a folder, and return its table as ``import_cells`` does."""
    # These take seconds to load, which a file that is refused need not wait for.
    from device_models.measured_fit import DISTRIBUTION_NAMES
    from xbarlab._analyses.cell_fit import cell_table, fit_cells
    from xbarlab._readers.cell_model import CELLS_FILE
    from xbarlab._views.figures.cells import cell_figure
    from xbarlab._views.figures.render import font_warnings, images_of

    origin = f"{len(reads):,} reads in {Path(file).name}, {reader.summary}"
    distribution = _read_option("--law", law, DISTRIBUTION_NAMES)
    model = fit_cells(reader, reads, distribution, str(file), origin)
    notes = [*model.notes, *font_warnings(level.name for level in model.levels)]
    model = model.model_copy(update={"notes": tuple(notes)})
    table = cell_table(model, reads)

    files = {CELLS_FILE: model.model_dump_json(indent=1).encode(), "cells.csv": to_csv(table)}
    files |= images_of("cells", partial(cell_figure, model, reads), ["png"])
    inputs = {CELLS: content_digest(files[CELLS_FILE])}
    archive = Contents(folder).publish({CELL_MODEL.name: Delivery(files, inputs)}, inputs)
    if archive:
        notes.append(f"the earlier cell model is now in {archive}")

    table.attrs.update(
        folder=folder,
        origin=origin,
        notes=notes,
        on_level=model.common_levels[-1].name,
        off_level=model.common_levels[0].name,
    )
    return table


def import_cells(
    file: PathLike,
    *,
    out: PathLike | None = None,
    value: str | Sequence[str] = (),
    level: str | None = None,
    cell: str | Sequence[str] = (),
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
        file: CSV, TSV, a workbook, or one number a line. It may be compressed.
        out: The folder; ``runs/<the file's name>`` by default.
        value: The column of the readings, by name or by number from 1. Of several, each is a level.
        level: The column that says which level a cell was programmed to. Like the next two, it is
            guessed from the header by default, and ``"none"`` switches that guess off.
        cell: The columns that tell cells apart.
        time: The column of times since programming.
        unit: The unit of the values, such as ``"kohm"`` or ``"uS"``.
        law: ``"normal"``, ``"johnson-su"`` or ``"sinh-arcsinh"``, in place of the best on held-out cells.
        sheet: The sheet of a workbook, or the file of a zip archive, if it has several.
        decimal: ``"point"`` or ``"comma"``, where the numbers could have either.
        skip_unreadable: Whether to leave out rows that cannot be read, in place of stopping.
    """
    path = Path(file).expanduser()
    decimal = _read_option("--decimal", decimal, DECIMALS)
    choices = ImportChoices(
        _column_names(value), level, _column_names(cell), time, unit, decimal, skip_unreadable
    )
    reader = MeasurementReader(read_sheet(read_data_file(path).content, str(file), sheet), choices)
    reads = reader.reads()
    folder = default_folder(path.stem) if out is None else Path(out).expanduser()
    table = _fit_and_publish(reader, reads, law, file, folder)
    for note in table.attrs["notes"]:
        warnings.warn(note, CampaignWarning, stacklevel=2)
    return table
