"""``import-cells``: from a file of measurements to a cell model."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from xbarlab._base.errors import CampaignError, CampaignWarning
from xbarlab._base.values import choice
from xbarlab._readers.measurements import ImportChoices, MeasurementReader
from xbarlab._readers.numbers import DECIMALS
from xbarlab._readers.sheets import read_sheet
from xbarlab._readers.text import read_data_file
from xbarlab._results.cache import default_folder
from xbarlab._results.contents import Contents, Delivery, content_digest
from xbarlab._results.registry import CELL_MODEL, CELLS

Columns = str | Sequence[str]


def _option(name: str, value: str | None, options: Sequence[str]) -> str | None:
    try:
        return None if value is None else choice(value, options)
    except ValueError as error:
        raise CampaignError(f"--{name} {value!r} {error}") from None


def _names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, columns))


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
        file: CSV, TSV, a workbook, or one number a line. It may be compressed.
        out: The folder; ``runs/<the file's name>`` by default.
        value: The column of the readings, by name or by number from 1. Of several, each is a level.
        level: The column that says which level a cell was programmed to. Like the next two, it is
            guessed from the header by default, and ``"none"`` switches that guess off.
        cell: The columns that tell cells apart.
        time: The column of times since programming.
        unit: Of the values, such as ``"kohm"`` or ``"uS"``.
        law: ``"normal"``, ``"johnson-su"`` or ``"sinh-arcsinh"``, in place of the best on held-out cells.
        sheet: Of a workbook that has several, or the file of a zip archive that has several.
        decimal: ``"point"`` or ``"comma"``, where the numbers could have either.
        skip_unreadable: Whether to leave out rows that cannot be read, in place of stopping.
    """
    path = Path(file).expanduser()
    decimal = _option("decimal", decimal, list(DECIMALS))
    choices = ImportChoices(_names(value), level, _names(cell), time, unit, decimal, skip_unreadable)
    reader = MeasurementReader(read_sheet(read_data_file(path).content, str(file), sheet), choices)
    reads = reader.reads()

    # These take seconds to load, which a file that is refused need not wait for.
    from device_models.measured_fit import DISTRIBUTION_NAMES
    from xbarlab._analyses.cell_fit import cell_files, cell_table, fit_cells
    from xbarlab._readers.cell_model import CELLS_FILE

    origin = f"{len(reads):,} reads in {path.name}, {reader.summary}"
    model = fit_cells(reader, reads, _option("law", law, DISTRIBUTION_NAMES), str(file), origin)
    table = cell_table(model, reads)
    files = cell_files(model, table, reads)
    folder = default_folder(path.stem) if out is None else Path(out).expanduser()
    inputs = {CELLS: content_digest(files[CELLS_FILE])}
    archive = Contents(folder).publish({CELL_MODEL.name: Delivery(files, inputs)}, inputs)
    earlier = [f"the earlier cell model is now in {archive}"] if archive else []
    ends = {"on_level": model.common_levels[-1].name, "off_level": model.common_levels[0].name}
    table.attrs.update(folder=folder, origin=origin, notes=[*model.notes, *earlier], **ends)
    for note in table.attrs["notes"]:
        warnings.warn(note, CampaignWarning, stacklevel=2)
    return table
