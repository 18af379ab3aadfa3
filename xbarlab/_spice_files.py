"""A user's subcircuit files and model libraries, with all the files that they include."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from netlists._drawn import Drawn, read_drawn, sets_temperature
from netlists._misread import check_included
from netlists._statements import NetlistError, Statement, read_statements
from pyspice_flows._simulator import move_references
from xbarlab._errors import CampaignError
from xbarlab._files import DataFile, decode, read_text

_MAX_LIBRARY_BYTES = 1 << 30
_REFERENCE = re.compile(
    r"""(?im)^[ \t]*(\.inc\w*|\.lib)[ \t]+(?:"([^"\n]+)"|'([^'\n]+)'|([^\s;]+))([ \t]+\w+)?"""
)
"""A path is rewritten in the file's own text, which ngspice and the results folder get."""
_LTSPICE_PARTS = re.compile(r"(?i)\bstandard\.(dio|bjt|mos|jft)\W*$")
"""LTspice names these lists of its stock parts in every netlist that has a diode or a transistor."""


@dataclass(frozen=True)
class SpiceFile:
    path: Path
    text: str = field(repr=False)
    """A subcircuit file as it was saved, but with absolute paths. A library is left for ngspice to read."""
    circuit: Drawn = field(repr=False)
    """What ngspice gets of that text."""
    digest: str
    """SHA-256 of it and of every file that it refers to."""
    subcircuits: frozenset[str] = field(repr=False)
    """The names that it defines as subcircuits and not also as models."""
    sources: tuple[Path, ...] = field(repr=False)
    """The files that ngspice opens for it."""

    @property
    def content(self) -> bytes:
        """What a results folder keeps of it."""
        return self.text.encode()

    def warnings(self) -> Iterator[str]:
        """Yield a warning for each thing that is left out of it and could have changed a result."""
        if elements := self.circuit.test_bench:
            names = ", ".join(element.words[0] for element in elements[:6]) + ", ..." * (len(elements) > 6)
            yield f"{self.path.name}: {names} lie outside its subcircuits, and are left out as a test bench"
        for statement in self.circuit.temperatures:
            yield (
                f"{self.path.name}, line {statement.line}: its temperature is left out, since every "
                "block runs at process.temperature"
            )


UserFile = SpiceFile | DataFile


def _target(match: re.Match[str], folder: Path) -> Path | None:
    """Return the file that a line refers to, if it exists. A ``.lib`` with one word opens a section."""
    name = os.path.expanduser(os.path.expandvars(match[2] or match[3] or match[4]))  # noqa: PTH111
    if match[1].lower() == ".lib" and not match[5] and "." not in name:
        return None
    path = (folder / name.replace("\\", "/")).resolve()
    return path if os.path.isfile(path) else None  # noqa: PTH113


def _absolute(text: str, folder: Path) -> str:
    def rewritten(match: re.Match[str]) -> str:
        target = _target(match, folder)
        if not target:
            return match[0]
        directive = ".include" if match[1].lower() == ".lib" and not match[5] else match[1]  # As in LTspice.
        return f'{directive} "{target}"{match[5] or ""}'

    return _REFERENCE.sub(rewritten, text)


def _without_missing_files(text: str, path: Path) -> str:
    """Only LTspice's stock parts may be missing. If one of them is used, ngspice names it."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        match = _REFERENCE.match(line)
        if not match or _target(match, path.parent):
            continue
        name = match[2] or match[3] or match[4]
        if _LTSPICE_PARTS.search(line):
            lines[index] = ""
        elif match[5] or "." in name or match[1].lower() != ".lib":
            raise CampaignError(f"{path}, line {index + 1}: there is no file {name}")
    return "\n".join(lines)


def _included_statements(text: str, path: Path) -> list[Statement]:
    """ngspice opens such a file itself, so what is wrong in it can only be refused."""
    statements = read_statements(text)
    try:
        check_included(statements)
        for statement in filter(sets_temperature, statements):
            raise NetlistError(statement, "it would override process.temperature; remove it")
    except NetlistError as error:
        raise CampaignError(f"{path}, {error}") from None
    return statements


def read_spice_file(path: Path, is_library: bool) -> SpiceFile:
    if not path.is_file():
        raise CampaignError(f"there is no file {path}; a campaign's paths are relative to its own folder")
    saved = "" if is_library else _absolute(read_text(path), path.parent)
    saved = re.sub(r"(?im)^[ \t]*\.end[ \t]*$", "", saved)
    try:
        circuit = read_drawn(_without_missing_files(saved, path))
    except NetlistError as error:
        raise CampaignError(f"{path}, {error}") from None
    digest = hashlib.sha256()
    defined = {".subckt": set[str](), ".model": set[str]()}
    files = [path.resolve()]

    def numbered(folder: Path, match: re.Match[str]) -> str:
        """A reference by its place among the files, so that the digest is the same wherever they lie."""
        target = _target(match, folder)
        if not target:
            return match[0]
        files.extend({target}.difference(files))
        return f"{match[1]} {files.index(target)}{match[5] or ''}"

    size = 0
    for file in files:  # It grows as references are found.
        size += file.stat().st_size
        if size > _MAX_LIBRARY_BYTES:
            raise CampaignError(f"{path}: with the files that it includes, it may hold at most 1 GB")
        if file is files[0] and not is_library:
            text = saved
            statements = list(circuit.statements)
        else:
            data = file.read_bytes()
            text = data.decode(errors="replace")
            statements = _included_statements(decode(data, str(file)), file)
        for statement in statements:
            if statement.head in defined and (name := re.match(r"\S+\s+([^\s.(]+)", statement.text)):
                defined[statement.head].add(name[1].lower())  # A dot starts the number of a model's bin.
        digest.update(_REFERENCE.sub(partial(numbered, file.parent), text).encode())
    subcircuits = frozenset(defined[".subckt"] - defined[".model"])
    sources = files if is_library else files[1:]
    return SpiceFile(path.resolve(), saved, circuit, digest.hexdigest(), subcircuits, tuple(sources))


@dataclass(frozen=True)
class Bundle:
    """Libraries and included files, for a machine that cannot see them."""

    contents: dict[str, bytes] = field(repr=False)
    """By path, compressed. Their references are absolute."""

    @classmethod
    def of(cls, files: Iterable[SpiceFile]) -> Self:
        paths = {path for file in files for path in file.sources}
        texts = {path: path.read_bytes().decode(errors="surrogateescape") for path in paths}
        return cls(
            {
                str(path): zlib.compress(_absolute(text, path.parent).encode(errors="surrogateescape"))
                for path, text in texts.items()
            }
        )

    def unpack(self, folder: Path) -> dict[str, str]:
        """Returns where each path now lies."""
        moved = {path: str(folder / f"file{number}") for number, path in enumerate(self.contents)}
        for path, data in self.contents.items():
            text = move_references(zlib.decompress(data).decode(errors="surrogateescape"), moved)
            Path(moved[path]).write_bytes(text.encode(errors="surrogateescape"))
        return moved
