"""Parses a column of readings, in any unit of resistance or conductance, into siemens.

The unit is that of each value, if the values have units. Otherwise it comes from ``--unit``, or else from
the column's name, or else from the size of the values.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Bools
from xbarlab._base.errors import CampaignError
from xbarlab._readers.measurements.checked_sheet import BEYOND_ANY_METER, CheckedSheet
from xbarlab._readers.measurements.guesses import CONDUCTANCE_WORDS, RESISTANCE_WORDS, words_of
from xbarlab._readers.numbers import OHMS, SIEMENS, Unit, unit_named

# A median conductance outside this range, in siemens, shows a wrong unit or a wrong column.
_LOWEST_MEDIAN = 1e-10
_HIGHEST_MEDIAN = 2e-2
_HIGHEST_CONDUCTANCE = 1
"""No single cell conducts more siemens than this."""
_LOWEST_INVERTIBLE_OHMS = 1e-300

# Values with no unit are siemens below the first size and ohms above the second. Between the two, they
# could as well be kilohms or microsiemens.
_LARGEST_BARE_SIEMENS = 1e-3
_SMALLEST_BARE_OHMS = 2e3

_ALL_NINES = [10.0**digits - 1 for digits in range(3, 16)]
_NINES_OUTLIER_FACTOR = 3
"""A reading such as 9999 is an overflow code if it is over this many times the largest ordinary one."""

_BRACKETED_TEXT = re.compile(r"[(\[]([^)\]]*)")
_FACTOR_OR_LOGARITHM = re.compile(r"(?i)10\s*[\^*]|\de-?\d|(?<![a-z])(log|ln)(?![a-z])")
_LOST_OHM_SIGN = re.compile(r"(?i)[(\[]\s*([km]?)\?\s*[)\]]")
"""Windows-1252 has no Ω, so a file that is saved in it has "(k?)" for "(kΩ)"."""


class _ScaledReadings(NamedTuple):
    """These are readings without their prefixes: in ohms where ``is_resistance``, and else in siemens."""

    values: "pd.Series[float]"
    is_resistance: Bools


def _is_overflow_code(numbers: "pd.Series[float]") -> "pd.Series[bool]":
    """Return which readings are codes: absurdly large or small, or a row of nines far from all others."""
    sizes = numbers.abs()
    is_huge = sizes >= BEYOND_ANY_METER
    is_tiny = (sizes > 0) & (sizes < BEYOND_ANY_METER**-2)  # A script may have inverted the code.
    is_absurd = is_huge | is_tiny
    is_all_nines = sizes.isin(_ALL_NINES)
    largest_ordinary = sizes[~is_all_nines & ~is_absurd].max()
    is_outlier = (numbers < 0) | (sizes > _NINES_OUTLIER_FACTOR * largest_ordinary)
    return is_absurd | (is_all_nines & is_outlier)


def _parse_readings(table: CheckedSheet, position: int, texts: "pd.Series[str]") -> "pd.Series[float]":
    """Return the numbers in the texts. Overflow codes are rejected, and become NaN."""
    numbers = table.parse_numbers(texts)
    is_code = _is_overflow_code(numbers)
    table.reject(is_code, position, "which is an instrument's overflow code and no reading")
    return numbers.mask(is_code)


def _unit_in_name(name: str) -> Unit | None:
    """Return the unit that a column's name states, in brackets or as one of its words.

    >>> _unit_in_name("R_k_ohm").factor, _unit_in_name("G_ohm").factor, _unit_in_name("R (100 ohm)")
    (1000.0, 1.0, None)
    """
    for bracketed in _BRACKETED_TEXT.findall(name):
        if any(unit_named(word) for word in words_of(bracketed)):
            # Anything else beside the unit may be a factor, and then the unit is unknown.
            return unit_named(bracketed)
    words = words_of(name)
    for index in reversed(range(len(words))):
        unit = unit_named(words[index])
        if not unit:
            continue
        # The word before may be its prefix. But a "g" there is a conductance, and not giga.
        if index == 0 or words[index - 1] == "g":
            return unit
        return unit_named(f"{words[index - 1]} {words[index]}") or unit
    return None


def _unit_from_size(name: str, median_size: float) -> Unit | None:
    """Return the unit that values of this size must have, unless the column's name speaks against it."""
    if re.search(r"[(\[]", name):  # The brackets hold a unit that is not known.
        return None
    words = words_of(name)
    if median_size < _LARGEST_BARE_SIEMENS and RESISTANCE_WORDS.isdisjoint(words):
        return SIEMENS
    if median_size > _SMALLEST_BARE_OHMS and CONDUCTANCE_WORDS.isdisjoint(words):
        return OHMS
    return None


