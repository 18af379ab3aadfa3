"""Finds the table in a file as a lab or a simulator saved it: text with any separator, or a workbook."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from xbarlab._base.errors import CampaignError
from xbarlab._readers.header_rows import Header, TextRow, find_header
from xbarlab._readers.separators import NO_SEPARATOR, SPACES, as_delimiter, find_separator, split_lines
from xbarlab._readers.text import decode
from xbarlab._readers.unpacking import is_workbook, sheet_choice_error, unpack

MAX_ROWS = 2_000_000
MAX_COLUMNS = 16_384
"""A spreadsheet has this many."""
_LINES_EXAMINED = 400
"""The separator and the header are found from this many lines at the top."""

TextGrid = NDArray[np.object_]
"""This is an array of strings, of shape (rows, columns)."""


@dataclass(frozen=True)
class Sheet:
    """This is a table of text. A column's position counts from 0, and empty columns count too.

    Attributes:
        origin: The file's name, for messages.
        header: The columns' names, and where the data start.
        separator: What parts the columns. It is empty for a workbook or a single column.
        first_rows: The first few hundred rows of data.
        read_grid: A function that parses all rows of data. It is called only when they are needed, so
            that a large file with a fault in its header is refused at once.
    """

    origin: str
    header: Header
    separator: str
    first_rows: Sequence[TextRow]
    read_grid: Callable[[], TextGrid]

    @property
    def first_line(self) -> int:
        """Return the number of the line on which the data start, counted from 1."""
        return self.header.first_data_row + 1

    @property
    def is_spaced(self) -> bool:
        """Return whether only spaces part its columns."""
        return self.separator == SPACES

    @cached_property
    def names(self) -> list[str]:
        """Return a name for each column. It is empty where the header gives none."""
        width = max((len(row) for row in self.first_rows), default=0)
        unnamed_count = width - len(self.header.names)
        return self.header.names + [""] * unnamed_count

    @cached_property
    def filled_counts(self) -> Counter[int]:
        """Return how many of the first rows have some text in each column, by its position."""
        return Counter(
            position for row in self.first_rows for position, text in enumerate(row) if text.strip()
        )

    @cached_property
    def filled_positions(self) -> list[int]:
        """Return the positions of the columns that have a name or some text."""
        return [
            position for position, name in enumerate(self.names) if name or position in self.filled_counts
        ]

    @cached_property
    def _filled_rows(self) -> tuple["pd.Index[int]", TextGrid]:
        """Return the line numbers and the texts of the rows of data that are not empty."""
        grid = self.read_grid()
        is_filled = (grid != "").any(axis=1)
        lines = pd.Index(self.first_line + np.flatnonzero(is_filled))
        return lines, grid[is_filled]

    @property
    def lines(self) -> "pd.Index[int]":
        """Return the line number of each row of data that is not empty."""
        lines, _ = self._filled_rows
        return lines

    def column(self, position: int) -> "pd.Series[str]":
        """Return a column's stripped texts, indexed by line number."""
        lines, grid = self._filled_rows
        return pd.Series(grid[:, position], lines, dtype="str").str.strip()


def _estimate_column_count(line: str) -> int:
    """Return roughly how many columns a line has, without knowing its separator."""
    separator_count = max(line.count(mark) for mark in "\t;|") or line.count(",")
    if separator_count:
        return separator_count + 1
    return len(line.split())


def _check_size(text: str, first_lines: Sequence[str], origin: str) -> None:
    """Raise CampaignError for a table that is too long or too wide, before any time is spent on it."""
    lines_below_header = text.count("\n", 0, len(text) - 1)  # A final line feed starts no row.
    if lines_below_header > MAX_ROWS:
        raise CampaignError(f"{origin}: a table may have at most {MAX_ROWS:,} rows")
    columns = _estimate_column_count(max(first_lines, key=len))
    if columns > MAX_COLUMNS:
        raise CampaignError(
            f"{origin}: it has {columns:,} columns, and the most is {MAX_COLUMNS:,}; put one read on each row"
        )


def _parse_grid(text: str, separator: str, skipped_lines: int, width: int, origin: str) -> TextGrid:
    """Return a row of ``width`` texts for each line below the header, the empty lines too."""
    data = text.split("\n", skipped_lines)[-1].encode()
    try:
        table = pd.read_csv(
            io.BytesIO(data),
            sep=as_delimiter(separator),
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            index_col=False,
        )
    except pd.errors.ParserError as error:
        problem = str(error).split("error: ")[-1].strip()
        # pandas counts lines from the first that it was given.
        problem = re.sub(r"(?<=line )\d+", lambda number: str(int(number[0]) + skipped_lines), problem)
        raise CampaignError(f"{origin}: its rows differ in shape: {problem}") from None
    return table.to_numpy()


def _sheet_from_text(text: str, origin: str) -> Sheet:
    first_lines = text.split("\n", _LINES_EXAMINED)[:_LINES_EXAMINED]
    _check_size(text, first_lines, origin)
    try:
        separator = find_separator(first_lines)
        rows = split_lines(first_lines, separator)
    except csv.Error as error:
        raise CampaignError(f"{origin}: its rows differ in shape: {error}") from None
    header = find_header(rows, origin)
    data_rows = rows[header.first_data_row :]
    widest_row = max((len(row) for row in data_rows), default=0)
    width = max(len(header.names), widest_row, 1)
    read_grid = partial(_parse_grid, text, separator, header.first_data_row, width, origin)
    return Sheet(origin, header, separator, data_rows, read_grid)


def _choose_worksheet(data: bytes, origin: str, wanted_title: str | None) -> CalamineSheet:
    """Return a workbook's only sheet that is not empty, or the one that the user asked for."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = workbook.sheet_names
        if wanted_title is not None:
            titles = [title for title in titles if title.casefold() == wanted_title.casefold()]
        worksheets = [workbook.get_sheet_by_name(title) for title in titles]
    except CalamineError as error:
        raise CampaignError(f"{origin}: this is not a workbook that can be read: {error}") from None
    filled_worksheets = [worksheet for worksheet in worksheets if worksheet.height]
    if len(filled_worksheets) != 1:
        raise sheet_choice_error(workbook.sheet_names, origin)
    return filled_worksheets[0]


def _sheet_from_workbook(data: bytes, origin: str, title: str | None) -> Sheet:
    # The empty area is kept, so that rows and columns have the numbers that the spreadsheet shows.
    values = np.array(_choose_worksheet(data, origin, title).to_python(skip_empty_area=False), dtype=object)
    as_texts = np.frompyfunc(lambda value: str(value).strip(), 1, 1)
    grid = as_texts(values)
    rows = grid[:_LINES_EXAMINED].tolist()
    header = find_header(rows, origin)
    start = header.first_data_row
    return Sheet(origin, header, NO_SEPARATOR, first_rows=rows[start:], read_grid=lambda: grid[start:])


def read_sheet(data: bytes, origin: str, sheet: str | None = None) -> Sheet:
    """Return the table in a file's bytes, which may be compressed.

    Args:
        data: The file's content.
        origin: Its name, for messages. Its suffix helps to name a format that is not read.
        sheet: The sheet of a workbook, or the file of a zip archive, if that has several.
    """
    data = unpack(data, origin, sheet)
    if is_workbook(data):
        return _sheet_from_workbook(data, origin, sheet)
    text = decode(data, origin).replace("\0", "\N{REPLACEMENT CHARACTER}")  # pandas ends a text at a NUL.
    return _sheet_from_text(text, origin)
