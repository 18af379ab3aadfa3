"""Finds what parts the columns of a table in text, and splits its lines there."""

import csv
import re
from collections.abc import Sequence

from xbarlab._readers.header_rows import TextRow, number_layout

SPACES = r"\s+"
"""This is the separator of a table whose columns are parted by any run of white space."""
NO_SEPARATOR = ""
"""This is the separator of a single column, and of a workbook."""

_CANDIDATES = ("\t", ";", "|", ",", SPACES)
"""Commas and spaces are tried last, since they also occur inside numbers and names."""
_CHARACTERS_EXAMINED = 4096
_TWO_NUMBERS = re.compile(
    r"\.\d*,.*\."  # There is a point on each side of a comma: 1.5,2.5
    r"|,(?!\d{3}\.)\d*\."  # What lies between a comma and a point is no group of thousands: 1,2.5
)


def as_delimiter(separator: str) -> str:
    """Return a separator as CSV parsers take it. A single column gets NUL, which its text never holds."""
    return separator or "\0"


def _split_line(line: str, separator: str) -> TextRow:
    if separator == SPACES:
        # A unit in brackets belongs to the name before it.
        return re.sub(r"\s+(?=[(\[])", "", line).split()
    reader = csv.reader([line], delimiter=as_delimiter(separator), skipinitialspace=True)
    return next(reader, [])


def _rejoin_spaced_names(rows: list[TextRow], lines: Sequence[str]) -> list[TextRow]:
    """Return the rows, with those that have too many texts split at wider gaps, if that gives enough.

    Where two or more spaces part the columns, a name such as "Cell No" may hold a single one.
    """
    filled_rows = [row for row in rows if row]
    width = len(filled_rows[-1]) if filled_rows else 0
    rejoined: list[TextRow] = []
    for row, line in zip(rows, lines, strict=True):
        split_at_gaps = re.split(r"\s{2,}", line.strip())
        if len(row) > width and len(split_at_gaps) == width:
            rejoined.append(split_at_gaps)
        else:
            rejoined.append(row)
    return rejoined


def split_lines(lines: Sequence[str], separator: str) -> list[TextRow]:
    """Return each line as a row of texts. It raises ``csv.Error`` for a line that cannot be split."""
    rows = [_split_line(line, separator) for line in lines]
    if separator == SPACES:
        return _rejoin_spaced_names(rows, lines)
    return rows


def _commas_lie_inside_numbers(lines: Sequence[str], data_lines: Sequence[str]) -> bool:
    """Return whether lines such as 12,5 are one column of numbers. They are not if a header names two."""
    header_lines = [line for line in lines if line.strip() and not number_layout(line.split(","))]
    if header_lines and "," in header_lines[-1].strip(" ,"):
        return False
    # Under a single name a number may have several commas. With no name, 1,200,300 is three columns.
    comma_count = "*" if header_lines else "?"
    one_number = re.compile(rf"\s*[-+]?[\d.]+(,[\d.]+){comma_count}([eE][-+]?\d+)?\s*")
    return all(one_number.fullmatch(line) and not _TWO_NUMBERS.search(line) for line in data_lines)


def _is_number_with_unit(line: str) -> bool:
    """Return whether a line holds a single value, such as "25 kohm", although it may have a space."""
    return bool(number_layout([line])) and len(number_layout(line.split())) < 2


def find_separator(first_lines: Sequence[str]) -> str:
    """Return what parts a table's columns: what Excel's ``sep=`` line says, or what splits most data.

    >>> find_separator(["R;G", "1,5;2,5"]), find_separator(["R", "1,5", "2,5"])
    (';', '')
    """
    if stated := re.fullmatch(r"sep=(.)\s*", first_lines[0]):
        return stated[1]
    lines = [line[:_CHARACTERS_EXAMINED] for line in first_lines]
    filled_lines = [line for line in lines if line.strip()]
    data_lines = filled_lines[len(filled_lines) // 2 :]  # The first half may be titles and settings.
    for separator in _CANDIDATES:
        split_count = sum(len(_split_line(line, separator)) > 1 for line in data_lines)
        if split_count <= len(data_lines) / 2:
            continue
        if separator == "," and _commas_lie_inside_numbers(lines, data_lines):
            continue
        if separator == SPACES and all(_is_number_with_unit(line) for line in data_lines):
            continue
        return separator
    return NO_SEPARATOR
