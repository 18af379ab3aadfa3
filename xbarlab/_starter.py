"""``init``: a commented campaign, written from the schema."""

import os
from collections.abc import Mapping
from pathlib import Path

from xbarlab._campaign import FILE_NAME, FORMAT_VERSION, entry_text, read_campaign, toml_value
from xbarlab._errors import CampaignError
from xbarlab._keys import DEFAULTS, FOLLOWS, KEYS

_FIRST_SWEEP = {"trials": 1000, "cell.read_sigma": [0.014, 0.016, 0.018, 0.02, 0.022, 0.024]}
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


def init(path: str | os.PathLike[str] = FILE_NAME, *, overrides: Mapping[str, object] | None = None) -> Path:
    """Write a campaign that lists and explains every key. An existing file is never replaced."""
    campaign = read_campaign(None, _FIRST_SWEEP | dict(overrides or {}))
    entries, section = {**DEFAULTS, **campaign.base}, ""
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
            lines.append(f"{example:<34} # {field.description} Follows {FOLLOWS[key]} unless set.")
    target = Path(path).expanduser()
    target = target / FILE_NAME if target.is_dir() else target
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write("\n".join([*lines, _TAIL]))
    except FileExistsError:
        raise CampaignError(f"{target} already exists; give another name") from None
    return target
