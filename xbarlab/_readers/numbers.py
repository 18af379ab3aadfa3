"""Columns of text as numbers, with either decimal mark, and as quantities in their units."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from xbarlab._base.errors import CampaignError

DECIMALS = {"point": ".", "comma": ","}
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PREFIXES = {"": 1.0, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "micro": 1e-6, "milli": 1e-3, "k": 1e3, "kilo": 1e3}
_SECONDS = {"s": 1, "sec": 1, "second": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86_400, "day": 86_400}


class Unit(NamedTuple):
    name: str
    """S or Ω."""
    factor: float = 1.0


def unit_named(text: str) -> Unit | None:
    """In any letter case, since no cell has milliohms or megasiemens.

    >>> unit_named("KOHM"), unit_named("µS"), unit_named("mΩ").factor, unit_named("V")
    (Unit(name='Ω', factor=1000.0), Unit(name='S', factor=1e-06), 1000000.0, None)
    """
    match = re.fullmatch(r"(.*?)[ _-]?(ω|ohms?|siemens|mhos?|s)", text.strip().casefold())
    if not match:
        return None
    ohms = match[2].startswith(("ω", "ohm"))
    more = {"m": 1e6, "meg": 1e6, "mega": 1e6, "g": 1e9} if ohms else {"m": 1e-3}
    factor = (_PREFIXES | more).get(match[1])
    return Unit("Ω" if ohms else "S", factor) if factor else None


def seconds_in(text: str) -> float | None:
    text = text.strip().casefold()
    return _SECONDS.get(text) or _SECONDS.get(text.removesuffix("s") if len(text) > 3 else "")


def _mark(texts: "pd.Series[str]", separator: str, where: str) -> str:
    """The decimal mark that a column shows."""
    if not texts.str.contains(",", regex=False).any():
        if separator != ";" or not texts.str.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})?").all():
            return "."
        doubtful = texts[texts.str.contains(".", regex=False)]
        if doubtful.empty:
            return "."
    else:
        comma = texts.str.contains(
            r",(?:\d{0,2}|\d{4,})(?:[eE]|$)|,\d+[eE]|(?:^-?0?|\d{4}|\.\d{3}),\d*$"
        ).any()
        point = texts.str.contains(
            r"\.(?:\d{0,2}|\d{4,})(?:[eE]|$)|\.\d+[eE]|(?:^-?0?|\d{4}|,\d{3})\.\d*$|,\d{3},"
        ).any()
        if comma != point:
            return "," if comma else "."
        doubtful = texts[texts.str.contains(",", regex=False)]
    raise CampaignError(
        f"{where}, line {doubtful.index[0]}: {doubtful.iloc[0]!r} could have a decimal point or a decimal "
        "comma; say which with --decimal point or --decimal comma"
    )


def read_numbers(
    texts: "pd.Series[str]", separator: str, decimal: str | None, where: str
) -> "pd.Series[float]":
    """NaN for what is not a finite number."""
    codes, unique = pd.factorize(texts)
    if 4 * len(unique) < len(texts):  # As in a column of times.
        firsts = texts.iloc[np.unique(codes, return_index=True)[1]]
        return pd.Series(read_numbers(firsts, separator, decimal, where).to_numpy()[codes], texts.index)
    texts = texts.str.replace("−", "-", regex=False)
    mark = DECIMALS[decimal] if decimal else _mark(texts[texts != ""], separator, where)
    if mark == "," or not texts.str.fullmatch(_PLAIN).all():
        group = "[.' \u202f]" if mark == "," else "[,' \u202f]"
        grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{mark}]\d*)?")
        texts = texts.mask(grouped, texts.str.replace(group, "", regex=True))
        if mark == ",":
            texts = texts.mask(texts.str.contains(".", regex=False), "").str.replace(",", ".", regex=False)
        texts = texts.where(texts.str.fullmatch(_PLAIN))
    values: Floats = texts.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return pd.Series(np.where(np.isfinite(values), values, np.nan), texts.index)
