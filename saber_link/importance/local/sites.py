"""Says where the things in a local model lie on the chip."""

from typing import NamedTuple


class Place(NamedTuple):
    """An output column of a bank, in one pass of one attempt's votes."""

    bank: int
    column: int
    attempt: int
    ballot: int


class LineSite(NamedTuple):
    """Where a line lies. The column of a reference is the index of its array."""

    bank: int
    copy: int
    block: int
    group: int
    column: int
    is_reference: bool


class ReadSite(NamedTuple):
    """One read of a line. ``position`` is its place in the array of ``MatrixReader``'s noise."""

    line: LineSite
    cycle: int
    attempt: int
    ballot: int
    position: tuple[int, ...]
