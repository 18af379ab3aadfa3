"""The words, numbers and colours that plots, the HTML report and the console share."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from device_models.array_types import Bools
from xbarlab._campaign.keys import is_fraction, unit_of

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PINK = "#CC79A7"
AMBER = "#E69F00"
SKY = "#56B4E9"
COLOURS = (BLUE, ORANGE, GREEN, PINK, AMBER, SKY)
"""These are Okabe and Ito's colours, which stay apart for colour-blind readers."""

APPROXIMATE_NOTE = "May be far off; the column `approximate` says why."
EXTRAPOLATED_NOTE = (
    "Computed rates rest on errors that are rarer than any that ngspice has checked. "
    "Those are assumed to follow the same distributions as the common ones."
)

_SIGMA_NAMES = {
    "cell.read_sigma": "read variation",
    "cell.programming_sigma": "programming variation",
    "cell.sigma_scale": "factor on the cells' sigmas",
    "tia.noise_sigma": "TIA noise",
    "sac.weight_sigma": "SAC weight variation",
    "gate.memristor_sigma": "memristor variation",
    "gate.transistor_sigma": "transistor variation",
}
_KEY_TITLES = {
    "cell.read_sigma": "Cell read variation, σ/G",  # noqa: RUF001
    "cell.programming_sigma": "Cell programming variation, σ/G",  # noqa: RUF001
    "gate.memristor_sigma": "Memristor variation",
    "gate.transistor_sigma": "Transistor variation",
    "cell.sigma_scale": "Factor on the cells' sigmas",
    "case": "Case",
    "corner": "Corner",
}
_BLOCK_NAMES = {"tia": "TIA", "sac": "SAC", "adc": "ADC"}
_PART_NAMES = {
    "array": "arrays",
    "tia": "TIAs",
    "sac": "SACs",
    "adc": "ADCs",
    "flag": "flips",
    "write": "writes",
}
_UNITS_WITH_PREFIXES = ("s", "J", "V", "Hz", "Ω", "F", "C")
_PLAIN_NUMBER = re.compile(r"\d[\d.]*(e[-+]?\d+)?")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LOG2_LEAST_RATE = -1000
"""The tables hold no smaller rate, so this one is only a bound."""
_LOG2_LEAST_DECIMAL_RATE = -30
"""A rate below about 1e-9 is shown as a power of two, as cryptographers write it."""


def printable(name: str) -> str:
    """Return a user's name without the control characters that a terminal or an SVG file would act on."""
    return _CONTROL_CHARACTER.sub(" ", name)


def block_text(block: str) -> str:
    """Return what a sentence calls one circuit block."""
    return _BLOCK_NAMES.get(block, block)


def part_text(part: str) -> str:
    """Return what a reader calls a part of the chip that the tables name."""
    return _PART_NAMES.get(part, part)


def sigma_name(key: str) -> str:
    """Return what a sentence calls a sigma's key."""
    return _SIGMA_NAMES.get(key, key)


def key_title(key: str) -> str:
    """Return the title, with its unit, of an axis along a campaign key."""
    title = _KEY_TITLES.get(key, key)
    unit = "%" if is_fraction(key) else unit_of(key)
    return f"{title} ({unit})" if unit else title


def round_to_digits(value: float, digits: int) -> float:
    """Return a value rounded to a number of significant digits."""
    return float(f"{value:.{digits}g}")


def quantity_text(value: float, unit: str, digits: int = 3) -> str:
    """Return a rounded value with its unit and an SI prefix.

    >>> quantity_text(1.23456e-8, "J")
    '12.3 nJ'
    """
    return str(EngFormatter(unit)(round_to_digits(value, digits)))


def figure_text(value: float, unit: str) -> str:
    """Return a figure of a data sheet with its unit, and with an SI prefix if that unit takes one."""
    if unit in _UNITS_WITH_PREFIXES and math.isfinite(value):
        return quantity_text(value, unit)
    return f"{value:.4g} {unit}".strip()


def value_text(key: str, value: object) -> str:
    """Return a campaign key's value as a reader would write it.

    >>> value_text("cell.read_sigma", 0.022), value_text("cell.r_on", 1e5), value_text("array.flip", True)
    ('2.2%', '100 kΩ', 'true')
    >>> value_text("cell.on_level", "50uS")
    '50uS'
    """
    if str(value) in ("True", "False"):
        return str(value).lower()
    # A table's column holds its numbers as text if it also holds a word, such as "auto".
    if isinstance(value, str) and unit_of(key) and _PLAIN_NUMBER.fullmatch(value):
        value = float(value)
    if not isinstance(value, Real):
        return printable(str(value))

    number = float(value)
    if is_fraction(key):
        return f"{100 * number:.6g}%"
    if unit := unit_of(key):
        return str(EngFormatter(unit)(number))
    return f"{number:.15g}"


