"""manifest.json: what made a folder's results, and what each ``auto`` became."""

from importlib.metadata import version
from platform import python_version
from typing import Any

from logic_pim.ntt import usual_modulus
from xbarlab._analyses.caveats import imported_parts
from xbarlab._base.hashing import LIBRARIES
from xbarlab._base.version import __version__
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.logic_pim import LogicPim
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._results.result import FORMAT_VERSION


def _automatic(point: Point) -> dict[str, list[Any]]:
    """For a crossbar, a value per bank."""
    if not isinstance(point.architecture, Crossbar):
        automatic = isinstance(point.architecture, LogicPim) and point.settings.ntt.modulus == "auto"
        return {"ntt.modulus": [usual_modulus(point.settings.ntt.degree)]} if automatic else {}
    crossbar = point.crossbar
    values: dict[str, list[Any]] = {
        "adc.step": [bank.conversions.step for bank in crossbar.banks],
        "adc.bits": [bank.conversions.bits for bank in crossbar.banks],
    }
    if levels := crossbar.cells.levels:
        values |= {"cell.on_level": [levels[-1].name], "cell.off_level": [levels[0].name]}
    if crossbar.fitted:
        drives = [blocks.tia.bench.drive for blocks in crossbar.blocks]
        values["tia.swing"] = [drive.swing for drive in drives]
        values["tia.settling_time"] = [drive.window.start for drive in drives]
        values["tia.feedback_resistance"] = [drive.tia.feedback_resistance for drive in drives]
    return {key: value for key, value in values.items() if point.settings[key] == "auto"}


def make_manifest(sweep: Sweep, ngspice: int | None) -> dict[str, Any]:
    versions = {"xbarlab": __version__, "ngspice": ngspice, "python": python_version()}
    return {
        "format_version": FORMAT_VERSION,
        "campaign": sweep.campaign.name,
        "versions": versions | {name: version(name) for name in LIBRARIES},
        "included_files": {name: file.digest for name, file in sweep.campaign.files.items()},
        "keys": sweep.keys,
        "warnings": [],
        "skipped": sweep.skipped,
        "points": [
            {
                "point_id": p.id,
                "case": p.case,
                "architecture": p.settings.architecture,
                "swept": p.swept,
                "auto": _automatic(p),
                "ideal_parts": p.architecture.ideal_parts,
                "imported_parts": imported_parts(p.architecture),
            }
            for p in sweep.points
        ],
    }
