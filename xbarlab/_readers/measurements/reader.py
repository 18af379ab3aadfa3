"""Assembles the columns of a table of measurements into reads, and says what was assumed on the way."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._base.listing import list_few
from xbarlab._readers.measurements.ages import only_runs_forward, read_ages
from xbarlab._readers.measurements.checked_sheet import CheckedSheet
from xbarlab._readers.measurements.choices import NO_COLUMN, ImportChoices
from xbarlab._readers.measurements.columns import ColumnRoles, without_unit
from xbarlab._readers.measurements.conductances import read_conductances
from xbarlab._readers.measurements.guesses import BIN_WORDS, words_of
from xbarlab._readers.measurements.labels import read_labels
from xbarlab._readers.sheets import Sheet

_MAX_LEVELS = 256
_ONLY_LEVEL = "all"
"""This names the level of all reads in a table that gives no levels."""


class MeasurementReader:
    """This reads a table of cell measurements.

    A table has a read on each row, perhaps with a column that gives its level. Or it has several columns
    of readings, and then each of them is a level. The constructor settles the columns' roles, and
    ``reads`` parses the rows. Both raise CampaignError for what cannot be read without doubt.
    """

    def __init__(self, sheet: Sheet, choices: ImportChoices) -> None:
        self._sheet = sheet
        self._roles = ColumnRoles(sheet, choices)
        self._table = CheckedSheet(sheet, choices, self._roles)

    @property
    def notes(self) -> list[str]:
        """Return sentences on all that ``reads`` assumed or left out."""
        return self._table.notes

    @property
    def guesses_levels(self) -> bool:
        """Return whether the user neither named a column of levels nor said that there is none."""
        return "level" in self._roles.guessed

    @property
    def has_levels(self) -> bool:
        """Return whether the table says which level each read belongs to."""
        return bool(self._roles.positions["level"]) or self._has_column_per_level

    @property
    def _has_column_per_level(self) -> bool:
        return len(self._roles.positions["value"]) > 1

    @property
    def summary(self) -> str:
        """Return a phrase that says where the data start, and which columns have which role."""
        phrases = []
        for role, positions in self._roles.positions.items():
            if not positions:
                continue
            phrase = f"{role} from {list_few(self._roles.quoted_names(positions))}"
            if role in self._roles.guessed:
                phrase += " (guessed)"
            phrases.append(phrase)
        return f"from line {self._sheet.first_line} on: {'; '.join(phrases)}"

    def reads(self) -> pd.DataFrame:
        """Return a row for each read, indexed by its line in the file.

        The columns are ``cell`` (a number), ``level`` (a name), ``time`` (seconds since programming, if
        the table gives them) and ``siemens``.
        """
        origin = self._sheet.origin
        if self._has_column_per_level and self._roles.positions["level"]:
            raise CampaignError(
                f"{origin}: levels come from several --value columns or a level column, "
                f"not both; give --level {NO_COLUMN}, or one --value"
            )
        self._reject_split_decimals()
        if unused := self._roles.unused():  # A word such as "Mean" may stand in a column that has no role.
            self._table.reject_statistics(unused[0])

        reads = self._with_conductances(self._read_cells_levels_and_times())
        reads = self._table.without_rejected(reads)
        level_count = reads["level"].nunique()
        if level_count > _MAX_LEVELS:
            raise CampaignError(
                f"{origin}: it has {level_count:,} levels, and the most is {_MAX_LEVELS}; "
                f"check --level, or give --level {NO_COLUMN}"
            )
        self.notes.extend(self._notes_on_guesses(reads))
        self.notes.extend(self._notes_on_layout())
        return reads

    def _reject_split_decimals(self) -> None:
        """Reject rows where a decimal comma has split the reading, and left its digits in a last column."""
        sheet = self._sheet
        position = self._roles.positions["value"][-1]
        next_position = position + 1
        if sheet.separator != "," or sheet.filled_positions[-1] != next_position:
            return
        if not sheet.names[position] or sheet.names[next_position]:
            return
        is_whole_number = sheet.column(position).str.fullmatch(r"-?\d+")
        digits_follow = sheet.column(next_position).str.fullmatch(r"\d+")
        problem = "and digits follow it in no column, as after an unquoted decimal comma"
        self._table.reject(is_whole_number & digits_follow, position, problem)

    def _read_cells_levels_and_times(self) -> pd.DataFrame:
        """Return all of each row but its readings. Without a column of cells, each row is another cell."""
        positions = self._roles.positions
        lines = self._sheet.lines
        rows = pd.DataFrame({"cell": np.arange(len(lines)), "level": _ONLY_LEVEL}, lines)
        if positions["cell"]:
            rows["cell"] = self._number_cells(positions["cell"])
        for position in positions["level"]:
            rows["level"] = read_labels(self._table, position, are_levels=True)
        positions["time"] = [
            position for position in positions["time"] if not self._is_clock_of_script(position, rows)
        ]
        for position in positions["time"]:
            rows["time"] = read_ages(self._table, position)
        return rows

    def _number_cells(self, positions: list[int]) -> "pd.Series[int]":
        """Return a number for each row's cell. Rows share one if they agree in all of these columns."""
        labels = {position: read_labels(self._table, position, are_levels=False) for position in positions}
        return pd.DataFrame(labels).groupby(positions, sort=False, observed=True).ngroup()

    def _is_clock_of_script(self, position: int, rows: pd.DataFrame) -> bool:
        """Return whether a guessed time only says when the measuring script came to each cell.

        It does if it only rises while each named cell is read once.
        """
        if "time" not in self._roles.guessed or not self._roles.positions["cell"]:
            return False
        cells = rows.groupby(["level", "cell"], observed=True).ngroup()
        return cells.is_unique and only_runs_forward(self._table, position)

    def _with_conductances(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with their readings, once for each column of readings."""
        tables = []
        for position in self._roles.positions["value"]:
            siemens = read_conductances(self._table, position, skip_empty=self._has_column_per_level)
            tables.append(rows.join(siemens.rename("siemens"), how="inner"))
        if self._has_column_per_level:
            names = self._level_names()
            tables = [table.assign(level=name) for table, name in zip(tables, names, strict=True)]
        return pd.concat(tables)

    def _level_names(self) -> list[str]:
        """Return a level's name for each column of readings, of the first kind that tells them apart."""
        bare_names = []
        full_names = []
        numbers = []
        for position in self._roles.positions["value"]:
            name = self._sheet.names[position]
            number = str(position + 1)
            bare_names.append(without_unit(name) or number)
            full_names.append(name or number)
            numbers.append(number)
        for names in (bare_names, full_names):
            if len({name.casefold() for name in names}) == len(names):
                return names
        return numbers

    def _guessed_names(self, role: str) -> str:
        """Return the names of a role's columns, or nothing if the user chose them."""
        if role not in self._roles.guessed:
            return ""
        return " and ".join(self._roles.quoted_names(self._roles.positions[role]))

    def _notes_on_guesses(self, reads: pd.DataFrame) -> Iterator[str]:
        """Yield how each risky guess changes the result. The summary names the other guesses."""
        if time_name := self._guessed_names("time"):
            yield f"{time_name} is taken as the time since programming; --time {NO_COLUMN} switches that off"
        cell_names = self._guessed_names("cell")
        if cell_names and reads.duplicated(reads.columns.drop("siemens")).any():
            yield (
                f"rows with the same {cell_names} are taken as reads of one cell, so their spread counts "
                f"as read noise, which retries cure; if they are different cells, give --cell {NO_COLUMN} "
                "or name all columns that tell cells apart"
            )
        level_name = self._guessed_names("level")
        if BIN_WORDS.intersection(words_of(level_name)):
            yield f"{level_name} is taken as the programmed level; --level {NO_COLUMN} switches that off"

    def _notes_on_layout(self) -> Iterator[str]:
        """Yield notes on names that may be shifted, and on rows and columns that were passed over."""
        sheet = self._sheet
        name_count = len(sheet.header.names)
        width = max(sheet.filled_counts, default=0) + 1
        has_too_few_names = 0 < name_count < width
        has_split_names = name_count > width and sheet.is_spaced
        if has_too_few_names or has_split_names:
            yield (
                f"its header has {name_count} names for {width} columns, and they are matched from the left; "
                "if that is wrong, give the columns by their numbers"
            )
        if sheet.header.comment_rows:
            lines = list_few([str(index + 1) for index in sheet.header.comment_rows])
            yield f"line {lines} is taken as a comment on the columns"
        if unused := self._roles.unused():
            yield f"these columns are not used: {list_few(self._roles.quoted_names(unused))}"
