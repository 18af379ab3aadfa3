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
from python_calamine import CalamineError, CalamineWorkbook

from xbarlab._base.errors import CampaignError
from xbarlab._readers.header_rows import Header, Row, find_header, shape_of
from xbarlab._readers.text import decode
from xbarlab._readers.unpacking import choose_one, is_workbook, unpack

MAX_ROWS = 2_000_000
MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""
_LOOKED_AT = 400
"""Lines, to find the separator and the header."""
_SPACES = r"\s+"
Grid = NDArray[np.object_]


@dataclass(frozen=True)
class Sheet:
    """A table of text. Its columns are numbered from 0 as they lie in the file, the empty ones too."""

    origin: str
    header: Header
    separator: str
    """Empty for a workbook or a single column."""
    first_rows: Sequence[Row]
    """Of its data."""
    read_grid: Callable[[], Grid]
    """Gives all rows of data. It is put off, so that a fault in the header is refused at once."""

    @property
    def first_line(self) -> int:
        return self.header.start + 1

    @property
    def is_spaced(self) -> bool:
        """Whether only spaces part its columns."""
        return self.separator == _SPACES

    @cached_property
    def names(self) -> list[str]:
        """One for each column, which may be empty."""
        width = max(map(len, self.first_rows), default=0)
        return self.header.names + [""] * (width - len(self.header.names))

    @cached_property
    def filled(self) -> Counter[int]:
        """For each column, how many of the first rows have some text in it."""
        return Counter(place for row in self.first_rows for place, text in enumerate(row) if text.strip())

    @cached_property
    def places(self) -> list[int]:
        """The numbers of the columns that have a name or some text."""
        return [place for place, name in enumerate(self.names) if name or place in self.filled]

    @cached_property
    def _filled_rows(self) -> tuple["pd.Index[int]", Grid]:
        grid = self.read_grid()
        filled = (grid != "").any(axis=1)
        return pd.Index(self.first_line + np.flatnonzero(filled)), grid[filled]

    @property
    def lines(self) -> "pd.Index[int]":
        """The line number of each row of data that is not empty."""
        return self._filled_rows[0]

    def column(self, place: int) -> "pd.Series[str]":
        """Return a column's stripped texts by line number."""
        lines, grid = self._filled_rows
        return pd.Series(grid[:, place], lines, dtype="str").str.strip()


def _split(line: str, separator: str) -> Row:
    if separator == _SPACES:  # A unit in brackets belongs to the name before it.
        return re.sub(r"\s+(?=[(\[])", "", line).split()
    return next(csv.reader([line], delimiter=separator or "\0", skipinitialspace=True), [])


def _with_spaced_names(rows: list[Row], lines: Sequence[str]) -> list[Row]:
    """Where wider gaps part the columns, a name may hold a single space."""
    width = len(next(filter(None, reversed(rows)), ()))
    by_gaps = (re.split(r"\s{2,}", line.strip()) for line in lines)
    return [
        names if len(row) > len(names) == width else row for row, names in zip(rows, by_gaps, strict=True)
    ]


def _is_one_column_with_commas(lines: Sequence[str], body: Sequence[str]) -> bool:
    """Lines such as 12,5 are one column of numbers, unless a header names two."""
    names = [line for line in lines if line.strip() and not shape_of(line.split(","))][-1:]
    if names and "," in names[0].strip(" ,"):
        return False
    commas = "*" if names else "?"
    number = re.compile(rf"\s*[-+]?[\d.]+(,[\d.]+){commas}([eE][-+]?\d+)?\s*")
    two_numbers = re.compile(r"\.\d*,.*\.|,(?!\d{3}\.)\d*\.")  # Two points, or no group of thousands.
    return all(map(number.fullmatch, body)) and not any(map(two_numbers.search, body))


def _separator(lines: Sequence[str]) -> str:
    body = [line for line in lines if line.strip()]
    body = body[len(body) // 2 :]
    for separator in ("\t", ";", "|", ",", _SPACES):
        if 2 * sum(len(_split(line, separator)) > 1 for line in body) <= len(body):
            continue
        if separator == "," and _is_one_column_with_commas(lines, body):
            continue
        if separator == _SPACES and all(
            shape_of([line]) and len(shape_of(line.split())) < 2 for line in body
        ):
            continue  # Each line is a number and its unit.
        return separator
    return ""


def _require_size(rows: int, columns: int, origin: str) -> None:
    if rows > MAX_ROWS + 1:
        raise CampaignError(f"{origin}: a table may have at most {MAX_ROWS:,} rows")
    if columns > MAX_COLUMNS:
        raise CampaignError(
            f"{origin}: it has {columns:,} columns, and the most is {MAX_COLUMNS:,}; put one read on each row"
        )


def _grid_of_text(text: str, separator: str, start: int, width: int, origin: str) -> Grid:
    try:
        table = pd.read_csv(
            io.BytesIO(text.split("\n", start)[-1].encode()),
            sep=separator or "\0",
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            index_col=False,
        )
    except pd.errors.ParserError as error:
        problem = str(error).split("error: ")[-1].strip()
        problem = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + start), problem)
        raise CampaignError(f"{origin}: its rows differ in shape: {problem}") from None
    return table.to_numpy()


def _from_text(text: str, origin: str) -> Sheet:
    lines = text.split("\n", _LOOKED_AT)[:_LOOKED_AT]
    widest = max(lines, key=len)
    marks = max(map(widest.count, "\t;|")) or widest.count(",") or len(widest.split()) - 1
    _require_size(text.count("\n", 0, len(text) - 1) + 1, marks + 1, origin)
    try:
        hint = re.fullmatch(r"sep=(.)\s*", lines[0])
        separator = hint[1] if hint else _separator([line[:4096] for line in lines])
        rows = [_split(line, separator) for line in lines]
    except csv.Error as error:
        raise CampaignError(f"{origin}: its rows differ in shape: {error}") from None
    if separator == _SPACES:
        rows = _with_spaced_names(rows, lines)
    header = find_header(rows, origin)
    width = max(len(header.names), *map(len, rows[header.start :]), 1)
    read_grid = partial(_grid_of_text, text, separator, header.start, width, origin)
    return Sheet(origin, header, separator, rows[header.start :], read_grid)


def _from_workbook(data: bytes, origin: str, name: str | None) -> Sheet:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [title for title in book.sheet_names if name is None or title.casefold() == name.casefold()]
        sheets = [sheet for title in titles if (sheet := book.get_sheet_by_name(title)).height]
    except CalamineError as error:
        raise CampaignError(f"{origin}: this is not a workbook that can be read: {error}") from None
    if len(sheets) != 1:
        raise choose_one(book.sheet_names, origin)
    cells = np.array(sheets.pop().to_python(skip_empty_area=False), dtype=object)
    grid = np.frompyfunc(lambda cell: str(cell).strip(), 1, 1)(cells)
    rows = grid[:_LOOKED_AT].tolist()
    header = find_header(rows, origin)
    return Sheet(origin, header, "", rows[header.start :], lambda: grid[header.start :])


def read_sheet(data: bytes, origin: str, sheet: str | None = None) -> Sheet:
    """Return the table in a file's bytes. ``sheet`` chooses it in a workbook or a zip archive."""
    data = unpack(data, origin, sheet)
    if is_workbook(data):
        return _from_workbook(data, origin, sheet)
    return _from_text(decode(data, origin).replace("\0", "\ufffd"), origin)  # pandas ends a text at a NUL.
