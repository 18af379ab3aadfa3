"""Reads values as people write them, such as "5%" or "1 MΩ", and refuses those that have two meanings.

A reader that refuses a value raises ValueError with the rest of a sentence, such as "must be a number". Its
caller puts the name of the key or the option in front. Only ``read_rate`` words a whole message itself.

Numbers are scaled as decimals and rounded to a float once, so that "11ns" and 11e-9 are the same float.
"""

import difflib
import math
import os
import re
from collections.abc import Iterable
from decimal import Decimal

from xbarlab._base.errors import CampaignError
from xbarlab._base.si_prefixes import PREFIX_EXPONENTS

_NUMBER_AND_SUFFIX = re.compile(
    r"([-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*)", re.ASCII | re.DOTALL
)
_LOOK_ALIKES = str.maketrans(
    "\N{MINUS SIGN}\N{MICRO SIGN}\N{OHM SIGN}", "-\N{GREEK SMALL LETTER MU}\N{GREEK CAPITAL LETTER OMEGA}"
)

_OTHER_PREFIX_SPELLINGS = {"K": "k", "g": "G", "meg": "M"}
"""SPICE users write these too. Only "meg" may have any letter case."""
_PREFIX_PATTERN = rf"[mM][eE][gG]|[{''.join(PREFIX_EXPONENTS)}Kg]?"
_UNIT_PATTERNS = {
    "Ω": "Ω|[oO]hms?|OHMS?",
    "A": "A|[aA]mps?",
    "V": "[vV]|[vV]olts?",
    "s": "s|sec",
    "F": "F",
    "Hz": "[hH][zZ]",
    "V/√Hz": r"V/(?:√Hz|sqrt\(Hz\)|rtHz)",
    "m": "m",
    "W": "W",
    "J": "J",
    "V·m": r"V[·*. ]?m",
    "": "",
}
"""This gives the spellings of each unit. The empty unit is that of a plain number."""

_ZERO_CELSIUS = Decimal("273.15")
_HIGHEST_LIKELY_CELSIUS = 200
"""A temperature without a unit is in kelvin if it is above this, and could be in either unit if not."""

_TRUE_WORDS = ("true", "yes", "on", "1")
_FALSE_WORDS = ("false", "no", "off", "0")
_CHOICE_SYNONYMS = {"behavioral": "behavioural", "gaussian": "normal"}

_NEGATIVE_POWER = re.compile(r"\s*(2|10)\s*(?:\^|\*\*)\s*[({]?[-−](\d{1,4}\.?\d*)[)}]?\s*")
"""This matches 2^-128, 10**-6 or 2^(-64). Its groups are the base, and the exponent without its sign."""
_LOWEST_RATE = 2.0**-400


