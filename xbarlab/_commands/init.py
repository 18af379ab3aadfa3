"""``init``: a commented campaign, written from the schema."""

import os
from collections.abc import Mapping
from pathlib import Path

from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import FILE_NAME, FORMAT_VERSION, Campaign, entry_text, read_campaign, toml_value
from xbarlab._campaign.keys import FILES, FOLLOWS, KEYS
from xbarlab._campaign.schema import Value

_FIRST_SWEEP = {"trials": 1000, "cell.read_sigma": [0.014, 0.016, 0.018, 0.02, 0.022, 0.024]}
_MODEL_SWEEP = {"trials": 1000, "cell.sigma_scale": [0.25, 0.5, 0.75, 1.0]}
_HEAD = """\
# An xbarlab campaign. Every key has a default, and units are SI; "5%", "100k" and "1 MΩ" work too.
# A list makes a key a sweep axis, and axes multiply."""
_TAIL = """
# Cases put designs side by side, each with its own values and lists.
# [[case]]
# name = "16 rows a read"
# array.rows_per_read = 16
# cell.read_sigma = ["3%", "4%", "5%"]
"""


def _paths(entry: Value | list[Value], campaign: Campaign) -> Value | list[Value]:
    paths = {name: str(file.path) for name, file in campaign.files.items()}
    return (
        [paths.get(str(name), name) for name in entry]
        if isinstance(entry, list)
        else paths.get(str(entry), entry)
    )


def init(path: str | os.PathLike[str] = FILE_NAME, *, overrides: Mapping[str, object] | None = None) -> Path:
    """Write a campaign that lists and explains every key. An existing file is never replaced."""
    first = _MODEL_SWEEP if (overrides or {}).get("cell.model") else _FIRST_SWEEP
    campaign = read_campaign(None, first | dict(overrides or {}))
    entries, section = campaign.filled, ""
    for key in set(FILES) & campaign.base.keys():  # A results folder's names for them mean nothing here.
        entries[key] = _paths(entries[key], campaign)
    lines = [_HEAD, "", f"format_version = {FORMAT_VERSION}"]
    if overrides and "name" in overrides:
        lines.append(f"name = {toml_value(campaign.name)}")
    for key, field in KEYS.items():
        table, _, name = key.rpartition(".")
        if table != section:
            lines += ["", f"[{(section := table)}]"]
        if key in entries:
            lines.append(f"{f'{name} = {entry_text(key, entries[key])}':<34} # {field.description}")
        else:
            example = f"# {name} = {entry_text(key, field.default)}"
            leader = FOLLOWS.get(key, "cell.model")
            lines.append(f"{example:<34} # {field.description} Follows {leader} unless set.")
    target = Path(path).expanduser()
    target = target / FILE_NAME if target.is_dir() else target
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write("\n".join([*lines, _TAIL]))
    except FileExistsError:
        raise CampaignError(f"{target} already exists; give another name") from None
    return target
