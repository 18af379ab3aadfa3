"""Reading and writing campaign files."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import tomli_w

from device_models.measured import PRESETS
from xbarlab._base.errors import CampaignError
from xbarlab._base.values import nearest
from xbarlab._campaign.keys import (
    DATA_FILES,
    DEFAULTS,
    FILES,
    KEYS,
    RESISTANCES,
    UNSWEPT,
    is_key,
    nest,
    ordered,
    read_value,
    writable,
)
from xbarlab._campaign.schema import PARAMETER, Value
from xbarlab._readers.cell_model import CELLS_FILE
from xbarlab._readers.spice_files import UserFile, read_spice_file
from xbarlab._readers.text import read_data_file, read_text

FORMAT_VERSION = 1
FILE_NAME = "campaign.toml"

Source = str | os.PathLike[str]
Entries = dict[str, Value | list[Value]]
"""Values by dotted key. A list is a sweep axis."""


@dataclass(frozen=True)
class Campaign:
    name: str
    origin: str
    """How messages refer to it."""
    base: Entries
    cases: dict[str, Entries]
    files: dict[str, UserFile]
    """By the value that the entries have for them."""

    @property
    def filled(self) -> Entries:
        """With defaults, but for the resistances that a cell model would choose."""
        modelled = any(entries.get("cell.model") for entries in (self.base, *self.cases.values()))
        return {key: DEFAULTS[key] for key in DEFAULTS if not (modelled and key in RESISTANCES)} | self.base

    @property
    def counts(self) -> list[Entries]:
        """The keys that only say how many trials to run: the campaign's, and then each case's."""
        tables = self.filled, *self.cases.values()
        return [{key: entries[key] for key in UNSWEPT if key in entries} for entries in tables]

    def with_counts(self, counts: Sequence[Entries]) -> Self:
        """Return the same campaign with other ``counts``."""
        tables = []
        for entries, new in zip((self.base, *self.cases.values()), counts, strict=True):
            merged = {key: entry for key, entry in entries.items() if key not in UNSWEPT} | new
            tables.append({key: merged[key] for key in ordered(merged)})
        return replace(self, base=tables[0], cases=dict(zip(self.cases, tables[1:], strict=True)))

    @property
    def design(self) -> tuple[str, list[str]]:
        """All that decides its points: its text without its counts, and the content of its files."""
        text = self.with_counts([{}] * len(self.counts)).to_toml()
        return text, sorted(f"{name} {file.digest}" for name, file in self.files.items())

    def to_toml(self) -> str:
        """With defaults filled in. Keys that follow others stay unset, so that they go on following."""
        content = {"format_version": FORMAT_VERSION, "name": self.name, **_written(self.filled)}
        text = tomli_w.dumps(content)
        for name, entries in self.cases.items():
            text += f"\n[[case]]\nname = {toml_value(name)}\n"
            text += "".join(f"{key} = {entry_text(key, v)}\n" for key, v in entries.items())
        return text


def toml_value(value: object) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def _writable(key: str, entry: Value | list[Value]) -> Value | list[Value]:
    return [writable(key, value) for value in entry] if isinstance(entry, list) else writable(key, entry)


def entry_text(key: str, entry: Value | list[Value]) -> str:
    return toml_value(_writable(key, entry))


def _written(entries: Entries) -> dict[str, Any]:
    return nest({key: _writable(key, entries[key]) for key in ordered(entries)})


def _built_ins() -> dict[str, Any]:
    folder = files("xbarlab").joinpath("campaigns")
    return {
        entry.name.removesuffix(".toml"): entry for entry in folder.iterdir() if entry.name.endswith(".toml")
    }


def _locate(source: Source) -> tuple[str, str, Path]:
    """The campaign's text, its name if it states none, and the folder that its paths are relative to."""
    path = Path(source).expanduser()
    folder = path if path.is_dir() else None
    if folder:
        path = folder / FILE_NAME
    if not path.exists():
        if (name := str(source).lower()) in _built_ins():
            return _built_ins()[name].read_text("utf-8"), name, Path()
        problem = f"this folder has no {FILE_NAME}" if folder else "no such file or results folder"
        raise CampaignError(
            f"{source}: {problem}. The built-in campaigns are: {', '.join(sorted(_built_ins()))}"
        )
    return read_text(path), folder.resolve().name if folder else path.stem, path.parent


def _read_file(key: str, path: Path) -> UserFile:
    if key not in DATA_FILES:
        return read_spice_file(path, is_library=key == "process.library")
    if key == "cell.model" and not path.exists():
        raise CampaignError(f"there is no file {path}, and the presets are {' and '.join(PRESETS)}")
    return read_data_file(path / CELLS_FILE if key == "cell.model" and path.is_dir() else path)


