"""What happens to a cell beyond its variation: it may be stuck at one level, and it drifts with age."""

import math
from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Floats
from device_models.cell import CellSigmas


@dataclass(frozen=True)
class Faults:
    """The stuck-at faults and the drift of an array's cells.

    A cell's conductance goes as ``(age / 1 s) ** -exponent``. Each cell draws its own exponent, from a normal
    distribution with the mean ``drift_exponent`` and the standard deviation ``drift_sigma``.
    """

    stuck_on: float = 0.0
    """This share of the cells is ON, whatever was programmed."""
    stuck_off: float = 0.0
    """This share of the cells is OFF, whatever was programmed."""
    drift_exponent: float = 0.0
    drift_sigma: float = 0.0
    age: float = 1.0
    """This is the time since programming, in seconds."""
    gains: tuple[float, float] = (1.0, 1.0)
    """These are a further factor on all ON cells, and one on all OFF cells."""

    @property
    def drift(self) -> CellSigmas:
        """The rms of the logarithm of a cell's change, with the size of its level's log gain added on."""
        rms_exponent = math.hypot(self.drift_exponent, self.drift_sigma)
        rms_log_change = rms_exponent * math.log(self.age)
        on_gain, off_gain = self.gains
        return CellSigmas(
            on=rms_log_change + abs(math.log(on_gain)),
            off=rms_log_change + abs(math.log(off_gain)),
        )

    def __bool__(self) -> bool:
        """Return whether any cell is stuck or drifts."""
        return bool(self.stuck_on or self.stuck_off or self.drift)

    def drifted(self, conductances: Floats, on: Bools, normals: Floats) -> Floats:
        """Return what programmed conductances have become, if their exponents lie so many sigmas out."""
        if self.gains != (1, 1):
            on_gain, off_gain = np.array(self.gains, np.float32)
            conductances = conductances * np.where(on, on_gain, off_gain)
        if self.age > 1:
            exponents = self.drift_exponent + self.drift_sigma * normals
            conductances = conductances * np.exp(-math.log(self.age) * exponents)
        return conductances

    def apply(self, rng: np.random.Generator, conductances: Floats, on: Bools, leak: float) -> Floats:
        """Return the conductances that cells hold at their age, in units of an ON cell's.

        Args:
            rng: The random stream.
            conductances: What was programmed, in the same unit.
            on: Which cells were programmed ON, in the same shape.
            leak: An OFF cell's conductance, in the same unit.
        """
        shape = conductances.shape
        drift_normals = rng.standard_normal(shape, np.float32) if self.age > 1 else np.zeros((), np.float32)
        conductances = self.drifted(conductances, on, drift_normals)
        if self.stuck_on or self.stuck_off:
            # Few cells are stuck, so it is quickest to draw how many, and then which.
            stuck_share = self.stuck_on + self.stuck_off
            stuck = rng.choice(conductances.size, rng.binomial(conductances.size, stuck_share), replace=False)
            conductances = conductances.copy()
            conductances.flat[stuck] = np.where(rng.random(len(stuck)) * stuck_share < self.stuck_on, 1, leak)
        return conductances
