"""Expands a campaign's axes and cases into points."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import short_name
from xbarlab._campaign.entries import Entries
from xbarlab._campaign.file import Campaign
from xbarlab._campaign.keys import KEYS, UNSWEPT_KEYS, build_settings, in_schema_order
from xbarlab._campaign.schema import Settings, Value
from xbarlab._campaign.toml_text import toml_value
from xbarlab._hardware.architecture import Architecture
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.digital import DigitalChip
from xbarlab._hardware.logic_pim import LogicPim
from xbarlab._hardware.processes import conditions_of, with_pdk_defaults
from xbarlab._readers.spice_files import UserFile

ARCHITECTURES: dict[Value, type[Architecture]] = {
    "crossbar": Crossbar,
    "logic-pim": LogicPim,
    "digital": DigitalChip,
}
"""These are the classes by the values of the key ``architecture``."""
MAX_POINTS = 10_000
_ONLY_CASE = "default"
"""This names the one case of a campaign that lists none."""


def build_architecture(values: Mapping[str, Value], files: Mapping[str, UserFile]) -> Architecture:
    """Return the hardware that these values describe."""
    return ARCHITECTURES[values.get("architecture", "crossbar")](with_pdk_defaults(values, files), files)


def describe(case: str, swept: dict[str, Value]) -> str:
    """Return the words by which a message names a point, such as ``case 'a', cell.read_sigma = 0.02``."""
    settings = [f"{key} = {toml_value(value)}" for key, value in swept.items()]
    return ", ".join([f"case {case!r}", *settings])


@dataclass(frozen=True)
class Point:
    """One combination of a case's values, with the hardware that they describe."""

    case: str
    id: str
    """This is the same in any campaign for the same case name and settings, whatever the number of trials."""
    swept: dict[str, Value]
    """These are its values on the axes of its own case."""
    values: dict[str, Value]
    """These are all the values that the campaign gives it."""
    architecture: Architecture
    is_typical: bool = True
    """This says whether its corner leaves the campaign's own transistors, supply and temperature."""

    @property
    def settings(self) -> Settings:
        """Its values, with a default for every other key."""
        return self.architecture.settings

    @property
    def crossbar(self) -> Crossbar:
        """Its architecture, for the analyses that only crossbars have."""
        assert isinstance(self.architecture, Crossbar)
        return self.architecture

    @property
    def corner(self) -> str:
        """The name of its corner, which is empty if the campaign has none."""
        return self.settings.corner

    @property
    def design(self) -> str:
        """A name that it shares with the same chip at the other corners."""
        return self.line_along("corner")

    def changed(self, changes: Mapping[str, Value], files: Mapping[str, UserFile]) -> "Point":
        """Return it with some other values, and its hardware sized for them. Its id stays."""
        values = {**self.values, **changes}
        return replace(self, values=values, architecture=build_architecture(values, files))

    def line_along(self, key: str) -> str:
        """Return a name that it shares with the points that differ from it in this key alone."""
        return repr((self.case, self.swept | {key: None}))


@dataclass(frozen=True)
class Sweep:
    """A campaign with all of its points."""

    campaign: Campaign
    points: list[Point]
    skipped: list[dict[str, str]]
    """Each names a ``point`` that cannot exist, and the ``reason``."""
    keys: list[str]
    """These keys are swept or set by a case, and so are columns of every table."""

    @property
    def crossbars(self) -> list[Point]:
        """Those of its points that are crossbars."""
        return [point for point in self.points if isinstance(point.architecture, Crossbar)]

    def label(self, point: Point) -> dict[str, Value]:
        """Return the first columns of a point's rows in every table."""
        values = {key: point.swept.get(key, point.settings[key]) for key in self.keys}
        return {"campaign": self.campaign.name, "case": point.case, "point_id": point.id, **values}


def _axes(entries: Entries) -> dict[str, list[Value]]:
    """Return the entries that are lists, in the schema's order."""
    in_order = {key: entries[key] for key in in_schema_order(entries)}
    return {key: entry for key, entry in in_order.items() if isinstance(entry, list)}


def _combinations(entries: Entries) -> Iterator[tuple[dict[str, Value], dict[str, Value]]]:
    """Yield the swept values of each point of a case, and all of its values."""
    axes = _axes(entries)
    fixed = {key: entry for key, entry in entries.items() if not isinstance(entry, list)}
    for combination in itertools.product(*axes.values()):
        swept = dict(zip(axes, combination, strict=True))
        yield swept, fixed | swept


