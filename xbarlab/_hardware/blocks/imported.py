"""Reads a table of samples from another simulator, and checks that it can stand in for a bench's own."""

import io
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from device_models.array_types import Floats
from xbarlab._base.errors import CampaignError
from xbarlab._hardware.blocks.job import CharacterizationJob, ImportedSamples
from xbarlab._readers.numbers import read_numbers
from xbarlab._readers.sheets import read_sheet

_FEWEST_SAMPLES = 100
_COVERED_SHARE = 0.8
"""Samples may stop short of each end of the range that a design needs by the rest of this."""
_TEXT_COLUMNS = ("status", "message", "campaign", "bench_id")
_PARQUET_MAGIC = b"PAR1"


def _number_column(name: str, texts: "pd.Series[str]", separator: str, file: str) -> "pd.Series[Any]":
    """Return a column of text as numbers, or as arrays if its cells hold lists with spaces between them."""
    texts = texts.str.replace("(?i)true", "1", regex=True)
    texts = texts.str.replace("(?i)false", "0", regex=True)
    spaced = texts.str.strip("[]").str.replace(r",\s+", " ", regex=True)
    words = spaced.str.split().explode().dropna().astype("str")
    numbers = read_numbers(words, separator, None, file) if len(words) else words
    # A circuit with one mismatch parameter still has a list of them.
    if numbers.index.is_unique and name != "variation":
        return numbers
    lists = numbers.groupby(level=0).agg(list)
    return pd.Series([np.array(lists.get(line, []), float) for line in texts.index], texts.index)


def _parse(source: ImportedSamples) -> pd.DataFrame:
    """Return the table in a Parquet file, a text file or a workbook."""
    if source.content.startswith(_PARQUET_MAGIC):
        try:
            return pd.read_parquet(io.BytesIO(source.content))
        except (pyarrow.ArrowException, OSError) as error:
            raise CampaignError(f"{source.name} is damaged: {error}") from None
    sheet = read_sheet(source.content, source.name)
    columns: dict[str, pd.Series[Any]] = {}
    for place in sheet.filled_positions:
        name = sheet.names[place].casefold()
        texts = sheet.column(place)
        if name in _TEXT_COLUMNS:
            columns[name] = texts
        else:
            columns[name] = _number_column(name, texts, sheet.separator, source.name)
    return pd.DataFrame(columns, sheet.lines)


class ImportedTable:
    """The rows of a user's file that belong to one job. Each check names the file and the column at fault.

    Args:
        job: A job with imported samples.
        has_siblings: Whether its point has other circuits of the same block, so that rows need a bench_id.
    """

    def __init__(self, job: CharacterizationJob, has_siblings: bool) -> None:
        assert job.imported
        self.name = job.imported.name
        table = _parse(job.imported)
        has_several_benches = "bench_id" in table and table["bench_id"].nunique() > 1
        if has_siblings or has_several_benches:
            table = self._rows_of(job, table)
        status = table["status"].str.lower() if "status" in table else "ok"
        table = table.drop(columns=["campaign", "bench_id", "sample"], errors="ignore")
        self._all_rows = table.assign(status=status, message=table.get("message", ""))
        self._good_rows = self._all_rows[self._all_rows["status"] == "ok"]
        if len(self) < _FEWEST_SAMPLES:
            raise CampaignError(
                f"{self.name} has {len(self)} samples that ran, and a fit needs {_FEWEST_SAMPLES}"
            )

    def _rows_of(self, job: CharacterizationJob, table: pd.DataFrame) -> pd.DataFrame:
        bench_ids = set(table.get("bench_id", ()))
        bench_id = next((name for name in job.simulated_ids if name in bench_ids), None)
        if bench_id is None:
            raise CampaignError(
                f"{self.name}: the design has several {job.block} circuits, or the file has, "
                f"so rows need a bench_id as in fit.csv; none has {job.simulated_ids[0]}"
            )
        return table[table["bench_id"] == bench_id]

    def __len__(self) -> int:
        """Return the number of samples that ran."""
        return len(self._good_rows)

    def __contains__(self, column: str) -> bool:
        return column in self._good_rows

    def _finite_values(self, column: str, dimensions: int, length: int | None, wanted: str) -> Floats:
        """Return a column as an array, or raise CampaignError. ``wanted`` says what a row must hold."""
        if column not in self:
            present = ", ".join(map(str, self._good_rows))
            raise CampaignError(f"{self.name} has no column {column}; it has {present}")
        try:
            values = np.array(self._good_rows[column].tolist(), float)
        except (ValueError, TypeError):
            raise CampaignError(f"{self.name}: {column} must be numbers, equally many in every row") from None
        if values.ndim != dimensions or (length is not None and values.shape[1] != length):
            raise CampaignError(f"{self.name}: {column} must hold {wanted} in each row")
        is_bad = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if is_bad.any():
            raise CampaignError(
                f"{self.name}, row {self._good_rows.index[is_bad][0]}: {column} is not a number; "
                "mark a failed run in a column status, with anything but ok"
            )
        return values

    def numbers(self, column: str) -> Floats:
        """Return a column that must have one number for each sample that ran, shape (samples,)."""
        return self._finite_values(column, 1, None, "one number")

    def lists(self, column: str, length: int | None = None) -> Floats:
        """Return a column that must have a list for each sample that ran, shape (samples, length)."""
        wanted = "a list" if length is None else f"{length} numbers"
        return self._finite_values(column, 2, length, wanted)

    def require_span(self, column: str, low: float, high: float) -> None:
        """Refuse samples whose values in this column do not reach near both ends of a range."""
        values = self.numbers(column)
        slack = (1 - _COVERED_SHARE) * (high - low)
        if values.min() > low + slack or values.max() < high - slack:
            raise CampaignError(
                f"{self.name}: {column} runs from {values.min():.4g} to {values.max():.4g}, "
                f"but the design needs about {low:.4g} to {high:.4g}, and a model does not extrapolate"
            )

    def completed(self, **columns: Floats) -> pd.DataFrame:
        """Return all rows, failed ones too, with these further columns of the samples that ran."""
        added = {name: pd.Series(list(values), self._good_rows.index) for name, values in columns.items()}
        return self._all_rows.assign(**added).reset_index(drop=True)
