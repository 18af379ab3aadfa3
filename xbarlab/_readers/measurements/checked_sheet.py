"""Keeps track, while a table is parsed, of the rows that cannot be read and of all that was assumed.

A bad row does not stop the parsing at once. So the message can name the file's first bad line, whichever
column is at fault, and say how many there are, and ``--skip-unreadable`` can leave them all out.
"""

import pandas as pd

from xbarlab._base.errors import CampaignError
from xbarlab._base.listing import list_first
from xbarlab._readers.measurements.choices import NO_COLUMN, ImportChoices
from xbarlab._readers.measurements.columns import MAX_QUOTED_LENGTH, ColumnRoles
from xbarlab._readers.numbers import read_numbers
from xbarlab._readers.sheets import Sheet

BEYOND_ANY_METER = 1e15
"""No reading and no time is this large, in any unit. Instruments write 9.91e37 or the like for overflow."""

_STATISTICS = r"(?:mean|average|avg|median|std|stdev|std\.? ?dev|sigma|sum|total|count)\W*"
_STATISTICS_OR_LEVELS = r"(?:min|max|minimum|maximum|sd|cv)\W*"
"""These words label rows of statistics too, but they could also name levels."""
_FOOTER_ROWS = 12
"""Rows of statistics are looked for in this many rows at a table's end."""
_MAX_LINES_LISTED = 8


class CheckedSheet:
    """This is a table that is being parsed, with the first problem that was found in each row.

    Attributes:
        sheet: The table.
        choices: What the user said about it.
        notes: Sentences for the user on all that was assumed or left out.
    """

    def __init__(self, sheet: Sheet, choices: ImportChoices, roles: ColumnRoles) -> None:
        self.sheet = sheet
        self.choices = choices
        self.notes: list[str] = []
        self._roles = roles
        self._problems = pd.Series("", sheet.lines)

    def parse_numbers(self, texts: "pd.Series[str]") -> "pd.Series[float]":
        """Return the numbers in a column of this table, with NaN for each text that is none."""
        return read_numbers(texts, self.sheet.separator, self.choices.decimal, self.sheet.origin)

    def reject(self, is_bad: "pd.Series[bool]", position: int, problem: str) -> None:
        """Mark rows as unreadable, unless they already are.

        Args:
            is_bad: Which rows to mark, indexed by line number. It need not cover all rows.
            position: The column that is at fault.
            problem: The end of the sentence "R is 'abc', ...", such as "which is not a number".
        """
        has_no_problem_yet = self._problems[is_bad.index] == ""
        lines = is_bad.index[is_bad & has_no_problem_yet]
        if lines.empty:
            return
        for role in self._roles.guessed:
            if role != "value" and position in self._roles.positions[role]:
                problem += f" (--{role} {NO_COLUMN} stops taking that column as the {role})"
        name = self.sheet.names[position][:MAX_QUOTED_LENGTH] or f"column {position + 1}"
        texts = self.sheet.column(position)[lines].str[:MAX_QUOTED_LENGTH]
        self._problems[lines] = f"{name} is '" + texts + f"', {problem}"

    def reject_statistics(self, position: int, *, holds_levels: bool = False) -> None:
        """Mark the rows at the table's end that a column labels as a mean, a sigma or the like."""
        pattern = _STATISTICS if holds_levels else f"{_STATISTICS}|{_STATISTICS_OR_LEVELS}"
        footer = self.sheet.column(position).tail(_FOOTER_ROWS)
        self.reject(footer.str.fullmatch(pattern, case=False), position, "which sums up other rows")

    def without_rejected(self, reads: pd.DataFrame) -> pd.DataFrame:
        """Return the reads of the good rows. It raises CampaignError unless bad rows may be skipped."""
        problems = self._problems[self._problems != ""]
        if not problems.empty:
            if not self.choices.skip_unreadable:
                raise CampaignError(
                    f"{self.sheet.origin}, line {problems.index[0]}: {problems.iloc[0]}. "
                    f"Rows like that: {len(problems):,}. Mend them, or leave them out with --skip-unreadable"
                )
            first_lines = [str(line) for line in problems.index[: _MAX_LINES_LISTED + 1]]
            listed = list_first(first_lines, _MAX_LINES_LISTED)
            self.notes.append(
                f"{len(problems):,} unreadable rows are left out (line {listed}), which may hide a tail"
            )
        return reads[~reads.index.isin(problems.index)]
