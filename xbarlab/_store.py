"""A results folder: its finished pieces of work, and its files, none of which is ever left half written."""

import fcntl
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from xbarlab._errors import CampaignError

MANIFEST = "manifest.json"
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "PySpice")
"""Those whose version can change a result."""
_CACHE, _PREVIOUS = "cache", "previous"
_OUTPUTS = (
    *(MANIFEST, "campaign.toml", "curves.png", "curves.svg", "validation.png"),
    *(
        f"{table}.csv"
        for table in ("curves", "retries", "summary", "fit", "datasheet", "validation", "budget")
    ),
    *("models", "samples", "included", "datasheets"),
)
_PACKAGES = ("device_models", "netlists", "pyspice_flows", "error_models", "saber_link", "xbarlab")


def digest(*parts: object) -> str:
    """A short name for values whose repr is complete. The letter keeps spreadsheets from seeing a number."""
    return "x" + hashlib.sha256(repr(parts).encode()).hexdigest()[:11]


@cache
def _code_digest() -> str:
    """Work is reused only by the very code that did it, which a version number cannot promise in a clone."""
    sources = (entry for package in _PACKAGES for entry in files(package).iterdir())
    contents = sorted(entry.read_bytes() for entry in sources if entry.name.endswith((".py", ".cir")))
    return digest(contents, [version(name) for name in LIBRARIES])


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


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _piece(self, key: object) -> Path:
        return self.folder / _CACHE / digest(_code_digest(), key)

    def get(self, key: object) -> bytes | None:
        """A finished piece of work, unless it is missing or damaged."""
        try:
            content = self._piece(key).read_bytes()
        except FileNotFoundError:
            return None
        checksum, data = content[:32], content[32:]
        return data if hashlib.sha256(data).digest() == checksum else None

    def put(self, key: object, data: bytes) -> None:
        write_atomically(self._piece(key), hashlib.sha256(data).digest() + data)

    def publish(self, outputs: Mapping[str, bytes]) -> Path | None:
        """Write a command's files, the manifest last.

        If they outdate what is there, all of that moves to ``previous/<n>/`` first, which is returned.
        """
        present = {
            path.relative_to(self.folder).as_posix(): path
            for name in _OUTPUTS
            for path in [self.folder / name, *(self.folder / name).glob("*")]
            if path.is_file()
        }
        # These only grow as blocks are added, or are replaced by a new verdict.
        watched = present.keys() - {MANIFEST, "fit.csv", "datasheet.csv", "validation.csv", "validation.png"}
        archive = None
        changed = {name for name in watched & outputs.keys() if present[name].read_bytes() != outputs[name]}
        kept = {name for name in watched & outputs.keys() if name.startswith("models/")}
        if kept and not kept & changed:  # A verdict on these models still holds.
            present = {name: path for name, path in present.items() if not name.startswith("validation.")}
        if changed:
            archive = next(
                p for n in itertools.count(1) if not (p := self.folder / _PREVIOUS / str(n)).exists()
            )
            for name, path in sorted(present.items(), key=lambda item: item[0] != MANIFEST):
                (archive / name).parent.mkdir(parents=True, exist_ok=True)
                path.rename(archive / name)
        for name in sorted(outputs, key=lambda name: name == MANIFEST):
            write_atomically(self.folder / name, outputs[name])
        return archive


def _is_ours(folder: Path) -> bool:
    try:
        return (folder / _CACHE / "xbarlab.lock").exists() or "xbarlab" in json.loads(
            (folder / MANIFEST).read_bytes()
        )["versions"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    """Claim a folder for one run."""
    if folder.exists() and not folder.is_dir():
        raise CampaignError(f"{folder} is a file; give --out a folder")
    if not _is_ours(folder) and (taken := [name for name in _OUTPUTS if (folder / name).exists()]):
        raise CampaignError(
            f"{folder} is not a results folder but holds {taken[0]}, which a run writes; choose another --out"
        )
    (folder / _CACHE).mkdir(parents=True, exist_ok=True)
    with (folder / _CACHE / "xbarlab.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CampaignError(
                f"another run is using {folder}; wait for it, or choose another --out"
            ) from None
        yield Store(folder)