def _split_number(value: object) -> tuple[Decimal, str]:
    """Return the number that a value starts with, and the text that follows it."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("must be a number")
    if isinstance(value, float) and math.isnan(value):
        raise ValueError("must be a finite number")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be finite; for an open circuit write a huge value such as 1e15")
    words = str(value).translate(_LOOK_ALIKES).split()
    text = " ".join(words)
    if re.search(r",\s*\d", text):
        raise ValueError("has a comma; write decimals with a point, no separators, and a list in [brackets]")
    match = _NUMBER_AND_SUFFIX.fullmatch(text)
    if not match:
        raise ValueError("must be a number")
    return Decimal(match[1]), match[2]


def _refuse_ambiguous_suffix(number: Decimal, suffix: str, unit: str) -> None:
    """Raise ValueError for a lone letter that SPICE reads in one way and people in another."""
    if suffix == "m" and unit == "m":
        raise ValueError("m is milli to SPICE and metres to people; write a plain number, or nm or um")
    if suffix == "M":
        readings = f"milli to SPICE ({number.scaleb(-3):f}) and mega to people ({number.scaleb(6):f})"
        raise ValueError(f'M is {readings}; write "{number}m" or "{number}Meg"')
    if suffix == "F" and unit == "F":
        raise ValueError(f'F is femto to SPICE and farads to people; write "{number}fF" or a plain number')


def _exponent_of(prefix: str) -> int:
    """Return the power of ten for a prefix that ``_PREFIX_PATTERN`` has matched."""
    if len(prefix) > 1:
        prefix = prefix.lower()
    symbol = _OTHER_PREFIX_SPELLINGS.get(prefix, prefix)
    return PREFIX_EXPONENTS[symbol]


def read_quantity(value: object, unit: str) -> float:
    """Return a number in its SI unit. It may be written with a prefix, and with that unit.

    >>> read_quantity("1 MΩ", "Ω"), read_quantity("1Meg", "Ω"), read_quantity("11ns", "s")
    (1000000.0, 1000000.0, 1.1e-08)
    """
    number, suffix = _split_number(value)
    _refuse_ambiguous_suffix(number, suffix, unit)
    match = re.fullmatch(rf"({_PREFIX_PATTERN})\s*(?:{_UNIT_PATTERNS[unit]})?", suffix)
    # Millihertz are refused, since whoever writes "100 mhz" means megahertz.
    if not match or (match[1] == "m" and unit == "Hz"):
        wanted = f"a value in {unit}" if unit else "a number"
        raise ValueError(f"cannot be read as {wanted}; the prefixes are f p n u m k Meg G T")
    return float(number.scaleb(_exponent_of(match[1])))


def read_fraction(value: object) -> float:
    """Return a fraction, such as a relative sigma. One of 1 or more must be written as a percentage.

    >>> read_fraction("2.2 %"), read_fraction(0.022)
    (0.022, 0.022)
    """
    number, suffix = _split_number(value)
    if suffix == "%":
        return float(number / 100)
    if suffix:
        raise ValueError('must be a fraction such as 0.05, or a percentage such as "5%"')
    if number >= 1:
        if_percent = f"{number.normalize():f}%"
        if_fraction = f"{(100 * number).normalize():f}%"
        raise ValueError(f'could mean {if_percent} or {if_fraction}; write "{if_percent}" or "{if_fraction}"')
    return float(number)


def read_temperature(value: object) -> float:
    """Return a temperature in kelvin.

    >>> read_temperature("85 °C"), read_temperature("77 K"), read_temperature(300)
    (358.15, 77.0, 300.0)
    """
    number, suffix = _split_number(value)
    if suffix.replace(" ", "") in ("C", "°C", "degC"):
        return float(number + _ZERO_CELSIUS)
    if suffix == "K" or (not suffix and number > _HIGHEST_LIKELY_CELSIUS):
        return float(number)
    raise ValueError(f'could be kelvin or Celsius; write "{number} K" or "{number} C"')


def read_whole_number(value: object) -> int:
    """Return a whole number, which may have an SI prefix.

    >>> read_whole_number("10k"), read_whole_number(1e4)
    (10000, 10000)
    """
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    number, suffix = _split_number(value)
    if suffix:  # A number without one does not pass through a float, which would round a 63-bit seed.
        number = Decimal(repr(read_quantity(value, "")))
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError("must be a whole number")
    return int(number)


def read_switch(value: object) -> bool:
    """Return the truth value of true or false, yes or no, on or off, or 1 or 0."""
    text = str(value).strip().lower()
    if text in _TRUE_WORDS:
        return True
    if text in _FALSE_WORDS:
        return False
    raise ValueError("must be true or false")


def read_netlist_name(value: object) -> str:
    """Return a name that is safe to put into a netlist. It may be empty."""
    if not isinstance(value, str) or not re.fullmatch(r"[\w.]*", value, re.ASCII):
        raise ValueError("must be a name of letters, digits and underscores")
    return value


def read_pin_name(value: object) -> str:
    """Return the name of a subcircuit's pin, which may be a number or hold signs, as ``in+`` does."""
    text = str(value).strip()
    if isinstance(value, bool | float) or not re.fullmatch(r"[!#-&*-+\--:<>-z|~]+", text):
        raise ValueError("must be the name of a pin")
    return text


