"""What happens to a cell beyond its variation: it may be stuck, and it drifts."""

import math
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Floats
from device_models.cell import CellSigmas


@dataclass(frozen=True)
class Faults:
    """A cell's conductance goes as ``(age / 1 s) ** -exponent``, with an exponent of its own."""

    stuck_on: float = 0.0
    """The share of cells that are ON whatever was programmed."""
    stuck_off: float = 0.0
    drift_exponent: float = 0.0
    drift_sigma: float = 0.0
    age: float = 1.0
    gains: tuple[float, float] = (1.0, 1.0)
    """A further factor on all ON cells, and one on all OFF cells."""

    @property
    def drift(self) -> CellSigmas:
        """The rms of the logarithm of a cell's change."""
        own = math.hypot(self.drift_exponent, self.drift_sigma) * math.log(self.age)
        return CellSigmas(*(own + abs(math.log(gain)) for gain in self.gains))

    def __bool__(self) -> bool:
        return bool(self.stuck_on or self.stuck_off or self.drift)

    def apply(self, rng: np.random.Generator, conductances: Floats, on: Bools, leak: float) -> Floats:
        """What cells hold at their age, given what was programmed, both in ON cells."""
        if self.gains != (1, 1):
            conductances = conductances * np.where(on, *np.array(self.gains, np.float32))
        if self.age > 1:
            exponents = self.drift_exponent + self.drift_sigma * rng.standard_normal(
                conductances.shape, np.float32
            )
            conductances = conductances * np.exp(-math.log(self.age) * exponents)
        if self.stuck_on or self.stuck_off:
            fate = rng.random(conductances.shape)
            stuck = np.where(fate < self.stuck_on, np.float32(1), np.float32(leak))
            conductances = np.where(fate < self.stuck_on + self.stuck_off, stuck, conductances)
        return conductances
