"""Records which files xbarlab wrote into a folder and from what, and gives the one way to change them.

The record is a JSON file in the folder, with an entry for each artifact. An entry lists the artifact's files
and the inputs that they were made from. It is outdated once a command has another value for one of those.
"""

import hashlib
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
"""New files are first written to a temporary folder whose name starts with this."""
_UNKNOWN = "unknown"
"""This is the value of an input or a digest that was not recorded. It matches no real one."""

Inputs = Mapping[str, str]
"""Inputs hold a digest or a value for each input that the registry names."""


def content_digest(data: bytes) -> str:
    """Return 16 hexadecimal digits that name a file's content."""
    return hashlib.sha256(data).hexdigest()[:16]


class Entry(BaseModel):
    """The record of one artifact.

    Attributes:
        inputs: What it was made from.
        files: The digest of each of its files as it was written, by the file's path in the folder.
        warnings: The warnings that apply for as long as it stays.
    """

    inputs: dict[str, str]
    files: dict[str, str]
    warnings: list[str] = []

    @field_validator("files")
    @classmethod
    def _require_inside_the_folder(cls, files: dict[str, str]) -> dict[str, str]:
        for path in map(PurePosixPath, files):
            if path.is_absolute() or ".." in path.parts:
                raise ValueError("a file lies outside the folder")
        return files

    def is_outdated_by(self, inputs: Inputs) -> bool:
        """Return whether it was made from another value of any of these inputs."""
        return any(name in inputs and inputs[name] != value for name, value in self.inputs.items())


_RECORD_FORMAT = TypeAdapter(dict[str, Entry])


@dataclass(frozen=True)
class Delivery:
    """An artifact as a command has just made it, with the content of each file by its path in the folder."""

    files: Mapping[str, bytes]
    inputs: Inputs
    warnings: Sequence[str] = ()

    def entry(self) -> Entry:
        """Return its entry for the record."""
        digests = {file: content_digest(data) for file, data in sorted(self.files.items())}
        return Entry(inputs=dict(self.inputs), files=digests, warnings=list(self.warnings))


@dataclass(frozen=True)
class _FolderUpdate:
    """All that one publication changes in a folder.

    Attributes:
        new_files: The content of each file to write, by its path.
        leaving_files: The paths of the files to remove or overwrite.
        archives_leaving_files: Whether those are first copied to ``previous/<n>``.
        entries_during: The record while the files are being swapped.
        entries_after: The record once they have been.
    """

    new_files: Mapping[str, bytes]
    leaving_files: Sequence[str]
    archives_leaving_files: bool
    entries_during: dict[str, Entry]
    entries_after: dict[str, Entry]


def inputs_of(artifact: Artifact, inputs: Inputs) -> dict[str, str]:
    """Return those of a command's inputs that this artifact depends on."""
    return {name: value for name, value in inputs.items() if name.startswith(artifact.inputs)}


def require_folder(folder: Path) -> None:
    """Refuse an output path at which a file stands. It is fine if nothing does."""
    if folder.exists() and not folder.is_dir():
        raise CampaignError(f"{folder} is a file; give --out a folder")


def new_archive(folder: Path) -> Path:
    """Return the first ``previous/<n>`` of a folder that does not exist yet."""
    archives = folder / "previous"
    archives.mkdir(exist_ok=True)
    number = 1
    while (archives / str(number)).exists():
        number += 1
    return archives / str(number)


def _write_file(path: Path, data: bytes) -> None:
    """Write a file, and make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _write_record(path: Path, entries: Mapping[str, Entry]) -> None:
    """Write entries in the order of their names, which does not depend on the order of the commands."""
    sorted_entries = dict(sorted(entries.items()))
    _write_file(path, _RECORD_FORMAT.dump_json(sorted_entries, indent=1))


def _has_text(path: Path, text: str) -> bool:
    """Return whether a file exists and holds this text."""
    return path.is_file() and text.encode() in path.read_bytes()


def _may_be_ours(folder: Path, file: str, artifact: Artifact) -> bool:
    """Return whether xbarlab may have written an unrecorded file whose name matches an artifact."""
    if artifact is INCLUDED:  # These have their user's names, which the manifest lists.
        return _has_text(folder / MANIFEST, json.dumps(file))
    path = folder / file
    is_result_table = path.suffix == ".csv" and artifact not in (CELL_MODEL, EXPORT)
    if is_result_table:
        return _has_text(path, "point_id")
    return True


def _unrecorded_files(folder: Path, artifact: Artifact) -> list[str]:
    """Return the sorted paths of the files that look like an artifact's, in a folder without a record."""
    files = []
    for pattern in artifact.files:
        for path in folder.glob(pattern):
            file = path.relative_to(folder).as_posix()
            if path.is_file() and _may_be_ours(folder, file, artifact):
                files.append(file)
    return sorted(files)


