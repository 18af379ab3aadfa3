"""Guesses from their names which columns of a lab's table hold the reading, level, cell and time.

Each ``guess_`` function takes the columns that have no role yet, and returns the positions of all that fit.
"""

import re
from collections.abc import Mapping
from itertools import takewhile

from xbarlab._readers.numbers import SIEMENS, unit_named

ColumnNames = Mapping[int, str]
"""This gives the names of some columns, by their positions."""

RESISTANCE_WORDS = {"r", "resistance", "res"}
CONDUCTANCE_WORDS = {"g", "conductance", "cond"}
_READING_WORDS = RESISTANCE_WORDS | CONDUCTANCE_WORDS | {"value"}
_SUBSCRIPTED_READING = re.compile(
    r"[rg](cell|dut|dev|mean|avg|read|meas|on|off|lrs|hrs|set|reset|final|init\w*)"
)
_FIXTURE_WORDS = {"load", "rload", "series", "rs", "ref", "rref"}
_STATISTIC_WORDS = {"std", "sd", "sigma", "err", "error"}

_LEVEL_WORDS = {"level", "state", "target"}
BIN_WORDS = {"range", "bin"}

_TIME_WORDS = {"time", "timept", "t", "age", "delay", "elapsed"}
_PULSE_WORDS = {"pulse", "width", "pw", "duration", "rise", "fall", "forming", "switching", "period"}
_METER_TIMING_WORDS = {"integration", "settling", "sampling", "aperture", "hold"}
_CLOCK_WORDS = {"stamp", "date", "clock"}
_OTHER_TIME_WORDS = _PULSE_WORDS | _METER_TIMING_WORDS | _CLOCK_WORDS | {"ox"}  # t_ox is a thickness.
_NOT_AN_AGE_WORDS = _OTHER_TIME_WORDS | {"of"}  # As in "Time of day".
_WRITE_WORDS = {"set", "reset", "write", "program", "programming", "prog", "erase", "sw"}
_SINCE_WORDS = {"since", "after", "from", "post"}

_NOT_A_READING_WORDS = (
    _FIXTURE_WORDS | _STATISTIC_WORDS | _LEVEL_WORDS | BIN_WORDS | _TIME_WORDS | _OTHER_TIME_WORDS
)

_CELL_WORDS = {"cell", "addr", "address", "device", "dev", "dut", "id"}
_ROW_WORDS = {"row", "wl", "wordline"}
_COLUMN_WORDS = {"col", "column", "bl", "bitline"}
_PLACE_WORDS = {"die", "chip", "wafer", "lot", "site", "sample", "module", "array", "bank", "block", "tile"}
_GROUP_WORDS = _PLACE_WORDS | {"cycle"}  # A cell that is programmed again is another draw.
_INDEX_WORDS = {"id", "no", "n", "nr", "num", "number", "index", "idx", "name", "addr", "address", "x", "y"}

_OTHER_QUANTITY = re.compile(
    r"(?i)temp|volt|curr"
    r"|[(\[]\s*(?:[pnuµμmk]?(?:v|a|m|hz|w)|.?[cf]|deg.*|%)\s*[)\]]"  # Another unit in brackets: "WL (V)"
    r"|(?:^|[\s_])[uµμnm]?[va]$"  # Volts or amperes as the last word: "I_uA"
)
_TEMPERATURE = re.compile(r"(?i)[(\[]\s*k\s*[)\]]|^t[\s_][ck]$")
_ENDS_IN_FRACTION_OF_SECOND = re.compile(r"(?<![^\W_])[nuµμm]s\W*$")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z](?:[a-z]|D\b))")
"""This parts "readTime" and "DieID", but not a unit such as "kOhm" or "uS"."""


def words_of(name: str) -> list[str]:
    """Return a name's words in lower case.

    >>> words_of("DieID"), words_of("readTime_ms")
    (['die', 'id'], ['read', 'time', 'ms'])
    """
    spaced_name = _CAMEL_CASE_BOUNDARY.sub(" ", name)
    return re.findall(r"[^\W_]+", spaced_name.casefold())


def _columns_with_word(names: ColumnNames, wanted_words: set[str]) -> list[int]:
    return [position for position, name in names.items() if wanted_words.intersection(words_of(name))]


