"""A two-level resistive cell and how it varies."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from device_models.array_types import Bools, Floats, Ints
from device_models.distributions import Distribution, Size
from device_models.shapes import Shape, distribution_of

_NORMALS = np.linspace(-30, 30, 60_001)


@dataclass(frozen=True)
class CellSigmas:
    """Standard deviations of conductance over its target, for ON and OFF cells."""

    on: float = 0.0
    off: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.on or self.off)

    def __add__(self, other: Self) -> Self:
        """The spread of two independent errors together."""
        return type(self)(math.hypot(self.on, other.on), math.hypot(self.off, other.off))


@dataclass(frozen=True)
class ConductanceError:
    """One kind of relative error of a cell, which is the mean of its devices' own."""

    shape: Shape
    sigma: float
    """Of the cell, before any verifying."""
    devices: int = 1
    tolerance: float = 0.0

    @property
    def law(self) -> Distribution:
        return distribution_of(self.shape)

    @property
    def is_normal(self) -> bool:
        return not self.sigma or (self.law.gaussian and not self.tolerance)

    @property
    def _of_device(self) -> float:
        return self.sigma * math.sqrt(self.devices)

    def draw_device(self, rng: np.random.Generator, size: Size) -> Floats:
        errors = self.law.draw(rng, self._of_device, size).ravel()
        again = np.flatnonzero(self.tolerance and np.abs(errors) > self.tolerance)
        while again.size:
            errors[again] = self.law.draw(rng, self._of_device, again.size)
            again = again[np.abs(errors[again]) > self.tolerance]
        return errors.reshape(size)

    def draw(self, rng: np.random.Generator, size: Size) -> Floats:
        if self.is_normal:
            return self.law.draw(rng, self.sigma, size)
        errors = self.draw_device(rng, size)
        for _ in range(1, self.devices):
            errors += self.draw_device(rng, size)
        return errors / self.devices

    def draw_sums(self, rng: np.random.Generator, counts: Ints) -> Floats:
        """For each count, the sum of that many errors that nothing verifies."""
        return self.law.draw_sums(rng, self._of_device, counts * self.devices) / self.devices

    def _refused(self) -> Floats:
        """The chances that one write is too low, and too high."""
        if not (self.tolerance and self.sigma):
            return np.zeros(2)
        errors = self.law.from_normal(_NORMALS, np.array(self._of_device))
        return ndtr(np.array([1, -1]) * np.interp([-self.tolerance, self.tolerance], errors, _NORMALS))

    @property
    def accepted(self) -> float:
        """The chance that one write of a device passes."""
        return float(1 - self._refused().sum())

    def shares(self, normals: Floats) -> Floats:
        """What one device adds to the cell's error, at the quantiles of standard normals."""
        if self.tolerance:
            (low, high), tails = self._refused(), self.accepted * ndtr(-np.abs(normals))
            normals = np.where(normals < 0, ndtri(low + tails), -ndtri(high + tails))
        return self.law.from_normal(normals, np.array(self._of_device)) / self.devices


class OnOffErrors(NamedTuple):
    on: ConductanceError
    off: ConductanceError

    @property
    def are_normal(self) -> bool:
        return self.on.is_normal and self.off.is_normal

    def draw(
        self,
        rng: np.random.Generator,
        on: Bools,
        draw: Callable[[ConductanceError, np.random.Generator, Size], Floats] = ConductanceError.draw,
    ) -> Floats:
        """One for each cell of a pattern."""
        if self.on == self.off:
            return draw(self.on, rng, on.shape)
        errors = np.zeros(on.size, dtype=np.float32)
        for error, level in zip(self, (on, ~on), strict=True):
            if error.sigma:
                cells = np.flatnonzero(level)
                errors[cells] = draw(error, rng, cells.size)
        return errors.reshape(on.shape)


class CellShapes(NamedTuple):
    programming: Shape = Shape()
    off_programming: Shape = Shape()
    read: Shape = Shape()
    off_read: Shape = Shape()

    @classmethod
    def all(cls, law: str) -> "CellShapes":
        return cls(*[Shape(law)] * 4)

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(shape.family for shape in self))


@dataclass(frozen=True)
class Cell:
    """A linear cell whose conductance is ``target * (1 + programming error + read error)``."""

    r_on: float = 1e6
    r_off: float = math.inf
    shapes: CellShapes = CellShapes()  # noqa: RUF009
    devices: int = 1
    """In parallel, each with errors of its own. Resistances and sigmas are those of all together."""
    tolerance: float = 0.0
    """A device whose relative programming error is larger is written again. 0 accepts any."""

    @property
    def weight_law(self) -> Distribution:
        """A SAC's cells err as ON cells do."""
        return distribution_of(self.shapes.programming)

    @property
    def leak(self) -> float:
        """An OFF cell's conductance over an ON cell's."""
        return self.r_on / self.r_off

    def targets(self, on: Bools) -> Floats:
        """Target conductances, in units of an ON cell's."""
        return np.where(on, 1.0, self.leak)

    def programming(self, spread: CellSigmas) -> OnOffErrors:
        own, verified = self.shapes, (self.devices, self.tolerance)
        return OnOffErrors(
            ConductanceError(own.programming, spread.on, *verified),
            ConductanceError(own.off_programming, spread.off, *verified),
        )

    def reading(self, spread: CellSigmas) -> OnOffErrors:
        own = self.shapes
        return OnOffErrors(
            ConductanceError(own.read, spread.on, self.devices),
            ConductanceError(own.off_read, spread.off, self.devices),
        )
