"""Tells a table's titles, column names, units and comments from its first row of data.

Rows are compared by their layout: which columns hold numbers. The commonest layout is that of the data, and
the data start where two rows of that layout follow each other. The rows above that have no number where the
data do make up the header. One of them holds the names. Rows above it are titles or an instrument's settings,
and rows below it are units and comments, as Origin saves them.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from xbarlab._base.errors import CampaignError
from xbarlab._readers.numbers import unit_named

TextRow = Sequence[str]
NumberLayout = frozenset[tuple[int, bool]]
"""This holds the position of each number in a row, with whether a unit follows that number."""

_NUMBER_AND_UNIT = re.compile(r"[-+−]?[.,]?\d[\d.,' ]*(?:[eE][-+−]?\d+)?\s*([^\W\d]{0,8})")
_NAME_OF_A_READING = re.compile(r"(?i)\W*(?:r|g|res(?:ist\w*)?|cond(?:uct\w*)?)(?:\s*[(\[_].*)?\s*")
_OTHER_UNIT = re.compile(r"(?i)[pmunµμkg]?(?:s|v|a|m|hz|\?)|sec|min|h|d|°?[ck]|deg ?c|%|a\.?u\.?|-|#|units?")
"""This matches what a row of units holds beside ohms and siemens, with the marks for "no unit"."""
_FAILED_READ = re.compile(
    r"(?i)[-+]?(?:over\w*|ov[a-z]{0,2}|o\.?l|n/?a|nan|inf\w*|null|none|err\w*|fail\w*|open|short|#.*|[-?*]*)"
)
"""This matches what instruments and spreadsheets write in place of a reading, and an empty text."""
_WIDE_BRACKETS = str.maketrans("\N{FULLWIDTH LEFT PARENTHESIS}\N{FULLWIDTH RIGHT PARENTHESIS}", "()")
_COLUMNS_EXAMINED = 256
"""Only a row's first columns are examined, so that a very wide table is refused quickly."""


class Header(NamedTuple):
    """This is what stands above a table's data. Rows are counted from 0.

    Attributes:
        names: The columns' names, with their units. It is empty if the table names none.
        first_data_row: The index of the first row of data.
        comment_rows: The indices of the rows just above the data that are passed over.
    """

    names: list[str]
    first_data_row: int
    comment_rows: list[int]


def number_layout(row: TextRow) -> NumberLayout:
    """Return where a row has numbers, and which of them have a unit.

    >>> sorted(number_layout(["LRS", "3", "25 kohm"]))
    [(1, False), (2, True)]
    """
    numbers = []
    for position, text in enumerate(row[:_COLUMNS_EXAMINED]):
        if match := _NUMBER_AND_UNIT.fullmatch(text.strip()):
            has_unit = bool(match[1])
            numbers.append((position, has_unit))
    return frozenset(numbers)


def _is_row_of_units(row: TextRow) -> bool:
    texts = [text.strip(" ()[]") for text in row[:_COLUMNS_EXAMINED] if text.strip()]
    if not texts:
        return False
    return any(unit_named(text) for text in texts) or all(_OTHER_UNIT.fullmatch(text) for text in texts)


def _names_a_reading(row: TextRow) -> bool:
    return any(_NAME_OF_A_READING.fullmatch(text) for text in row[:_COLUMNS_EXAMINED])


def _is_failed_read(row: TextRow, data_rows: Sequence[TextRow], data_layout: NumberLayout) -> bool:
    """Return whether a row without numbers is a read that failed, such as OVER or n/a, and no comment."""
    texts = [text.strip() for text in row[:_COLUMNS_EXAMINED]]
    number_positions = {position for position, _ in data_layout}
    in_place_of_numbers = [text for position, text in enumerate(texts) if position in number_positions]
    if all(_FAILED_READ.fullmatch(text) for text in in_place_of_numbers):
        return any(in_place_of_numbers)
    # A row also belongs to the data if it shares a label with them, such as the name of a level.
    labels: set[tuple[int, str]] = set()
    for data_row in data_rows:
        labels.update((position, text.strip()) for position, text in enumerate(data_row[:_COLUMNS_EXAMINED]))
    return any((position, text) in labels for position, text in enumerate(texts) if text)


