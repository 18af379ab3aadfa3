"""Holds what the user says about a table of measurements."""

from collections.abc import Sequence
from dataclasses import dataclass

NO_COLUMN = "none"
"""Given in place of a column, this word says that no column has that role, so that none is guessed."""


@dataclass(frozen=True)
class ImportChoices:
    """These are the options of ``import-cells`` that say how to read a table.

    A column is given by its name, or by its number from 1. Whatever is left out is guessed.

    Attributes:
        value: The columns of readings. If there are several, each is a level.
        level: The column that says which level a cell was programmed to.
        cell: The columns that together tell cells apart.
        time: The column of times since programming.
        unit: The unit of the readings, such as "kohm" or "uS".
        decimal: The decimal mark, "point" or "comma".
        skip_unreadable: Whether to leave out rows that cannot be read, in place of stopping.
    """

    value: Sequence[str] = ()
    level: str | None = None
    cell: Sequence[str] = ()
    time: str | None = None
    unit: str | None = None
    decimal: str | None = None
    skip_unreadable: bool = False
