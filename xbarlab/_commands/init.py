"""Implements ``init``, which writes a campaign that lists every key with its description."""

import os
import textwrap
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from xbarlab._base.errors import CampaignError
from xbarlab._campaign.entries import Entries, map_entry
from xbarlab._campaign.file import FILE_NAME, FORMAT_VERSION, Campaign, read_campaign
from xbarlab._campaign.keys import FILE_KEYS, FOLLOWS, KEYS, PDK_KEYS
from xbarlab._campaign.schema import Value
from xbarlab._campaign.toml_text import entry_text, toml_value
from xbarlab._readers.pdk_description import STOCK_DESCRIPTIONS

_READ_SIGMA_SWEEP = {"trials": 1000, "cell.read_sigma": [0.014, 0.016, 0.018, 0.02, 0.022, 0.024]}
"""A new campaign starts with this sweep, so that it gives a curve as it is."""
_SIGMA_SCALE_SWEEP = {"trials": 1000, "cell.sigma_scale": [0.25, 0.5, 0.75, 1.0]}
"""A campaign with a cell model starts with this one, since the model replaces the cells' sigmas."""

_INTRODUCTION = """\
# An xbarlab campaign. Every key has a default, and units are SI; "5%", "100k" and "1 MΩ" work too.
# A list makes a key a sweep axis, and axes multiply."""
_EXAMPLE_CASE = """
# Cases put designs side by side, each with its own values and lists.
# [[case]]
# name = "16 rows a read"
# array.rows_per_read = 16
# cell.read_sigma = ["3%", "4%", "5%"]
"""
_ASSIGNMENT_WIDTH = 34
"""Assignments are padded to this width, so that their descriptions line up."""
_DESCRIPTION_WIDTH = 80


def _entries_with_original_paths(campaign: Campaign) -> Entries:
    """Return a campaign's entries and defaults, with the paths where its files really lie.

    The names that they have from a results folder would mean nothing beside the new campaign.
    """

    def original_path(name: Value) -> Value:
        file = campaign.files.get(str(name))
        return str(file.path) if file and name not in STOCK_DESCRIPTIONS else name

    # A default that is written out would hold against a PDK that the user chooses later.
    entries = campaign.base_with_defaults
    entries = {key: entry for key, entry in entries.items() if key not in PDK_KEYS or key in campaign.base}
    for key in FILE_KEYS:
        entries[key] = map_entry(original_path, entries[key])
    return entries


def _lines_for_key(key: str, entries: Entries) -> list[str]:
    """Return a key's assignment and description. One that follows another key is commented out."""
    name = key.rpartition(".")[2]
    field = KEYS[key]
    if key in entries:
        assignment = f"{name} = {entry_text(key, entries[key])}"
        description = field.description
    else:
        leader = FOLLOWS.get(key, "process.pdk" if key in PDK_KEYS else "cell.model")
        assignment = f"# {name} = {entry_text(key, field.default)}"
        description = f"{field.description} Follows {leader} unless set."
    comments = textwrap.wrap(str(description), _DESCRIPTION_WIDTH, break_on_hyphens=False)
    return [
        f"{left:<{_ASSIGNMENT_WIDTH}} # {comment}"
        for left, comment in zip_longest([assignment], comments, fillvalue="")
    ]


def _commented_text(campaign: Campaign, states_name: bool) -> str:
    lines = [_INTRODUCTION, "", f"format_version = {FORMAT_VERSION}"]
    if states_name:
        lines.append(f"name = {toml_value(campaign.name)}")
    entries = _entries_with_original_paths(campaign)
    current_table = ""
    for key in KEYS:
        table = key.rpartition(".")[0]
        if table != current_table:
            lines += ["", f"[{table}]"]
            current_table = table
        lines += _lines_for_key(key, entries)
    lines.append(_EXAMPLE_CASE)
    return "\n".join(lines)


def _write_new_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise CampaignError(f"{path} already exists; give another name") from None


def init(path: str | os.PathLike[str] = FILE_NAME, *, overrides: Mapping[str, object] | None = None) -> Path:
    """Write a campaign that lists and explains every key. An existing file is never replaced.

    Args:
        path: The file to write, or an existing folder to write ``campaign.toml`` in.
        overrides: Values to write in place of the defaults, by their dotted keys.

    Returns:
        The path of the new file.
    """
    overrides = dict(overrides or {})
    first_sweep = _SIGMA_SCALE_SWEEP if overrides.get("cell.model") else _READ_SIGMA_SWEEP
    campaign = read_campaign(None, first_sweep | overrides)
    text = _commented_text(campaign, states_name="name" in overrides)

    target = Path(path).expanduser()
    if target.is_dir():
        target = target / FILE_NAME
    _write_new_file(target, text)
    return target
