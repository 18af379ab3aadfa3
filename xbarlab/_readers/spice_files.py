"""Reads a user's subcircuit files and model libraries, with all the files that they include.

A subcircuit file, and the small files that it includes, are parsed here and reworded for ngspice. A model
library, and any file that is too large for that, is left for ngspice to open. Such a file can only be
checked. Every file that is reached goes into one digest, so that a change in any of them is simulated anew.
"""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from netlists.reader.checks import check_library
from netlists.reader.dialects import is_polynomial
from netlists.reader.statements import NetlistError, Statement, read_statements
from netlists.reader.user_circuit import UserCircuit, read_user_circuit, sets_temperature
from pyspice_flows.ngspice.simulator import move_references
from xbarlab._base.errors import CampaignError
from xbarlab._base.listing import list_first
from xbarlab._readers.spice_references import (
    FileReference,
    rewrite_references,
    with_absolute_paths,
    without_missing_files,
    without_pdk_models,
)
from xbarlab._readers.text import MAX_TEXT_BYTES, MEGABYTE, DataFile, decode, read_text

_MAX_TOTAL_BYTES = 1024 * MEGABYTE
_MAX_ELEMENTS_LISTED = 6
_END_LINE = re.compile(r"(?im)^[ \t]*\.end[ \t]*$")
_DEFINED_NAME = re.compile(r"\S+\s+([^\s.(]+)")
"""This takes the name from a ``.subckt`` or ``.model`` line. A dot starts the number of a model's bin."""


@dataclass(frozen=True)
class SpiceFile:
    """This is a subcircuit file or a model library that a campaign names.

    Attributes:
        path: Its absolute path.
        text: A subcircuit file as it was saved, but with absolute paths and no ``.end``. It is empty for a
            library, which ngspice reads itself.
        circuit: What ngspice gets of that text.
        digest: The SHA-256 of the file and of every file that it refers to, wherever they lie.
        subcircuits: The names that its libraries define as subcircuits, and not also as models.
        sources: The files that it brings with it: all that it refers to, and a library itself.
        warnings: Whatever in it could change a result in a way that its author does not expect.
    """

    path: Path
    text: str = field(repr=False)
    circuit: UserCircuit = field(repr=False)
    digest: str
    subcircuits: frozenset[str] = field(repr=False)
    sources: tuple[Path, ...] = field(repr=False)
    warnings: tuple[str, ...] = field(repr=False)

    @property
    def content(self) -> bytes:
        """Return what a results folder keeps of it, which is nothing for a library."""
        return self.text.encode()


UserFile = SpiceFile | DataFile
"""This is any file that a campaign names."""


def _list_elements(elements: Sequence[Statement]) -> str:
    names = [element.words[0] for element in elements]
    return list_first(names, _MAX_ELEMENTS_LISTED)


def _circuit_warnings(circuit: UserCircuit, path: Path) -> Iterator[str]:
    """Yield a warning for each part of a subcircuit file that is left out or not counted."""
    if circuit.test_bench:
        names = _list_elements(circuit.test_bench)
        yield f"{path.name}: {names} lie outside its subcircuits, and are left out as a test bench"
    if circuit.global_node_feeds:
        names = _list_elements(circuit.global_node_feeds)
        yield f"{path.name}: {names} feed a global node, and no energy that they deliver is counted"
    for statement in circuit.temperatures:
        file_name = Path(statement.file or path).name
        yield (
            f"{file_name}, line {statement.line}: its temperature is left out, "
            "since every block runs at process.temperature"
        )


