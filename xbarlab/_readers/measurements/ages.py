"""Parses a column of times since programming into seconds."""

import re

import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._readers.measurements.checked_sheet import BEYOND_ANY_METER, CheckedSheet
from xbarlab._readers.measurements.choices import NO_COLUMN
from xbarlab._readers.measurements.guesses import words_of
from xbarlab._readers.numbers import seconds_in

_OTHER_UNIT_OF_TIME = re.compile(r"(?i)[(\[]|week|month|year|yr|ns\b")
_MAX_PLANNED_AGES = 24
"""An experiment on drift is taken to read its cells at no more than this many ages."""


def only_runs_forward(table: CheckedSheet, position: int) -> bool:
    """Return whether a column's times never fall and take many values, as those of a running clock do."""
    times = table.parse_numbers(table.sheet.column(position)).dropna()
    return times.is_monotonic_increasing and times.nunique() > _MAX_PLANNED_AGES


def _seconds_per_unit(table: CheckedSheet, position: int) -> float:
    """Return the seconds in the last unit of time that a column's name states. With none, that is 1."""
    name = table.sheet.names[position]
    for word in reversed(words_of(name)):
        if seconds := seconds_in(word):
            return seconds
    if _OTHER_UNIT_OF_TIME.search(name):
        raise CampaignError(
            f"{table.sheet.origin}: the unit of {name!r} is none of s, ms, us, min, h and d; "
            f"if it is no time since programming, give --time {NO_COLUMN}"
        )
    table.notes.append("times have no unit, and are taken as seconds since programming")
    return 1


def read_ages(table: CheckedSheet, position: int) -> "pd.Series[float]":
    """Return a column's times in seconds, by line number, and reject the rows that hold none."""
    times = table.parse_numbers(table.sheet.column(position))
    seconds_per_unit = _seconds_per_unit(table, position)
    table.reject(~times.between(0, BEYOND_ANY_METER), position, "which is not a time since programming")
    return times * seconds_per_unit
