"""Writes and reads CSV in which users' names stay text, both in a spreadsheet and when read back."""

import csv
import io

import pandas as pd

_POINT_NAME_COLUMNS = ("campaign", "case")
"""Every table of a campaign has these columns, in which the user has chosen the text."""
_CORNER_COLUMNS = ("corner", "least_at", "greatest_at")
_USER_NAME_COLUMNS = (*_POINT_NAME_COLUMNS, *_CORNER_COLUMNS, "name", "level")
"""These are all the columns, of any table that is written, that can hold a user's own names."""
_TEXT_COLUMNS = (
    *_POINT_NAME_COLUMNS,
    *_CORNER_COLUMNS,
    "note",
    "ideal_parts",
    "unit",
    "not_checked",
    "message",
    "approximate",
    "ngspice_energies",
    "quoted",
    "inferred",
    "source",
)
"""These are read as text even where they are empty or look like numbers."""
_FORMULA_START = r"[=+\-@\t\r']"
"""A name that starts with one of these gets an apostrophe before it, as spreadsheets expect of text."""


def _escape_formulas(names: "pd.Series[str]") -> "pd.Series[str]":
    """Put an apostrophe before each name that a spreadsheet would take for a formula."""
    return names.str.replace(rf"^({_FORMULA_START})", r"'\1", regex=True)


def _unescape_formulas(names: "pd.Series[str]") -> "pd.Series[str]":
    """Take off the apostrophes that ``_escape_formulas`` adds."""
    return names.str.replace(rf"^'({_FORMULA_START})", r"\1", regex=True)


def to_csv(table: pd.DataFrame) -> bytes:
    """Return the content of a table's CSV file."""
    name_columns = [column for column in _USER_NAME_COLUMNS if column in table]
    escaped_names = {column: _escape_formulas(table[column]) for column in name_columns}
    escaped_table = table.assign(**escaped_names)
    # The writer quotes a line feed, but a lone carriage return only if all text is quoted.
    has_carriage_return = any(names.str.contains("\r").any() for names in escaped_names.values())
    quoting = csv.QUOTE_NONNUMERIC if has_carriage_return else csv.QUOTE_MINIMAL
    text = escaped_table.to_csv(index=False, lineterminator="\n", quoting=quoting)  # type: ignore[call-overload]
    return text.encode()


def from_csv(data: bytes) -> pd.DataFrame:
    """Return the table of a campaign that ``to_csv`` wrote."""
    columns = pd.read_csv(io.BytesIO(data), nrows=0).columns
    # A case may be named NA or None, and the value of a campaign key, whose column has a dot in its name,
    # may be empty. So a value is missing only if it is empty and in one of the other columns.
    result_columns = [column for column in columns if column not in _TEXT_COLUMNS and "." not in column]
    table = pd.read_csv(
        io.BytesIO(data),
        dtype={"retries_needed": "Int64"} | dict.fromkeys(_TEXT_COLUMNS, "str"),
        keep_default_na=False,
        na_values=dict.fromkeys(result_columns, ""),
    )
    name_columns = [*_POINT_NAME_COLUMNS, *(column for column in _CORNER_COLUMNS if column in table)]
    names = {column: _unescape_formulas(table[column]) for column in name_columns}
    return table.assign(**names)
