"""Tells a table's titles, names, units and comments from its first row of data."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from xbarlab._base.errors import CampaignError
from xbarlab._readers.numbers import unit_named

Row = Sequence[str]
Shape = frozenset[tuple[int, bool]]
"""The places of a row's numbers, each with whether a unit follows it."""

_NUMBER_LIKE = re.compile(r"[-+−]?[.,]?\d[\d.,' ]*(?:[eE][-+−]?\d+)?\s*([^\W\d]{0,8})")
_NAMES_A_READING = re.compile(r"(?i)\W*(?:r|g|res(?:ist\w*)?|cond(?:uct\w*)?)(?:\s*[(\[_].*)?\s*")
_OTHER_UNIT = re.compile(r"(?i)[pmunµμkg]?(?:s|v|a|m|hz|\?)|sec|min|h|d|°?[ck]|deg ?c|%|a\.?u\.?|-|#|units?")
_FAILED_READ = re.compile(
    r"(?i)[-+]?(?:over\w*|ov[a-z]{0,2}|o\.?l|n/?a|nan|inf\w*|null|none|err\w*|fail\w*|open|short|#.*|[-?*]*)"
)
_WIDE_BRACKETS = str.maketrans("\N{FULLWIDTH LEFT PARENTHESIS}\N{FULLWIDTH RIGHT PARENTHESIS}", "()")
_WIDTH_LOOKED_AT = 256


class Header(NamedTuple):
    names: list[str]
    """With their units. It is empty if the table has none."""
    start: int
    """The index of the first row of data."""
    comments: list[int]
    """The indices of the rows between the names and the data that are passed over."""


def shape_of(row: Row) -> Shape:
    matches = (_NUMBER_LIKE.fullmatch(text.strip()) for text in row[:_WIDTH_LOOKED_AT])
    return frozenset((place, bool(match[1])) for place, match in enumerate(matches) if match)


def _is_unit_row(row: Row) -> bool:
    texts = [text.strip(" ()[]") for text in row[:_WIDTH_LOOKED_AT] if text.strip()]
    return bool(texts) and (any(map(unit_named, texts)) or all(map(_OTHER_UNIT.fullmatch, texts)))


def _is_failed_read(row: Row, data: Sequence[Row], numeric: set[int]) -> bool:
    """A row of data that reads OVER or n/a has no number either, but it is no comment."""
    texts = [text.strip() for text in row[:_WIDTH_LOOKED_AT]]
    if all(_FAILED_READ.fullmatch(text) for place, text in enumerate(texts) if place in numeric):
        return any(text for place, text in enumerate(texts) if place in numeric)
    labels = {(place, text.strip()) for read in data for place, text in enumerate(read[:_WIDTH_LOOKED_AT])}
    return any(text and (place, text) in labels for place, text in enumerate(texts))


def _only_numbers_its_columns(row: Row) -> bool:
    """pandas names columns 0, 1, 2 and so on."""
    names = [text.strip() for text in row if text.strip()]
    return names == [str(number) for number in range(len(names))]


def _row_of_names(rows: Sequence[Row], above: list[int]) -> int:
    """Origin puts units and comments below the names, and instruments put their settings above them."""
    named = [index for index in above if any(map(_NAMES_A_READING.fullmatch, rows[index][:_WIDTH_LOOKED_AT]))]
    with_units = [index for index in above if index + 1 in above and _is_unit_row(rows[index + 1])]
    with_both = [index for index in named if index in with_units]
    return (with_both or named or with_units or above)[-1]


def find_header(rows: Sequence[Row], origin: str) -> Header:
    """Find it among a table's first rows. A header's rows have no number where the data do."""
    shapes = list(map(shape_of, rows))
    if not any(shapes):
        raise CampaignError(f"{origin}: there is no table of numbers in its first {len(rows)} lines")
    usual = Counter(filter(None, shapes)).most_common(1)[0][0]
    # A title may hold a number too, so the data start where like rows follow each other.
    like = [index for index, shape in enumerate(shapes) if shape >= usual]
    filled = [index for index, row in enumerate(rows) if any(text.strip() for text in row)]
    pairs = itertools.pairwise(filled)
    first = next((index for index, after in pairs if index in like and after in like), like[0])
    # A parameter analyser lists its settings, numbers and all, above a row that it tags as the names.
    tagged = [index for index in filled[:-1] if rows[index][0].strip() == "DataName"]
    if tagged:
        return Header([name.strip() for name in rows[tagged[0]]], tagged[0] + 1, [])
    above = [index for index in filled if index < first and not shapes[index] & usual]
    numeric = {place for place, _ in usual}
    if not above:
        if _only_numbers_its_columns(rows[filled[0]]) and filled[1:] and rows[filled[1]] != rows[filled[0]]:
            return Header([], filled[0] + 1, filled[:1])
        return Header([], filled[0], [])

    top = _row_of_names(rows, above)
    names = [text.translate(_WIDE_BRACKETS).strip().lstrip("#%").strip() for text in rows[top]]
    below = [index for index in above if index > top]
    last = top
    if below and _is_unit_row(rows[below[0]]):
        last = below.pop(0)
        units = (unit.strip(" ()[]") for unit in rows[last])
        pairs_with_units = itertools.zip_longest(names, units, fillvalue="")
        names = [f"{name} ({unit})" if unit.strip("-#") else name for name, unit in pairs_with_units]
    comments = []
    for index in below:
        if any(shapes[last + 1 : index]) or _is_failed_read(rows[index], rows[first:], numeric):
            break
        comments.append(last := index)
    is_title = sum(map(bool, names)) < min(len(usual), 2)
    return Header([] if is_title else names, last + 1, comments)
