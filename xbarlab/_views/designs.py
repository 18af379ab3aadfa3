"""Says which keys make up a results folder's designs, so that a report shows how they differ."""

import tomllib
from collections.abc import Collection, Iterator
from typing import NamedTuple

from xbarlab._base.errors import CampaignError
from xbarlab._campaign.entries import Entries, read_entries, read_named_tables
from xbarlab._campaign.file import FILE_NAME
from xbarlab._campaign.keys import DEFAULTS, DESIGN_KEYS, UNSWEPT_KEYS, in_schema_order
from xbarlab._results.result import Result
from xbarlab._views.labels import point_architectures, printable, setting_text, value_text

_ALWAYS_SHOWN_OF_CROSSBARS = ("array.rows", "retry.policy")
"""A reader cannot judge a crossbar's rates without these, even if they are at their defaults."""
_OWN_CIRCUIT_KEYS = ("subcircuit", "opamp", "samples")
_MAX_LISTED_VALUES = 4


class Designs(NamedTuple):
    """The keys of a campaign, as text."""

    shared: str
    """These hold for each case that does not set them itself."""
    by_case: dict[str, str]


def _entry_text(key: str, entry: object) -> str:
    if not isinstance(entry, list):
        return setting_text(key, entry)
    values = [value_text(key, value) for value in entry]
    if len(values) > _MAX_LISTED_VALUES:
        return f"{key} = {len(values)} values from {values[0]} to {values[-1]}"
    return f"{key} = {', '.join(values)}"


def _keys_text(entries: Entries, keys: Collection[str]) -> str:
    shown = in_schema_order(key for key in keys if key in entries and key not in UNSWEPT_KEYS)
    return "; ".join(_entry_text(key, entries[key]) for key in shown)


def _level_keys(result: Result, all_entries: list[Entries]) -> Iterator[str]:
    """Yield the key that says how closely a block was simulated, unless a user's own file replaces it."""
    for block in ("tia", "adc"):
        is_own = any(entries.get(f"{block}.{key}") for entries in all_entries for key in _OWN_CIRCUIT_KEYS)
        if block in set(result.fit.get("block", ())) and not is_own:
            yield f"{block}.level"


def describe_designs(result: Result) -> Designs | None:
    """Return the keys that a folder's cases set, and those that they share apart from the defaults.

    It is None if the folder's campaign cannot be read, since its tables still open without it.
    """
    try:
        content = tomllib.loads((result.folder / FILE_NAME).read_text("utf-8"))
        cases = read_named_tables(content.get("case", []), "case", FILE_NAME)
        tables = {name: table for name, table in content.items() if name in DESIGN_KEYS}
        base = read_entries(tables, FILE_NAME)
    except (OSError, ValueError, CampaignError):
        return None

    shared_keys = {key for key, entry in base.items() if entry != DEFAULTS.get(key)}
    if "crossbar" in point_architectures(result.manifest).values():
        shared_keys.update(_ALWAYS_SHOWN_OF_CROSSBARS)
    shared_keys.update(_level_keys(result, [base, *cases.values()]))
    # A key that only some cases set is shown with the value that the others have.
    shared_keys.update(key for entries in cases.values() for key in entries)
    if cases:
        shared_keys -= set.intersection(*map(set, cases.values()))
    by_case = {printable(name): _keys_text(entries, entries) for name, entries in cases.items()}
    return Designs(_keys_text(base, shared_keys), by_case)
