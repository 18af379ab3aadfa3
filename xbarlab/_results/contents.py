"""The record of which files xbarlab wrote into a folder and from what, and the one way to change them."""

import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, TypeAdapter, ValidationError, field_validator

from xbarlab._base.errors import CampaignError
from xbarlab._results.registry import (
    ARTIFACTS,
    CAMPAIGN,
    CELL_MODEL,
    CELLS,
    DESIGN,
    EXPORT,
    INCLUDED,
    MANIFEST,
    Artifact,
)

RECORD = "xbarlab-files.json"
STAGE_PREFIX = ".xbarlab-stage-"
_UNKNOWN = "unknown"
"""The value of an input that was not recorded. It matches no real one."""

Inputs = Mapping[str, str]
"""A digest or a value for each input that the registry names."""


def content_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Entry(BaseModel):
    """The record of one product."""

    inputs: dict[str, str]
    files: dict[str, str]
    """The digest of each as it was written, by its path in the folder."""
    warnings: list[str] = []

    @field_validator("files")
    @classmethod
    def _inside_the_folder(cls, files: dict[str, str]) -> dict[str, str]:
        if any(path.is_absolute() or ".." in path.parts for path in map(PurePosixPath, files)):
            raise ValueError("a file lies outside the folder")
        return files


_ENTRIES = TypeAdapter(dict[str, Entry])


@dataclass(frozen=True)
class Delivery:
    """A product as a command has just made it."""

    files: Mapping[str, bytes]
    inputs: Inputs
    warnings: Sequence[str] = ()

    def entry(self) -> Entry:
        digests = {name: content_digest(data) for name, data in sorted(self.files.items())}
        return Entry(inputs=dict(self.inputs), files=digests, warnings=list(self.warnings))


def inputs_of(product: Artifact, inputs: Inputs) -> dict[str, str]:
    """Return those of a command's inputs that this product depends on."""
    return {name: value for name, value in inputs.items() if name.startswith(product.inputs)}


