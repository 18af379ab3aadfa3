"""Unpacks a compressed table, and refuses by name the formats that xbarlab does not read.

Throughout, ``origin`` is the name that the user gave for the file, which messages start with.
"""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import pyarrow

from xbarlab._base.errors import CampaignError
from xbarlab._base.listing import list_first
from xbarlab._readers.text import MAX_DATA_BYTES, MEGABYTE, media_type

_DECOMPRESSORS: dict[str, Callable[[io.BytesIO], Any]] = {
    "application/gzip": gzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
    "application/zstd": lambda packed: pyarrow.CompressedInputStream(packed, "zstd"),
}
_DAMAGED_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    zlib.error,
    zipfile.BadZipFile,
)
_UNREAD_FORMATS = {
    ".mat": "MATLAB",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".npy": "NumPy",
    ".npz": "NumPy",
    ".pkl": "Python pickle",
    ".opj": "Origin project",
    ".opju": "Origin project",
    ".tdms": "LabVIEW TDMS",
    ".parquet": "Parquet",
    ".json": "JSON",
    ".xml": "XML",
}

_ZIP_SIGNATURE = b"PK\3\4"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
"""A zip archive that holds one of these is an Excel or an OpenDocument workbook."""
_WORKBOOK_SIZE_FACTOR = 4
"""A workbook's XML is wordier than CSV, so it may unpack to this many times the limit on data."""

_MAX_NAMES_LISTED = 8
_MAX_NAME_LENGTH = 60


def is_workbook(data: bytes) -> bool:
    """Return whether the bytes that ``unpack`` gave are those of an Excel or an OpenDocument file."""
    return data.startswith((_ZIP_SIGNATURE, _OLD_EXCEL_SIGNATURE))


def sheet_choice_error(names: list[str], origin: str) -> CampaignError:
    """Return the error that asks the user to choose among a workbook's sheets or an archive's files."""
    listed = list_first([name[:_MAX_NAME_LENGTH] for name in names], _MAX_NAMES_LISTED)
    return CampaignError(f"{origin}: choose a sheet that holds a table with --sheet: {listed}")


def _require_text_or_workbook(data: bytes, file_name: str, origin: str) -> None:
    """Raise CampaignError, with the format's name, if the unpacked file is anything else."""
    suffix = PurePath(file_name).suffix.lower()
    detected_type = media_type(data)
    if detected_type == "text/plain" and suffix not in (".json", ".xml"):
        return
    if suffix in _UNREAD_FORMATS:
        format_name = _UNREAD_FORMATS[suffix]
    elif is_workbook(data) or data.startswith(b"PK"):
        return
    elif detected_type == "application/octet-stream":
        format_name = f"binary {suffix}".strip()
    else:
        format_name = detected_type
    raise CampaignError(
        f"{origin}: xbarlab does not read {format_name} files; save the table as CSV or as a workbook"
    )


def _read_within_limit(stream: Any, origin: str) -> bytes:
    """Return a decompressor's bytes, without ever holding much more than the limit."""
    data = bytes(stream.read(MAX_DATA_BYTES + 1))
    if len(data) > MAX_DATA_BYTES:
        raise CampaignError(f"{origin}: a file of data may unpack to at most {MAX_DATA_BYTES // MEGABYTE} MB")
    return data


def _check_workbook_size(workbook: zipfile.ZipFile, origin: str) -> None:
    limit = _WORKBOOK_SIZE_FACTOR * MAX_DATA_BYTES
    if sum(member.file_size for member in workbook.infolist()) > limit:
        raise CampaignError(f"{origin}: a workbook may unpack to at most {limit // MEGABYTE} MB")


def _is_visible_file(member_name: str) -> bool:
    """Return False for a folder, and for the hidden files that macOS adds to an archive."""
    return member_name[-1] != "/" and PurePath(member_name).name[0] != "."


def _choose_member(archive: zipfile.ZipFile, wanted: str | None, origin: str) -> str:
    """Return the name of an archive's only file, or else of the one that the user asked for."""
    names = [name for name in archive.namelist() if _is_visible_file(name)]
    if len(names) == 1:
        return names[0]
    matching = [name for name in names if wanted in (name, PurePath(name).name)]
    if len(matching) != 1:
        raise sheet_choice_error(names, origin)
    return matching[0]


def _decompress(data: bytes, origin: str, member: str | None) -> tuple[bytes, str]:
    """Return the bytes and the name of the file inside. A workbook or a plain file is returned as it is."""
    if open_stream := _DECOMPRESSORS.get(media_type(data)):
        stream = open_stream(io.BytesIO(data))
        return _read_within_limit(stream, origin), PurePath(origin).stem
    # NumPy's .npz is a zip archive too, but it is to be refused under its own name.
    if not data.startswith(_ZIP_SIGNATURE) or origin.lower().endswith(".npz"):
        return data, origin
    archive = zipfile.ZipFile(io.BytesIO(data))
    if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
        _check_workbook_size(archive, origin)
        return data, origin
    name = _choose_member(archive, member, origin)
    return _read_within_limit(archive.open(name), origin), name


def unpack(data: bytes, origin: str, member: str | None) -> bytes:
    """Return the text or the workbook that a file holds. ``member`` chooses among the files of a zip."""
    try:
        unpacked, file_name = _decompress(data, origin, member)
    except CampaignError:  # It is a ValueError, which would be reworded below.
        raise
    except _DAMAGED_ARCHIVE_ERRORS as error:
        raise CampaignError(f"{origin}: this is not a workbook or an archive that opens: {error}") from None
    _require_text_or_workbook(unpacked, file_name, origin)
    return unpacked
