"""Reads and writes a campaign's ``[[corner]]`` tables, its ``[specs]`` and its ``[bounds]``."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import tomli_w

from xbarlab._base.errors import CampaignError
from xbarlab._base.values import nearest_spelling
from xbarlab._campaign.entries import Entries, read_named_tables

CORNER_KEYS = ("process.corner", "process.library", "process.supply", "process.temperature")
"""A corner sets these alone, since any other key would make it another chip."""
_LIMIT_NAMES = ("min", "max")
_MAX_SPEC_DEPTH = 3
_EXAMPLES = {"specs": '"adc.ENOB" = { min = 6 }', "bounds": '"array.read_voltage" = { min = 0.1, max = 0.2 }'}

Limit = float | int | str
"""This is a limit as it was written. Its unit is known only with its quantity."""


class Limits(NamedTuple):
    """The range that a spec allows. Either end may be missing."""

    min: Limit | None = None
    max: Limit | None = None


def read_corners(tables: object, origin: str) -> dict[str, Entries]:
    """Return the entries of each ``[[corner]]`` table, by its name."""
    corners = read_named_tables(tables, "corner", origin)
    for name, entries in corners.items():
        for key, entry in entries.items():
            if key not in CORNER_KEYS:
                raise CampaignError(
                    f"{origin}, corner {name!r}: {key} would make it another chip. A corner sets only "
                    f"{', '.join(CORNER_KEYS)}; use a [[case]] for the rest"
                )
            if isinstance(entry, list):
                raise CampaignError(
                    f"{origin}, corner {name!r}: {key} is a list; write a corner for each value"
                )
    return corners


def only_corner(corners: dict[str, Entries], name: object) -> dict[str, Entries]:
    """Return the one corner that ``--set corner=NAME`` chooses."""
    if not corners:
        raise CampaignError(
            "--set corner chooses a [[corner]], and there is none; did you mean process.corner?"
        )
    if not isinstance(name, str) or name not in corners:
        raise CampaignError(
            f"--set: no corner is named {name!r}. Did you mean {nearest_spelling(str(name), corners)!r}?"
        )
    return {name: corners[name]}


def _limits(table: object, names: tuple[str, ...], origin: str, example: str) -> Iterator[tuple[str, Limits]]:
    """Yield the limits in a table. A dotted name without quotes makes tables within tables."""
    name = ".".join(names)
    if isinstance(table, Mapping) and names and table and set(table) <= set(_LIMIT_NAMES):
        if all(type(limit) in (float, int, str) for limit in table.values()):
            yield name, Limits(**table)
            return
    elif isinstance(table, Mapping) and (table or not names) and len(names) < _MAX_SPEC_DEPTH:
        for part, inner in table.items():
            yield from _limits(inner, (*names, part), origin, example)
        return
    raise CampaignError(f"{origin}: {name or 'each line'} needs a min or a max, as in {example}")


def read_limits(table_name: str, table: object, origin: str) -> dict[str, Limits]:
    """Return the limits in ``[specs]`` or in ``[bounds]``, by the name of what each limits."""
    return dict(_limits(table, (), f"{origin}: {table_name}", _EXAMPLES[table_name]))


def limits_text(table_name: str, limits_by_name: Mapping[str, Limits]) -> str:
    """Return the table ``[specs]`` or ``[bounds]`` after an empty line, or nothing if it is empty."""
    if not limits_by_name:
        return ""
    tables = {
        name: {end: limit for end, limit in limits._asdict().items() if limit is not None}
        for name, limits in limits_by_name.items()
    }
    return "\n" + tomli_w.dumps({table_name: tables})