def setting_text(key: str, value: object) -> str:
    """Return a campaign key with its value, such as ``cell.read_sigma = 2%``."""
    return f"{key} = {value_text(key, value)}"


def largest_sigma_text(row: Mapping[Any, Any]) -> str:
    """Return the sigma in a row of tolerance.csv, marked as a lower bound if the target did not set it."""
    sigma = value_text(row["key"], round_to_digits(row["largest_sigma"], 3))
    return sigma if row["limited_by"] == "the target" else f"over {sigma}"


def computed_rate_text(log2_rate: float) -> str:
    """Return a failure rate that is given by its logarithm.

    >>> computed_rate_text(-10), computed_rate_text(-128)
    ('0.000977', '2^-128')
    """
    if math.isnan(log2_rate):
        return "unknown"
    if log2_rate <= _LOG2_LEAST_RATE:
        return f"below 2^{_LOG2_LEAST_RATE}"
    if log2_rate > _LOG2_LEAST_DECIMAL_RATE:
        return f"{2**log2_rate:.3g}"
    return f"2^{log2_rate:.1f}".removesuffix(".0")


def is_approximate(row: Mapping[Any, Any]) -> bool:
    """Return whether a row's rate has a reason to be doubted. Tables of the first release give none."""
    reason = row.get("approximate")
    return isinstance(reason, str) and bool(reason)


def are_approximate(table: pd.DataFrame) -> Bools:
    """Return ``is_approximate`` for each row of a table."""
    return np.array([is_approximate(row) for row in table.to_dict("records")], bool)


def are_unknown(table: pd.DataFrame) -> "pd.Series[bool]":
    """Return which rows of some failure rates importance sampling has no estimate for yet."""
    return table["log2_failure_rate"].isna() & table["log2_ci_high"].notna()


def marked(text: str, row: Mapping[Any, Any]) -> str:
    """Return a row's figure with a star if it is extrapolated, and a question mark if it is approximate."""
    marks = "*" * bool(row["extrapolated"]) + "?" * is_approximate(row)
    return f"{text} {marks}" if marks else text


def interval_text(row: Mapping[Any, Any]) -> str:
    """Return the 95% interval of a row's estimated rate.

    >>> interval_text({"log2_ci_low": -48.62, "log2_ci_high": -47.5})
    '2^-48.6 to 2^-47.5'
    """
    return f"{computed_rate_text(row['log2_ci_low'])} to {computed_rate_text(row['log2_ci_high'])}"


def has_interval(row: Mapping[Any, Any]) -> bool:
    """Return whether a row's rate was estimated, and not computed."""
    return not math.isnan(row.get("log2_ci_high", math.nan))


def retry_limit_text(retry_limit: int) -> str:
    """Return a retry limit in words."""
    if retry_limit == 0:
        return "no retry"
    if retry_limit == 1:
        return "1 retry"
    return f"{retry_limit} retries"


def shown_retry_limits(max_retries: int) -> list[int]:
    """Return the retry limits, four at most, that get a line in a plot or a column in a table."""
    if max_retries <= 3:
        return list(range(max_retries + 1))
    return [0, 1, 3, max_retries]


def has_several_cases(manifest: Mapping[str, Any]) -> bool:
    """Return whether a result has more than one case, so that its names must say which they mean."""
    return len({point["case"] for point in manifest["points"]}) > 1


def point_names(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Return each point's name by its ``point_id``.

    A name gives the point's case, unless that is the only one, and its values on that case's axes.
    """
    several_cases = has_several_cases(manifest)
    names = {}
    for point in manifest["points"]:
        parts = [setting_text(key, value) for key, value in point["swept"].items()]
        if several_cases or not parts:
            parts.insert(0, printable(point["case"]))
        names[point["point_id"]] = ", ".join(parts)
    return names


def point_architectures(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Return the name of each point's architecture by its ``point_id``."""
    return {point["point_id"]: point.get("architecture", "crossbar") for point in manifest["points"]}


def swept_values(manifest: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each point's values on its case's axes, by ``point_id`` and then by campaign key."""
    return {point["point_id"]: point["swept"] for point in manifest["points"]}