def _with_files(entries: Entries, folder: Path, files: dict[str, UserFile], where: str) -> Entries:
    """Reads the files that entries name, and renames each to what it is called from a results folder."""

    def rename(key: str, name: Value) -> Value:
        if key == "cell.model" and str(name).strip().lower() in PRESETS:
            return str(name).strip().lower()
        if not name:
            return name
        path = folder / Path(str(name)).expanduser()
        try:
            file = _read_file(key, path)
        except CampaignError as error:
            raise CampaignError(f"{where}: {key}: {error}") from None
        stored = f"included/{file.path.name}" if file.content else str(file.path)
        if files.get(stored, file).digest != file.digest:
            stored = f"included/{file.digest[:8]}-{file.path.name}"
        files[stored] = file
        return stored

    return entries | {
        key: [rename(key, name) for name in entry] if isinstance(entry, list) else rename(key, entry)
        for key, entry in entries.items()
        if key in FILES
    }


def _parse(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise CampaignError(f"{origin}: lists or tables are nested too deeply") from None
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].strip() if number else text.rstrip().rpartition("\n")[2]
        fix = 'Put words and units in straight quotes, as in "5%", and write decimals with a point.'
        if "twice" in str(error) or "overwrite" in str(error):
            fix = "Give each key and each table once."
        raise CampaignError(f"{origin}: not valid TOML: {error}: {line[:200]!r}. {fix}") from None


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in KEYS and key.count(".") < 4:
            yield from _flatten(value, f"{key}.")
        else:
            yield key, value


def _unknown(key: str, where: str) -> CampaignError:
    last = key.rpartition(".")[2].lower()
    if key.lower() not in KEYS and (homes := [real for real in KEYS if real.rpartition(".")[2] == last]):
        guess = nearest(key, homes)
    else:
        guess = nearest(key, [*KEYS, "name", "case"])
    place = " It belongs above the first [table]." if "." in key and "." not in guess else ""
    return CampaignError(f"{where}: unknown key {key!r}. Did you mean {guess}?{place}")


def _plain(value: object) -> object:
    """numpy's arrays and numbers, tuples and ranges as Python's lists and numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value


def _entries(table: Mapping[str, object], where: str) -> Entries:
    entries: Entries = {}
    for key, raw in _flatten(table):
        key = key.lower() if PARAMETER.fullmatch(key.lower()) else key  # SPICE names ignore case.
        if not is_key(key):
            raise _unknown(key, where)
        if key in entries:
            raise CampaignError(f"{where}: {key} is given twice; keep one")
        entry, values = _plain(raw), []
        if isinstance(entry, list) and (key in UNSWEPT or not entry):
            raise CampaignError(
                f"{where}: {key} {'cannot be swept' if entry else 'is an empty list'}; give one value"
            )
        for item in entry if isinstance(entry, list) else [entry]:
            try:
                values.append(read_value(key, item))
            except ValueError as error:
                raise CampaignError(f"{where}: {key} = {item!r}: {error}") from None
        if len(set(values)) < len(values):
            raise CampaignError(f"{where}: {key} lists a value twice; keep one of each")
        entries[key] = values if isinstance(entry, list) else values[0]
    return entries


def _name(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > 200:
        raise CampaignError(f'{where}: name must be text of 1 to 200 characters, as in name = "baseline"')
    return value


def _cases(tables: object, origin: str) -> dict[str, Entries]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise CampaignError(f"{origin}: start each case with [[case]], in double brackets")
    cases = {}
    for number, table in enumerate(tables, start=1):
        name = _name(table.pop("name", None), f"{origin}, case {number}")
        if name in cases:
            raise CampaignError(f"{origin}: two cases are named {name!r}; rename one")
        cases[name] = _entries(table, f"{origin}, case {name!r}")
    return cases


def read_campaign(source: Source | None, overrides: Mapping[str, object] | None = None) -> Campaign:
    """A file, a results folder, a built-in name, or with None the defaults. Overrides hold in every case."""
    origin = "the default campaign" if source is None else str(source)
    text, name, folder = ("", "default", Path()) if source is None else _locate(source)
    content, changes = _parse(text, origin), dict(overrides or {})
    if (version := content.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise CampaignError(
            f"{origin}: format_version is {version!r}, and this xbarlab reads {FORMAT_VERSION}"
        )
    name = _name(changes.pop("name", content.pop("name", name)), origin)
    cases, forced = _cases(content.pop("case", []), origin), _entries(changes, "--set")
    files: dict[str, UserFile] = {}

    def unforced(entries: Entries) -> Entries:
        return _with_files(
            {key: entries[key] for key in ordered(entries) if key not in forced}, folder, files, origin
        )

    base = unforced(_entries(content, origin)) | _with_files(forced, Path(), files, "--set")
    return Campaign(name, origin, base, {case: unforced(entries) for case, entries in cases.items()}, files)


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """From ``key=value`` words. Quotes are optional, also inside a list.

    >>> parse_overrides(["cell.read_sigma=[1%, '2%']", "trials=100"])
    {'cell.read_sigma': ['1%', '2%'], 'trials': '100'}
    """

    def unquoted(text: str) -> str:
        return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip())

    overrides: dict[str, object] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise CampaignError(f"--set {assignment}: write key=value, as in --set cell.read_sigma=2%")
        if key not in ("name", "case") and text.startswith("[") and text.endswith("]"):
            overrides[key] = [unquoted(item) for item in text[1:-1].split(",") if item.strip()]
        else:
            overrides[key] = unquoted(text)
    return overrides