class _SpiceFileReader:
    """This reads one file, and gathers what it learns from each file that is reached from there."""

    def __init__(self, path: Path, is_library: bool, has_pdk: bool) -> None:
        self._path = path
        self._is_library = is_library
        self._has_pdk = has_pdk
        self._reached_files = [path.resolve()]
        self._inlined_texts: dict[str, str] = {}
        """These are the texts, by path, of the included files that become part of the circuit's own."""
        self._defined_names: dict[str, set[str]] = {".subckt": set(), ".model": set()}
        self._warnings: list[str] = []

    def read(self) -> SpiceFile:
        """Return the file. It raises NetlistError for a statement that is refused."""
        path = self._path
        text = ""
        if not self._is_library:
            text = _END_LINE.sub("", self._read_text(path))
        circuit = read_user_circuit(without_missing_files(text, path), self._text_to_inline)
        self._warnings.extend(_circuit_warnings(circuit, path))
        digest = self._check_and_hash_files(text)
        sources = self._reached_files if self._is_library else self._reached_files[1:]
        return SpiceFile(
            path=path.resolve(),
            text=text,
            circuit=circuit,
            digest=digest,
            subcircuits=frozenset(self._defined_names[".subckt"] - self._defined_names[".model"]),
            sources=tuple(sources),
            warnings=tuple(self._warnings),
        )

    def _read_text(self, file: Path) -> str:
        text = read_text(file)
        if self._has_pdk:
            text = without_pdk_models(text)
        return with_absolute_paths(text, file.parent)

    def _text_to_inline(self, name: str) -> str | None:
        """Return the text of an included file, or None if it is left for ngspice to open."""
        if name in self._inlined_texts:
            return self._inlined_texts[name]
        file = Path(name)
        if not file.is_absolute() or not file.is_file() or file.stat().st_size >= MAX_TEXT_BYTES:
            return None
        self._inlined_texts[name] = without_missing_files(self._read_text(file), file)
        return self._inlined_texts[name]

    def _check_and_hash_files(self, subcircuit_text: str) -> str:
        """Follow all references, check each file that ngspice opens, and return the digest of them all."""
        digest = hashlib.sha256()
        total_bytes = 0
        for index, file in enumerate(self._reached_files):  # The list grows as references are numbered.
            total_bytes += file.stat().st_size
            if total_bytes > _MAX_TOTAL_BYTES:
                raise CampaignError(
                    f"{self._path}: with the files that it includes, it may hold at most 1 GB"
                )
            if index == 0 and not self._is_library:
                text = subcircuit_text
            elif file.suffix == ".osdi":  # A compiled model is no text, and refers to nothing.
                digest.update(file.read_bytes())
                continue
            else:
                data = file.read_bytes()
                text = data.decode(errors="replace")
                if str(file) not in self._inlined_texts:
                    self._check_library(data, file)
            digest.update(rewrite_references(text, file.parent, self._number_reference).encode())
        return digest.hexdigest()

    def _number_reference(self, reference: FileReference, file: Path) -> str:
        """Return a reference with its file's number for a path, so that no folder enters the digest."""
        if file not in self._reached_files:
            self._reached_files.append(file)
        return f"{reference.directive} {self._reached_files.index(file)}{reference.section}"

    def _check_library(self, data: bytes, file: Path) -> None:
        """Note what a library defines. ngspice opens it itself, so what is wrong can only be refused."""
        statements = read_statements(decode(data, str(file)), str(file))
        check_library(statements)
        for statement in statements:
            if sets_temperature(statement):
                raise NetlistError(statement, "it would override process.temperature; remove it")

        polynomial_sources = [statement for statement in statements if is_polynomial(statement)]
        if polynomial_sources:
            names = _list_elements(polynomial_sources)
            self._warnings.append(
                f"{file.name}: ngspice passes no noise through the POLY sources {names}, so a "
                "block that uses them comes out too quiet; .include the file from the subcircuit's own"
            )

        for statement in statements:
            if statement.head not in self._defined_names:
                continue
            if name := _DEFINED_NAME.match(statement.text):
                self._defined_names[statement.head].add(name[1].lower())


def read_spice_file(path: Path, is_library: bool, has_pdk: bool = False) -> SpiceFile:
    """Return a subcircuit file or a model library, or raise CampaignError with the line that is wrong.

    With ``has_pdk``, a subcircuit file's own lines that load a PDK's models are left out.
    """
    if not path.is_file():
        raise CampaignError(f"there is no file {path}; a campaign's paths are relative to its own folder")
    try:
        return _SpiceFileReader(path, is_library, has_pdk).read()
    except NetlistError as error:
        raise CampaignError(f"{error.statement.file or path}, {error}") from None


@dataclass(frozen=True)
class Bundle:
    """This carries libraries and included files to a cluster's machine that cannot see them.

    Their bytes are decoded with ``surrogateescape``, so that all but their paths arrive unchanged.

    Attributes:
        contents: Each file's compressed text, with absolute paths in its references, by its own path.
    """

    contents: dict[str, bytes] = field(repr=False)

    @classmethod
    def of(cls, files: Iterable[SpiceFile]) -> Self:
        """Return a bundle of all the sources of these files."""
        paths = {path for file in files for path in file.sources}
        contents = {}
        for path in paths:
            text = path.read_bytes().decode(errors="surrogateescape")
            text = with_absolute_paths(text, path.parent)
            contents[str(path)] = zlib.compress(text.encode(errors="surrogateescape"))
        return cls(contents)

    def unpack(self, folder: Path) -> dict[str, str]:
        """Write the files into a folder, and return the new path for each original one."""
        new_paths = {path: str(folder / f"file{number}") for number, path in enumerate(self.contents)}
        for path, compressed in self.contents.items():
            text = zlib.decompress(compressed).decode(errors="surrogateescape")
            text = move_references(text, new_paths)
            Path(new_paths[path]).write_bytes(text.encode(errors="surrogateescape"))
        return new_paths