def _counts_from_zero(row: TextRow) -> bool:
    """Return whether a row reads 0, 1, 2 and so on, as pandas names columns that have no names."""
    texts = [text.strip() for text in row if text.strip()]
    return texts == [str(number) for number in range(len(texts))]


def _first_typical_row(
    layouts: Sequence[NumberLayout], filled_rows: list[int], data_layout: NumberLayout
) -> int:
    """Return where two rows like the data first follow each other, since a title may hold a number too."""
    typical_rows = {index for index, layout in enumerate(layouts) if layout >= data_layout}
    for index, next_index in itertools.pairwise(filled_rows):
        if index in typical_rows and next_index in typical_rows:
            return index
    return min(typical_rows)


def _header_without_names(rows: Sequence[TextRow], filled_rows: list[int]) -> Header:
    """Return the header of a table that starts with numbers. Its first row may only number the columns."""
    first = filled_rows[0]
    differs_from_next = len(filled_rows) > 1 and rows[filled_rows[1]] != rows[first]
    if _counts_from_zero(rows[first]) and differs_from_next:
        return Header(names=[], first_data_row=first + 1, comment_rows=[first])
    return Header(names=[], first_data_row=first, comment_rows=[])


def _find_row_of_names(rows: Sequence[TextRow], header_rows: list[int]) -> int:
    """Return the lowest of the header's rows that are likeliest to hold the columns' names."""
    naming_a_reading = [index for index in header_rows if _names_a_reading(rows[index])]
    above_units = [
        index for index in header_rows if index + 1 in header_rows and _is_row_of_units(rows[index + 1])
    ]
    with_both_signs = [index for index in naming_a_reading if index in above_units]
    likeliest = with_both_signs or naming_a_reading or above_units or header_rows
    return likeliest[-1]


def _clean_name(text: str) -> str:
    """Return a column's name with ordinary brackets, and without the mark that made its line a comment."""
    return text.translate(_WIDE_BRACKETS).strip().lstrip("#%").strip()


def _append_units(names: list[str], unit_row: TextRow) -> list[str]:
    """Return the names, each with its unit in brackets. A "-" or a "#" stands for no unit."""
    full_names = []
    for name, text in itertools.zip_longest(names, unit_row, fillvalue=""):
        unit = text.strip(" ()[]")
        full_names.append(f"{name} ({unit})" if unit.strip("-#") else name)
    return full_names


def find_header(rows: Sequence[TextRow], origin: str) -> Header:
    """Return the header among a table's first rows. ``origin`` names the file in messages."""
    layouts = [number_layout(row) for row in rows]
    if not any(layouts):
        raise CampaignError(f"{origin}: there is no table of numbers in its first {len(rows)} lines")
    filled_rows = [index for index, row in enumerate(rows) if any(text.strip() for text in row)]

    # A parameter analyser lists its settings, numbers and all, above a row that it tags as the names.
    for index in filled_rows[:-1]:
        if rows[index][0].strip() == "DataName":
            names = [name.strip() for name in rows[index]]
            return Header(names, first_data_row=index + 1, comment_rows=[])

    layout_counts = Counter(layout for layout in layouts if layout)
    data_layout, _ = layout_counts.most_common(1)[0]
    first_typical = _first_typical_row(layouts, filled_rows, data_layout)
    header_rows = [
        index for index in filled_rows if index < first_typical and layouts[index].isdisjoint(data_layout)
    ]
    if not header_rows:
        return _header_without_names(rows, filled_rows)

    last_header_row = _find_row_of_names(rows, header_rows)
    names = [_clean_name(text) for text in rows[last_header_row]]
    rows_below = [index for index in header_rows if index > last_header_row]
    if rows_below and _is_row_of_units(rows[rows_below[0]]):
        last_header_row = rows_below.pop(0)
        names = _append_units(names, rows[last_header_row])

    comment_rows = []
    for index in rows_below:
        follows_numbers = any(layouts[last_header_row + 1 : index])
        if follows_numbers or _is_failed_read(rows[index], rows[first_typical:], data_layout):
            break
        comment_rows.append(index)
        last_header_row = index

    # A lone text above several columns of numbers is a title, and not the name of one of them.
    name_count = sum(1 for name in names if name)
    if name_count < min(len(data_layout), 2):
        names = []
    return Header(names, last_header_row + 1, comment_rows)
