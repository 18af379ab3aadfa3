"""Reads a campaign from its file, its results folder or its built-in name, and applies ``--set`` to it."""

import importlib.resources
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple, Self

from xbarlab._base.errors import CampaignError
from xbarlab._campaign.entries import MAX_NAME_LENGTH, Entries, read_entries, read_name, read_named_tables
from xbarlab._campaign.keys import DEFAULTS, PDK_KEYS, RESISTANCE_KEYS, UNSWEPT_KEYS, in_schema_order
from xbarlab._campaign.named_files import NamedFiles
from xbarlab._campaign.sign_off import Limits, limits_text, only_corner, read_corners, read_limits
from xbarlab._campaign.toml_text import named_table_text, parse_toml, tables_text
from xbarlab._readers.spice_files import UserFile
from xbarlab._readers.text import read_text

FORMAT_VERSION = 1
FILE_NAME = "campaign.toml"
"""A campaign has this name in a results folder, and ``init`` writes it by default."""

Source = str | os.PathLike[str]
"""This is the path of a campaign's file or results folder, or the name of a built-in campaign."""


def _counts_in(entries: Entries) -> Entries:
    return {key: entries[key] for key in UNSWEPT_KEYS if key in entries}


def _replace_counts(entries: Entries, counts: Entries) -> Entries:
    """Return the entries in the schema's order, with these counts in place of their own."""
    merged = {key: entry for key, entry in entries.items() if key not in UNSWEPT_KEYS}
    merged.update(counts)
    return {key: merged[key] for key in in_schema_order(merged)}


@dataclass(frozen=True)
class Campaign:
    """This is a campaign that has been read and checked, but not yet expanded into points.

    Attributes:
        name: What tables and its default folder call it.
        origin: How messages refer to it.
        base: The entries that it gives outside its cases, with any overrides.
        cases: The entries of each case, by its name. They replace those of ``base``.
        files: The files that it names, by the values that the entries have for them.
        corners: The entries of each corner, by its name. They act on a chip that has been sized without them.
        specs: The limits that ``check`` holds it to, by the name of each spec.
        bounds: The ranges within which ``size`` chooses values, by the name of each key.
    """

    name: str
    origin: str
    base: Entries
    cases: dict[str, Entries]
    files: dict[str, UserFile]
    corners: dict[str, Entries] = field(default_factory=dict)
    specs: dict[str, Limits] = field(default_factory=dict)
    bounds: dict[str, Limits] = field(default_factory=dict)

    def renamed(self, suffix: str) -> Self:
        """Return it with a word after its name, which is cut short if there is no room for that."""
        return replace(self, name=f"{self.name[: MAX_NAME_LENGTH - len(suffix) - 1]}-{suffix}")

    @property
    def base_with_defaults(self) -> Entries:
        """Return ``base`` with the defaults, except for those that a cell model or a PDK would replace."""
        defaults: Entries = dict(DEFAULTS)
        for leader, keys in (("cell.model", RESISTANCE_KEYS), ("process.pdk", PDK_KEYS)):
            if any(entries.get(leader) for entries in (self.base, *self.cases.values())):
                for key in keys:
                    del defaults[key]
        return defaults | self.base

    @property
    def counts(self) -> list[Entries]:
        """Return the entries that only say how many trials to run: the campaign's, and then each case's."""
        return [_counts_in(entries) for entries in (self.base_with_defaults, *self.cases.values())]

    def with_counts(self, counts: Sequence[Entries]) -> Self:
        """Return the same campaign with other ``counts``."""
        base_counts, *counts_of_cases = counts
        cases = {}
        for (name, entries), case_counts in zip(self.cases.items(), counts_of_cases, strict=True):
            cases[name] = _replace_counts(entries, case_counts)
        return replace(self, base=_replace_counts(self.base, base_counts), cases=cases)

    @property
    def design(self) -> tuple[str, list[str]]:
        """Return all that decides its points: its text without counts and limits, and its files' digests."""
        without_counts = replace(self, specs={}, bounds={}).with_counts([{} for _ in self.counts])
        file_digests = sorted(f"{name} {file.digest}" for name, file in self.files.items())
        return without_counts.to_toml(), file_digests

    def to_toml(self) -> str:
        """Return its text with the defaults. Keys that follow others stay unset, and so go on following."""
        text = tables_text({"format_version": FORMAT_VERSION, "name": self.name}, self.base_with_defaults)
        for name, entries in self.cases.items():
            text += named_table_text("case", name, entries)
        for name, entries in self.corners.items():
            text += named_table_text("corner", name, entries)
        return text + limits_text("specs", self.specs) + limits_text("bounds", self.bounds)


class _CampaignText(NamedTuple):
    """This is a campaign that has been found, but not yet parsed.

    Attributes:
        text: Its TOML.
        default_name: Its name, unless it states one.
        folder: The folder that its paths are relative to.
    """

    text: str
    default_name: str
    folder: Path