def read_bias(value: object) -> str:
    """Return what feeds a pin: "vdd", "vss", "open", or a number with its unit, which is A, V or Ω.

    >>> read_bias("10 uA"), read_bias("900mV"), read_bias("47 kohm"), read_bias("VDD")
    ('1e-05 A', '0.9 V', '47000.0 Ω', 'vdd')
    """
    text = str(value).strip()
    if text.lower() in ("vdd", "vss", "open"):
        return text.lower()
    for unit in ("A", "V", "Ω"):
        if re.search(rf"\d.*(?:{_UNIT_PATTERNS[unit]})$", text.translate(_LOOK_ALIKES)):
            number = read_quantity(text, unit)
            if unit != "Ω" or number > 0:
                return f"{number!r} {unit}"
    raise ValueError('must be such as "10 uA", "0.9 V" or "47 kohm" with its unit, or vdd, vss or open')


def read_level_name(value: object) -> str:
    """Return the name of a cell's programmed level. A name that is a number gets one standard spelling.

    >>> [read_level_name(name) for name in (31.0, " LRS ", "Auto", "0012345678901234567")]
    ['31', 'LRS', 'auto', '12345678901234567']
    """
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("must be the name of a level")
    text = str(value).strip()
    # A whole number is kept as text, since a float would round a long one.
    if whole_number := re.fullmatch(r"0*(\d+)(?:\.0*)?", text):
        return whole_number[1]
    try:
        return f"{float(value):.12g}"
    except (ValueError, OverflowError):
        return "auto" if text.lower() == "auto" else text


def read_path(value: object) -> str:
    """Return a path as text that is safe to put between double quotes in a netlist."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or re.search(r'["\x00-\x1f]', text):
        raise ValueError(
            "must be a path without double quotes or control characters; write / between folders"
        )
    return text


def nearest_spelling(text: str, options: Iterable[str]) -> str:
    """Return the option that is spelled most like the text, for a "Did you mean" message."""
    return difflib.get_close_matches(text.lower(), list(options), n=1, cutoff=0)[0]


def _bare_spelling(text: str) -> str:
    """Return the text in lower case, without spaces, underscores, apostrophes and hyphens."""
    return re.sub(r"[\s_'’-]", "", text.lower())


def choice(value: object, options: Iterable[str]) -> str:
    """Return the option that a value names, whatever its letter case, hyphens and spaces.

    >>> choice("Two's complement", ["offset", "twos-complement"])
    'twos-complement'
    """
    options_by_spelling = {_bare_spelling(option): option for option in options}
    spelling = _bare_spelling(str(value))
    spelling = _CHOICE_SYNONYMS.get(spelling, spelling)
    if spelling not in options_by_spelling:
        listed = ", ".join(f'"{option}"' for option in options_by_spelling.values())
        raise ValueError(f"is not available; choose from {listed}")
    return options_by_spelling[spelling]


def _read_probability(value: object) -> float:
    """Return a negative power of 2 or 10, a fraction or a percentage."""
    power = _NEGATIVE_POWER.fullmatch(str(value))
    if not power:
        return read_fraction(value)
    base = float(power[1])
    exponent = -float(power[2])
    return base**exponent


def read_rate(value: object) -> float:
    """Return a target failure rate, or raise CampaignError.

    >>> read_rate("2^-3"), read_rate("1e-6"), read_rate("10**-2"), read_rate("1%")
    (0.125, 1e-06, 0.01, 0.01)
    """
    try:
        rate = _read_probability(value)
    except ValueError:
        rate = 0.0  # It is refused below, with the message that shows how to write one.
    if not _LOWEST_RATE <= rate < 1:
        raise CampaignError(f"the failure rate {value!r} must lie between 2^-400 and 1, as 1e-6 or 2^-128 do")
    return rate
