"""Describes the part of a read over which the sample-and-hold averages an amplifier's output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from device_models.array_types import Floats
from pyspice_flows.ngspice.jobs import Analysis

ROUNDING_MARGIN = 1 + 1e-9
"""A limit is stretched by this factor so that rounding does not drop the last point of a sweep."""

_DECADES = 6
"""A spectrum spans this many decades, centred on the reciprocal of the window's duration."""
_POINTS_PER_DECADE = 12
_TRANSIENT_STEPS = 100
"""A step response takes at least this many time steps."""
_INTEGRATION_POINTS = 32_001
"""This gives 32 points to each of the 1,000 lobes of the sinc² response that a spectrum spans."""


@dataclass(frozen=True)
class Window:
    """An averaging window, whose ``start`` and ``end`` are in seconds after the input steps."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        """The window's length, in seconds."""
        return self.end - self.start

    @property
    def noise_bandwidth(self) -> float:
        """The bandwidth of white noise that the average passes, in hertz: 1 / (2 T) for a duration T."""
        return 1 / (2 * self.duration)

    def step_analysis(self, output: str) -> Analysis:
        """Return the transient of the node ``output``, from the input's step to the end of the window."""
        time_step = self.end / _TRANSIENT_STEPS
        return Analysis(f"tran {time_step!r} {self.end!r}", ("time", output), end=self.end)

    def gain_analysis(self, output: str) -> Analysis:
        """Return the AC analysis of the node ``output`` at rest, at the frequencies of ``variance``."""
        return Analysis(f"ac {self._frequency_sweep}", ("frequency", output), end=self._frequencies[-1])

    def noise_analysis(self, output: str, probe: str) -> Analysis:
        """Return the noise analysis of the node ``output`` at rest, with the source ``probe`` as input."""
        command = f"noise v({output}) {probe} {self._frequency_sweep}"
        return Analysis(command, ("frequency", "onoise_spectrum"), end=self._frequencies[-1])

    def average(self, time: Floats, voltage: Floats) -> float:
        """Return the mean over the window of a waveform that is linear between its points.

        Args:
            time: The waveform's times in seconds, shape (points,).
            voltage: Its values at those times, shape (points,).
        """
        is_inside = (time > self.start) & (time < self.end)
        window_times = np.concatenate([[self.start], time[is_inside], [self.end]])
        window_voltages = np.interp(window_times, time, voltage)
        return float(np.trapezoid(window_voltages, window_times)) / self.duration

    def variance(self, spectrum: Floats) -> float:
        """Return the variance of the average of a noise: the integral of S(f)² sinc²(f T) over frequency f.

        Args:
            spectrum: The noise's amplitude S per root hertz, at the frequencies of ``noise_analysis``.
        """
        return float(self._bandwidth_per_frequency @ spectrum**2)

    @cached_property
    def _frequencies(self) -> Floats:
        """The frequencies of the AC and noise analyses, in hertz."""
        point_count = _DECADES * _POINTS_PER_DECADE + 1
        return np.logspace(-_DECADES / 2, _DECADES / 2, point_count) / self.duration

    @property
    def _frequency_sweep(self) -> str:
        """Those frequencies, as ngspice's ``ac`` and ``noise`` commands take them."""
        lowest = self._frequencies[0]
        highest = self._frequencies[-1] * ROUNDING_MARGIN
        return f"dec {_POINTS_PER_DECADE} {lowest:.17g} {highest:.17g}"

    @cached_property
    def _bandwidth_per_frequency(self) -> Floats:
        """The hertz that each point of a power spectrum stands for, after the average's sinc² response.

        The response varies much faster than the spectrum, so it is integrated on a finer grid, against
        the share that each point has in the linearly interpolated spectrum.
        """
        fine_frequencies = np.linspace(0, self._frequencies[-1], _INTEGRATION_POINTS)
        response = np.sinc(fine_frequencies * self.duration) ** 2
        bandwidths = []
        for one_point_spectrum in np.eye(len(self._frequencies)):
            share = np.interp(fine_frequencies, self._frequencies, one_point_spectrum)
            bandwidths.append(np.trapezoid(share * response, fine_frequencies))
        return np.array(bandwidths)
