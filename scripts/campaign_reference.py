"""Writes docs/keys.md from the campaign schema."""

import re
from itertools import groupby
from pathlib import Path

from xbarlab._campaign.keys import FOLLOWS, KEYS
from xbarlab._campaign.toml_text import entry_text

PAGE_PATH = Path(__file__).parents[1] / "docs" / "keys.md"
INTRODUCTION = """# Campaign keys

Every key of [a campaign](campaigns.md). `scripts/campaign_reference.py` generates this page from the schema.
The `cell`, `tia`, `sac` and `adc` tables also take [parameters, pins and biases for their
subcircuits](own-circuits.md).
"""


def number_text(number: float) -> str:
    """Return a number with a bare exponent, as in 1e6 or 2e-9."""
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{number:g}")


def default_text(key: str) -> str:
    """Return a key's default in Markdown."""
    if key in FOLLOWS:
        return f"follows `{FOLLOWS[key]}`"
    default = KEYS[key].default
    text = number_text(default) if isinstance(default, float) else entry_text(key, default)
    return f"`{text}`"


def toml_table_of(key: str) -> str:
    """Return the TOML table that a key is in, which is empty for a key at the top of the file."""
    table, _, _ = key.rpartition(".")
    return table


def page() -> str:
    """Return the page, which has a section for each TOML table."""
    lines = [INTRODUCTION]
    for table, keys in groupby(KEYS, toml_table_of):
        lines += [f"## {table or 'At the top'}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{key}` | {default_text(key)} | {KEYS[key].description} |" for key in keys]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE_PATH.write_text(page(), "utf-8")
