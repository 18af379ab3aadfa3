"""Finds the table in a file as a lab or a simulator saved it: text with any separator, or a workbook."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from xbarlab._errors import CampaignError
from xbarlab._files import MAX_DATA_BYTES, decode

MAX_ROWS = 2_000_000
_LOOKED_AT = 400
"""Lines, to find the separator and the header."""
_SPACES = r"\s+"
_NUMBER_LIKE = re.compile(r"[-+−]?[.,]?\d[\d.,' ]*(?:[eE][-+−]?\d+)?\s*[^\W\d]{0,8}")
_NAMES_A_READING = re.compile(r"^\W*(?:r|g|res\w*|cond\w*)(?:\s*[(\[_].*)?\s*$", re.IGNORECASE)
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Sheet:
    origin: str
    table: pd.DataFrame
    """Of stripped text without its empty rows, indexed by line number. Its columns are numbered from 0."""
    header: list[str]
    """A name for each column, or nothing."""
    separator: str
    """Empty for a workbook or a single column."""
    first_line: int


def _split(lines: Sequence[str], separator: str) -> Rows:
    if separator == _SPACES:  # A unit in brackets belongs to the name before it.
        return [re.sub(r"\s+(?=[(\[])", "", line).split() for line in lines]
    return list(csv.reader(lines, delimiter=separator or "\0", skipinitialspace=True))


def _numeric(row: Sequence[str]) -> frozenset[int]:
    return frozenset(place for place, text in enumerate(row) if _NUMBER_LIKE.fullmatch(text.strip()))


def _separator(lines: Sequence[str]) -> str:
    body = [line for line in lines if line.strip()]
    body = body[len(body) // 2 :]
    for separator in ("\t", ";", "|", ",", _SPACES):
        if 2 * sum(len(row) > 1 for row in _split(body, separator)) <= len(body):
            continue
        if (
            separator == _SPACES
            and all(_numeric([line]) for line in body)
            and not any(len(_numeric(line.split())) > 1 for line in body)
        ):
            break  # A number and its unit.
        # Lines such as 12,5 are one column of numbers, unless a header names two.
        above = [line for line in lines if line.strip() and not _numeric(line.split(","))][-1:]
        commas = "*" if above else "?"
        numbers = all(
            re.fullmatch(rf"\s*[-+]?[\d.]+(,[\d.]+){commas}([eE][-+]?\d+)?\s*", line) for line in body
        )
        two_points = any(re.search(r"\.\d*,.*\.", line) for line in body)
        if separator != "," or not numbers or two_points or (above and "," in above[0].strip(" ,")):
            return separator
    return ""


def _header(rows: Rows, origin: str) -> tuple[list[str], int]:
    """The names, and the index of the first row of data. Rows of names have no number where the data do."""
    kinds = Counter(own for row in rows if (own := _numeric(row)))
    if not kinds:
        raise CampaignError(f"{origin}: there is no table of numbers in its first {_LOOKED_AT} lines")
    usual = kinds.most_common(1)[0][0]
    # A title may hold a number too, so the data start where like rows follow each other.
    like = [index for index, row in enumerate(rows) if _numeric(row) >= usual]
    filled = [index for index, row in enumerate(rows) if any(text.strip() for text in row)]
    first = next((i for i, after in itertools.pairwise(filled) if i in like and after in like), like[0])
    above = [index for index in filled if index < first and not _numeric(rows[index]) & usual]
    if not above:
        return [], filled[0]
    # A row of data that reads OVER or n/a looks like a header too, but the real one is above it.
    named = [index for index in above if any(map(_NAMES_A_READING.search, rows[index]))]
    if named and named[-1] != above[-1] and not all(_is_unit(text.strip()) for text in rows[above[-1]]):
        above = above[: above.index(named[-1]) + 1]
    names = [text.strip().lstrip("#%").strip() for text in rows[above[-1]]]
    if len(above) > 1 and above[-2] == above[-1] - 1 and all(map(_is_unit, names)):
        pairs = itertools.zip_longest(rows[above[-2]], names, fillvalue="")
        names = [f"{name.strip()} ({unit.strip('()[]')})" if unit else name.strip() for name, unit in pairs]
    is_title = sum(map(bool, names)) < min(len(usual), 2)
    return [] if is_title else names, above[-1] + 1


def _is_unit(text: str) -> bool:
    return bool(re.fullmatch(r"[(\[]?(?:[munµμkg]?(?:s|ω|ohms?|v|a)|sec|min|h|-|#)?[)\]]?", text.casefold()))


def _from_text(text: str, origin: str) -> tuple[pd.DataFrame, list[str], str]:
    if text.count("\n", 0, len(text) - 1) > MAX_ROWS:
        raise CampaignError(f"{origin}: a table may have at most {MAX_ROWS:,} rows")
    lines = text[: 1 << 22].split("\n")[:_LOOKED_AT]
    separator = hint[1] if (hint := re.fullmatch(r"sep=(.)\s*", lines[0])) else _separator(lines)
    try:
        header, start = _header(rows := [next(iter(_split([line], separator)), []) for line in lines], origin)
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator or "\0",
            names=range(max(len(header), *map(len, rows[start:]))),
            skiprows=start,
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            index_col=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise CampaignError(
            f"{origin}: its rows differ in shape: {str(error).split('error: ')[-1].strip()}"
        ) from None
    return table.set_axis(table.index + start + 1), header, separator


def _from_workbook(data: bytes, origin: str, name: str | None) -> tuple[pd.DataFrame, list[str], str]:
    try:
        if (
            data.startswith(b"PK")
            and sum(i.file_size for i in zipfile.ZipFile(io.BytesIO(data)).infolist()) > 4 * MAX_DATA_BYTES
        ):
            raise CampaignError(f"{origin}: a workbook may unpack to at most {4 * MAX_DATA_BYTES >> 20} MB")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        named = [own for own in book.sheet_names if name is None or own.casefold() == name.casefold()]
        sheets = [sheet for own in named if (sheet := book.get_sheet_by_name(own)).height]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise CampaignError(f"{origin}: this is not a workbook that can be read: {error}") from None
    if len(sheets) != 1:
        raise CampaignError(
            f"{origin}: choose a sheet that holds a table with --sheet: {', '.join(book.sheet_names)}"
        )
    cells = pd.DataFrame(sheets.pop().to_python(skip_empty_area=False))
    table = pd.DataFrame({place: column.astype("str") for place, column in cells.items()})
    header, start = _header(table.head(_LOOKED_AT).to_numpy().tolist(), origin)
    return table.set_axis(table.index + 1)[start:], header, ""


def read_sheet(data: bytes, origin: str, sheet: str | None = None) -> Sheet:
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        table, header, separator = _from_workbook(data, origin, sheet)
    else:
        table, header, separator = _from_text(decode(data, origin).replace("\0", "\ufffd"), origin)
    first_line, table = int(table.index[0]), table.fillna("").apply(lambda column: column.str.strip())
    filled = table != ""
    kept = [place for place in range(table.shape[1]) if filled[place].any() or any(header[place : place + 1])]
    table = table.loc[filled.any(axis=1), kept]
    names = [header[place] if place < len(header) else "" for place in kept] if header else []
    return Sheet(origin, table.set_axis(range(table.shape[1]), axis=1), names, separator, first_line)
