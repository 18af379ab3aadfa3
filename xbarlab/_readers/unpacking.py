"""Unpacks a compressed table, and names the formats that xbarlab does not read."""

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
from xbarlab._readers.text import MAX_DATA_BYTES, media_type

_DECOMPRESSORS: dict[str, Callable[[io.BytesIO], Any]] = {
    "application/gzip": gzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
    "application/zstd": lambda packed: pyarrow.CompressedInputStream(packed, "zstd"),
}
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_LAB_FORMATS = {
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
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_MOST_LISTED = 8


def is_workbook(data: bytes) -> bool:
    """Whether these are the unpacked bytes of an Excel or an OpenDocument file."""
    return data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))


def choose_one(names: list[str], origin: str) -> CampaignError:
    """Return the error for a workbook or an archive that holds several tables."""
    listed = ", ".join(name[:60] for name in names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
    return CampaignError(f"{origin}: choose a sheet that holds a table with --sheet: {listed}")


def _require_table(data: bytes, name: str, origin: str) -> None:
    suffix = PurePath(name).suffix.lower()
    kind = media_type(data)
    if kind == "text/plain" and suffix not in (".json", ".xml"):
        return
    if suffix in _LAB_FORMATS:
        kind = _LAB_FORMATS[suffix]
    elif is_workbook(data) or data.startswith(b"PK"):
        return
    elif kind == "application/octet-stream":
        kind = f"binary {suffix}".strip()
    raise CampaignError(
        f"{origin}: xbarlab does not read {kind} files; save the table as CSV or as a workbook"
    )


def _read_within_limit(stream: Any, origin: str) -> bytes:
    data = bytes(stream.read(MAX_DATA_BYTES + 1))
    if len(data) > MAX_DATA_BYTES:
        raise CampaignError(f"{origin}: a file of data may unpack to at most {MAX_DATA_BYTES >> 20} MB")
    return data


def _from_zip(data: bytes, origin: str, member: str | None) -> tuple[bytes, str]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        if sum(part.file_size for part in archive.infolist()) > 4 * MAX_DATA_BYTES:
            raise CampaignError(f"{origin}: a workbook may unpack to at most {4 * MAX_DATA_BYTES >> 20} MB")
        return data, origin
    # macOS adds hidden files of its own to an archive.
    names = [name for name in archive.namelist() if name[-1] != "/" and PurePath(name).name[0] != "."]
    chosen = names if len(names) == 1 else [name for name in names if member in (name, PurePath(name).name)]
    if len(chosen) != 1:
        raise choose_one(names, origin)
    return _read_within_limit(archive.open(chosen[0]), origin), chosen[0]


def unpack(data: bytes, origin: str, member: str | None) -> bytes:
    """Return the text or the workbook that a file holds. ``member`` chooses among the files of a zip."""
    name = origin
    try:
        if decompress := _DECOMPRESSORS.get(media_type(data)):
            data = _read_within_limit(decompress(io.BytesIO(data)), origin)
            name = PurePath(origin).stem
        elif data.startswith(b"PK\3\4") and not origin.lower().endswith(".npz"):
            data, name = _from_zip(data, origin, member)
    except CampaignError:
        raise
    except _DAMAGE as error:
        raise CampaignError(f"{origin}: this is not a workbook or an archive that opens: {error}") from None
    _require_table(data, name, origin)
    return data
