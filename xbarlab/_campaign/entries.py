"""Checks the keys and values in a campaign's parsed tables, and turns them into entries.

Throughout, ``origin`` names the file, the case or the option that is being read. Messages start with it.
"""

from collections.abc import Callable, Iterator, Mapping

from xbarlab._base.errors import CampaignError
from xbarlab._base.values import nearest_spelling
from xbarlab._campaign.keys import KEYS, UNSWEPT_KEYS, is_key, read_value
from xbarlab._campaign.schema import Value
from xbarlab._campaign.schema.table import PARAMETER_KEY

Entry = Value | list[Value]
"""This is what a campaign gives for one key: a value, or a list of values that is a sweep axis."""
Entries = dict[str, Entry]
"""These are entries by their dotted keys."""

_MAX_DOTS = 4
"""No key has this many dots, so tables that are nested deeper are refused without being opened."""
MAX_NAME_LENGTH = 200


def map_entry(function: Callable[[Value], Value], entry: Entry) -> Entry:
    """Return an entry with a function applied to its value, or to each value of its list."""
    if isinstance(entry, list):
        return [function(value) for value in entry]
    return function(entry)


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value in a table and in the tables within it, with its dotted key."""
    for name, value in table.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in KEYS and key.count(".") < _MAX_DOTS:
            yield from _flatten(value, prefix=f"{key}.")
        else:
            yield key, value


def _likeliest_key(unknown_key: str) -> str:
    """Return the key that was probably meant. One of the same name in another table is the first guess."""
    name = unknown_key.rpartition(".")[2].lower()
    namesakes = [key for key in KEYS if key.rpartition(".")[2] == name]
    if namesakes and unknown_key.lower() not in KEYS:
        return nearest_spelling(unknown_key, namesakes)
    return nearest_spelling(unknown_key, [*KEYS, "name", "case", "specs", "bounds"])


def _unknown_key_error(key: str, origin: str) -> CampaignError:
    keys_in_table = [known for known in KEYS if known.startswith(f"{key}.")]
    if keys_in_table:
        return CampaignError(f"{origin}: {key} must be a table of keys, such as {keys_in_table[0]}")
    suggestion = _likeliest_key(key)
    message = f"{origin}: unknown key {key!r}. Did you mean {suggestion}?"
    if "." in key and "." not in suggestion:
        message += " It belongs above the first [table]."
    return CampaignError(message)


def _as_builtin(value: object) -> object:
    """Return numpy's numbers as Python's, and arrays, tuples and ranges as lists."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_builtin(item) for item in value]
    return value


def _read_single_value(key: str, written: object, origin: str) -> Value:
    try:
        return read_value(key, written)
    except ValueError as error:
        raise CampaignError(f"{origin}: {key} = {written!r}: {error}") from None


def _read_entry(key: str, written: object, origin: str) -> Entry:
    """Return one key's value or sweep axis."""
    if not isinstance(written, list):
        return _read_single_value(key, written, origin)
    if not written:
        raise CampaignError(f"{origin}: {key} is an empty list; give one value")
    if key in UNSWEPT_KEYS:
        raise CampaignError(f"{origin}: {key} cannot be swept; give one value")
    values = [_read_single_value(key, item, origin) for item in written]
    if len(set(values)) < len(values):
        raise CampaignError(f"{origin}: {key} lists a value twice; keep one of each")
    return values


def read_entries(table: Mapping[str, object], origin: str) -> Entries:
    """Return the entries of a table, whose keys may be nested or dotted, or raise CampaignError.

    >>> read_entries({"cell": {"r_on": "100k"}, "array.rows": (64, 128)}, "mine.toml")
    {'cell.r_on': 100000.0, 'array.rows': [64, 128]}
    """
    entries: Entries = {}
    for key, written in _flatten(table):
        if PARAMETER_KEY.fullmatch(key.lower()):  # SPICE names ignore case.
            key = key.lower()
        if not is_key(key):
            raise _unknown_key_error(key, origin)
        if key in entries:
            raise CampaignError(f"{origin}: {key} is given twice; keep one")
        entries[key] = _read_entry(key, _as_builtin(written), origin)
    return entries


def read_name(value: object, origin: str) -> str:
    """Return the name of a campaign, a case or a corner, or raise CampaignError."""
    if not isinstance(value, str) or not value.strip() or len(value) > MAX_NAME_LENGTH:
        raise CampaignError(
            f'{origin}: name must be text of 1 to {MAX_NAME_LENGTH} characters, as in name = "baseline"'
        )
    return value


def read_named_tables(tables: object, kind: str, origin: str) -> dict[str, Entries]:
    """Return the entries of each ``[[case]]`` or each ``[[corner]]``, as ``kind`` says, by its name."""
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise CampaignError(f"{origin}: start each {kind} with [[{kind}]], in double brackets")
    entries_by_name = {}
    for number, table in enumerate(tables, start=1):
        name = read_name(table.pop("name", None), f"{origin}, {kind} {number}")
        if name in entries_by_name:
            raise CampaignError(f"{origin}: two {kind}s are named {name!r}; rename one")
        entries_by_name[name] = read_entries(table, f"{origin}, {kind} {name!r}")
    return entries_by_name
