"""Reads a user's file within a size limit, as text in any usual encoding or as bytes."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

import chardet

from xbarlab._base.errors import CampaignError

MEGABYTE = 1 << 20
MAX_TEXT_BYTES = MEGABYTE
"""This limits campaigns and subcircuit files."""
MAX_DATA_BYTES = 128 * MEGABYTE
"""This limits measurements, cell models and imported samples."""
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def media_type(data: bytes) -> str:
    """Return what a file's first bytes show it to be, such as ``text/plain`` or ``application/gzip``."""
    return str(chardet.detect(data, include_encodings=_ENCODINGS)["mime_type"])


def decode(data: bytes, origin: str) -> str:
    """Return a file's text, with line feeds between its lines. ``origin`` names the file in messages."""
    # The whole file is examined, since its only character beyond ASCII may come last.
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if not encoding:
        raise CampaignError(f"{origin}: this is not a text file; save it as UTF-8")
    text = data.decode(encoding, errors="replace")
    text = re.sub(r"\r\n?", "\n", text)
    # Text pasted from a page brings no-break spaces, which neither TOML nor ngspice takes for spaces.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: Path) -> str:
    """Return the text of a campaign or a subcircuit file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise CampaignError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise CampaignError(f"{path}: a campaign or a subcircuit file may hold at most 1 MB")
    return decode(data, str(path))


@dataclass(frozen=True)
class DataFile:
    """This is a file of measurements, a cell model or imported samples, read but not yet parsed.

    Attributes:
        path: Its absolute path.
        content: Its bytes, which a results folder keeps a copy of.
        digest: The SHA-256 of those bytes.
    """

    path: Path
    content: bytes = field(repr=False)
    digest: str


def read_data_file(path: Path) -> DataFile:
    """Return a file of data, or raise CampaignError if it is missing, empty or too large."""
    if not path.is_file():
        raise CampaignError(f"there is no file {path}")
    if path.stat().st_size > MAX_DATA_BYTES:
        raise CampaignError(f"{path}: a file of data may hold at most {MAX_DATA_BYTES // MEGABYTE} MB")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CampaignError(f"{path}: {error.strerror}") from None
    if not content:
        raise CampaignError(f"{path} is empty")
    return DataFile(path.resolve(), content, hashlib.sha256(content).hexdigest())
