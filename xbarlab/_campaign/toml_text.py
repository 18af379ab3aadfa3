"""Parses a campaign's TOML with messages that say how to mend it, and writes entries as TOML."""

import re
import tomllib
from functools import partial
from typing import Any

import tomli_w

from xbarlab._base.errors import CampaignError
from xbarlab._campaign.entries import Entries, Entry, map_entry
from xbarlab._campaign.keys import in_schema_order, nest, writable_value

_MAX_QUOTED_LENGTH = 200


def _faulty_line(text: str, complaint: str) -> str:
    """Return the line that the parser complains of. If it names none, the fault is at the end."""
    if line_number := re.search(r"at line (\d+)", complaint):
        index = int(line_number[1]) - 1
        return text.split("\n")[index].strip()
    return text.rstrip().split("\n")[-1]


def _advice(complaint: str) -> str:
    if "twice" in complaint or "overwrite" in complaint:
        return "Give each key and each table once."
    return 'Put words and units in straight quotes, as in "5%", and write decimals with a point.'


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    """Return the tables in a campaign's text. ``origin`` names the file in messages."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise CampaignError(f"{origin}: lists or tables are nested too deeply") from None
    except ValueError as error:
        complaint = str(error)
        line = _faulty_line(text, complaint)[:_MAX_QUOTED_LENGTH]
        raise CampaignError(
            f"{origin}: not valid TOML: {complaint}: {line!r}. {_advice(complaint)}"
        ) from None


def toml_value(value: object) -> str:
    """Return a value, or a list on one line, as TOML spells it.

    >>> toml_value(["trim", True, 0.5])
    '["trim", true, 0.5]'
    """
    if isinstance(value, list):
        items = ", ".join(toml_value(item) for item in value)
        return f"[{items}]"
    # tomli_w writes only whole documents.
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def _writable_entry(key: str, entry: Entry) -> Entry:
    return map_entry(partial(writable_value, key), entry)


def entry_text(key: str, entry: Entry) -> str:
    """Return the TOML that follows ``key =``, in a form that reads back as the same entry."""
    return toml_value(_writable_entry(key, entry))


def tables_text(heading: dict[str, object], entries: Entries) -> str:
    """Return TOML with the values of ``heading``, and then the entries in the schema's tables and order."""
    writable_entries = {key: _writable_entry(key, entries[key]) for key in in_schema_order(entries)}
    return tomli_w.dumps(heading | nest(writable_entries))


def _dotted_key(key: str) -> str:
    """Return a key with quotes around each part that needs them, as a pin's name may."""
    return ".".join(
        part if re.fullmatch(r"[\w-]+", part, re.ASCII) else toml_value(part) for part in key.split(".")
    )


def named_table_text(kind: str, name: str, entries: Entries) -> str:
    """Return a ``[[case]]`` or a ``[[corner]]`` with dotted keys, after an empty line."""
    lines = ["", f"[[{kind}]]", f"name = {toml_value(name)}"]
    lines += [f"{_dotted_key(key)} = {entry_text(key, entry)}" for key, entry in entries.items()]
    return "\n".join(lines) + "\n"
