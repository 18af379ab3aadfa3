"""Reads the files that a campaign names, and gives each the name that it has from a results folder.

A results folder keeps copies of subcircuits and data in ``included/``, and refers to a model library by its
absolute path. Entries are renamed in that way as soon as they are read, so a campaign gives the same points
from its own file as from its results folder.
"""

from functools import partial
from pathlib import Path

from device_models.measured import PRESETS
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.entries import Entries, map_entry, read_entries
from xbarlab._campaign.keys import DATA_FILE_KEYS, FILE_KEYS, PDK_KEYS
from xbarlab._campaign.schema import Value
from xbarlab._readers.cell_model import CELLS_FILE
from xbarlab._readers.pdk import Pdk, read_pdk
from xbarlab._readers.pdk_description import STOCK_DESCRIPTIONS
from xbarlab._readers.spice_files import UserFile, read_spice_file
from xbarlab._readers.text import DataFile, read_data_file

_DIGEST_DIGITS = 8
"""This many digits of a digest tell apart different files of the same name."""


def _read_cell_model(path: Path) -> DataFile:
    """Return a cell model's file. ``path`` may also be the folder that ``import-cells`` wrote."""
    if not path.exists():
        raise CampaignError(f"there is no file {path}, and the presets are {' and '.join(PRESETS)}")
    if path.is_dir():
        path = path / CELLS_FILE
    return read_data_file(path)


def pdk_defaults(pdk: Pdk) -> dict[str, Value]:
    """Return the values that a PDK gives to keys, or raise CampaignError at one that it may not set."""
    entries = read_entries(pdk.description.defaults, f"{pdk.path}: defaults")
    values = {key: value for key, value in entries.items() if key in PDK_KEYS and not isinstance(value, list)}
    if len(values) < len(entries):
        raise CampaignError(f"{pdk.path}: defaults takes one value for each of {', '.join(PDK_KEYS)}")
    return values


def _read_file(key: str, path: Path, has_pdk: bool) -> UserFile:
    if key == "process.pdk":
        return read_pdk(path)
    if key == "cell.model":
        return _read_cell_model(path)
    if key in DATA_FILE_KEYS:
        return read_data_file(path)
    return read_spice_file(path, is_library=key == "process.library", has_pdk=has_pdk)


class NamedFiles:
    """This gathers the files that a campaign and its cases name.

    Attributes:
        by_stored_name: Each file that has been read, by the name that it has from a results folder.
    """

    def __init__(self, has_pdk: bool) -> None:
        """If the campaign has a PDK, that takes the place of any copy of one that a netlist loads."""
        self._has_pdk = has_pdk
        self.by_stored_name: dict[str, UserFile] = {}

    def read_and_rename(self, entries: Entries, folder: Path, origin: str) -> Entries:
        """Read the files that entries name, and return the entries with those files' stored names.

        Args:
            entries: Any entries. Those that name no file are returned as they are.
            folder: The folder that their paths are relative to.
            origin: Where they come from, for messages.
        """
        renamed = dict(entries)
        for key, entry in entries.items():
            if key not in FILE_KEYS:
                continue
            try:
                renamed[key] = map_entry(partial(self._read_named_file, key, folder), entry)
            except CampaignError as error:
                raise CampaignError(f"{origin}: {key}: {error}") from None
        return renamed

    def _read_named_file(self, key: str, folder: Path, name: Value) -> Value:
        """Read one file, and return its stored name. An empty name and a preset's name need no file."""
        if not name:
            return name
        preset_name = str(name).strip().lower()
        if key == "cell.model" and preset_name in PRESETS:
            return preset_name
        if key == "process.pdk" and preset_name in STOCK_DESCRIPTIONS:
            if preset_name not in self.by_stored_name:
                self.by_stored_name[preset_name] = read_pdk(STOCK_DESCRIPTIONS[preset_name])
            return preset_name
        file = _read_file(key, folder / Path(str(name)).expanduser(), self._has_pdk)
        stored_name = self._stored_name(file)
        self.by_stored_name[stored_name] = file
        return stored_name

    def _stored_name(self, file: UserFile) -> str:
        is_copied = bool(file.content)
        name = f"included/{file.path.name}" if is_copied else str(file.path)
        namesake = self.by_stored_name.get(name)
        if namesake and namesake.digest != file.digest:
            return f"included/{file.digest[:_DIGEST_DIGITS]}-{file.path.name}"
        return name
