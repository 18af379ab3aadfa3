"""One cell's relative error of conductance, tabulated so that the errors of many cells can be convolved."""

from typing import NamedTuple, Self

import numpy as np

from device_models.array_types import Floats
from device_models.cell import ConductanceError
from saber_link.chip.circuits import Circuits
from saber_link.tails.conversion.distributions import MASSES, NORMALS

_ROUNDING_ERROR = 1e-12
"""A tabulated mean that is no larger than this is taken as exactly 0."""


class CellError(NamedTuple):
    """A cell's error over its target conductance, as its mean plus independent parts."""

    mean: float
    parts: list[Floats]
    """Each has mean 0, and is given at ``NORMALS``. A cell that does not vary has none."""

    @classmethod
    def of_devices(cls, device_error: Floats, devices: int) -> Self:
        """Return the error of parallel devices, given what each one adds to it at ``NORMALS``."""
        device_mean = float(MASSES @ device_error)
        mean = devices * device_mean if abs(device_mean) > _ROUNDING_ERROR else 0.0
        parts = [device_error - device_mean] * devices if np.ptp(device_error) else []
        return cls(mean, parts)

    @property
    def variance(self) -> float:
        """The sum of the parts' variances."""
        return sum(float(MASSES @ part**2) for part in self.parts)


class FixedCellErrors(NamedTuple):
    """The errors of a chip's cells that stay from read to read, at the chip's age."""

    on_programming: CellError
    off_programming: CellError
    drift: CellError
    """It is the same for ON and OFF cells."""
    on_shift: float
    """The whole mean relative change of an ON cell, from programming, drift and any further gain."""
    off_shift: float
    """The same for an OFF cell."""


def cell_error(error: ConductanceError, gain: float = 1.0) -> CellError:
    """Return a cell's programming or read error, times a gain."""
    return CellError.of_devices(gain * error.shares(NORMALS), error.devices)


def _drift_error(circuits: Circuits) -> CellError:
    """Return a cell's drift. Each device changes by (age / 1 s) ** -exponent - 1, for a normal exponent."""
    faults = circuits.faults
    devices = circuits.cell.devices
    exponents = faults.drift_exponent + faults.drift_sigma * NORMALS
    change = np.expm1(-np.log(faults.age) * exponents)
    return CellError.of_devices(change / devices, devices)


def fixed_cell_errors(circuits: Circuits) -> FixedCellErrors:
    """Return the cells' programming errors and drift. The mean drift scales the programming errors too."""
    drift = _drift_error(circuits)
    on_gain, off_gain = (gain * (1 + drift.mean) for gain in circuits.faults.gains)
    programming = circuits.cell.programming(circuits.programming)
    on_programming = cell_error(programming.on, on_gain)
    off_programming = cell_error(programming.off, off_gain)
    return FixedCellErrors(
        on_programming=on_programming,
        off_programming=off_programming,
        drift=drift,
        on_shift=on_gain - 1 + on_programming.mean,
        off_shift=off_gain - 1 + off_programming.mean,
    )
