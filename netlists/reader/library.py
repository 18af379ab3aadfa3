"""Cuts a process library down to the devices that one deck uses.

ngspice expands every parameter and every bin of every device that it is given, which takes many seconds for
a foundry's library. A deck needs a few of them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from netlists.reader.statements import Statement
from netlists.reader.values import number_of

FileReader = Callable[[Path], Sequence[Statement]]
"""A file reader returns the statements of a file."""

_NAME = re.compile(r"[a-z_][\w$]*")
_ASSIGNED_NAME = re.compile(r"([a-z_]\w*)\s*(?:\([^()]*\)\s*)?=(?!=)")
"""This takes the names from a ``.param`` line, which may define functions too."""
_DEFINED_NAME = re.compile(r"\S+\s+(?P<name>[^\s(]+?)(?P<bin>\.\d+)?(?=[\s(]|$)")
_BIN_LIMIT = re.compile(r"\b([lw]m(?:in|ax))\s*=\s*([^\s)]+)")
_BIN_MARGIN = 1.2
"""A bin is kept if a size lies within this factor of it, since a sigma of a parameter may move that size."""


class GateSize(NamedTuple):
    """The width and the length of a gate, in metres."""

    width: float
    length: float


class Bin(NamedTuple):
    """The range of gate sizes that a model card is for, in metres."""

    lmin: float
    lmax: float
    wmin: float
    wmax: float

    def is_near(self, size: GateSize) -> bool:
        """Return whether a size lies in it, or close to it."""
        has_length = self.lmin / _BIN_MARGIN <= size.length <= self.lmax * _BIN_MARGIN
        return has_length and self.wmin / _BIN_MARGIN <= size.width <= self.wmax * _BIN_MARGIN


def bin_of(statement: Statement) -> Bin | None:
    """Return the range of a binned ``.model``, or None for any other statement."""
    if statement.head != ".model":
        return None
    header = _DEFINED_NAME.match(statement.text)
    limits = {name: number_of(value) for name, value in _BIN_LIMIT.findall(statement.text.lower())}
    known_limits = {name: limit for name, limit in limits.items() if limit is not None}
    if not header or not header["bin"] or len(known_limits) < len(Bin._fields):
        return None
    return Bin(**known_limits)


def is_reference(statement: Statement) -> bool:
    """Return whether a statement loads a file, or a section of one."""
    return statement.is_include or (statement.head == ".lib" and len(_arguments(statement)) > 1)


def _arguments(statement: Statement) -> list[str]:
    return [word.strip("\"'") for word in statement.words[1:]]


def referenced_file(reference: Statement) -> str:
    """Return the path in an ``.include`` or ``.lib`` line."""
    return _arguments(reference)[0]


def section_names(statements: Iterable[Statement]) -> list[str]:
    """Return the names of a file's ``.lib`` sections, in lower case."""
    openings = (statement for statement in statements if statement.head == ".lib")
    return [_arguments(opening)[0].lower() for opening in openings if len(_arguments(opening)) == 1]


def _section(statements: Iterable[Statement], name: str | None) -> Iterator[Statement]:
    """Yield the statements of a file's section, or with None those that lie in no section."""
    open_section = None
    for statement in statements:
        if statement.head == ".lib" and not is_reference(statement):
            open_section = _arguments(statement)[0].lower()
        elif statement.head == ".endl":
            open_section = None
        elif open_section == name and statement.head != ".end":
            yield statement


def loaded_statements(reference: Statement, folder: Path, read_file: FileReader) -> Iterator[Statement]:
    """Yield all that an ``.include`` or ``.lib`` line in some folder loads, through any further files.

    Raises:
        LookupError: If a file lacks a section that is asked for.
    """
    file_name, *section = _arguments(reference)
    path = folder / Path(file_name).expanduser()
    statements = read_file(path)
    section_name = None if reference.is_include else section[0].lower()
    if section_name and section_name not in section_names(statements):
        raise LookupError(f"{path} has no section {section_name}")
    for statement in _section(statements, section_name):
        if is_reference(statement):
            yield from loaded_statements(statement, path.parent, read_file)
        else:
            yield statement


