"""Reads the libraries that a deck names, so that ngspice gets only the part of them that it needs."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from netlists.reader.library import LibraryIndex, is_reference, loaded_statements
from netlists.reader.passives import with_passives_reworded
from netlists.reader.statements import Statement, read_statements, scoped

_KEPT_FILES = 1000
"""A process keeps so many files parsed, which is several whole libraries."""
_SMALL_LIBRARY_CHARACTERS = 100_000
"""ngspice loads less than this at once, so it is left to open such files itself."""
_OSDI_COMMAND = re.compile(r"""(?i)(?:pre_)?osdi\s+["']?(?P<path>[^"']+)""")


def _with_absolute_osdi_path(statement: Statement) -> Statement:
    """ngspice looks for a compiled model in its working folder, and not beside the file that names it."""
    command = _OSDI_COMMAND.match(statement.text)
    if not command:
        return statement
    path = Path(statement.file).parent / os.path.expandvars(command["path"])
    return replace(statement, text=f"pre_osdi {path}")


@lru_cache(_KEPT_FILES)
def _parse(path: Path, _modified: int, _size: int) -> list[Statement]:
    statements = read_statements(path.read_text("utf-8", errors="replace"), str(path))
    return [_with_absolute_osdi_path(statement) for statement in statements]


def _read_file(path: Path) -> list[Statement]:
    path = Path(os.path.expandvars(path)).resolve()
    status = path.stat()
    return _parse(path, status.st_mtime_ns, status.st_size)


def load_library(lines: Iterable[Statement]) -> list[Statement]:
    """Return some statements, with what each ``.include`` or ``.lib`` loads in its place.

    Raises:
        OSError: If a file is missing.
        LookupError: If a file lacks a section.
    """
    statements: list[Statement] = []
    for line in lines:
        statements += loaded_statements(line, Path(), _read_file) if is_reference(line) else [line]
    return statements


@dataclass(frozen=True)
class SplitDeck:
    """A deck apart from its libraries.

    Attributes:
        before: Its text up to the first line that loads a library.
        library: What it needs of all its libraries.
        after: The rest of its text, without the lines that load libraries.
    """

    before: str
    library: Sequence[Statement]
    after: str

    def text(self, library_lines: Iterable[str]) -> str:
        """Return the deck with these lines for its libraries."""
        return "\n".join([self.before, *library_lines, self.after])


def _needs_rewording(library: list[Statement]) -> bool:
    loads_osdi = any(_OSDI_COMMAND.match(statement.text) for statement in library)
    return loads_osdi or with_passives_reworded(library) != library


def split_deck(deck: str, always: bool = False) -> SplitDeck | None:
    """Return a deck with the part of its libraries that it uses, or None if ngspice had better open them.

    That is so if they are small, unless ``always`` is set, and if one is missing, which ngspice reports.
    """
    title, *lines = deck.split("\n")
    statements = scoped(read_statements("\n".join(lines)))
    references = [statement for scope, statement in statements if not scope and is_reference(statement)]
    try:
        library = load_library(references)
    except (OSError, LookupError):
        return None
    is_small = sum(len(statement.text) for statement in library) < _SMALL_LIBRARY_CHARACTERS
    if not references or (is_small and not always and not _needs_rewording(library)):
        return None

    for reference in references:
        lines[reference.line - 1] = ""
    first = references[0].line
    needed = LibraryIndex(library).needed_by("\n".join(lines))
    return SplitDeck(
        before="\n".join([title, *lines[:first]]),
        library=with_passives_reworded(needed),
        after="\n".join(lines[first:]),
    )
