"""How a fast engine states what it supports.

A feature of a point is any field of its experiment, design, circuits or read noise that is not at its
default. It is named by its path, such as ``design.votes`` or ``circuits.faults.stuck_on``. Features are found
from the dataclasses themselves, so a new field is a feature at once, and no fast engine gets a point that
sets it until that engine lists it. A new field's default must therefore leave the hardware as it was.

A scheme or a fitted model counts as one feature, whatever its own fields are.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from saber_link.chip.experiment import TrialPoint

Accepts = Callable[[Any], bool]
"""This says whether an engine supports a feature at a given value."""


def any_value(*features: str) -> dict[str, Accepts]:
    """Return entries of ``Support.features`` that accept these features at any value."""
    return dict.fromkeys(features, lambda value: True)


TRIAL_FEATURES = any_value(
    "scheme",
    "operation",
    "seed",
    "decryptions_per_chip",
    "chips_per_key",
    "policy",
    "max_retries",
    "crc_bits",
)
"""These features decide which keys and inputs an engine is given, and what becomes of its errors."""

PLAN_FEATURES = any_value(
    "design.rows",
    "design.columns",
    "design.rows_per_read",
    "design.multiplier",
    "design.encoding",
    "design.flip",
    "design.readout",
    "design.skip_dead_reads",
    "design.real_adc",
    "design.adc_step",
    "design.adc_bits",
    "design.flash_adc",
    "design.columns_per_adc",
    "design.pools_adcs",
    "design.heavy_weight",
    "design.heavy_rows_per_read",
    "design.votes",
)
"""These features reach an engine only through the read plan, so its conditions say which plans it can run."""

CELL_FEATURES = any_value(
    "circuits.cell.r_on",
    "circuits.cell.r_off",
    "circuits.cell.shapes",
    "circuits.cell.devices",
    "circuits.cell.tolerance",
    "circuits.programming.on",
    "circuits.programming.off",
    "circuits.faults.stuck_on",
    "circuits.faults.stuck_off",
    "circuits.faults.drift_exponent",
    "circuits.faults.drift_sigma",
    "circuits.faults.age",
    "circuits.faults.gains",
    "noise.cells.on",
    "noise.cells.off",
)
"""These features reach an engine through the cells' own models, which draw or tabulate their errors."""


@dataclasses.dataclass(frozen=True)
class Support:
    """A fast engine's statement of the points that it is right for."""

    features: Mapping[str, Accepts]
    """These are all the features that it supports, each with a test of its value."""
    conditions: tuple[Callable[[TrialPoint], bool], ...] = ()
    """These must all hold too. They concern the read plan, or several features together."""

    def covers(self, point: TrialPoint) -> bool:
        """Return whether the engine is right for a point."""
        for name, value in features_of(point):
            accepts = self.features.get(name)
            if accepts is None or not accepts(value):
                return False
        return all(condition(point) for condition in self.conditions)


def features_of(point: TrialPoint) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each feature of a point. Those of the circuits come once for each bank."""
    experiment, noise = point
    for name, value in _changed_fields(experiment, prefix=""):
        if name == "design":
            yield from _changed_fields(value, prefix="design.")
        elif name == "circuits":
            for circuits in value:
                yield from _changed_fields(circuits, prefix="circuits.")
        else:
            yield name, value
    yield from _changed_fields(noise, prefix="noise.")


def _changed_fields(settings: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each field of a dataclass that is not at its default."""
    settings_class: type = type(settings)
    for name, default in _defaults(settings_class).items():
        yield from _changes(prefix + name, getattr(settings, name), default)


def _changes(path: str, value: Any, default: Any) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each part of one field that differs from its default.

    A dataclass of the same class as the default is followed into its own fields. A value of another class,
    such as a fitted model in place of an ideal one, is yielded whole.
    """
    if type(value) is type(default) and dataclasses.is_dataclass(default):
        for field in dataclasses.fields(default):
            name = field.name
            yield from _changes(f"{path}.{name}", getattr(value, name), getattr(default, name))
    elif default is dataclasses.MISSING or value != default:
        yield path, value


@cache
def _defaults(settings_class: Any) -> dict[str, Any]:
    """Return the default of each field of a dataclass, which is MISSING for one that has none."""
    defaults = {}
    for field in dataclasses.fields(settings_class):
        if field.default_factory is dataclasses.MISSING:
            defaults[field.name] = field.default
        else:
            defaults[field.name] = field.default_factory()
    return defaults
