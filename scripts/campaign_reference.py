"""Writes docs/keys.md from the campaign schema."""

from itertools import groupby
from pathlib import Path

from xbarlab._campaign.file import entry_text
from xbarlab._campaign.keys import FOLLOWS, KEYS

HEAD = """# Campaign keys

Every key of [a campaign](campaigns.md). `scripts/campaign_reference.py` generates this page from the schema.
The `cell`, `tia`, `sac` and `adc` tables also take [parameters for their subcircuits](own-circuits.md).
"""


def default_text(key: str) -> str:
    if key in FOLLOWS:
        return f"follows `{FOLLOWS[key]}`"
    if isinstance(default := KEYS[key].default, float):
        return f"`{default:g}`".replace("e+0", "e").replace("e-0", "e-").replace("e+", "e")
    return f"`{entry_text(key, default)}`"


def page() -> str:
    lines = [HEAD]
    for table, keys in groupby(KEYS, lambda key: key.rpartition(".")[0]):
        lines += [f"## {table or 'At the top'}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{key}` | {default_text(key)} | {KEYS[key].description} |" for key in keys] + [""]
    return "\n".join(lines)


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "keys.md").write_text(page(), "utf-8")
