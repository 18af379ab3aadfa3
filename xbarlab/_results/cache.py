"""Keeps the finished pieces of work in a results folder, and locks the folder for one command at a time."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import code_digest, digest
from xbarlab._results.contents import RECORD, STAGE_PREFIX, Contents

_CACHE_FOLDER = "cache"
_CHECKSUM_BYTES = 32
"""A piece's file starts with a SHA-256 checksum of this length, and its data follows."""
_PARTIAL_PIECES = "." + "[0-9a-f]" * 32 + ".*.partial"
"""This matches the temporary names that ``write_atomically`` gives to pieces, and no file of the user's."""
_LONGEST_FOLDER_NAME = 60


def default_folder(name: str) -> Path:
    """Return the results folder of a campaign of this name, for a command that is given no ``--out``."""
    safe_name = re.sub(r"[^\w.+-]+", "-", name).strip("-.")
    return Path("runs", safe_name[:_LONGEST_FOLDER_NAME] or "campaign")


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file under a temporary name and then rename it, so that nobody sees it half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial_path.write_bytes(data)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _checksum(key: object, data: bytes) -> bytes:
    """Return a piece's checksum. It covers the key too, so that one piece cannot pass for another."""
    return hashlib.sha256(repr(key).encode() + data).digest()


class Cache:
    """The finished pieces of work, each in a file that is named by its key and by the code that made it.

    Attributes:
        folder: The results folder.
        damaged: The keys of the pieces that ``get`` has found damaged.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: set[object] = set()

    def get(self, key: object) -> bytes | None:
        """Return a finished piece of work, or None if it is missing or damaged."""
        try:
            content = self._path_of(key).read_bytes()
        except FileNotFoundError:
            return None
        stored_checksum = content[:_CHECKSUM_BYTES]
        data = content[_CHECKSUM_BYTES:]
        if stored_checksum != _checksum(key, data):
            self.damaged.add(key)
            return None
        return data

    def put(self, key: object, data: bytes) -> None:
        """Store a finished piece of work."""
        write_atomically(self._path_of(key), _checksum(key, data) + data)

    def _path_of(self, key: object) -> Path:
        return self.folder / _CACHE_FOLDER / digest(code_digest(), key)


def _remove_leftovers(folder: Path) -> None:
    """Remove the temporary files that a command may have left in a results folder when it was killed."""
    for partial_piece in (folder / _CACHE_FOLDER).glob(_PARTIAL_PIECES):
        partial_piece.unlink()
    for stage in folder.glob(f"{STAGE_PREFIX}*"):
        shutil.rmtree(stage)


@contextmanager
def open_cache(folder: Path) -> Iterator[Cache]:
    """Claim a results folder for one command, and yield its cache. A folder that is in use is refused."""
    contents = Contents(folder)
    if not (folder / RECORD).exists():
        # This writes a record. From here on, a file that the record lacks is the user's.
        contents.publish({}, {})
    cache_folder = folder / _CACHE_FOLDER
    cache_folder.mkdir(exist_ok=True)
    try:
        lock = FileLock(cache_folder / "xbarlab.lock").acquire(blocking=False)
    except Timeout:
        raise CampaignError(f"another run is using {folder}; wait for it, or choose another --out") from None
    with lock:
        _remove_leftovers(folder)
        yield Cache(folder)
