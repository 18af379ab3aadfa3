"""Settles which columns of a table hold the readings, the level, the cell and the time."""

import re
from collections.abc import Sequence

import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._base.listing import list_few
from xbarlab._readers.measurements.choices import NO_COLUMN, ImportChoices
from xbarlab._readers.measurements.guesses import guess_cells, guess_levels, guess_times, guess_values
from xbarlab._readers.sheets import Sheet

MAX_QUOTED_LENGTH = 40
"""A message quotes at most this many characters of a name or a value."""
_GUESSERS = {"value": guess_values, "level": guess_levels, "time": guess_times, "cell": guess_cells}
"""Roles are guessed in this order, each among the columns that are still free."""
_TIME_OF_DAY_OR_DATE = r"\d:\d|\d[-/.]\w+[-/.]\d"
_EARLIEST_UNIX_TIME = 1e9
"""This many seconds are 32 years, so a larger time is a date since 2001 and no cell's age."""


def without_unit(name: str) -> str:
    """Return a column's name up to its first bracket.

    >>> without_unit("R (ohm)")
    'R'
    """
    return re.sub(r"\s*[(\[].*", "", name)


class ColumnRoles:
    """This gives each role its columns: those that the user named, or else a guess.

    The roles are "value", "level", "cell" and "time", as the options of ``import-cells`` are named. The
    constructor raises CampaignError if a named column is not there, or a guess is not clear.

    Attributes:
        positions: The positions of each role's columns, from 0. A role may have none.
        guessed: The roles that the user said nothing about.
    """

    def __init__(self, sheet: Sheet, choices: ImportChoices) -> None:
        self._sheet = sheet
        requests: dict[str, Sequence[str | None]] = {
            "value": choices.value,
            "level": [choices.level],
            "cell": choices.cell,
            "time": [choices.time],
        }
        self.positions = {role: self._find_columns(names, role) for role, names in requests.items()}
        self.guessed = [role for role in _GUESSERS if not any(requests[role])]
        for role in self.guessed:
            self.positions[role] = self._guess(role)

    def unused(self) -> list[int]:
        """Return the positions of the columns that hold something, but have no role."""
        taken = {position for positions in self.positions.values() for position in positions}
        return [position for position in self._sheet.filled_positions if position not in taken]

    def quoted_names(self, positions: Sequence[int]) -> list[str]:
        """Return how messages refer to columns: by their names in quotes, or else by their numbers."""
        return [self._quoted_name(position) or f"column {position + 1}" for position in positions]

    def _quoted_name(self, position: int) -> str:
        name = self._sheet.names[position]
        return repr(name[:MAX_QUOTED_LENGTH]) if name else ""

    def _list_all_columns(self) -> str:
        """Return the numbers and names of the columns that the user can choose from."""
        entries = [
            f"{position + 1} {self._quoted_name(position)}".strip()
            for position in self._sheet.filled_positions
        ]
        return list_few(entries)

    def _find_column(self, name: str) -> int | None:
        """Return the only column with this name, or with this name and a unit, or with this number."""
        wanted = name.strip().casefold()
        full_names = [column_name.casefold() for column_name in self._sheet.names]
        bare_names = [without_unit(full_name) for full_name in full_names]
        numbers = [str(position + 1) for position in range(len(full_names))]
        for spellings in (full_names, bare_names, numbers):
            if spellings.count(wanted) == 1 and spellings.index(wanted) in self._sheet.filled_positions:
                return spellings.index(wanted)
        return None

    def _find_columns(self, names: Sequence[str | None], role: str) -> list[int]:
        """Return the positions of the columns that the user named for a role."""
        positions = []
        for name in filter(None, names):
            position = self._find_column(name)
            switches_off = name.strip().casefold() == NO_COLUMN and role != "value"
            if position is not None:
                positions.append(position)
            elif not switches_off:
                raise CampaignError(
                    f"{self._sheet.origin}: --{role} {name!r} is not one of its columns that hold anything: "
                    f"{self._list_all_columns()}"
                )
        return positions

    def _candidates(self, role: str) -> dict[int, str]:
        """Return the names, by position, of the free columns that are full enough for a role."""
        filled_counts = self._sheet.filled_counts
        # Remarks, and names that stand only in a group's first row, leave most of a column empty.
        half_of_fullest = max(filled_counts.values(), default=2) / 2
        rows_needed = 1 if role == "value" else half_of_fullest
        return {
            position: self._sheet.names[position]
            for position in self.unused()
            if filled_counts[position] >= rows_needed
        }

    def _guess(self, role: str) -> list[int]:
        """Return the columns for a role: one of readings, at most one of levels or times, any of cells."""
        if role == "value" and len(self._sheet.filled_positions) == 1:
            return list(self._sheet.filled_positions)
        positions = _GUESSERS[role](self._candidates(role))
        if role == "time":
            positions = [position for position in positions if self._holds_ages(position)]

        if role == "value" and len(positions) != 1:
            advice = "Repeat it if each column is a level"
        elif role != "cell" and len(positions) > 1:
            advice = f"If none is, give --{role} {NO_COLUMN}"
        else:
            return positions
        raise CampaignError(
            f"{self._sheet.origin}: name the column of each read's {role} with --{role}. {advice}. "
            f"It has {self._list_all_columns()}"
        )

    def _holds_ages(self, position: int) -> bool:
        """Return False for dates, times of day and Unix times, which do not say how old a cell was."""
        entries = [row[position].strip() for row in self._sheet.first_rows if position < len(row)]
        texts = pd.Series(entries, dtype="str")
        texts = texts[texts != ""]
        is_clock_time = texts.str.contains(_TIME_OF_DAY_OR_DATE)
        is_unix_time = pd.to_numeric(texts, errors="coerce") >= _EARLIEST_UNIX_TIME
        return (is_clock_time | is_unix_time).mean() < 0.5