def _built_in_campaigns() -> dict[str, Traversable]:
    """Return the files of the campaigns that come with xbarlab, by their names."""
    folder = importlib.resources.files("xbarlab") / "campaigns"
    return {file.name.removesuffix(".toml"): file for file in folder.iterdir() if file.name.endswith(".toml")}


def _find_campaign(source: Source | None) -> _CampaignText:
    """Return a campaign's text. A file or a folder is preferred to a built-in campaign of the same name."""
    if source is None:
        return _CampaignText("", "default", Path())

    path = Path(source).expanduser()
    if path.is_dir():
        if (path / FILE_NAME).exists():
            return _CampaignText(read_text(path / FILE_NAME), path.resolve().name, path)
        problem = f"this folder has no {FILE_NAME}"
    elif path.exists():
        return _CampaignText(read_text(path), path.stem, path.parent)
    else:
        problem = "no such file or results folder"

    built_ins = _built_in_campaigns()
    name = str(source).lower()
    if name not in built_ins:
        raise CampaignError(
            f"{source}: {problem}. The built-in campaigns are: {', '.join(sorted(built_ins))}"
        )
    return _CampaignText(built_ins[name].read_text("utf-8"), name, Path())


def _not_overridden(entries: Entries, overrides: Entries) -> Entries:
    """Return the entries that no override replaces, in the schema's order."""
    return {key: entries[key] for key in in_schema_order(entries) if key not in overrides}


def read_campaign(source: Source | None, overrides: Mapping[str, object] | None = None) -> Campaign:
    """Return a campaign with the files that it names, or raise CampaignError with what to mend.

    Args:
        source: A file, a results folder, the name of a built-in campaign, or None for the defaults.
        overrides: Values by their keys, as ``--set`` gives them. They hold in every case, and their paths
            are relative to the working folder.
    """
    origin = "the default campaign" if source is None else str(source)
    text, default_name, folder = _find_campaign(source)
    content = parse_toml(text, origin)
    version = content.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise CampaignError(
            f"{origin}: format_version is {version!r}, and this xbarlab reads {FORMAT_VERSION}"
        )

    override_table = dict(overrides or {})
    name_in_file = content.pop("name", default_name)
    name = read_name(override_table.pop("name", name_in_file), origin)
    cases = read_named_tables(content.pop("case", []), "case", origin)
    corners = read_corners(content.pop("corner", []), origin)
    if "corner" in override_table:
        corners = only_corner(corners, override_table.pop("corner"))
    specs = read_limits("specs", content.pop("specs", {}), origin)
    bounds = read_limits("bounds", content.pop("bounds", {}), origin)
    override_entries = read_entries(override_table, "--set")
    base = read_entries(content, origin)

    # An overridden entry is dropped first, so that the file which it names need not exist.
    files = NamedFiles(
        any(entries.get("process.pdk") for entries in (base | override_entries, *cases.values()))
    )
    base = files.read_and_rename(_not_overridden(base, override_entries), folder, origin)
    base |= files.read_and_rename(override_entries, Path(), "--set")
    for case, entries in cases.items():
        cases[case] = files.read_and_rename(_not_overridden(entries, override_entries), folder, origin)
    corners = {corner: files.read_and_rename(entries, folder, origin) for corner, entries in corners.items()}
    return Campaign(name, origin, base, cases, files.by_stored_name, corners, specs, bounds)


def with_keys(campaign: Campaign, keys: Mapping[str, object], origin: str) -> Campaign:
    """Return a campaign with more keys at its top, nested or dotted.

    Their paths start at the working folder. ``origin`` says in messages who gave the keys.
    """
    entries = read_entries(keys, origin)
    files = NamedFiles(has_pdk=bool((campaign.base | entries).get("process.pdk")))
    files.by_stored_name.update(campaign.files)
    base = campaign.base | files.read_and_rename(entries, Path(), origin)
    return replace(campaign, origin=origin, base=base, files=files.by_stored_name)


def _unquoted(text: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip())


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """Return the overrides in the ``key=value`` words of ``--set``. Quotes are optional, also in a list.

    >>> parse_overrides(["cell.read_sigma=[1%, '2%']", "trials=100"])
    {'cell.read_sigma': ['1%', '2%'], 'trials': '100'}
    """
    overrides: dict[str, object] = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise CampaignError(f"--set {assignment}: write key=value, as in --set cell.read_sigma=2%")
        key, text = (part.strip() for part in assignment.split("=", maxsplit=1))
        is_bracketed = text.startswith("[") and text.endswith("]")
        if is_bracketed and key not in ("name", "case", "corner"):  # A name may well be in brackets.
            items = text[1:-1].split(",")
            overrides[key] = [_unquoted(item) for item in items if item.strip()]
        else:
            overrides[key] = _unquoted(text)
    return overrides
