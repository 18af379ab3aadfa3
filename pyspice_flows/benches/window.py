"""The part of a read over which the sample-and-hold averages an amplifier's output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from device_models.array_types import Floats
from pyspice_flows.ngspice.jobs import Analysis

_DECADES, _POINTS_PER_DECADE = 6, 12


@dataclass(frozen=True)
class Window:
    start: float
    """Seconds after the input steps, like ``end``."""
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def noise_bandwidth(self) -> float:
        """Hertz of white noise that the average passes."""
        return 1 / (2 * self.duration)

    @cached_property
    def _frequencies(self) -> Floats:
        return np.logspace(-_DECADES / 2, _DECADES / 2, _DECADES * _POINTS_PER_DECADE + 1) / self.duration

    def analyses(self, output: str, probe: str) -> tuple[Analysis, Analysis, Analysis]:
        """A step response, then the gain and the noise spectrum at rest."""
        # The slight overshoot keeps rounding from dropping the last frequency.
        sweep = (
            f"dec {_POINTS_PER_DECADE} {self._frequencies[0]:.17g} {self._frequencies[-1] * (1 + 1e-9):.17g}"
        )
        return (
            Analysis(f"tran {self.end / 100!r} {self.end!r}", ("time", output), self.end),
            Analysis(f"ac {sweep}", ("frequency", output), self._frequencies[-1]),
            Analysis(
                f"noise v({output}) {probe} {sweep}", ("frequency", "onoise_spectrum"), self._frequencies[-1]
            ),
        )

    def average(self, time: Floats, voltage: Floats) -> float:
        times = np.concatenate([[self.start], time[(time > self.start) & (time < self.end)], [self.end]])
        return float(np.trapezoid(np.interp(times, time, voltage), times)) / self.duration

    @cached_property
    def _weights(self) -> Floats:
        """The average's sinc-squared response, integrated against each frequency's share of a spectrum."""
        fine = np.linspace(0, self._frequencies[-1], 32_001)
        response = np.sinc(fine * self.duration) ** 2
        shares = (np.interp(fine, self._frequencies, row) for row in np.eye(len(self._frequencies)))
        return np.array([np.trapezoid(share * response, fine) for share in shares])

    def variance(self, spectrum: Floats) -> float:
        """Of the average, given a noise amplitude per root hertz at the frequencies of ``analyses``."""
        return float(self._weights @ spectrum**2)
