"""A two-level resistive cell and how it varies."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from device_models._arrays import Bools, Floats, Ints
from device_models._variation import LAWS, Law, Shape

Draw = Callable[[np.random.Generator, float, Shape], Floats]
_NORMALS = np.linspace(-30, 30, 60_001)


@dataclass(frozen=True)
class Spread:
    """Standard deviations of conductance over its target, for ON and OFF cells."""

    on: float = 0.0
    off: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.on or self.off)

    def __add__(self, other: Self) -> Self:
        """The spread of two independent errors together."""
        return type(self)(math.hypot(self.on, other.on), math.hypot(self.off, other.off))

    def draw(self, rng: np.random.Generator, draw: Draw, on: Bools) -> Floats:
        """An independent relative error for each cell of a pattern."""
        if self.on == self.off:
            return draw(rng, self.on, on.shape)
        errors = np.zeros(on.size, dtype=np.float32)
        for sigma, level in ((self.on, on), (self.off, ~on)):
            if sigma:
                cells = np.flatnonzero(level)
                errors[cells] = draw(rng, sigma, cells.size)
        return errors.reshape(on.shape)


@dataclass(frozen=True)
class Cell:
    """A linear cell whose conductance is ``target * (1 + programming error + read error)``."""

    r_on: float = 1e6
    r_off: float = math.inf
    distribution: str = "normal"
    devices: int = 1
    """In parallel, each with errors of its own. Resistances and sigmas are those of all together."""
    tolerance: float = 0.0
    """A device whose relative programming error is larger is written again. 0 accepts any."""

    @property
    def law(self) -> Law:
        return LAWS[self.distribution]

    @property
    def leak(self) -> float:
        """An OFF cell's conductance over an ON cell's."""
        return self.r_on / self.r_off

    def targets(self, on: Bools) -> Floats:
        """Target conductances, in units of an ON cell's."""
        return np.where(on, 1.0, self.leak)

    @property
    def programs_normally(self) -> bool:
        return self.law.gaussian and not self.tolerance

    def _of_device(self, sigma: float) -> float:
        return sigma * math.sqrt(self.devices)

    def _draw_mean(self, rng: np.random.Generator, sigma: float, shape: Shape) -> Floats:
        if self.law.gaussian or self.devices == 1:
            return self.law.draw(rng, sigma, shape)
        return np.mean(
            [self.law.draw(rng, self._of_device(sigma), shape) for _ in range(self.devices)], axis=0
        )

    def draw_errors(self, rng: np.random.Generator, spread: Spread, on: Bools) -> Floats:
        """An independent relative error for each cell of a pattern, which nothing verifies."""
        return spread.draw(rng, self._draw_mean, on)

    def draw_sums(self, rng: np.random.Generator, sigma: float, counts: Ints) -> Floats:
        """For each count, the sum of that many such errors."""
        return self.law.draw_sums(rng, self._of_device(sigma), counts * self.devices) / self.devices

    def draw_verified(self, rng: np.random.Generator, sigma: float, shape: Shape) -> Floats:
        """The programming errors of one device in each cell."""
        errors = self.law.draw(rng, self._of_device(sigma), shape).ravel()
        again = np.flatnonzero(self.tolerance and np.abs(errors) > self.tolerance)
        while again.size:
            errors[again] = self.law.draw(rng, self._of_device(sigma), again.size)
            again = again[np.abs(errors[again]) > self.tolerance]
        return errors.reshape(shape)

    def _refused(self, sigma: float) -> Floats:
        """The chances that one write is too low, and too high."""
        if not (self.tolerance and sigma):
            return np.zeros(2)
        errors = self.law.from_normal(_NORMALS, np.array(self._of_device(sigma)))
        return ndtr(np.array([1, -1]) * np.interp([-self.tolerance, self.tolerance], errors, _NORMALS))

    def accepted(self, sigma: float) -> float:
        """The chance that one write of a device passes."""
        return float(1 - self._refused(sigma).sum())

    def shares(self, normals: Floats, sigma: float, verified: bool = False) -> Floats:
        """What one device adds to the cell's error, at the quantiles of standard normals."""
        if verified and self.tolerance:
            (low, high), tails = self._refused(sigma), self.accepted(sigma) * ndtr(-np.abs(normals))
            normals = np.where(normals < 0, ndtri(low + tails), -ndtri(high + tails))
        return self.law.from_normal(normals, np.array(self._of_device(sigma))) / self.devices