@dataclass(frozen=True, eq=False)
class _Definition:
    """A whole subcircuit, or one statement outside all subcircuits."""

    statements: list[Statement]

    @cached_property
    def names(self) -> list[str]:
        """The names that it defines. One that defines none, such as an option, is always needed."""
        first = self.statements[0]
        if first.head == ".param":
            return _ASSIGNED_NAME.findall(first.text.lower())
        header = _DEFINED_NAME.match(first.text.lower())
        if header and first.head in (".subckt", ".model", ".func") and _NAME.fullmatch(header["name"]):
            return [header["name"]]
        return []

    @cached_property
    def mentioned_names(self) -> set[str]:
        """Every word in it that could be another definition's name."""
        return {name for statement in self.statements for name in _NAME.findall(statement.text.lower())}


class LibraryIndex:
    """The definitions that some files load, by their names."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._definitions: list[_Definition] = []
        depth = 0
        for statement in statements:
            if not depth:
                self._definitions.append(_Definition([]))
            self._definitions[-1].statements.append(statement)
            if statement.head == ".subckt":
                depth += 1
            elif statement.head == ".ends":
                depth = max(depth - 1, 0)

        self._by_name: dict[str, list[_Definition]] = defaultdict(list)
        for definition in self._definitions:
            for name in definition.names:
                self._by_name[name].append(definition)

    def defines(self, name: str) -> bool:
        """Return whether it has a subcircuit, a model or a parameter of this name."""
        return name.lower() in self._by_name

    @cached_property
    def subcircuits(self) -> frozenset[str]:
        """The names of its subcircuits."""
        subcircuits = (it for it in self._definitions if it.statements[0].head == ".subckt")
        return frozenset(name for subcircuit in subcircuits for name in subcircuit.names)

    @cached_property
    def unit(self) -> float:
        """The metres that a size of 1 stands for in a netlist, by its last ``.option scale``."""
        statements = (definition.statements[0] for definition in self._definitions)
        scales = [it.settings.get("scale") for it in statements if it.head.startswith(".opt")]
        return next((number_of(scale) for scale in reversed(scales) if scale), None) or 1.0

    def is_varying_passive(self, name: str) -> bool:
        """Return whether a name is that of a subcircuit that draws random values, and has no MOSFET."""
        statements = [statement for it in self._by_name.get(name, ()) for statement in it.statements]
        draws = any("gauss" in statement.text.lower() for statement in statements)
        return draws and not any(statement.letter == "m" for statement in statements)

    def least_width(self, devices: str) -> float:
        """Return the least width, in metres, for which all the binned models among some names have a bin."""
        least_widths = [0.0]
        for device in devices.split():
            bins = filter(None, map(bin_of, self.needed_by(device)))
            least_widths.append(min((size_range.wmin for size_range in bins), default=0.0))
        return max(least_widths)

    def needed_by(self, text: str) -> list[Statement]:
        """Return the statements that a netlist needs, directly or through each other, in their order."""
        needed = {definition for definition in self._definitions if not definition.names}
        wanted_names = set(_NAME.findall(text.lower())).union(*(it.mentioned_names for it in needed))
        found_names: set[str] = set()
        while wanted_names:
            name = wanted_names.pop()
            found_names.add(name)
            for definition in self._by_name.get(name, ()):
                needed.add(definition)
                wanted_names |= definition.mentioned_names - found_names
        in_order = [definition for definition in self._definitions if definition in needed]
        return [statement for definition in in_order for statement in definition.statements]


def with_bins_for(statements: Iterable[Statement], sizes: set[GateSize]) -> Iterator[Statement]:
    """Yield the statements, without the bins that no gate of these sizes can fall in."""
    for statement in statements:
        size_range = bin_of(statement)
        if size_range is None or any(size_range.is_near(size) for size in sizes):
            yield statement


def without_bins(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Yield the statements, with one default card in place of each model's bins.

    Such a library loads at once, and shows the size and the threshold shift of every transistor.
    """
    stand_ins: set[str] = set()
    for statement in statements:
        header = _DEFINED_NAME.match(statement.text)
        if statement.head == ".ends":
            stand_ins.clear()  # Another subcircuit may have its own model of the same name.
        if not header or not bin_of(statement):
            yield statement
        elif header["name"] not in stand_ins:
            stand_ins.add(header["name"])
            yield replace(statement, text=f".model {header['name']} {statement.words[2]} level=54")