def _ends_in_unit_of_reading(name: str) -> bool:
    """Return whether a name ends in ohms or siemens. A lone "s" does not count, as it may be seconds."""
    words = words_of(name)
    return bool(words) and unit_named(words[-1]) not in (None, SIEMENS)


def guess_levels(names: ColumnNames) -> list[int]:
    """Return the columns that may hold the programmed level.

    A range or a bin counts only if nothing better does and it has no unit, since a meter has ranges too.
    """
    plain_names = {position: name for position, name in names.items() if not _OTHER_QUANTITY.search(name)}
    unitless_names = {
        position: name for position, name in plain_names.items() if not _ends_in_unit_of_reading(name)
    }
    return (
        _columns_with_word(plain_names, _LEVEL_WORDS)
        or _columns_with_word(names, _LEVEL_WORDS)
        or _columns_with_word(unitless_names, BIN_WORDS)
    )


def _names_an_age(name: str) -> bool:
    """Return whether a column's name says that it holds the time since the cell was programmed."""
    # What follows "since" is the event that the age counts from, as in "Time since pulse".
    all_words = words_of(name)
    words = set(takewhile(lambda word: word not in _SINCE_WORDS, all_words))
    if not words & _TIME_WORDS:  # The event may come first, as in "Post-write time".
        words = set(all_words)
    if not words & _TIME_WORDS:
        return False
    if "age" not in words and words & _NOT_AN_AGE_WORDS:
        return False
    if _TEMPERATURE.search(name) or _OTHER_QUANTITY.search(name):
        return False
    if name.strip() == "T":  # With no unit, that is a temperature as often as a time.
        return False
    if words & _WRITE_WORDS:  # "Set time" is the length of a write.
        return bool(_SINCE_WORDS.intersection(all_words))
    return True


def guess_times(names: ColumnNames) -> list[int]:
    """Return the columns that may hold a cell's age, and not a pulse's width or a temperature."""
    return [position for position, name in names.items() if _names_an_age(name)]


def _may_be_reading(name: str) -> bool:
    if _NOT_A_READING_WORDS.intersection(words_of(name)):
        return False
    return _ends_in_unit_of_reading(name) or not _OTHER_QUANTITY.search(name)


def _has_word_for_reading(name: str) -> bool:
    return any(word in _READING_WORDS or _SUBSCRIPTED_READING.fullmatch(word) for word in words_of(name))


def guess_values(names: ColumnNames) -> list[int]:
    """Return the columns that may hold the readings, by a word such as "resistance" or by their unit."""
    likely = []
    maybe_times = []  # With a small s, as in "us", a unit is a time if anything else can be the reading.
    for position, name in names.items():
        if not _may_be_reading(name):
            continue
        if _has_word_for_reading(name):
            likely.append(position)
        elif _ends_in_unit_of_reading(name):
            if _ENDS_IN_FRACTION_OF_SECOND.search(name):
                maybe_times.append(position)
            else:
                likely.append(position)
    return sorted(likely) or maybe_times


def _columns_that_index(names: ColumnNames, things: set[str], qualifiers: set[str]) -> list[int]:
    """Return the columns that only number or name these things, as "Device ID" does and "Device size" not.

    Beside a word for the thing, a name may hold only words such as "number", and the ``qualifiers``.
    """
    allowed_words = things | qualifiers | _INDEX_WORDS
    return [
        position
        for position in _columns_with_word(names, things)
        if allowed_words.issuperset(words_of(names[position]))
    ]


def guess_cells(names: ColumnNames) -> list[int]:
    """Return the columns that together tell cells apart.

    That takes a cell's number, or both a row and a column. A die, a wafer or a cycle does not name a cell
    by itself, but it tells apart cells of the same number.
    """
    groups = _columns_that_index(names, _GROUP_WORDS, qualifiers=_ROW_WORDS | _COLUMN_WORDS | _WRITE_WORDS)
    other_names = {position: name for position, name in names.items() if position not in groups}
    cells = _columns_that_index(other_names, _CELL_WORDS, qualifiers=set())
    rows = _columns_that_index(other_names, _ROW_WORDS, qualifiers=_CELL_WORDS)
    columns = _columns_that_index(other_names, _COLUMN_WORDS, qualifiers=_CELL_WORDS)
    if not cells and not (rows and columns):
        return []
    return sorted(set(groups + cells + rows + columns))