def _unit_of_column(table: CheckedSheet, position: int, median_size: float) -> Unit:
    """Return the unit of a column of bare numbers, and note it if it is assumed or overruled."""
    name = table.sheet.names[position]
    origin = table.sheet.origin
    stated_unit = _unit_in_name(name)

    if option := table.choices.unit:
        chosen_unit = unit_named(option)
        if not chosen_unit:
            raise CampaignError(f"--unit {option!r} is not a unit such as Ω, ohm, kohm, S or uS")
        if stated_unit and stated_unit != chosen_unit:
            table.notes.append(f"--unit replaces the unit in {name!r}")
        return chosen_unit

    if _FACTOR_OR_LOGARITHM.search(name):
        raise CampaignError(
            f"{origin}: {name!r} seems to hold a factor or a logarithm; save plain values, or give --unit"
        )
    if stated_unit:
        return stated_unit
    if lost_sign := _LOST_OHM_SIGN.search(name):
        prefix = lost_sign[1]
        table.notes.append(f"the unit of {name!r} is taken as {prefix}Ω")
        return unit_named(f"{prefix}ohm") or OHMS

    assumed_unit = _unit_from_size(name, median_size)
    if not assumed_unit:
        raise CampaignError(
            f"{origin}: values near {median_size:.3g} have no unit that it knows; give --unit, as kohm or uS"
        )
    table.notes.append(
        f"values near {median_size:.3g} have no unit, and are taken as {assumed_unit.name}; "
        "--unit sets another"
    )
    return assumed_unit


def _read_with_own_units(
    table: CheckedSheet, position: int, texts: "pd.Series[str]"
) -> _ScaledReadings | None:
    """Return readings such as "25 kΩ" that each have a unit, or None if no reading has one."""
    if not texts.str.contains(r"\D$").any():
        return None
    suffixes = texts.str.replace(r"^.*[\d.,]\s*", "", regex=True)
    factors = {}
    resistance_suffixes = []
    for suffix in suffixes.unique():
        if unit := unit_named(suffix):
            factors[suffix] = unit.factor
            if unit.name == OHMS.name:
                resistance_suffixes.append(suffix)
    if not factors:
        return None
    values = _parse_readings(table, position, texts.str.replace(r"\s*[^\d.,]+$", "", regex=True))
    values *= suffixes.map(factors).astype(float)  # A reading without a known unit becomes NaN.
    return _ScaledReadings(values, suffixes.isin(resistance_suffixes).to_numpy())


def _read_with_shared_unit(table: CheckedSheet, position: int, texts: "pd.Series[str]") -> _ScaledReadings:
    """Return readings that are bare numbers, in the unit of their column."""
    numbers = _parse_readings(table, position, texts)
    unit = SIEMENS  # Any unit will do if no row is readable.
    if numbers.notna().any():
        unit = _unit_of_column(table, position, median_size=float(numbers.abs().median()))
    return _ScaledReadings(numbers * unit.factor, np.full(len(numbers), unit.name == OHMS.name))


def read_conductances(table: CheckedSheet, position: int, *, skip_empty: bool) -> "pd.Series[float]":
    """Return a column's readings in siemens, by line number, and reject the rows that hold none.

    A negative conductance is kept, since a meter's noise can give one.

    Args:
        table: The table that is being parsed.
        position: The column of readings.
        skip_empty: Whether an empty entry is left out and not rejected, as where each level has a column
            of its own length.
    """
    texts = table.sheet.column(position)
    if skip_empty:
        texts = texts[texts != ""]
    readings = _read_with_own_units(table, position, texts) or _read_with_shared_unit(table, position, texts)
    values, is_resistance = readings
    table.reject(values.isna(), position, "which is not a number")
    table.reject((values <= 0) & is_resistance, position, "but a resistance is above 0")

    inverses = 1 / values.where(values > _LOWEST_INVERTIBLE_OHMS)
    siemens = values.mask(is_resistance, inverses)
    if siemens.notna().any():
        median = siemens.median()
        if not _LOWEST_MEDIAN < median < _HIGHEST_MEDIAN:
            raise CampaignError(
                f"{table.sheet.origin}: its cells would conduct {median:.3g} S; check --unit and --value"
            )
    table.reject(siemens.abs() > _HIGHEST_CONDUCTANCE, position, "which no cell conducts")
    return siemens
