"""Reads values as people write them, and refuses those with two readings."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from decimal import Decimal

from xbarlab._base.errors import CampaignError

_NUMBER = re.compile(r"([-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*)", re.ASCII | re.DOTALL)
_POWERS = {
    "": 0,
    "a": -18,
    "f": -15,
    "p": -12,
    "n": -9,
    "u": -6,
    "μ": -6,
    "m": -3,
    "k": 3,
    "K": 3,
    "M": 6,
    "G": 9,
    "g": 9,
    "T": 12,
}
_UNITS = {
    "Ω": "Ω|[oO]hms?|OHMS?",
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
_LOOK_ALIKES = str.maketrans(
    "\N{MINUS SIGN}\N{MICRO SIGN}\N{OHM SIGN}", "-\N{GREEK SMALL LETTER MU}\N{GREEK CAPITAL LETTER OMEGA}"
)
_SPELLINGS = {"behavioral": "behavioural", "gaussian": "normal"}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def _split(value: object) -> tuple[Decimal, str]:
    """A number and what follows it."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("must be a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be finite; for an open circuit write a huge value such as 1e15")
    text = " ".join(str(value).translate(_LOOK_ALIKES).split())
    if re.search(r",\s*\d", text):
        raise ValueError("has a comma; write decimals with a point, no separators, and a list in [brackets]")
    if not (match := _NUMBER.fullmatch(text)):
        raise ValueError("must be a number")
    return Decimal(match[1]), match[2]


def quantity(value: object, unit: str) -> float:
    """A number with an optional SI prefix and unit.

    >>> quantity("1 MΩ", "Ω"), quantity("1Meg", "Ω"), quantity("11ns", "s")
    (1000000.0, 1000000.0, 1.1e-08)
    """
    number, suffix = _split(value)
    if suffix == unit == "m":
        raise ValueError("m is milli to SPICE and metres to people; write a plain number, or nm or um")
    if suffix == "M":
        readings = f"milli to SPICE ({number.scaleb(-3):f}) and mega to people ({number.scaleb(6):f})"
        raise ValueError(f'M is {readings}; write "{number}m" or "{number}Meg"')
    if suffix == "F" and unit == "F":
        raise ValueError(f'F is femto to SPICE and farads to people; write "{number}fF" or a plain number')
    match = re.fullmatch(rf"([mM][eE][gG]|[{''.join(_POWERS)}]?)\s*(?:{_UNITS[unit]})?", suffix)
    if not match or (match[1] == "m" and unit == "Hz"):
        wanted = f"a value in {unit}" if unit else "a number"
        raise ValueError(f"cannot be read as {wanted}; the prefixes are f p n u m k Meg G T")
    return float(number.scaleb(_POWERS.get(match[1], 6)))


def fraction(value: object) -> float:
    """A share, such as a sigma.

    >>> fraction("2.2 %"), fraction(0.022)
    (0.022, 0.022)
    """
    number, suffix = _split(value)
    if suffix == "%":
        return float(number / 100)
    if suffix:
        raise ValueError('must be a fraction such as 0.05, or a percentage such as "5%"')
    if number >= 1:
        percent, literal = f"{number.normalize():f}%", f"{(100 * number).normalize():f}%"
        raise ValueError(f'could mean {percent} or {literal}; write "{percent}" or "{literal}"')
    return float(number)


def kelvin(value: object) -> float:
    """
    >>> kelvin("85 °C"), kelvin("77 K"), kelvin(300)
    (358.15, 77.0, 300.0)
    """
    number, suffix = _split(value)
    if suffix.replace(" ", "") in ("C", "°C", "degC"):
        return float(number + Decimal("273.15"))
    if suffix == "K" or (not suffix and number > 200):
        return float(number)
    raise ValueError(f'could be kelvin or Celsius; write "{number} K" or "{number} C"')


def word(value: object) -> str:
    """A name that goes into a netlist."""
    if not isinstance(value, str) or not re.fullmatch(r"[\w.]*", value, re.ASCII):
        raise ValueError("must be a name of letters, digits and underscores")
    return value


def label(value: object) -> str:
    """The name of a level, which may be a number.

    >>> label(31.0), label(" LRS "), label("Auto"), label("0012345678901234567")
    ('31', 'LRS', 'auto', '12345678901234567')
    """
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("must be the name of a level")
    if whole_number := re.fullmatch(r"0*(\d+)(?:\.0*)?", str(value).strip()):  # Of any length.
        return whole_number[1]
    try:
        return f"{float(value):.12g}"
    except (ValueError, OverflowError):
        return "auto" if (text := str(value).strip()).lower() == "auto" else text


def path(value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or re.search(r'["\x00-\x1f]', text):
        raise ValueError(
            "must be a path without double quotes or control characters; write / between folders"
        )
    return text


def whole(value: object) -> int:
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    number, suffix = _split(value)
    exact = Decimal(repr(quantity(value, ""))) if suffix else number
    if not exact.is_finite() or exact != exact.to_integral_value():
        raise ValueError("must be a whole number")
    return int(exact)


def switch(value: object) -> bool:
    if (state := _SWITCHES.get(str(value).strip().lower())) is None:
        raise ValueError("must be true or false")
    return state


def nearest(text: str, options: Iterable[str]) -> str:
    return difflib.get_close_matches(text.lower(), list(options), n=1, cutoff=0)[0]


def choice(value: object, options: Iterable[str]) -> str:
    """One of the options, whatever its letter case, hyphens and spaces."""

    def bare(text: str) -> str:
        return re.sub(r"[\s_'’-]", "", text.lower())

    by_spelling = {bare(option): option for option in options}
    given = bare(str(value))
    if (option := by_spelling.get(_SPELLINGS.get(given, given))) is None:
        raise ValueError("is not available; choose from " + ", ".join(f'"{o}"' for o in by_spelling.values()))
    return option


def read_rate(value: object) -> float:
    """
    >>> read_rate("2^-3"), read_rate("1e-6"), read_rate("10**-2"), read_rate("1%")
    (0.125, 1e-06, 0.01, 0.01)
    """
    power = re.fullmatch(r"\s*(2|10)\s*(?:\^|\*\*)\s*[({]?[-−](\d{1,4}\.?\d*)[)}]?\s*", str(value))
    try:
        rate = float(power[1]) ** -float(power[2]) if power else fraction(value)
    except ValueError:
        rate = 0.0
    if not 2.0**-400 <= rate < 1:
        raise CampaignError(f"the failure rate {value!r} must lie between 2^-400 and 1, as 1e-6 or 2^-128 do")
    return rate
