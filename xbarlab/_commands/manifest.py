"""Makes manifest.json, which says what made a folder's results and what each ``auto`` became."""

from importlib.metadata import version
from platform import python_version
from typing import Any

from xbarlab._base.hashing import LIBRARIES
from xbarlab._base.version import __version__
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._results.result import FORMAT_VERSION


def _point_entry(point: Point) -> dict[str, Any]:
    architecture = point.architecture
    chosen_values = architecture.automatic_values()
    return {
        "point_id": point.id,
        "case": point.case,
        "architecture": point.settings.architecture,
        "swept": point.swept,
        "auto": {key: values for key, values in chosen_values.items() if point.settings[key] == "auto"},
        "ideal_parts": architecture.ideal_parts,
        "imported_parts": architecture.imported_parts,
    }


def make_manifest(sweep: Sweep, ngspice: int | None) -> dict[str, Any]:
    """Return a sweep's manifest, with no warnings yet. ``ngspice`` is the version that ran, if any did."""
    versions = {"xbarlab": __version__, "ngspice": ngspice, "python": python_version()}
    return {
        "format_version": FORMAT_VERSION,
        "campaign": sweep.campaign.name,
        "versions": versions | {name: version(name) for name in LIBRARIES},
        "included_files": {name: file.digest for name, file in sweep.campaign.files.items()},
        "keys": sweep.keys,
        "warnings": [],
        "skipped": sweep.skipped,
        "points": [_point_entry(point) for point in sweep.points],
    }
