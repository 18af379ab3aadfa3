"""Writes an export or a report to a place that the user chose, where xbarlab keeps no record."""

import re
from collections.abc import Mapping
from pathlib import Path

from xbarlab._base.errors import CampaignError
from xbarlab._results.cache import write_atomically
from xbarlab._results.contents import new_archive

_SIGNATURE = re.compile(rb'exported by xbarlab|"fitted_models"|<title>[^<]*xbarlab')


def _is_ours(name: str, earlier: bytes, new: bytes) -> bool:
    if name.endswith(".csv"):
        return earlier.splitlines()[:1] == new.splitlines()[:1]
    return bool(_SIGNATURE.search(earlier))


def write_keeping_earlier(folder: Path, outputs: Mapping[str, bytes]) -> Path | None:
    """Write files, unless one of the user's is in the way.

    Earlier ones of ours that would change are first copied to ``previous/<n>``, which is returned.
    """
    if folder.exists() and not folder.is_dir():
        raise CampaignError(f"{folder} is a file; give --out a folder")
    earlier = {name: (folder / name).read_bytes() for name in outputs if (folder / name).is_file()}
    for name, data in earlier.items():
        if not _is_ours(name, data, outputs[name]):
            raise CampaignError(
                f"xbarlab did not write {folder / name} and would overwrite it; "
                "move it, or choose another --out"
            )
    archive = None
    if any(data != outputs[name] for name, data in earlier.items()):
        archive = new_archive(folder)
        for name, data in earlier.items():
            write_atomically(archive / name, data)
    for name, data in outputs.items():
        write_atomically(folder / name, data)
    return archive
