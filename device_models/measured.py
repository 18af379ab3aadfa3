"""A cell model from measurements or from a publication: the conductance of each level, and how it varies.

``MeasuredCells`` is what ``import-cells`` stores in ``cells.json``. It has a ``MeasuredLevel`` for each level
that was programmed, and that has a ``LevelState`` for each time at which it was read.

To add a published fit, list a ``Preset`` in ``PRESETS``.
"""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from device_models.shapes import FAMILIES, MAX_SIGMAS, Shape
from device_models.stored import FrozenModel

FEWEST_CELLS = 20
"""A level with fewer cells is listed, but has no distribution of its own and cannot be used."""
DOUBTFUL = "the fit is doubtful: "
"""A model's notes that start with this are repeated in every result that rests on the model."""
_NOMINAL_AGE = 1.0
"""Circuits are designed for the cells as they are this many seconds after programming."""
_TIME_OFFSET = 1e-6
"""These seconds are added to a time before its logarithm is taken, so that a time of 0 has one."""
_STRAY_RATIO = 4
"""A level holds only stray cells if the fullest level has over this many times as many."""
_LOWER_CLIP_RANGE = (-MAX_SIGMAS, -0.01)
"""A stored shape's ``lowest`` must lie in this range, in sigmas."""
_ROUNDING_SLACK = 1e-9
"""A value that rounding has put this far outside a range still counts as inside it."""


class RangeError(ValueError):
    """A cell model was asked about a level or an age that it does not cover."""


class Variation(FrozenModel):
    """The size and the shape of one kind of variation in conductance."""

    sigma: float = Field(default=0.0, ge=0)
    """This is in siemens."""
    shape: Shape = Shape()
    held_out: dict[str, float] = Field(default_factory=dict)
    """This has each family's log likelihood on values that it was not fitted to, less a normal's."""

    @field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: Shape) -> Shape:
        if shape.family == "normal":
            return shape
        if shape.family not in FAMILIES:
            raise ValueError(f"the distribution {shape.family!r} is unknown")
        family = FAMILIES[shape.family]
        for value, (low, high) in (
            (shape.skew, family.skew_range),
            (shape.weight, family.weight_range),
            (shape.lowest, _LOWER_CLIP_RANGE),
        ):
            if not low - _ROUNDING_SLACK <= value <= high + _ROUNDING_SLACK:
                raise ValueError("the distribution's parameters are out of range")
        return shape


class LevelState(FrozenModel):
    """The statistics of a level's cells at one time."""

    time: Annotated[float, Field(ge=0)] | None = None
    """This is in seconds since programming. It is None if the measurements have no times."""
    cells: int = Field(ge=0)
    reads: int = Field(ge=0)
    mean: float
    """This is in siemens."""
    between_cells: Variation
    """This becomes the programming error."""
    between_reads: Variation = Variation()
    """This is the variation among the reads of one cell, which becomes the read error."""


def _log_time(seconds: float | None) -> float:
    """Return a time on a scale that is logarithmic, except within the first microsecond."""
    return math.log(_TIME_OFFSET + (seconds or 0))