def _at_corners(
    swept: dict[str, Value], values: dict[str, Value], campaign: Campaign
) -> Iterator[tuple[dict[str, Value], dict[str, Value], bool]]:
    """Yield a design's swept values and all its values at each corner, and whether that corner is typical."""
    if not campaign.corners:
        yield swept, values, True
        return
    process = build_settings(with_pdk_defaults(values, campaign.files)).process
    sizing: dict[str, Value] = {
        "process.design_supply": process.sized_supply,
        "process.design_temperature": process.trimmed_temperature,
    }
    own_conditions = conditions_of(values, campaign.files)
    for name, entries in campaign.corners.items():
        changes = {key: entry for key, entry in entries.items() if not isinstance(entry, list)}
        at_corner = values | sizing | changes | {"corner": name}
        yield swept | {"corner": name}, at_corner, conditions_of(at_corner, campaign.files) == own_conditions


def _points_of_case(
    entries: Entries, campaign: Campaign
) -> Iterator[tuple[dict[str, Value], dict[str, Value], bool]]:
    for swept, values in _combinations(entries):
        yield from _at_corners(swept, values, campaign)


def _point_id(case: str, settings: Settings, given_keys: Iterable[str]) -> str:
    """Return a hash of the settings that are not defaults, so that a new key changes no id."""
    defaults = Settings()
    keys = sorted({*KEYS, *given_keys}.difference(UNSWEPT_KEYS))
    return short_name(case, [(key, settings[key]) for key in keys if settings[key] != defaults[key]])


def _require_few_enough(campaign: Campaign, cases: Iterable[Entries]) -> None:
    count = 0
    for entries in cases:
        count += math.prod(len(axis) for axis in _axes(entries).values()) * max(len(campaign.corners), 1)
    if count > MAX_POINTS:
        raise CampaignError(
            f"{campaign.origin}: its lists multiply to {count:,} points; the limit is {MAX_POINTS:,}"
        )


def _varied_keys(campaign: Campaign, cases: Iterable[Entries]) -> list[str]:
    """Return the keys that are swept, or that a case sets."""
    keys: set[str] = set()
    for entries in cases:
        keys.update(_axes(entries))
    keys.update(*campaign.cases.values())
    if campaign.corners:
        keys.add("corner")
    return in_schema_order(keys.difference(UNSWEPT_KEYS))


def expand(campaign: Campaign) -> Sweep:
    """Return a campaign's points. One whose settings contradict each other is skipped, with the reason."""
    listed_cases = campaign.cases or {_ONLY_CASE: {}}
    cases = {name: campaign.base | entries for name, entries in listed_cases.items()}
    _require_few_enough(campaign, cases.values())

    points = []
    skipped = []
    for case, entries in cases.items():
        for swept, values, is_typical in _points_of_case(entries, campaign):
            try:
                point_id = _point_id(case, build_settings(with_pdk_defaults(values, campaign.files)), values)
                architecture = build_architecture(values, campaign.files)
            except CampaignError as error:
                raise CampaignError(f"{campaign.origin}: {error}") from None
            except ImpossibleDesignError as error:
                skipped.append({"point": describe(case, swept), "reason": str(error)})
            else:
                points.append(Point(case, point_id, swept, values, architecture, is_typical))
    if not points:
        scope = "no point of it can exist: " if len(skipped) > 1 else ""
        raise CampaignError(f"{campaign.origin}: {scope}{skipped[0]['reason']}")
    return Sweep(campaign, points, skipped, _varied_keys(campaign, cases.values()))


def only_point(campaign: Campaign) -> Point:
    """Return the point of a campaign that has no cases, or raise CampaignError if it sweeps a key."""
    if axes := _axes(campaign.base):
        raise CampaignError(f"{campaign.origin}: {next(iter(axes))} must be one value, and not a list")
    (point,) = expand(campaign).points
    return point


def require_physical(sweep: Sweep) -> None:
    """Refuse a sweep with a conjecture among its points."""
    for point in sweep.points:
        if point.architecture.is_conjecture:
            raise CampaignError(
                f"{sweep.campaign.origin}: case {point.case!r} is a conjecture and no circuit, so only `run` "
                "takes it; remove the case, or set model.kind"
            )


def require_crossbars(sweep: Sweep, command: str) -> None:
    """Refuse a sweep with any point that is not a physical crossbar."""
    require_physical(sweep)
    for point in sweep.points:
        if not isinstance(point.architecture, Crossbar):
            raise CampaignError(
                f"{sweep.campaign.origin}: `{command}` takes only crossbars, and case {point.case!r} is "
                f"{point.settings.architecture}; `run`, `tails`, `cost` and `characterize` take it"
            )