def new_archive(folder: Path) -> Path:
    """Return the first ``previous/<n>`` of a folder that does not exist yet."""
    (folder / "previous").mkdir(exist_ok=True)
    paths = (folder / "previous" / str(number) for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and text.encode() in path.read_bytes()


def _may_be_ours(path: Path, product: Artifact) -> bool:
    is_a_result_table = path.suffix == ".csv" and product not in (CELL_MODEL, EXPORT, INCLUDED)
    return not is_a_result_table or _has_text(path, "point_id")


def _unrecorded_entries(folder: Path) -> dict[str, Entry]:
    """Recognize by their names the files in a folder of xbarlab 0.1, which kept no record."""
    products: dict[Artifact, str] = {}
    if _has_text(folder / "cells.json", '"between_cells"'):
        products |= {CELL_MODEL: CELLS, EXPORT: CELLS}
    if _has_text(folder / MANIFEST, '"xbarlab":') or (folder / "cache" / "xbarlab.lock").exists():
        products |= {product: DESIGN for product in ARTIFACTS if product is not CELL_MODEL}
    entries = {}
    for product, unknown_input in products.items():
        paths = (path for pattern in product.files for path in folder.glob(pattern) if path.is_file())
        names = [path.relative_to(folder).as_posix() for path in paths]
        if product is INCLUDED:  # These have their user's names, which the manifest lists.
            names = [name for name in names if _has_text(folder / MANIFEST, json.dumps(name))]
        names = [name for name in names if _may_be_ours(folder / name, product)]
        if names:
            files = {name: content_digest((folder / name).read_bytes()) for name in sorted(names)}
            entries[product.name] = Entry(inputs={unknown_input: _UNKNOWN}, files=files)
    return entries


class Contents:
    """What xbarlab has written into a folder. Any other file there is the user's, and is never touched."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise CampaignError(f"{folder} is a file; give --out a folder")
        self.folder = folder
        try:
            self.entries = _ENTRIES.validate_json((folder / RECORD).read_bytes())
        except FileNotFoundError:
            self.entries = _unrecorded_entries(folder)
        except ValidationError:
            raise CampaignError(f"{folder / RECORD} is damaged; delete it") from None

    @property
    def files(self) -> set[str]:
        """The paths of those that are still there."""
        names = (name for entry in self.entries.values() for name in entry.files)
        return {name for name in names if (self.folder / name).is_file()}

    @property
    def inputs(self) -> Inputs:
        """Those that the folder's results were made from."""
        campaign = self.entries.get(CAMPAIGN.name)
        return campaign.inputs if campaign else {DESIGN: _UNKNOWN}

    def current(self, inputs: Inputs) -> dict[str, Entry]:
        """Return the entries that none of these inputs outdates."""
        return {
            name: entry
            for name, entry in self.entries.items()
            if all(inputs.get(key, value) == value for key, value in entry.inputs.items())
        }

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to go on if a file of the user's has one of these names."""
        ours = self.files
        for name in names:
            if name not in ours and (self.folder / name).exists():
                problem = "holds another" if ours else "is not a results folder but holds"
                raise CampaignError(
                    f"{self.folder} {problem} {name}, which xbarlab did not write and would overwrite; "
                    "move it, or choose another --out"
                )

    def _is_edited(self, name: str, digest: str) -> bool:
        path = self.folder / name
        return path.is_file() and content_digest(path.read_bytes()) != digest

    def publish(self, deliveries: Mapping[str, Delivery], inputs: Inputs) -> Path | None:
        """Write new products, and remove those that they replace or that the inputs outdate.

        If that would lose an outdated result or a user's edit, all that leaves is first copied to
        ``previous/<n>``, which is returned.
        """
        outputs = {name: data for delivery in deliveries.values() for name, data in delivery.files.items()}
        self.require_free(outputs)
        current = self.current(inputs)
        staying = {
            name: entry
            for name, entry in current.items()
            if name not in deliveries and not outputs.keys() & entry.files.keys()
        }
        leaving = {
            file: digest
            for name, entry in self.entries.items()
            for file, digest in entry.files.items()
            if name not in staying and (self.folder / file).is_file()
        }
        replaced = current.keys() & deliveries.keys()
        outdated = self.entries.keys() - staying.keys() - replaced
        worth_keeping = leaving and (outdated or any(self._is_edited(*item) for item in leaving.items()))
        new = {name: delivery.entry() for name, delivery in deliveries.items() if delivery.files}
        # Should the process die part way, this entry still marks the files as ours, and as outdated.
        unfinished = Entry(inputs={DESIGN: _UNKNOWN}, files=leaving | dict.fromkeys(outputs, _UNKNOWN))
        records = {"during": staying | {"unfinished": unfinished}, "after": staying | new}

        self.folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=self.folder))
        try:
            # All that takes space comes first, so that a full disk leaves the folder as it was.
            for name, entries in records.items():
                _write(stage / name, _ENTRIES.dump_json(dict(sorted(entries.items())), indent=1))
            for name, data in outputs.items():
                _write(stage / "new" / name, data)
            for name in leaving if worth_keeping else ():
                _write(stage / "old" / name, (self.folder / name).read_bytes())
            archive = (stage / "old").rename(new_archive(self.folder)) if worth_keeping else None
            (stage / "during").replace(self.folder / RECORD)
            self._swap(stage / "new", outputs, leaving)
            (stage / "after").replace(self.folder / RECORD)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        self.entries = records["after"]
        return archive

    def _swap(self, staged: Path, outputs: Mapping[str, bytes], leaving: Iterable[str]) -> None:
        """The manifest goes first and comes last, since a folder without one does not open."""
        if MANIFEST in outputs:
            (self.folder / MANIFEST).unlink(missing_ok=True)
        for name in set(leaving) - outputs.keys():
            (self.folder / name).unlink(missing_ok=True)
            for parent in PurePosixPath(name).parents[:-1]:
                if not any((self.folder / parent).iterdir()):
                    (self.folder / parent).rmdir()
        for name in sorted(outputs, key=lambda name: name == MANIFEST):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.folder / name)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
