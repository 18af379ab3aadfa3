"""Reading a user's files: campaigns, subcircuits, model libraries and data."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import chardet

from pyspice_flows._simulator import move_references
from xbarlab._errors import CampaignError

_MAX_BYTES, _MAX_LIBRARY_BYTES = 1 << 20, 1 << 30
MAX_DATA_BYTES = 128 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_REFERENCE = re.compile(
    r"""(?im)^[ \t]*(\.inc\w*|\.lib)[ \t]+(?:"([^"\n]+)"|'([^'\n]+)'|(\S+))([ \t]+\w+)?"""
)


def decode(data: bytes, origin: str) -> str:
    """Return a file's text, with line feeds between its lines."""
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if not encoding:
        raise CampaignError(f"{origin}: this is not a text file; save it as UTF-8")
    text = re.sub(r"\r\n?", "\n", data.decode(encoding, errors="replace"))
    # Text pasted from a page brings no-break spaces, which neither TOML nor ngspice takes for spaces.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise CampaignError(f"{path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise CampaignError(f"{path}: a campaign or a subcircuit file may hold at most 1 MB")
    return decode(data, str(path))


def _target(match: re.Match[str], folder: Path) -> Path | None:
    """The file that a line refers to. A ``.lib`` line with one word opens a section instead."""
    if match[1].lower() == ".lib" and not match[5]:
        return None
    return (folder / Path(os.path.expandvars(match[2] or match[3] or match[4])).expanduser()).resolve()


def _absolute(text: str, folder: Path) -> str:
    def rewritten(match: re.Match[str]) -> str:
        target = _target(match, folder)
        return f'{match[1]} "{target}"{match[5] or ""}' if target else match[0]

    return _REFERENCE.sub(rewritten, text)


@dataclass(frozen=True)
class SpiceFile:
    path: Path
    text: str = field(repr=False)
    """Of a subcircuit file, with absolute paths; a library is left for ngspice to read."""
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


@dataclass(frozen=True)
class DataFile:
    path: Path
    content: bytes = field(repr=False)
    digest: str


UserFile = SpiceFile | DataFile


def read_data_file(path: Path) -> DataFile:
    if not path.is_file():
        raise CampaignError(f"there is no file {path}")
    if path.stat().st_size > MAX_DATA_BYTES:
        raise CampaignError(f"{path}: a file of data may hold at most {MAX_DATA_BYTES >> 20} MB")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CampaignError(f"{path}: {error.strerror}") from None
    if not content:
        raise CampaignError(f"{path} is empty")
    return DataFile(path.resolve(), content, hashlib.sha256(content).hexdigest())


def read_spice_file(path: Path, is_library: bool) -> SpiceFile:
    if not path.is_file():
        raise CampaignError(f"there is no file {path}; a campaign's paths are relative to its own folder")

    own = (
        "" if is_library else re.sub(r"(?im)^[ \t]*\.end[ \t]*$", "", _absolute(read_text(path), path.parent))
    )
    if re.search(r"(?im)^\s*\.control\b", own):
        raise CampaignError(f"{path}: it has a .control section; keep only the subcircuit and what it needs")
    digest, names, models, files = hashlib.sha256(), set[str](), set[str](), [path.resolve()]

    def numbered(folder: Path, match: re.Match[str]) -> str:
        """A reference by its place among the files, so that the digest is the same wherever they lie."""
        target = _target(match, folder)
        if not target or not target.is_file():
            return match[0]
        files.extend({target}.difference(files))
        return f"{match[1]} {files.index(target)}{match[5] or ''}"

    size = 0
    for file in files:  # Grows as references are found. A missing one is for ngspice to complain of.
        if (size := size + file.stat().st_size) > _MAX_LIBRARY_BYTES:
            raise CampaignError(f"{path}: with the files that it includes, it may hold at most 1 GB")
        text = (own if file is files[0] else "") or file.read_bytes().decode(errors="replace")
        if found := re.search(r"(?im)^\s*(\.temp\b|\.opt\w*\s.*\btemp\s*=)", text):
            raise CampaignError(f"{file}: its `{found[1]}` would override process.temperature; remove it")
        names.update(name.lower() for name in re.findall(r"(?im)^\s*\.subckt\s+(\S+)", text))
        models.update(name.lower() for name in re.findall(r"(?im)^\s*\.model\s+([^\s.]+)", text))
        digest.update(_REFERENCE.sub(partial(numbered, file.parent), text).encode())
    return SpiceFile(
        path.resolve(), own, digest.hexdigest(), frozenset(names - models), tuple(files[bool(own) :])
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
