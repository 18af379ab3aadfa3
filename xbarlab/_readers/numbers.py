"""Reads a column of text as numbers, with either decimal mark, and recognizes the units of measurements."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from xbarlab._base.errors import CampaignError
from xbarlab._base.si_prefixes import prefix_factor

DECIMALS = {"point": ".", "comma": ","}
"""This gives the decimal mark for each choice of ``--decimal``."""

# These map a lab's spellings, in lower case, to SI symbols. No cell has milliohms or megasiemens, so "m" can
# be told from "M" by its unit.
_PREFIXES = {"": "", "n": "n", "u": "u", "μ": "u", "micro": "u", "milli": "m", "k": "k", "kilo": "k"}
_OHM_PREFIXES = _PREFIXES | {"m": "M", "meg": "M", "mega": "M", "g": "G"}
_SIEMENS_PREFIXES = _PREFIXES | {"m": "m"}
_PREFIX_AND_UNIT = re.compile(r"(.*?)[ _-]?(ω|ohms?|siemens|mhos?|s)")

_SECONDS_IN_UNIT = {
    "us": 1e-6,
    "μs": 1e-6,
    "usec": 1e-6,
    "microsecond": 1e-6,
    "ms": 1e-3,
    "msec": 1e-3,
    "millisecond": 1e-3,
    "s": 1,
    "sec": 1,
    "second": 1,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
    "d": 86_400,
    "day": 86_400,
}
_SHORTEST_PLURAL = len("hrs")

_PLAIN_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_POINT_MAY_GROUP_THOUSANDS = r"-?[1-9]\d{0,2}(?:\.\d{3})?"
_SHOWS_DECIMAL_COMMA = (
    r",(?:\d{0,2}|\d{4,})(?:[eE]|$)"  # The digits after it are not a group of three: 1,5
    r"|,\d+[eE]"  # An exponent follows: 1,500e3
    r"|(?:^-?0?|\d{4}|\.\d{3}),\d*$"  # It cannot be grouping what comes before it: 0,500 or 1.000,500
)
_SHOWS_DECIMAL_POINT = (
    r"\.(?:\d{0,2}|\d{4,})(?:[eE]|$)"  # The first three cases mirror those of a comma.
    r"|\.\d+[eE]"
    r"|(?:^-?0?|\d{4}|,\d{3})\.\d*$"
    r"|,\d{3},"  # Two commas can only group thousands: 1,000,000
)
_REPEATS_WORTH_SKIPPING = 4
"""If a column's texts occur more often than this on average, as times do, each is parsed only once."""


class Unit(NamedTuple):
    """This is a unit of conductance or resistance, such as kilohms.

    Attributes:
        name: The SI unit, "S" or "Ω".
        factor: The factor of its prefix.
    """

    name: str
    factor: float = 1.0


SIEMENS = Unit("S")
OHMS = Unit("Ω")


def unit_named(text: str) -> Unit | None:
    """Return the unit of conductance or resistance that a text names in any letter case, if it names one.

    >>> unit_named("KOHM"), unit_named("µS"), unit_named("mΩ").factor, unit_named("V")
    (Unit(name='Ω', factor=1000.0), Unit(name='S', factor=1e-06), 1000000.0, None)
    """
    match = _PREFIX_AND_UNIT.fullmatch(text.strip().casefold())
    if not match:
        return None
    prefix, unit_word = match.groups()
    is_resistance = unit_word.startswith(("ω", "ohm"))
    symbols = _OHM_PREFIXES if is_resistance else _SIEMENS_PREFIXES
    if prefix not in symbols:
        return None
    name = OHMS.name if is_resistance else SIEMENS.name
    return Unit(name, prefix_factor(symbols[prefix]))


def seconds_in(text: str) -> float | None:
    """Return the number of seconds in the unit of time that a text names, if it names one.

    >>> seconds_in("Hours"), seconds_in("hrs"), seconds_in("msec"), seconds_in("ns")
    (3600, 3600, 0.001, None)
    """
    word = text.strip().casefold()
    if len(word) >= _SHORTEST_PLURAL:
        word = word.removesuffix("s")
    return _SECONDS_IN_UNIT.get(word)


def _ambiguous_mark_error(examples: "pd.Series[str]", origin: str) -> CampaignError:
    return CampaignError(
        f"{origin}, line {examples.index[0]}: {examples.iloc[0]!r} could have a decimal point or a decimal "
        "comma; say which with --decimal point or --decimal comma"
    )


def _detect_decimal_mark(texts: "pd.Series[str]", separator: str, origin: str) -> str:
    """Return the decimal mark that a column shows, or raise CampaignError if it could have either."""
    has_comma = texts.str.contains(",", regex=False)
    if has_comma.any():
        shows_comma = texts.str.contains(_SHOWS_DECIMAL_COMMA).any()
        shows_point = texts.str.contains(_SHOWS_DECIMAL_POINT).any()
        if shows_comma == shows_point:
            raise _ambiguous_mark_error(texts[has_comma], origin)
        return "," if shows_comma else "."
    # Semicolons part the columns where the comma is the decimal mark, and there 25.100 may mean 25100.
    if separator == ";" and texts.str.fullmatch(_POINT_MAY_GROUP_THOUSANDS).all():
        with_point = texts[texts.str.contains(".", regex=False)]
        if not with_point.empty:
            raise _ambiguous_mark_error(with_point, origin)
    return "."


def _respell_plainly(texts: "pd.Series[str]", decimal_mark: str) -> "pd.Series[str]":
    """Return numbers with a decimal point and no thousands separators. Any other text becomes missing."""
    group_mark = "[.' \u202f]" if decimal_mark == "," else "[,' \u202f]"
    grouped_number = rf"[-+]?[1-9]\d{{0,2}}(?:{group_mark}\d{{3}})+(?:[{decimal_mark}]\d*)?"
    is_grouped = texts.str.fullmatch(grouped_number)
    texts = texts.mask(is_grouped, texts.str.replace(group_mark, "", regex=True))
    if decimal_mark == ",":
        has_stray_point = texts.str.contains(".", regex=False)
        texts = texts.mask(has_stray_point, "")
        texts = texts.str.replace(",", ".", regex=False)
    return texts.where(texts.str.fullmatch(_PLAIN_NUMBER))


def read_numbers(
    texts: "pd.Series[str]", separator: str, decimal: str | None, origin: str
) -> "pd.Series[float]":
    """Return a column's numbers, with NaN for each text that is not a finite number.

    Args:
        texts: The column, indexed by line number.
        separator: What parts the file's columns, which hints at its decimal mark.
        decimal: "point" or "comma", or None to detect the decimal mark.
        origin: The file's name, for messages.
    """
    codes, distinct_texts = pd.factorize(texts)
    if _REPEATS_WORTH_SKIPPING * len(distinct_texts) < len(texts):
        _, first_rows = np.unique(codes, return_index=True)
        distinct_numbers = read_numbers(texts.iloc[first_rows], separator, decimal, origin)
        return pd.Series(distinct_numbers.to_numpy()[codes], texts.index)

    texts = texts.str.replace("−", "-", regex=False)
    mark = DECIMALS[decimal] if decimal else _detect_decimal_mark(texts[texts != ""], separator, origin)
    if mark == "," or not texts.str.fullmatch(_PLAIN_NUMBER).all():
        texts = _respell_plainly(texts, mark)
    numbers: Floats = texts.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), texts.index)