class MeasuredLevel(FrozenModel):
    """One programmed level, at each time at which it was measured."""

    name: str
    states: tuple[LevelState, ...] = Field(min_length=1)

    @property
    def usable(self) -> list[LevelState]:
        """The states that have enough cells and a positive mean, in order of time."""
        states = [state for state in self.states if state.cells >= FEWEST_CELLS and state.mean > 0]
        return sorted(states, key=lambda state: _log_time(state.time))

    @property
    def nominal(self) -> LevelState:
        """The state that the circuits are designed and trimmed for."""
        return self._nearest(_NOMINAL_AGE)

    def _nearest(self, age: float) -> LevelState:
        return min(self.usable, key=lambda state: abs(_log_time(state.time) - _log_time(age)))

    def at(self, age: float) -> LevelState:
        """Return the state at an age in seconds, or raise ``RangeError`` outside the measured times.

        The mean and the sigmas are interpolated in log time, and the shapes are those of the nearest time.
        """
        states = self.usable
        first_time = states[0].time
        if first_time is None:
            return states[0]
        last_time = states[-1].time or 0
        if not first_time <= age <= last_time:
            raise RangeError(
                f"level {self.name} was measured from {first_time:g} to {last_time:g} s, not at {age:g} s"
            )
        log_times = [_log_time(state.time) for state in states]

        def interpolated(values: list[float]) -> float:
            return float(np.interp(_log_time(age), log_times, values))

        cell_sigma = interpolated([state.between_cells.sigma for state in states])
        read_sigma = interpolated([state.between_reads.sigma for state in states])
        nearest = self._nearest(age)
        return nearest.model_copy(
            update={
                "time": age,
                "mean": interpolated([state.mean for state in states]),
                "between_cells": nearest.between_cells.model_copy(update={"sigma": cell_sigma}),
                "between_reads": nearest.between_reads.model_copy(update={"sigma": read_sigma}),
            }
        )


class MeasuredCells(FrozenModel):
    """A cell model that was fitted to measurements."""

    format_version: Literal[1] = 1
    block: Literal["cell"] = "cell"
    origin: str
    notes: tuple[str, ...] = ()
    levels: tuple[MeasuredLevel, ...] = Field(min_length=1)

    @property
    def common_levels(self) -> list[MeasuredLevel]:
        """The usable levels by rising conductance, without those that hold only a few stray cells."""
        usable = [level for level in self.levels if level.usable]
        most_cells = max((level.nominal.cells for level in usable), default=0)
        common = [level for level in usable if _STRAY_RATIO * level.nominal.cells >= most_cells]
        return sorted(common, key=lambda level: level.nominal.mean)

    def level(self, name: str) -> MeasuredLevel:
        """Return the usable level of this name, in upper or lower case, or raise ``RangeError``."""
        usable = {level.name.casefold(): level for level in self.levels if level.usable}
        if name.casefold() not in usable:
            names = ", ".join(level.name for level in usable.values())
            raise RangeError(
                f"it has no level {name!r} with {FEWEST_CELLS} or more cells; choose from {names}"
            )
        return usable[name.casefold()]


class Preset(NamedTuple):
    """A published fit of a normal programming error against conductance. All values are in microsiemens."""

    origin: str
    coefficients: tuple[float, ...]
    """The sigma is a polynomial in the conductance with these coefficients, by rising power."""
    span: tuple[float, float]
    """The fit holds between these conductances."""
    usual_off: float
    """This is an OFF cell's conductance, unless the campaign sets one."""

    def level(self, siemens: float) -> MeasuredLevel:
        """Return the level that is programmed to this conductance, or raise ``RangeError``."""
        low, high = self.span
        microsiemens = 1e6 * siemens
        if not low * (1 - _ROUNDING_SLACK) <= microsiemens <= high * (1 + _ROUNDING_SLACK):
            raise RangeError(f"it holds from {low:g} to {high:g} µS, and not at {microsiemens:.4g} µS")
        sigma = 1e-6 * float(np.polynomial.polynomial.polyval(microsiemens, self.coefficients))
        state = LevelState(cells=FEWEST_CELLS, reads=0, mean=siemens, between_cells=Variation(sigma=sigma))
        return MeasuredLevel(name=f"{microsiemens:.4g} µS", states=(state,))


PRESETS = {
    "milo": Preset(
        origin="Milo et al., IRPS 2021, Fig. 4, as fitted in CrossSim 3.2",
        coefficients=(4.782321, -0.009107),
        span=(50, 225),
        usual_off=50,
    ),
    "wan": Preset(
        origin="Wan et al., Nature 2022, Extended Data Fig. 3 at 1 s, as fitted in CrossSim 3.2",
        coefficients=(1.053, 0.2374, -0.01167, 1.536e-4),
        span=(0, 39.26),
        usual_off=1,
    ),
}
"""``cell.model`` accepts these names in place of a file."""
