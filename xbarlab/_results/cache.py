"""The finished pieces of work in a results folder's cache, and the names that they are kept under."""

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

_CACHE = "cache"


def default_folder(name: str) -> Path:
    return Path("runs", re.sub(r"[^\w.+-]+", "-", name).strip("-.")[:60] or "campaign")


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: set[object] = set()

    def _piece(self, key: object) -> Path:
        return self.folder / _CACHE / digest(code_digest(), key)

    def get(self, key: object) -> bytes | None:
        """A finished piece of work, unless it is missing or damaged."""
        try:
            content = self._piece(key).read_bytes()
        except FileNotFoundError:
            return None
        checksum, data = content[:32], content[32:]
        if hashlib.sha256(repr(key).encode() + data).digest() == checksum:
            return data
        self.damaged.add(key)
        return None

    def put(self, key: object, data: bytes) -> None:
        write_atomically(self._piece(key), hashlib.sha256(repr(key).encode() + data).digest() + data)


@contextmanager
def open_cache(folder: Path) -> Iterator[Cache]:
    """Claim a folder for one command."""
    contents = Contents(folder)
    if not (folder / RECORD).exists():
        contents.publish({}, {})  # From here on, a file that the record lacks is the user's.
    (folder / _CACHE).mkdir(exist_ok=True)
    try:
        lock = FileLock(folder / _CACHE / "xbarlab.lock").acquire(blocking=False)
    except Timeout:
        raise CampaignError(f"another run is using {folder}; wait for it, or choose another --out") from None
    with lock:
        # A command that was killed may have left these.
        for piece in (folder / _CACHE).glob("." + "[0-9a-f]" * 32 + ".*.partial"):
            piece.unlink()
        for stage in folder.glob(f"{STAGE_PREFIX}*"):
            shutil.rmtree(stage)
        yield Cache(folder)
