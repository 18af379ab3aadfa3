"""A sheet of measurements as reads: a level, a cell, perhaps a time, and a conductance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xbarlab._errors import CampaignError
from xbarlab._numbers import Unit, read_numbers, seconds_in, unit_named
from xbarlab._sheets import Sheet
from xbarlab._values import label

_WORDS = {
    "value": "g|conductance|cond|r|resistance|res|value",
    "level": "level|state|target|range|bin",
    "cell": "cell|addr|address|device|dev|id|row|col|column|wl|bl|die|chip|wafer|cycle",
    "time": "time|timept|t|age|delay|elapsed",
}
_SUMMARIES = r"(?:mean|average|avg|median|std|stdev|std\.? ?dev|sigma|sum|total|count)\W*"
_CELLS_CONDUCT = 1e-10, 2e-2
"""Siemens. A median outside this shows a wrong unit."""
_MOST_LEVELS, _ONE_LEVEL = 256, "all"


@dataclass(frozen=True)
class Choices:
    """What the user says of a file. Columns are named, or numbered from 1."""

    value: Sequence[str] = ()
    level: str | None = None
    cell: Sequence[str] = ()
    time: str | None = None
    unit: str | None = None
    decimal: str | None = None
    skip_unreadable: bool = False


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold())


def _role(name: str) -> str | None:
    """By the most telling word of its name."""
    words = _words(name)
    for role in ("level", "time", "value", "cell"):
        if any(re.fullmatch(_WORDS[role], word) for word in words):
            return role
    return "value" if words and unit_named(words[-1]) not in (None, Unit("S")) else None


class Reader:
    def __init__(self, sheet: Sheet, choices: Choices) -> None:
        self._sheet, self._choices, self._names = sheet, choices, sheet.header or [""] * sheet.table.shape[1]
        self.notes: list[str] = []
        """All that was assumed, or left out."""
        given = {
            "value": choices.value,
            "level": [choices.level],
            "cell": choices.cell,
            "time": [choices.time],
        }
        self._columns = {
            role: [self._find(name, role) for name in names if name] for role, names in given.items()
        }
        taken = {place for places in self._columns.values() for place in places}
        for role, places in self._columns.items():
            places += [] if places else self._guess(role, taken)
        self._bad = pd.Series("", sheet.table.index)

    def _listing(self) -> str:
        return ", ".join(
            f"{place + 1} {name!r}" if name else str(place + 1) for place, name in enumerate(self._names)
        )

    def _find(self, name: str, role: str) -> int:
        wanted, names = name.strip().casefold(), [own.casefold() for own in self._names]
        bare = [re.sub(r"\s*[(\[].*", "", own) for own in names]
        for options in (names, bare, [str(place + 1) for place in range(len(names))]):
            if options.count(wanted) == 1:
                return options.index(wanted)
        raise CampaignError(
            f"{self._sheet.origin}: --{role} {name!r} is not one of its columns: {self._listing()}"
        )

    def _guess(self, role: str, taken: set[int]) -> list[int]:
        places = [p for p, name in enumerate(self._names) if p not in taken and _role(name) == role]
        if role == "value" and len(self._names) == 1:
            return [0]
        if (role == "value" and not places) or (role != "cell" and len(places) > 1):
            several = " Repeat it if each column is a level." * (role == "value")
            raise CampaignError(
                f"{self._sheet.origin}: name the column of each read's {role} with --{role}.{several} "
                f"It has {self._listing()}"
            )
        return places

    def _numbers(self, place: int, texts: "pd.Series[str] | None" = None) -> "pd.Series[float]":
        texts = self._sheet.table[place] if texts is None else texts
        return read_numbers(texts, self._sheet.separator, self._choices.decimal, self._sheet.origin)

    def _blame(self, rows: "pd.Series[bool]", place: int, problem: str) -> None:
        lines = rows.index[rows & (self._bad[rows.index] == "")]
        name = self._names[place] or f"column {place + 1}"
        self._bad[lines] = f"{name} is '" + self._sheet.table.loc[lines, place].str[:40] + f"', {problem}"

    @staticmethod
    def _stated_unit(name: str, words: list[str]) -> Unit | None:
        """Its prefix may stand apart. Anything else beside a unit in its brackets may be a factor."""
        for bracket in re.findall(r"[(\[]([^)\]]*)", name):
            if any(map(unit_named, _words(bracket))):
                return unit_named(bracket)
        for end in range(len(words), 0, -1):
            if unit := unit_named(words[end - 1]):
                prefixed = end > 1 and words[end - 2] != "g" and unit_named(" ".join(words[end - 2 : end]))
                return prefixed or unit
        return None

    def _unit(self, place: int, size: float) -> Unit:
        name, origin, words = self._names[place], self._sheet.origin, _words(self._names[place])
        stated = self._stated_unit(name, words)
        if self._choices.unit:
            if not (unit := unit_named(self._choices.unit)):
                raise CampaignError(
                    f"--unit {self._choices.unit!r} is not a unit such as Ω, ohm, kohm, S or uS"
                )
            self.notes += [f"--unit replaces the unit in {name!r}"] * (stated not in (None, unit))
            return unit
        if stated:
            return stated
        # Windows-1252 has no Ω, and leaves a question mark.
        if lost := re.search(r"[(\[]\s*([km]?)\?\s*[)\]]", name, re.I):
            self.notes.append(f"the unit of {name!r} is taken as {lost[1]}Ω")
            return unit_named(f"{lost[1]}ohm") or Unit("Ω")
        unit = Unit("S") if size < 1e-3 else Unit("Ω") if size > 2e3 else None
        other = {"r", "resistance", "res"} if unit == Unit("S") else {"g", "conductance", "cond"}
        if not unit or other & set(words) or re.search(r"[(\[]", name):
            raise CampaignError(
                f"{origin}: values near {size:.3g} have no unit that it knows; give --unit, as kohm or uS"
            )
        self.notes.append(
            f"values near {size:.3g} have no unit, and are taken as {unit.name}; --unit sets another"
        )
        return unit

    def _siemens(self, place: int, skip_empty: bool) -> "pd.Series[float]":
        texts = self._sheet.table[place]
        texts = texts[texts != ""] if skip_empty else texts
        suffixes = (
            texts.str.replace(r"^.*[\d.,]\s*", "", regex=True) if texts.str.contains(r"\D$").any() else None
        )
        units = (
            {} if suffixes is None else {own: unit for own in suffixes.unique() if (unit := unit_named(own))}
        )
        if units and suffixes is not None:  # Each value has a unit of its own.
            sizes = self._numbers(place, texts.str.replace(r"\s*[^\d.,]+$", "", regex=True))
            sizes *= suffixes.map({own: unit.factor for own, unit in units.items()}).astype(float)
            ohms = suffixes.isin([own for own, unit in units.items() if unit.name == "Ω"]).to_numpy()
        else:
            sizes = self._numbers(place, texts)
            unit = self._unit(place, float(sizes.abs().median())) if sizes.notna().any() else Unit("S")
            sizes, ohms = sizes * unit.factor, np.full(len(sizes), unit.name == "Ω")
        self._blame(sizes.isna(), place, "which is not a number")
        self._blame((sizes <= 0) & ohms, place, "but a resistance is above 0")
        siemens = sizes.mask(ohms, 1 / sizes.where(sizes > 1e-300))
        if siemens.notna().any() and not _CELLS_CONDUCT[0] < (usual := siemens.median()) < _CELLS_CONDUCT[1]:
            raise CampaignError(
                f"{self._sheet.origin}: its cells would conduct {usual:.3g} S; check --unit and --value"
            )
        self._blame(siemens.abs() > 1, place, "which no cell conducts")
        return siemens

    def _seconds(self, place: int) -> "pd.Series[float]":
        name, seconds = self._names[place], self._numbers(place)
        factor = next(filter(None, map(seconds_in, reversed(_words(name)))), None)
        if not factor and re.search(r"[(\[]|week|month|year|yr|ns\b", name, re.I):
            raise CampaignError(
                f"{self._sheet.origin}: the unit of {name!r} is none of s, ms, us, min, h and d"
            )
        if not factor:
            self.notes.append("times have no unit, and are taken as seconds since programming")
        self._blame(~(seconds >= 0), place, "which is not a time since programming")
        return seconds * (factor or 1)

    def _labels(self, place: int, are_values: bool) -> "pd.Series[str]":
        """The same for texts that differ only in case. Cells 3.1 and 3.10 are two, but as values one."""
        texts, names = self._sheet.table[place], dict[str, str]()
        self._blame(texts == "", place, "which names nothing")
        codes, unique = pd.factorize(texts)
        spelled = pd.Series(unique)
        sums_up = spelled.str.fullmatch(_SUMMARIES, case=False).to_numpy()[codes]
        self._blame(pd.Series(sums_up, texts.index), place, "which sums up other rows")
        odd = ~spelled.str.fullmatch(r"0|[1-9]\d*")  # Whole numbers are plain already, and may be many.
        own = (
            spelled[odd]
            .str.normalize("NFKC")
            .str.replace(r"^(-?\d+),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2", regex=True)
        )
        plain = map(label, own) if are_values else own.str.replace(r"^0*(\d+)(?:\.0*)?$", r"\1", regex=True)
        spelled[odd] = [names.setdefault(text.casefold(), text) for text in plain]
        merged, labels = pd.factorize(spelled)
        return pd.Series(pd.Categorical.from_codes(merged[codes], pd.Index(labels)), texts.index)

    def _without_unreadable(self, reads: pd.DataFrame) -> pd.DataFrame:
        bad = self._bad[self._bad != ""]
        if len(bad) and not self._choices.skip_unreadable:
            raise CampaignError(
                f"{self._sheet.origin}, line {bad.index[0]}: {bad.iloc[0]}. Rows like that: "
                f"{len(bad):,}. Mend "
                "them, or leave them out with --skip-unreadable"
            )
        if len(bad):
            lines = ", ".join(map(str, bad.index[:8])) + ", ..." * (len(bad) > 8)
            self.notes.append(
                f"{len(bad):,} unreadable rows are left out (line {lines}), which may hide a tail"
            )
        return reads[~reads.index.isin(bad.index)]

    def reads(self) -> pd.DataFrame:
        columns, table, wide = self._columns, self._sheet.table, len(self._columns["value"]) > 1
        if wide and columns["level"]:
            raise CampaignError(
                f"{self._sheet.origin}: levels come from several --value columns or a level column, not both"
            )
        last = columns["value"][-1]
        if self._sheet.separator == "," and self._names[last] and self._names[last + 1 :] == [""]:
            cut = table[last].str.fullmatch(r"-?\d+") & table[last + 1].str.fullmatch(r"\d+")
            self._blame(cut, last, "and digits follow it in no column, as after an unquoted decimal comma")
        common = pd.DataFrame({"cell": np.arange(len(table)), "level": _ONE_LEVEL}, table.index)
        if columns["cell"]:
            parts = pd.DataFrame({place: self._labels(place, are_values=False) for place in columns["cell"]})
            common["cell"] = parts.groupby(columns["cell"], sort=False, observed=True).ngroup()
        for place in columns["level"]:
            common["level"] = self._labels(place, are_values=True)
        for place in columns["time"]:
            common["time"] = self._seconds(place)
        levels = [
            common.join(self._siemens(place, wide).rename("siemens"), how="inner")
            for place in columns["value"]
        ]
        if wide:
            names = (
                re.sub(r"\s*[(\[].*", "", self._names[place]) or str(place + 1) for place in columns["value"]
            )
            levels = [own.assign(level=name) for own, name in zip(levels, names, strict=True)]
        reads = self._without_unreadable(pd.concat(levels))
        if (count := reads["level"].nunique()) > _MOST_LEVELS:
            raise CampaignError(
                f"{self._sheet.origin}: it has {count:,} levels, and the most is {_MOST_LEVELS}; "
                "check --level"
            )
        used = {place for places in columns.values() for place in places}
        if unused := [name or str(place + 1) for place, name in enumerate(self._names) if place not in used]:
            self.notes.append(f"these columns are not used: {', '.join(unused)}")
        return reads

    @property
    def summary(self) -> str:
        roles = (
            f"{role} from "
            f"{' and '.join(repr(self._names[p]) if self._names[p] else f'column {p + 1}' for p in places)}"
            for role, places in self._columns.items()
            if places
        )
        return f"from line {self._sheet.first_line} on: {', '.join(roles)}"
