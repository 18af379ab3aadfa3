"""A results folder: its finished pieces of work, and its files, none of which is ever left half written."""

import fcntl
import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from xbarlab._errors import CampaignError

MANIFEST, REPORT = "manifest.json", "report.html"
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "PySpice")
"""Those whose version can change a result."""
_CACHE, _PREVIOUS = "cache", "previous"
_OUTPUTS = (
    *(MANIFEST, REPORT, "campaign.toml", "best.toml", "validation.png"),
    *(f"{plot}.{kind}" for plot in ("curves", "tails", "costs", "pareto") for kind in ("png", "svg")),
    *(
        f"{table}.csv"
        for table in ("curves", "retries", "summary", "spread", "fit", "datasheet", "validation")
    ),
    *(
        f"{table}.csv"
        for table in ("limits", "budget", "tails", "tolerance", "costs", "pareto", "confirmation")
    ),
    *("models", "samples", "included", "datasheets"),
)
_REDRAWN = {MANIFEST, "fit.csv", "datasheet.csv", "tails.csv", "tolerance.csv", "validation.csv", "costs.csv"}
_REDRAWN |= {"limits.csv"} | {name for name in _OUTPUTS if name.endswith((".png", ".svg"))}
"""These change when a command adds to a folder, and outdate nothing else."""
_PACKAGES = (
    "device_models",
    "netlists",
    "pyspice_flows",
    "error_models",
    "saber_link",
    "logic_pim",
    "xbarlab",
)


def digest(*parts: object) -> str:
    """A name for values whose repr is complete."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def short_name(*parts: object) -> str:
    """For tables. The letter keeps spreadsheets from seeing a number."""
    return "x" + digest(*parts)[:11]


@cache
def code_digest() -> str:
    """Work is reused only by the very code that did it, which a version number cannot promise in a clone."""
    sources = (entry for package in _PACKAGES for entry in files(package).iterdir())
    contents = sorted(
        entry.read_bytes() for entry in sources if entry.name.endswith((".py", ".cir", ".toml"))
    )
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


def _new_archive(folder: Path) -> Path:
    (folder / _PREVIOUS).mkdir(exist_ok=True)
    return next(path for n in itertools.count(1) if not (path := folder / _PREVIOUS / str(n)).exists())


def write_keeping_earlier(folder: Path, outputs: Mapping[str, bytes]) -> list[str]:
    """Files that these would change are first copied to ``previous/<n>/``. Returns a note if any were."""
    if folder.exists() and not folder.is_dir():
        raise CampaignError(f"{folder} is a file; give --out a folder")
    earlier = {name: (folder / name).read_bytes() for name in outputs if (folder / name).is_file()}
    notes = []
    if any(data != outputs[name] for name, data in earlier.items()):
        archive = _new_archive(folder)
        for name, data in earlier.items():
            write_atomically(archive / name, data)
        notes.append(f"the earlier {', '.join(earlier)} are now in {archive}")
    for name, data in outputs.items():
        write_atomically(folder / name, data)
    return notes


class Store:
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
        changed = {
            n for n in present.keys() & outputs.keys() - _REDRAWN if present[n].read_bytes() != outputs[n]
        }
        models = {name for name in present.keys() & outputs.keys() if name.startswith("models/")}
        if models and not models & changed:  # A verdict on these models still holds.
            present = {name: path for name, path in present.items() if not name.startswith("validation.")}
        # All that takes space comes first, so that a full disk leaves the folder as it was.
        shutil.rmtree(stage := self.folder / _CACHE / "stage", ignore_errors=True)
        try:
            for name, data in outputs.items():
                write_atomically(stage / "new" / name, data)
                (self.folder / name).parent.mkdir(exist_ok=True)
            for name, path in present.items() if changed else ():
                write_atomically(stage / "old" / name, path.read_bytes())
            archive = self._archive(stage / "old", present, outputs) if changed else None
            for name in sorted(outputs, key=lambda name: name == MANIFEST):
                (stage / "new" / name).replace(self.folder / name)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        return archive

    def _archive(self, copies: Path, outdated: Mapping[str, Path], outputs: Mapping[str, bytes]) -> Path:
        copies.rename(archive := _new_archive(self.folder))
        for name, path in sorted(outdated.items(), key=lambda item: item[0] != MANIFEST):
            if name == MANIFEST or name not in outputs:  # Without its manifest, a mixed folder does not open.
                path.unlink()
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
        for leftover in (folder / _CACHE).glob(".*.partial"):  # Of a run that was killed.
            leftover.unlink()
        yield Store(folder)
