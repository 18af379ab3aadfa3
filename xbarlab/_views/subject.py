"""Says in a few sentences what a results folder's campaign simulated."""

import tomllib
from collections.abc import Iterable
from contextlib import suppress

from xbarlab._campaign.file import FILE_NAME
from xbarlab._results.result import Result
from xbarlab._views.labels import point_architectures

_SCHEME_NAMES = {"lightsaber": "LightSaber", "saber": "Saber", "firesaber": "FireSaber"}
_OPERATIONS = {
    "decrypt": "decryptions",
    "encrypt": "encryptions",
    "encapsulate": "encapsulations",
    "decapsulate": "decapsulations",
}
_HARDWARE = {"crossbar": "RRAM crossbars", "logic-pim": "in-memory logic", "digital": "digital chips"}
_BLOCKS = {
    "column": "columns of cells",
    "tia": "transimpedance amplifiers or integrators (TIAs)",
    "sac": "shift-and-add crossbars (SACs)",
    "adc": "converters (ADCs)",
    "gate": "memristor gates",
}


def _joined(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _stated_values(result: Result, key: str) -> list[str]:
    """Return the values that a folder's campaign gives to a key at its top, in any of its cases."""
    values = []
    with suppress(OSError, ValueError):  # A folder's tables still open without its campaign.
        campaign = tomllib.loads((result.folder / FILE_NAME).read_text("utf-8"))
        for case in campaign.get("case", [{}]):
            entry = case.get(key, campaign.get(key, []))
            values += entry if isinstance(entry, list) else [entry]
    return [str(value) for value in values]


def _work_text(result: Result) -> str:
    architectures = list(point_architectures(result.manifest).values())
    schemes = [_SCHEME_NAMES.get(name, name.upper()) for name in _stated_values(result, "scheme")]
    operations = [_OPERATIONS.get(name, name) for name in _stated_values(result, "operation")]
    work = "polynomial products"
    if schemes and operations and set(architectures) != {"logic-pim"}:
        work = f"{_joined(schemes)} {_joined(operations)}"
    points = result.manifest["points"]
    corners = {point["swept"]["corner"] for point in points if "corner" in point["swept"]}
    setting_count = len(points) // max(len(corners), 1)
    extent = "for one design" if setting_count == 1 else f"at {setting_count:,} settings"
    if corners:
        extent += f" {'at' if setting_count == 1 else 'and'} {_counted(len(corners), 'corner')}"
    return f"This is about {work} on {_joined(_HARDWARE[name] for name in architectures)}, {extent}."


def subject_text(result: Result) -> str:
    """Return what a result is about, which of its circuits ran in ngspice, and how many trials it has."""
    sentences = [_work_text(result)]
    fit = result.fit
    simulated = fit[fit["origin"] == "ngspice"] if "origin" in fit else fit
    if simulated.empty:
        sentences.append("No circuit was simulated in ngspice.")
    else:
        blocks = _joined(_BLOCKS[block] for block in simulated["block"])
        sentences.append(f"Its {blocks} were simulated in ngspice, and an error model was fitted to each.")
    if not result.curves.empty:
        trials = result.curves.drop_duplicates("point_id")["trials"].sum()
        sentences.append(f"Failures were counted in {_counted(int(trials), 'trial')} in all.")
    if not result.tails.empty:
        sentences.append("Failure rates were computed, which reaches far lower than trials can count.")
    return " ".join(sentences)
