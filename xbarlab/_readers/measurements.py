"""A sheet of measurements as reads: a level, a cell, perhaps a time, and a conductance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._base.values import label
from xbarlab._readers.column_roles import guess_cells, guess_levels, guess_times, guess_values, words_of
from xbarlab._readers.numbers import Unit, read_numbers, seconds_in, unit_named
from xbarlab._readers.sheets import Sheet

OFF = "none"
"""Given for a column, it switches that guess off."""
_SUMMARIES = r"(?:mean|average|avg|median|std|stdev|std\.? ?dev|sigma|sum|total|count)\W*"
_EXTREMES = r"|(?:min|max|minimum|maximum|sd|cv)\W*"
"""These sum up other rows too, unless they name levels."""
_CELLS_CONDUCT = 1e-10, 2e-2
"""Siemens. A median outside this shows a wrong unit."""
_MOST_LEVELS = 256
_ONE_LEVEL = "all"
_MOST_LISTED = 12
_BEYOND_ANY_METER = 1e15
"""Instruments write a number such as 9.91e37 for an overflow, and a script may have taken its inverse."""
_UNIX_TIME = 1e9
_MOST_AGES = 24
_FOOTER_ROWS = 12
_GUESSES = {"value": guess_values, "level": guess_levels, "time": guess_times, "cell": guess_cells}


@dataclass(frozen=True)
class ImportChoices:
    """What the user says of a file. Columns are named, or numbered from 1."""

    value: Sequence[str] = ()
    level: str | None = None
    cell: Sequence[str] = ()
    time: str | None = None
    unit: str | None = None
    decimal: str | None = None
    skip_unreadable: bool = False


def few(texts: Sequence[str]) -> str:
    """Return a list that fits on a screen."""
    more = f", and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(texts[:_MOST_LISTED]) + more


def _overflows(numbers: "pd.Series[float]") -> "pd.Series[bool]":
    """Return which readings are codes: absurdly large or small, or a row of nines far from all others."""
    sizes = numbers.abs()
    absurd = (sizes >= _BEYOND_ANY_METER) | ((sizes > 0) & (sizes < _BEYOND_ANY_METER**-2))
    nines = sizes.isin([10.0**digits - 1 for digits in range(3, 16)])
    return absurd | (nines & ((numbers < 0) | (sizes > 3 * sizes[~nines & ~absurd].max())))


class MeasurementReader:
    def __init__(self, sheet: Sheet, choices: ImportChoices) -> None:
        self._sheet = sheet
        self._choices = choices
        self._names = sheet.names
        self.notes: list[str] = []
        """All that was assumed, or left out."""
        asked = {
            "value": choices.value,
            "level": [choices.level],
            "cell": choices.cell,
            "time": [choices.time],
        }
        given = {role: [name for name in names if name] for role, names in asked.items()}
        self._columns = {
            role: [place for name in names for place in self._find(name, role)]
            for role, names in given.items()
        }
        self._guessed = [role for role in _GUESSES if not given[role]]
        for role in self._guessed:
            self._columns[role] = self._guess(role)
        self._bad = pd.Series("", sheet.lines)

    @property
    def guesses_levels(self) -> bool:
        return "level" in self._guessed

    @property
    def has_levels(self) -> bool:
        return bool(self._columns["level"]) or len(self._columns["value"]) > 1

    def _name(self, place: int) -> str:
        return repr(self._names[place][:40]) if self._names[place] else f"column {place + 1}"

    def _listing(self, places: Sequence[int]) -> str:
        return few(
            [f"{place + 1} {self._name(place) if self._names[place] else ''}".strip() for place in places]
        )

    def _find(self, name: str, role: str) -> list[int]:
        wanted = name.strip().casefold()
        names = [column.casefold() for column in self._names]
        bare = [re.sub(r"\s*[(\[].*", "", column) for column in names]
        for options in (names, bare, [str(place + 1) for place in range(len(names))]):
            if options.count(wanted) == 1 and options.index(wanted) in self._sheet.places:
                return [options.index(wanted)]
        if wanted == OFF and role != "value":
            return []
        raise CampaignError(
            f"{self._sheet.origin}: --{role} {name!r} is not one of its columns that hold anything: "
            f"{self._listing(self._sheet.places)}"
        )

    def _unused(self) -> list[int]:
        taken = {place for places in self._columns.values() for place in places}
        return [place for place in self._sheet.places if place not in taken]

    def _guess(self, role: str) -> list[int]:
        if role == "value" and len(self._sheet.places) == 1:
            return list(self._sheet.places)
        # Remarks, and names that stand only in a group's first row, leave most of a column empty.
        least = 1 if role == "value" else max(self._sheet.filled.values(), default=2) / 2
        free = (place for place in self._unused() if self._sheet.filled[place] >= least)
        places = _GUESSES[role]({place: self._names[place] for place in free})
        if role == "time":
            places = [place for place in places if self._holds_ages(place)]
        if role == "value" and len(places) != 1:
            advice = "Repeat it if each column is a level"
        elif role != "cell" and len(places) > 1:
            advice = f"If none is, give --{role} {OFF}"
        else:
            return places
        raise CampaignError(
            f"{self._sheet.origin}: name the column of each read's {role} with --{role}. {advice}. "
            f"It has {self._listing(self._sheet.places)}"
        )

    def _holds_ages(self, place: int) -> bool:
        """A date, a time of day and a Unix time say when a read was made, and not how old its cell was."""
        texts = pd.Series([row[place].strip() for row in self._sheet.first_rows if row[place:]], dtype="str")
        texts = texts[texts != ""]
        is_clock = texts.str.contains(r"\d:\d|\d[-/.]\w+[-/.]\d")
        is_unix = pd.to_numeric(texts, errors="coerce") >= _UNIX_TIME
        return (is_clock | is_unix).mean() < 0.5

    def _numbers(self, place: int, texts: "pd.Series[str] | None" = None) -> "pd.Series[float]":
        texts = self._sheet.column(place) if texts is None else texts
        return read_numbers(texts, self._sheet.separator, self._choices.decimal, self._sheet.origin)

    def _blame(self, rows: "pd.Series[bool]", place: int, problem: str) -> None:
        lines = rows.index[rows & (self._bad[rows.index] == "")]
        if lines.empty:
            return
        name = self._names[place][:40] or f"column {place + 1}"
        for role in self._guessed:
            if role != "value" and place in self._columns[role]:
                problem += f" (--{role} {OFF} stops taking that column as the {role})"
        self._bad[lines] = f"{name} is '" + self._sheet.column(place)[lines].str[:40] + f"', {problem}"

    @staticmethod
    def _stated_unit(name: str, words: list[str]) -> Unit | None:
        """Its prefix may stand apart. Anything else beside a unit in its brackets may be a factor."""
        for bracket in re.findall(r"[(\[]([^)\]]*)", name):
            if any(map(unit_named, words_of(bracket))):
                return unit_named(bracket)
        for end in range(len(words), 0, -1):
            if unit := unit_named(words[end - 1]):
                prefixed = end > 1 and words[end - 2] != "g" and unit_named(" ".join(words[end - 2 : end]))
                return prefixed or unit
        return None

    def _unit(self, place: int, size: float) -> Unit:
        name, origin, words = self._names[place], self._sheet.origin, words_of(self._names[place])
        stated = self._stated_unit(name, words)
        if self._choices.unit:
            if not (unit := unit_named(self._choices.unit)):
                raise CampaignError(
                    f"--unit {self._choices.unit!r} is not a unit such as Ω, ohm, kohm, S or uS"
                )
            self.notes += [f"--unit replaces the unit in {name!r}"] * (stated not in (None, unit))
            return unit
        if re.search(r"(?i)10\s*[\^*]|\de-?\d|(?<![a-z])(log|ln)(?![a-z])", name):
            raise CampaignError(
                f"{origin}: {name!r} seems to hold a factor or a logarithm; save plain values, or give --unit"
            )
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

    def _without_overflows(self, place: int, numbers: "pd.Series[float]") -> "pd.Series[float]":
        codes = _overflows(numbers)
        self._blame(codes, place, "which is an instrument's overflow code and no reading")
        return numbers.mask(codes)

    def _siemens(self, place: int, skip_empty: bool) -> "pd.Series[float]":
        texts = self._sheet.column(place)
        texts = texts[texts != ""] if skip_empty else texts
        suffixes = (
            texts.str.replace(r"^.*[\d.,]\s*", "", regex=True) if texts.str.contains(r"\D$").any() else None
        )
        units = (
            {} if suffixes is None else {own: unit for own in suffixes.unique() if (unit := unit_named(own))}
        )
        if units and suffixes is not None:  # Each value has a unit of its own.
            sizes = self._numbers(place, texts.str.replace(r"\s*[^\d.,]+$", "", regex=True))
            sizes = self._without_overflows(place, sizes)
            sizes *= suffixes.map({own: unit.factor for own, unit in units.items()}).astype(float)
            ohms = suffixes.isin([own for own, unit in units.items() if unit.name == "Ω"]).to_numpy()
        else:
            sizes = self._without_overflows(place, self._numbers(place, texts))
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
        factor = next(filter(None, map(seconds_in, reversed(words_of(name)))), None)
        if not factor and re.search(r"[(\[]|week|month|year|yr|ns\b", name, re.I):
            raise CampaignError(
                f"{self._sheet.origin}: the unit of {name!r} is none of s, ms, us, min, h and d; "
                f"if it is no time since programming, give --time {OFF}"
            )
        if not factor:
            self.notes.append("times have no unit, and are taken as seconds since programming")
        self._blame(~seconds.between(0, _BEYOND_ANY_METER), place, "which is not a time since programming")
        return seconds * (factor or 1)

    def _blame_summaries(self, place: int, pattern: str) -> None:
        """Rows of statistics stand at a table's end."""
        last = self._sheet.column(place).tail(_FOOTER_ROWS)
        self._blame(last.str.fullmatch(pattern, case=False), place, "which sums up other rows")

    def _labels(self, place: int, are_values: bool) -> "pd.Series[str]":
        """The same for texts that differ only in case. Cells 3.1 and 3.10 are two, but as values one."""
        texts, names = self._sheet.column(place), dict[str, str]()
        self._blame(texts == "", place, "which names nothing")
        codes, unique = pd.factorize(texts)
        spelled = pd.Series(unique)
        self._blame_summaries(place, _SUMMARIES if are_values else _SUMMARIES + _EXTREMES)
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

    def _blame_split_decimals(self) -> None:
        last = self._columns["value"][-1]
        if self._sheet.separator != "," or not self._names[last] or self._sheet.places[-1] != last + 1:
            return
        if not self._names[last + 1]:
            whole = self._sheet.column(last).str.fullmatch(r"-?\d+")
            digits = self._sheet.column(last + 1).str.fullmatch(r"\d+")
            problem = "and digits follow it in no column, as after an unquoted decimal comma"
            self._blame(whole & digits, last, problem)

    def _is_a_logs_clock(self, place: int, cells: "pd.Series[int]") -> bool:
        """A time that only rises while each named cell is read once is that of the measuring script."""
        if "time" not in self._guessed or not self._columns["cell"] or not cells.is_unique:
            return False
        times = self._numbers(place).dropna()
        return times.is_monotonic_increasing and times.nunique() > _MOST_AGES

    def _level_names(self) -> list[str]:
        """Return a name for each column of readings, of the shortest kind that tells them apart."""
        numbers = [str(place + 1) for place in self._columns["value"]]
        whole = [self._names[place] or str(place + 1) for place in self._columns["value"]]
        bare = [
            re.sub(r"\s*[(\[].*", "", name) or number for name, number in zip(whole, numbers, strict=True)
        ]
        kinds = (names for names in (bare, whole) if len({name.casefold() for name in names}) == len(names))
        return next(kinds, numbers)

    def _note_guesses(self, reads: pd.DataFrame) -> None:
        """Say how each guessed column changes the result. The summary names the readings and the levels."""
        names = {role: " and ".join(map(self._name, self._columns[role])) for role in self._guessed}
        if names.get("time"):
            self.notes.append(
                f"{names['time']} is taken as the time since programming; --time {OFF} switches that off"
            )
        if names.get("cell") and reads.duplicated(reads.columns.drop("siemens")).any():
            self.notes.append(
                f"rows with the same {names['cell']} are taken as reads of one cell, so their spread counts "
                f"as read noise, which retries cure; if they are different cells, give --cell {OFF} or name "
                "all columns that tell cells apart"
            )
        if names.get("level") and {"bin", "range"}.intersection(words_of(names["level"])):
            self.notes.append(
                f"{names['level']} is taken as the programmed level; --level {OFF} switches that off"
            )
        named = self._sheet.header.names
        width = max(self._sheet.filled, default=0) + 1
        if named and (len(named) < width or (len(named) > width and self._sheet.is_spaced)):
            self.notes.append(
                f"its header has {len(named)} names for {width} columns, and they are matched from the left; "
                "if that is wrong, give the columns by their numbers"
            )
        if comments := self._sheet.header.comments:
            lines = few([str(index + 1) for index in comments])
            self.notes.append(f"line {lines} is taken as a comment on the columns")
        if unused := self._unused():
            self.notes.append(f"these columns are not used: {few(list(map(self._name, unused)))}")

    def reads(self) -> pd.DataFrame:
        """Return ``cell``, ``level``, ``siemens`` and perhaps ``time`` in seconds, by line number."""
        columns = self._columns
        lines = self._sheet.lines
        wide = len(columns["value"]) > 1
        if wide and columns["level"]:
            raise CampaignError(
                f"{self._sheet.origin}: levels come from several --value columns or a level column, "
                f"not both; give --level {OFF}, or one --value"
            )
        self._blame_split_decimals()
        for place in self._unused()[:1]:
            self._blame_summaries(place, _SUMMARIES + _EXTREMES)
        common = pd.DataFrame({"cell": np.arange(len(lines)), "level": _ONE_LEVEL}, lines)
        if columns["cell"]:
            parts = pd.DataFrame({place: self._labels(place, are_values=False) for place in columns["cell"]})
            common["cell"] = parts.groupby(columns["cell"], sort=False, observed=True).ngroup()
        for place in columns["level"]:
            common["level"] = self._labels(place, are_values=True)
        cells = common.groupby(["level", "cell"], observed=True).ngroup()
        columns["time"] = [place for place in columns["time"] if not self._is_a_logs_clock(place, cells)]
        for place in columns["time"]:
            common["time"] = self._seconds(place)
        levels = [
            common.join(self._siemens(place, wide).rename("siemens"), how="inner")
            for place in columns["value"]
        ]
        if wide:
            names = self._level_names()
            levels = [own.assign(level=name) for own, name in zip(levels, names, strict=True)]
        reads = self._without_unreadable(pd.concat(levels))
        if (count := reads["level"].nunique()) > _MOST_LEVELS:
            raise CampaignError(
                f"{self._sheet.origin}: it has {count:,} levels, and the most is {_MOST_LEVELS}; "
                f"check --level, or give --level {OFF}"
            )
        self._note_guesses(reads)
        return reads

    @property
    def summary(self) -> str:
        """Where the data start, and the columns of each role."""
        roles = (
            f"{role} from {few(list(map(self._name, places)))}" + " (guessed)" * (role in self._guessed)
            for role, places in self._columns.items()
            if places
        )
        return f"from line {self._sheet.first_line} on: {'; '.join(roles)}"
