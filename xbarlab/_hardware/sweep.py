"""Expands a campaign's axes and cases into points."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import short_name
from xbarlab._campaign.file import Campaign, Entries, toml_value
from xbarlab._campaign.keys import KEYS, UNSWEPT, ordered, resolve
from xbarlab._campaign.schema import Settings, Value
from xbarlab._hardware.architecture import Architecture
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.digital import DigitalChip
from xbarlab._hardware.logic_pim import LogicPim
from xbarlab._readers.spice_files import UserFile

MAX_POINTS = 10_000
_NO_CASE = "default"


@dataclass(frozen=True)
class Point:
    case: str
    id: str
    """The same in any campaign for the same case name and settings, whatever the number of trials."""
    swept: dict[str, Value]
    """Its values on the axes of its own case."""
    values: dict[str, Value]
    """All that the campaign gives it."""
    architecture: Architecture

    @property
    def settings(self) -> Settings:
        return self.architecture.settings

    @property
    def crossbar(self) -> Crossbar:
        """Of a point that is a crossbar."""
        assert isinstance(self.architecture, Crossbar)
        return self.architecture


@dataclass(frozen=True)
class Sweep:
    campaign: Campaign
    points: list[Point]
    skipped: list[dict[str, str]]
    keys: list[str]
    """Those that are swept, or that a case sets."""

    @property
    def crossbars(self) -> list[Point]:
        return [point for point in self.points if isinstance(point.architecture, Crossbar)]

    def label(self, point: Point) -> dict[str, Value]:
        """The first columns of every table."""
        values = {key: point.settings[key] for key in self.keys}
        return {"campaign": self.campaign.name, "case": point.case, "point_id": point.id, **values}


def build_architecture(values: Mapping[str, Value], files: Mapping[str, UserFile]) -> Architecture:
    architecture = values.get("architecture")
    if architecture == "digital":
        return DigitalChip(values)
    return (LogicPim if architecture == "logic-pim" else Crossbar)(values, files)


def describe(case: str, swept: dict[str, Value]) -> str:
    return ", ".join([f"case {case!r}", *(f"{key} = {toml_value(value)}" for key, value in swept.items())])


def _axes(entries: Entries) -> dict[str, list[Value]]:
    return {key: entry for key in ordered(entries) if isinstance(entry := entries[key], list)}


def _point_id(case: str, settings: Settings, keys: Iterable[str]) -> str:
    defaults, named = Settings(), {*KEYS, *keys}.difference(UNSWEPT)
    return short_name(case, [(key, settings[key]) for key in sorted(named) if settings[key] != defaults[key]])


def expand(campaign: Campaign) -> Sweep:
    cases = {name: campaign.base | entries for name, entries in (campaign.cases or {_NO_CASE: {}}).items()}
    count = sum(math.prod(map(len, _axes(entries).values())) for entries in cases.values())
    if count > MAX_POINTS:
        raise CampaignError(
            f"{campaign.origin}: its lists multiply to {count:,} points; the limit is {MAX_POINTS:,}"
        )
    points, skipped = [], []
    for case, entries in cases.items():
        axes = _axes(entries)
        fixed = {key: entry for key, entry in entries.items() if not isinstance(entry, list)}
        for values in itertools.product(*axes.values()):
            swept = dict(zip(axes, values, strict=True))
            settings = resolve(fixed | swept)
            try:
                points.append(
                    Point(
                        case,
                        _point_id(case, settings, entries),
                        swept,
                        fixed | swept,
                        build_architecture(fixed | swept, campaign.files),
                    )
                )
            except CampaignError as error:
                raise CampaignError(f"{campaign.origin}: {error}") from None
            except ImpossibleDesignError as error:
                skipped.append({"point": describe(case, swept), "reason": str(error)})
    if not points:
        raise CampaignError(f"{campaign.origin}: no point of it can exist: {skipped[0]['reason']}")
    named = {key for entries in cases.values() for key in _axes(entries)}.union(*campaign.cases.values())
    return Sweep(
        campaign,
        points,
        skipped,
        ordered(named.difference(UNSWEPT)),
    )


def require_physical(sweep: Sweep) -> Sweep:
    for point in sweep.points:
        if point.architecture.engine:
            raise CampaignError(
                f"{sweep.campaign.origin}: case {point.case!r} is a conjecture and no circuit, so only `run` "
                "takes it; remove the case, or set model.kind"
            )
    return sweep


def require_crossbars(sweep: Sweep, command: str) -> Sweep:
    for point in require_physical(sweep).points:
        if not isinstance(point.architecture, Crossbar):
            raise CampaignError(
                f"{sweep.campaign.origin}: `{command}` takes only crossbars, and case {point.case!r} is "
                f"{point.settings.architecture}; `run`, `tails`, `cost` and `characterize` take it"
            )
    return sweep
