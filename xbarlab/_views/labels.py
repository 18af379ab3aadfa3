"""Keys and values as they appear on plots and in the closing table."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from matplotlib.ticker import EngFormatter
from rich import box
from rich.table import Table
from rich.text import Text

from xbarlab._campaign.keys import is_fraction, unit_of

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = BLUE, ORANGE, GREEN, PINK, AMBER, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
_TITLES = {
    "cell.read_sigma": "Cell read variation, σ/G",  # noqa: RUF001
    "cell.programming_sigma": "Cell programming variation, σ/G",  # noqa: RUF001
    "gate.memristor_sigma": "Memristor variation",
    "gate.transistor_sigma": "Transistor variation",
    "cell.sigma_scale": "Factor on the cells' sigmas",
    "case": "Case",
}


_PARTS = {"array": "arrays", "tia": "TIAs", "sac": "SACs", "adc": "ADCs", "flag": "flips", "write": "writes"}


def part_text(part: str) -> str:
    return _PARTS.get(part, part)


def key_title(key: str) -> str:
    unit = "%" if is_fraction(key) else unit_of(key)
    return _TITLES.get(key, key) + (f" ({unit})" if unit else "")


def value_text(key: str, value: object) -> str:
    """
    >>> value_text("cell.read_sigma", 0.022), value_text("cell.r_on", 1e5), value_text("array.flip", True)
    ('2.2%', '100 kΩ', 'true')
    >>> value_text("cell.on_level", "50uS")
    '50uS'
    """
    if str(value) in ("True", "False"):
        return str(value).lower()
    if (
        isinstance(value, str) and unit_of(key) and re.fullmatch(r"\d[\d.]*(e[-+]?\d+)?", value)
    ):  # Beside "auto".
        value = float(value)
    if not isinstance(value, Real):
        return printable(str(value))
    if is_fraction(key):
        return f"{100 * float(value):.6g}%"
    return str(EngFormatter(unit_of(key))(float(value))) if unit_of(key) else f"{float(value):.15g}"


def printable(name: str) -> str:
    """A user's name without the control characters that a terminal or an SVG file would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name)


def retry_limit_text(budget: int) -> str:
    return {0: "no retry", 1: "1 retry"}.get(budget, f"{budget} retries")


def shown_retry_limits(most: int) -> list[int]:
    return list(range(most + 1)) if most <= 3 else [0, 1, 3, most]


def computed_text(log2: float) -> str:
    if log2 <= -1000:
        return "below 2^-1000"
    return f"{2**log2:.3g}" if log2 > -30 else f"2^{log2:.1f}".removesuffix(".0")


def point_names(manifest: Mapping[str, Any]) -> dict[str, str]:
    """By ``point_id``: its case, unless it is the only one, and its values on that case's axes."""
    points, names = manifest["points"], {}
    several = len({point["case"] for point in points}) > 1
    for point in points:
        swept = [f"{key} = {value_text(key, value)}" for key, value in point["swept"].items()]
        names[point["point_id"]] = ", ".join([printable(point["case"])] * (several or not swept) + swept)
    return names


def architectures(manifest: Mapping[str, Any]) -> dict[str, str]:
    """By ``point_id``."""
    return {point["point_id"]: point.get("architecture", "crossbar") for point in manifest["points"]}


def plain_table(title: str | None, *headers: str) -> Table:
    table = Table(
        title=Text(title, "bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for header in headers:
        table.add_column(header, overflow="fold")
    return table
