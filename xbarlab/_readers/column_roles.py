"""Guesses from their names which columns of a lab's table hold the reading, level, cell and time."""

import re
from collections.abc import Mapping

from xbarlab._readers.numbers import Unit, unit_named

Names = Mapping[int, str]
"""The names of the columns that may still be guessed, by their places."""

_VALUE = {"g", "conductance", "cond", "r", "resistance", "res", "value"}
_SUBSCRIPTED = re.compile(r"[rg](cell|dut|dev|mean|avg|read|meas|on|off|lrs|hrs|set|reset|final|init\w*)")
_NOT_A_READING = {"load", "rload", "series", "rs", "ref", "rref", "std", "sd", "sigma", "err", "error"}
_LEVEL = {"level", "state", "target"}
_BIN = {"range", "bin"}
_TIME = {"time", "timept", "t", "age", "delay", "elapsed"}
_NOT_AN_AGE = {
    *("pulse", "width", "pw", "duration", "rise", "fall", "forming", "switching", "period"),
    *("integration", "settling", "sampling", "aperture", "hold", "stamp", "date", "clock", "of", "ox"),
}
_WRITING = {"set", "reset", "write", "program", "programming", "prog", "erase", "sw"}
_CELL = {"cell", "addr", "address", "device", "dev", "dut", "id"}
_ROW = {"row", "wl", "wordline"}
_COLUMN = {"col", "column", "bl", "bitline"}
_HOLDS_CELLS = {
    *("die", "chip", "wafer", "lot", "site", "sample", "module", "array", "bank", "block", "tile"),
    "cycle",  # A cell that is programmed again is another draw.
}
_NUMBERING = {"id", "no", "n", "nr", "num", "number", "index", "idx", "name", "addr", "address", "x", "y"}
_OTHER_QUANTITY = re.compile(
    r"(?i)temp|volt|curr|[(\[]\s*(?:[pnuµμmk]?(?:v|a|m|hz|w)|.?[cf]|deg.*|%)\s*[)\]]|(?:^|[\s_])[uµμnm]?[va]$"
)
_KELVIN = re.compile(r"(?i)[(\[]\s*k\s*[)\]]|^t[\s_][ck]$")


def words_of(name: str) -> list[str]:
    """Return a name's words in lower case.

    >>> words_of("DieID"), words_of("readTime_ms")
    (['die', 'id'], ['read', 'time', 'ms'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z](?:[a-z]|D\b))", " ", name).casefold())


def _with_word(names: Names, wanted: set[str]) -> list[int]:
    return [place for place, name in names.items() if wanted.intersection(words_of(name))]


def guess_levels(names: Names) -> list[int]:
    """A range or a bin counts only if nothing better does, since an instrument has ranges too."""
    plain = {place: name for place, name in names.items() if not _OTHER_QUANTITY.search(name)}
    unitless = {place: name for place, name in plain.items() if not _ends_in_a_unit(name)}
    return _with_word(plain, _LEVEL) or _with_word(names, _LEVEL) or _with_word(unitless, _BIN)


def _is_age(name: str) -> bool:
    words = set(words_of(name))
    if not words & _TIME or words & _NOT_AN_AGE or _KELVIN.search(name) or _OTHER_QUANTITY.search(name):
        return False
    if name.strip() == "T":  # With no unit, that is a temperature as often as a time.
        return False
    return not words & _WRITING or bool(words & {"since", "after", "from", "post"})


def guess_times(names: Names) -> list[int]:
    """A pulse's width, a temperature and a time of day are no cell's age."""
    return [place for place, name in names.items() if _is_age(name)]


def _ends_in_a_unit(name: str) -> bool:
    words = words_of(name)
    return bool(words) and unit_named(words[-1]) not in (None, Unit("S"))


def guess_values(names: Names) -> list[int]:
    """A column counts by a word for a reading, or else by its unit."""
    candidates = {
        place: name
        for place, name in names.items()
        if not set(words_of(name)) & (_LEVEL | _BIN | _TIME | _NOT_A_READING | _NOT_AN_AGE - {"of"})
        and (_ends_in_a_unit(name) or not _OTHER_QUANTITY.search(name))
    }
    named = [
        place
        for place, name in candidates.items()
        if any(word in _VALUE or _SUBSCRIPTED.fullmatch(word) for word in words_of(name))
    ]
    by_unit = [place for place, name in candidates.items() if place not in named and _ends_in_a_unit(name)]
    # With a small s, a unit is a time if anything else can be the reading.
    certain = [place for place in by_unit if not re.search(r"(?<![^\W_])[nuµμm]s\W*$", names[place])]
    return sorted(named + certain) or by_unit


def _numbering(names: Names, things: set[str]) -> list[int]:
    """Return the columns that only count or name these things, as Device ID does and Device size not."""
    known = things | _CELL | _NUMBERING
    return [place for place in _with_word(names, things) if set(words_of(names[place])) <= known]


def guess_cells(names: Names) -> list[int]:
    """A die or a wafer only tells apart cells of the same number, and a row needs a column."""
    holders = [
        place
        for place in _with_word(names, _HOLDS_CELLS)
        if set(words_of(names[place])) <= _HOLDS_CELLS | _NUMBERING | _ROW | _COLUMN | _WRITING
    ]
    others = {place: name for place, name in names.items() if place not in holders}
    cells = _numbering(others, _CELL)
    rows = _numbering(others, _ROW)
    columns = _numbering(others, _COLUMN)
    if not cells and not (rows and columns):
        return []
    return sorted({*holders, *cells, *rows, *columns})
