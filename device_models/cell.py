"""A two-level resistive cell, and the errors of its conductance.

    conductance = target * (1 + programming error + read error)

The programming error is drawn once, when the cell is written, and the read error afresh on each read. All
errors and sigmas here are relative to the target, and so have no unit. A cell may be several devices in
parallel, and each device may be written until it passes a check (program-and-verify).
"""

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
"""A distribution is inverted on this grid of standard normals, to find how often a write is rejected."""


@dataclass(frozen=True)
class CellSigmas:
    """The standard deviations of conductance over its target, for ON and for OFF cells."""

    on: float = 0.0
    off: float = 0.0

    def __bool__(self) -> bool:
        """Return whether either level varies."""
        return bool(self.on or self.off)

    def __add__(self, other: Self) -> Self:
        """Return the sigmas of two independent errors together, which add in quadrature."""
        return type(self)(math.hypot(self.on, other.on), math.hypot(self.off, other.off))


@dataclass(frozen=True)
class ConductanceError:
    """One kind of relative error of a cell. It is the mean of the errors of the cell's devices."""

    shape: Shape
    sigma: float
    """This is the whole cell's sigma, before any verifying."""
    devices: int = 1
    tolerance: float = 0.0
    """A device with a larger error is written again. A tolerance of 0 accepts any error."""

    @property
    def distribution(self) -> Distribution:
        """The distribution of one device's error, before any verifying."""
        return distribution_of(self.shape)

    @property
    def is_normal(self) -> bool:
        """Whether the cell's error is Gaussian, or zero."""
        return not self.sigma or (self.distribution.gaussian and not self.tolerance)

    @property
    def _device_sigma(self) -> float:
        return self.sigma * math.sqrt(self.devices)

    def draw_device(self, rng: np.random.Generator, size: Size) -> Floats:
        """Return errors of single devices, each written again until it is within the tolerance."""
        errors = self.distribution.draw(rng, self._device_sigma, size).ravel()
        if self.tolerance:
            rejected = np.flatnonzero(np.abs(errors) > self.tolerance)
            while rejected.size:
                errors[rejected] = self.distribution.draw(rng, self._device_sigma, rejected.size)
                rejected = rejected[np.abs(errors[rejected]) > self.tolerance]
        return errors.reshape(size)

    def draw(self, rng: np.random.Generator, size: Size) -> Floats:
        """Return errors of whole cells."""
        if self.is_normal:  # A mean of Gaussians is Gaussian, so one draw serves all of a cell's devices.
            return self.distribution.draw(rng, self.sigma, size)
        errors = self.draw_device(rng, size)
        if self.devices == 1:
            return errors
        for _ in range(1, self.devices):
            errors += self.draw_device(rng, size)
        return errors / self.devices

    def draw_sums(self, rng: np.random.Generator, counts: Ints) -> Floats:
        """Return, for each count, the sum of that many cells' errors. The tolerance is not applied."""
        return self.distribution.draw_sums(rng, self._device_sigma, counts * self.devices) / self.devices

    def _rejection_probabilities(self) -> Floats:
        """Return the probability that one write of a device is too low, and that it is too high."""
        if not (self.tolerance and self.sigma):
            return np.zeros(2)
        errors = self.distribution.from_normal(_NORMALS, np.array(self._device_sigma))
        lowest_normal, highest_normal = np.interp([-self.tolerance, self.tolerance], errors, _NORMALS)
        return ndtr(np.array([lowest_normal, -highest_normal]))

    @property
    def accepted(self) -> float:
        """The probability that one write of a device passes."""
        return float(1 - self._rejection_probabilities().sum())

    def shares(self, normals: Floats) -> Floats:
        """Return what one verified device adds to the cell's error, at the quantiles of standard normals."""
        if self.tolerance and self.sigma:
            # Verifying cuts off both tails, so each quantile moves into the part that is left. Each half is
            # measured from its own end, which keeps the precision of small tails.
            too_low, too_high = self._rejection_probabilities()
            tails = self.accepted * ndtr(-np.abs(normals))
            normals = np.where(normals < 0, ndtri(too_low + tails), -ndtri(too_high + tails))
        return self.distribution.from_normal(normals, np.array(self._device_sigma)) / self.devices


class OnOffErrors(NamedTuple):
    """One kind of error, for ON and for OFF cells."""

    on: ConductanceError
    off: ConductanceError

    @property
    def are_normal(self) -> bool:
        """Whether both errors are Gaussian, or zero."""
        return self.on.is_normal and self.off.is_normal

    def draw(
        self,
        rng: np.random.Generator,
        on: Bools,
        draw: Callable[[ConductanceError, np.random.Generator, Size], Floats] = ConductanceError.draw,
    ) -> Floats:
        """Return an error for each cell of a pattern.

        Args:
            rng: The random stream.
            on: Which cells are ON. The result has the same shape.
            draw: The method that draws one level's errors. Pass ``draw_device`` for single devices.
        """
        if self.on == self.off:
            return draw(self.on, rng, on.shape)
        errors = np.zeros(on.size, dtype=np.float32)
        for error, at_level in ((self.on, on), (self.off, ~on)):
            if error.sigma:
                cells = np.flatnonzero(at_level)
                errors[cells] = draw(error, rng, cells.size)
        return errors.reshape(on.shape)


class CellShapes(NamedTuple):
    """The shapes of a cell's four errors. Those without ``off_`` are an ON cell's."""

    programming: Shape = Shape()
    off_programming: Shape = Shape()
    read: Shape = Shape()
    off_read: Shape = Shape()

    @classmethod
    def all(cls, distribution: str) -> Self:
        """Return shapes that all follow one of ``DISTRIBUTIONS``."""
        shape = Shape(distribution)
        return cls(shape, shape, shape, shape)

    @property
    def name(self) -> str:
        """The families, each named once, such as ``"johnson-su and normal"``."""
        families = dict.fromkeys(shape.family for shape in self)
        return " and ".join(families)


@dataclass(frozen=True)
class Cell:
    """A linear cell. It holds no sigmas, so that one cell and its fitted models serve a sweep of them."""

    r_on: float = 1e6
    """This and ``r_off`` are in ohms."""
    r_off: float = math.inf
    shapes: CellShapes = CellShapes()  # noqa: RUF009
    devices: int = 1
    """So many are in parallel, each with its own errors. Resistances and sigmas are those of all together."""
    tolerance: float = 0.0
    """A device whose relative programming error is larger is written again. 0 accepts any."""

    @property
    def weight_distribution(self) -> Distribution:
        """The distribution of the errors of a SAC's weights, which are programmed as ON cells are."""
        return distribution_of(self.shapes.programming)

    @property
    def leak(self) -> float:
        """An OFF cell's conductance over an ON cell's."""
        return self.r_on / self.r_off

    def targets(self, on: Bools) -> Floats:
        """Return the target conductances of a pattern, in units of an ON cell's."""
        return np.where(on, 1.0, self.leak)

    def programming(self, sigmas: CellSigmas) -> OnOffErrors:
        """Return the programming errors that have these sigmas before verifying."""
        return OnOffErrors(
            on=ConductanceError(self.shapes.programming, sigmas.on, self.devices, self.tolerance),
            off=ConductanceError(self.shapes.off_programming, sigmas.off, self.devices, self.tolerance),
        )

    def reading(self, sigmas: CellSigmas) -> OnOffErrors:
        """Return the read errors that have these sigmas."""
        return OnOffErrors(
            on=ConductanceError(self.shapes.read, sigmas.on, self.devices),
            off=ConductanceError(self.shapes.off_read, sigmas.off, self.devices),
        )
