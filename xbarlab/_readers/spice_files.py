"""A user's subcircuit files and model libraries, with all the files that they include."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from netlists.reader.checks import check_library
from netlists.reader.dialects import is_polynomial
from netlists.reader.statements import NetlistError, Statement, read_statements
from netlists.reader.user_circuit import UserCircuit, read_user_circuit, sets_temperature
from pyspice_flows.ngspice.simulator import move_references
from xbarlab._base.errors import CampaignError
from xbarlab._readers.text import MAX_BYTES, DataFile, decode, read_text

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
    circuit: UserCircuit = field(repr=False)
    """What ngspice gets of that text."""
    digest: str
    """SHA-256 of it and of every file that it refers to."""
    subcircuits: frozenset[str] = field(repr=False)
    """The names that a library defines as subcircuits and not also as models."""
    sources: tuple[Path, ...] = field(repr=False)
    """The files that ngspice opens for it."""
    warnings: tuple[str, ...] = field(repr=False)
    """Of what in it could change a result in a way that its author does not expect."""

    @property
    def content(self) -> bytes:
        """What a results folder keeps of it."""
        return self.text.encode()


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


def _few(elements: Sequence[Statement]) -> str:
    return ", ".join(element.words[0] for element in elements[:6]) + ", ..." * (len(elements) > 6)


def _warnings_of(circuit: UserCircuit, path: Path) -> Iterator[str]:
    if circuit.test_bench:
        names = _few(circuit.test_bench)
        yield f"{path.name}: {names} lie outside its subcircuits, and are left out as a test bench"
    if circuit.feeding:
        names = _few(circuit.feeding)
        yield f"{path.name}: {names} feed a global node, and no energy that they deliver is counted"
    for statement in circuit.temperatures:
        yield (
            f"{Path(statement.file or path).name}, line {statement.line}: its temperature is left out, "
            "since every block runs at process.temperature"
        )


def _library_statements(data: bytes, path: Path) -> list[Statement]:
    """ngspice opens a library itself, so what is wrong in it can only be refused."""
    statements = read_statements(decode(data, str(path)), str(path))
    check_library(statements)
    for statement in filter(sets_temperature, statements):
        raise NetlistError(statement, "it would override process.temperature; remove it")
    return statements


def read_spice_file(path: Path, is_library: bool) -> SpiceFile:
    if not path.is_file():
        raise CampaignError(f"there is no file {path}; a campaign's paths are relative to its own folder")
    try:
        return _read(path, is_library)
    except NetlistError as error:
        raise CampaignError(f"{error.statement.file or path}, {error}") from None


def _read(path: Path, is_library: bool) -> SpiceFile:
    included: dict[str, str] = {}

    def open_file(name: str) -> str | None:
        file = Path(name)
        if name not in included and file.is_absolute() and file.is_file() and file.stat().st_size < MAX_BYTES:
            included[name] = _without_missing_files(_absolute(read_text(file), file.parent), file)
        return included.get(name)

    saved = "" if is_library else _absolute(read_text(path), path.parent)
    saved = re.sub(r"(?im)^[ \t]*\.end[ \t]*$", "", saved)
    circuit = read_user_circuit(_without_missing_files(saved, path), open_file)
    warnings = list(_warnings_of(circuit, path))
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
        is_the_subcircuit = file is files[0] and not is_library
        data = file.read_bytes()
        text = saved if is_the_subcircuit else data.decode(errors="replace")
        statements = [] if is_the_subcircuit or str(file) in included else _library_statements(data, file)
        if polynomials := list(filter(is_polynomial, statements)):
            warnings.append(
                f"{file.name}: ngspice passes no noise through the POLY sources {_few(polynomials)}, so a "
                "block that uses them comes out too quiet; .include the file from the subcircuit's own"
            )
        for statement in statements:
            if statement.head in defined and (name := re.match(r"\S+\s+([^\s.(]+)", statement.text)):
                defined[statement.head].add(name[1].lower())  # A dot starts the number of a model's bin.
        digest.update(_REFERENCE.sub(partial(numbered, file.parent), text).encode())
    subcircuits = frozenset(defined[".subckt"] - defined[".model"])
    sources = files if is_library else files[1:]
    return SpiceFile(
        path.resolve(), saved, circuit, digest.hexdigest(), subcircuits, tuple(sources), tuple(warnings)
    )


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
