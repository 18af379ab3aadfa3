"""A cell model from measurements or a publication: the conductance of each level, and how it varies."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from device_models.shapes import FAMILIES, FARTHEST, Shape
from device_models.stored import FrozenModel

FEWEST_CELLS = 20
"""A level with fewer is listed, but has no law of its own and cannot be used."""
DOUBTFUL = "the fit is doubtful: "
"""A model's notes that start so are repeated in every result that rests on it."""
_NOMINAL_AGE = 1.0


class RangeError(ValueError):
    """A cell model was asked about a level or an age that it does not cover."""


class Variation(FrozenModel):
    sigma: float = Field(default=0.0, ge=0)
    """Siemens."""
    shape: Shape = Shape()
    held_out: dict[str, float] = Field(default_factory=dict)
    """For each law: its log likelihood on values that it was not fitted to, less a normal's."""

    @field_validator("shape")
    @classmethod
    def _known(cls, shape: Shape) -> Shape:
        if shape.family != "normal":
            if shape.family not in FAMILIES:
                raise ValueError(f"the law {shape.family!r} is unknown")
            family = FAMILIES[shape.family]
            ranges = zip(shape[1:], (family.skews, family.weights, (-FARTHEST, -0.01)), strict=True)
            if not all(low - 1e-9 <= value <= high + 1e-9 for value, (low, high) in ranges):
                raise ValueError("the law's parameters are out of range")
        return shape


class LevelState(FrozenModel):
    """A level's cells at one time."""

    time: Annotated[float, Field(ge=0)] | None = None
    """Seconds since programming."""
    cells: int = Field(ge=0)
    reads: int = Field(ge=0)
    mean: float
    """Siemens."""
    between_cells: Variation
    between_reads: Variation = Variation()


def _clock(seconds: float | None) -> float:
    """Logarithmic, but for the first microsecond."""
    return math.log(1e-6 + (seconds or 0))


class MeasuredLevel(FrozenModel):
    name: str
    states: tuple[LevelState, ...] = Field(min_length=1)

    @property
    def usable(self) -> list[LevelState]:
        """In order of time."""
        states = (own for own in self.states if own.cells >= FEWEST_CELLS and own.mean > 0)
        return sorted(states, key=lambda own: _clock(own.time))

    @property
    def nominal(self) -> LevelState:
        """What the circuits are designed and trimmed for."""
        return min(self.usable, key=lambda own: abs(_clock(own.time) - _clock(_NOMINAL_AGE)))

    def at(self, age: float) -> LevelState:
        """Means and sigmas are interpolated, and laws are those of the nearest time."""
        states = self.usable
        if states[0].time is None:
            return states[0]
        if not states[0].time <= age <= (last := states[-1].time or 0):
            raise RangeError(
                f"level {self.name} was measured from {states[0].time:g} to {last:g} s, not at {age:g} s"
            )
        clocks = [_clock(own.time) for own in states]
        nearest = states[int(np.abs(np.array(clocks) - _clock(age)).argmin())]

        def between(values: list[float]) -> float:
            return float(np.interp(_clock(age), clocks, values))

        sigmas = {
            name: getattr(nearest, name).model_copy(
                update={"sigma": between([getattr(s, name).sigma for s in states])}
            )
            for name in ("between_cells", "between_reads")
        }
        return nearest.model_copy(
            update={"time": age, "mean": between([own.mean for own in states]), **sigmas}
        )


class MeasuredCells(FrozenModel):
    format_version: Literal[1] = 1
    block: Literal["cell"] = "cell"
    origin: str
    notes: tuple[str, ...] = ()
    levels: tuple[MeasuredLevel, ...] = Field(min_length=1)

    @property
    def common_levels(self) -> list[MeasuredLevel]:
        """By rising conductance, without those that hold only a few stray cells."""
        levels = [level for level in self.levels if level.usable]
        most = max((level.nominal.cells for level in levels), default=0)
        return sorted(
            (own for own in levels if 4 * own.nominal.cells >= most), key=lambda own: own.nominal.mean
        )

    def level(self, name: str) -> MeasuredLevel:
        usable = {level.name.casefold(): level for level in self.levels if level.usable}
        if name.casefold() not in usable:
            names = ", ".join(level.name for level in usable.values())
            raise RangeError(
                f"it has no level {name!r} with {FEWEST_CELLS} or more cells; choose from {names}"
            )
        return usable[name.casefold()]


class Preset(NamedTuple):
    """A published fit of a normal programming error against conductance."""

    origin: str
    coefficients: tuple[float, ...]
    """Of its sigma, by rising power. Both are in microsiemens."""
    span: tuple[float, float]
    """Microsiemens."""
    usual_off: float

    def level(self, siemens: float) -> MeasuredLevel:
        (low, high), micro = self.span, 1e6 * siemens
        if not low * (1 - 1e-9) <= micro <= high * (1 + 1e-9):
            raise RangeError(f"it holds from {low:g} to {high:g} µS, and not at {micro:.4g} µS")
        sigma = 1e-6 * float(np.polynomial.polynomial.polyval(micro, self.coefficients))
        state = LevelState(cells=FEWEST_CELLS, reads=0, mean=siemens, between_cells=Variation(sigma=sigma))
        return MeasuredLevel(name=f"{micro:.4g} µS", states=(state,))


PRESETS = {
    "milo": Preset(
        "Milo et al., IRPS 2021, Fig. 4, as fitted in CrossSim 3.2", (4.782321, -0.009107), (50, 225), 50
    ),
    "wan": Preset(
        "Wan et al., Nature 2022, Extended Data Fig. 3 at 1 s, as fitted in CrossSim 3.2",
        (1.053, 0.2374, -0.01167, 1.536e-4),
        (0, 39.26),
        1,
    ),
}
