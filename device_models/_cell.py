"""A two-level resistive cell and how it varies."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from device_models._arrays import Bools, Floats
from device_models._variation import LAWS, Law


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


@dataclass(frozen=True)
class Cell:
    """A linear cell whose conductance is ``target * (1 + programming error + read error)``."""

    r_on: float = 1e6
    r_off: float = math.inf
    distribution: str = "normal"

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

    def draw_errors(self, rng: np.random.Generator, spread: Spread, on: Bools) -> Floats:
        """An independent relative error for each cell of a pattern."""
        if spread.on == spread.off:
            return self.law.draw(rng, spread.on, on.shape)
        errors = np.zeros(on.size, dtype=np.float32)
        for sigma, level in ((spread.on, on), (spread.off, ~on)):
            if sigma:
                cells = np.flatnonzero(level)
                errors[cells] = self.law.draw(rng, sigma, cells.size)
        return errors.reshape(on.shape)
