"""Writes an export or a report to a place that the user chose, where xbarlab keeps no record."""

import re
from collections.abc import Mapping
from pathlib import Path

from error_models.exports.portable import Portable
from error_models.exports.targets import TARGETS
from xbarlab._base.errors import CampaignError
from xbarlab._results.cache import write_atomically
from xbarlab._results.contents import new_archive, require_folder
from xbarlab._results.csv_files import to_csv

_SIGNATURE = re.compile(rb'exported by xbarlab|"fitted_models"|<title>[^<]*xbarlab')
"""Every export and report, except a CSV file, holds one of these."""


def export_files(model: Portable, target: str) -> dict[str, bytes]:
    """Return the files that hold a model for one of the ``TARGETS``, by their names."""
    contents = TARGETS[target](model)
    return {name: it.encode() if isinstance(it, str) else to_csv(it) for name, it in contents.items()}


def _is_ours(name: str, earlier_data: bytes, new_data: bytes) -> bool:
    """Return whether xbarlab wrote the file that is in the way. A CSV file is known by its header line."""
    if name.endswith(".csv"):
        return earlier_data.splitlines()[:1] == new_data.splitlines()[:1]
    return bool(_SIGNATURE.search(earlier_data))


def _write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        write_atomically(folder / name, data)


def write_keeping_earlier(folder: Path, outputs: Mapping[str, bytes]) -> Path | None:
    """Write files into a folder, given their contents by name, unless a file of the user's is in the way.

    If an earlier file of ours would change, all that are overwritten are first copied to ``previous/<n>``.

    Returns:
        The folder ``previous/<n>``, or None if none was needed.
    """
    require_folder(folder)
    earlier_files = {name: (folder / name).read_bytes() for name in outputs if (folder / name).is_file()}
    for name, earlier_data in earlier_files.items():
        if not _is_ours(name, earlier_data, outputs[name]):
            raise CampaignError(
                f"xbarlab did not write {folder / name} and would overwrite it; "
                "move it, or choose another --out"
            )

    archive = None
    if any(earlier_data != outputs[name] for name, earlier_data in earlier_files.items()):
        archive = new_archive(folder)
        _write_all(archive, earlier_files)
    _write_all(folder, outputs)
    return archive