def _unrecorded_entries(folder: Path) -> dict[str, Entry]:
    """Recognize by their names the files in a folder of xbarlab 0.1, which kept no record.

    Each entry gets one input of unknown value, so that any command that has this input outdates it.
    """
    holds_cell_model = _has_text(folder / "cells.json", '"between_cells"')
    holds_campaign = _has_text(folder / MANIFEST, '"xbarlab":') or (folder / "cache/xbarlab.lock").exists()
    input_by_artifact: dict[Artifact, str] = {}
    if holds_cell_model:
        input_by_artifact |= {CELL_MODEL: CELLS, EXPORT: CELLS}
    if holds_campaign:
        input_by_artifact |= {artifact: DESIGN for artifact in ARTIFACTS if artifact is not CELL_MODEL}

    entries = {}
    for artifact, input_name in input_by_artifact.items():
        files = _unrecorded_files(folder, artifact)
        if files:
            digests = {file: content_digest((folder / file).read_bytes()) for file in files}
            entries[artifact.name] = Entry(inputs={input_name: _UNKNOWN}, files=digests)
    return entries


class Contents:
    """What xbarlab has written into a folder. Any other file there is the user's, and is never touched.

    Attributes:
        folder: The folder, which need not exist yet.
        entries: The record of each artifact in it, by the artifact's name.
    """

    def __init__(self, folder: Path) -> None:
        require_folder(folder)
        self.folder = folder
        try:
            self.entries = _RECORD_FORMAT.validate_json((folder / RECORD).read_bytes())
        except FileNotFoundError:
            self.entries = _unrecorded_entries(folder)
        except ValidationError:
            raise CampaignError(f"{folder / RECORD} is damaged; delete it") from None

    @property
    def files(self) -> set[str]:
        """The paths of the recorded files that are still there."""
        return set(self._existing_files(self.entries.values()))

    @property
    def inputs(self) -> Inputs:
        """The inputs that the folder's results were made from."""
        campaign = self.entries.get(CAMPAIGN.name)
        return campaign.inputs if campaign else {DESIGN: _UNKNOWN}

    def current(self, inputs: Inputs) -> dict[str, Entry]:
        """Return the entries that none of these inputs outdates."""
        return {name: entry for name, entry in self.entries.items() if not entry.is_outdated_by(inputs)}

    def require_free(self, files: Iterable[str]) -> None:
        """Refuse to go on if a file of the user's has one of these paths."""
        our_files = self.files
        for file in files:
            if file not in our_files and (self.folder / file).exists():
                problem = "holds another" if our_files else "is not a results folder but holds"
                raise CampaignError(
                    f"{self.folder} {problem} {file}, which xbarlab did not write and would overwrite; "
                    "move it, or choose another --out"
                )

    def publish(self, deliveries: Mapping[str, Delivery], inputs: Inputs) -> Path | None:
        """Write new artifacts, and remove those that they replace or that the inputs outdate.

        If that would lose an outdated result or a user's edit, all that leaves is first copied to
        ``previous/<n>``.

        Args:
            deliveries: The new artifacts, by name. One without files only removes its predecessor.
            inputs: The inputs of the command that made them.

        Returns:
            The folder ``previous/<n>``, or None if none was needed.
        """
        new_files: dict[str, bytes] = {}
        for delivery in deliveries.values():
            new_files.update(delivery.files)
        self.require_free(new_files)
        update = self._plan_update(deliveries, new_files, inputs)

        self.folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=self.folder))
        try:
            archive = self._apply_update(update, stage)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        self.entries = update.entries_after
        return archive

    def _existing_files(self, entries: Iterable[Entry]) -> dict[str, str]:
        """Return the recorded digest of each file of these entries that is still there, by its path."""
        digests: dict[str, str] = {}
        for entry in entries:
            digests.update(entry.files)
        return {file: digest for file, digest in digests.items() if (self.folder / file).is_file()}

    def _any_edited(self, recorded_digests: Mapping[str, str]) -> bool:
        """Return whether the user has changed any of these files since it was written."""
        for file, recorded_digest in recorded_digests.items():
            path = self.folder / file
            if path.is_file() and content_digest(path.read_bytes()) != recorded_digest:
                return True
        return False

    def _plan_update(
        self, deliveries: Mapping[str, Delivery], new_files: Mapping[str, bytes], inputs: Inputs
    ) -> _FolderUpdate:
        """Decide which entries stay and which leave, without touching the folder."""
        staying_entries = {}
        leaving_entries = []
        loses_a_result = False
        for name, entry in self.entries.items():
            is_current = not entry.is_outdated_by(inputs)
            if is_current and name in deliveries:  # It is only made anew.
                leaving_entries.append(entry)
            elif is_current and entry.files.keys().isdisjoint(new_files):
                staying_entries[name] = entry
            else:  # It is outdated, or another artifact overwrites a part of it.
                leaving_entries.append(entry)
                loses_a_result = True
        leaving_files = self._existing_files(leaving_entries)
        is_worth_archiving = bool(leaving_files) and (loses_a_result or self._any_edited(leaving_files))

        new_entries = {name: delivery.entry() for name, delivery in deliveries.items() if delivery.files}
        # Should the process die part way, this entry still marks the files as ours, and as outdated.
        unfinished_files = leaving_files | dict.fromkeys(new_files, _UNKNOWN)
        unfinished_entry = Entry(inputs={DESIGN: _UNKNOWN}, files=unfinished_files)
        return _FolderUpdate(
            new_files=new_files,
            leaving_files=list(leaving_files),
            archives_leaving_files=is_worth_archiving,
            entries_during=staying_entries | {"unfinished": unfinished_entry},
            entries_after=staying_entries | new_entries,
        )

    def _apply_update(self, update: _FolderUpdate, stage: Path) -> Path | None:
        """Change the folder through the temporary folder ``stage``, and return any archive that it makes."""
        # All that takes space comes first, so that a full disk leaves the folder as it was.
        _write_record(stage / "during", update.entries_during)
        _write_record(stage / "after", update.entries_after)
        for file, data in update.new_files.items():
            _write_file(stage / "new" / file, data)
        archive = None
        if update.archives_leaving_files:
            for file in update.leaving_files:
                _write_file(stage / "old" / file, (self.folder / file).read_bytes())
            archive = (stage / "old").rename(new_archive(self.folder))

        (stage / "during").replace(self.folder / RECORD)
        self._swap_files(update, staged_files=stage / "new")
        (stage / "after").replace(self.folder / RECORD)
        return archive

    def _swap_files(self, update: _FolderUpdate, staged_files: Path) -> None:
        """Remove the files that leave, and move the new ones into place.

        The manifest goes first and comes back last, so that a folder that is half swapped does not open.
        """
        if MANIFEST in update.new_files:
            (self.folder / MANIFEST).unlink(missing_ok=True)
        for file in update.leaving_files:
            if file not in update.new_files:
                self._remove_file(file)
        manifest_last = sorted(update.new_files, key=lambda file: file == MANIFEST)
        for file in manifest_last:
            destination = self.folder / file
            destination.parent.mkdir(parents=True, exist_ok=True)
            (staged_files / file).replace(destination)

    def _remove_file(self, file: str) -> None:
        """Remove a file, and each sub-folder that this leaves empty."""
        (self.folder / file).unlink(missing_ok=True)
        *sub_folders, _results_folder = PurePosixPath(file).parents
        for sub_folder in sub_folders:
            path = self.folder / sub_folder
            if not any(path.iterdir()):
                path.rmdir()
