"""Holds the Monte Carlo benches of the built-in SAR ADC and of a user's own converter.

In their tables, inputs, thresholds, noise and residues are in LSB.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from netlists.adc import SarAdc
from netlists.deck import Deck
from netlists.flash import FlashAdc
from netlists.own_adc import OwnAdc
from netlists.subcircuit import Transistors
from netlists.threshold_search import POSITION_NODE, ThresholdSearch
from pyspice_flows.benches._monte_carlo import Draw, Row, collect_samples
from pyspice_flows.benches.comparator import time_comparator
from pyspice_flows.benches.latch_noise import latch_noise
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_THRESHOLD_RESOLUTION = 0.01
"""A search ends when it has a code's threshold within a bracket of this many LSB."""
_CODE_TOLERANCE = 0.1
"""The pin ``code`` carries one volt per code, and must end within this many volts of a whole number."""
_INPUT_RANGE = (-0.02, 1.02)
"""A SAR ADC's inputs span these shares of its full scale, so that some samples clip at either end."""

# A latch has to be followed as it regenerates, while behavioural parts only have to settle.
_TRANSISTOR_STEPS_PER_BIT = 50
_LONGEST_TRANSISTOR_STEP = 2e-11
"""This many seconds suit the built-in card. It grows as the root of the gate length.

Longer steps damp a latch's regeneration. Steps in proportion to the length move its threshold by millivolts.
"""
_STEPS_PER_DECISION = 20
"""A user's comparator may take longer steps, as long as its decision has this many."""
_STORING_ELEMENTS = "mxqjnacl"
"""A subcircuit with none of these elements has no time of its own."""
_BEHAVIOURAL_STEPS_PER_BIT = 10


class LastDecision(NamedTuple):
    """How a conversion ended."""

    code: int
    residue: float
    """The input lay this many LSB above the threshold that decides the code's last bit."""


def _bracket_threshold(
    convert: Callable[[float], int], level: float, code: int, bits: int
) -> tuple[float, float]:
    """Return an input below and one above a code's threshold, by stepping ever further from ``level``."""
    starts_above = convert(level) >= code
    direction = -1 if starts_above else 1
    distance = 1.0
    while distance <= 2 ** (bits + 1):
        far_level = level + direction * distance
        is_above = convert(far_level) >= code
        if is_above != starts_above:
            return min(level, far_level), max(level, far_level)
        distance *= 2
    raise SpiceError(f"its output never crosses to the code {code}")


def find_threshold(convert: Callable[[float], int], level: float, code: int, bits: int) -> float:
    """Return the input at which a code starts, in LSB, by bisection.

    Args:
        convert: Returns the converter's code for an input in LSB.
        level: An input near the threshold, from which the search starts.
        code: The code whose lower threshold is wanted.
        bits: The converter's resolution. The search gives up at twice its full scale from ``level``.
    """
    low, high = _bracket_threshold(convert, level, code, bits)
    while high - low > _THRESHOLD_RESOLUTION:
        middle = (low + high) / 2
        if convert(middle) >= code:
            high = middle
        else:
            low = middle
    return (low + high) / 2


def read_code(transient: Vectors, bits: int) -> int:
    """Return the code at the end of a conversion, or raise SpiceError if the pin ``code`` holds none."""
    volts = float(transient["code"][-1])
    code = round(volts)
    if abs(volts - code) > _CODE_TOLERANCE or not 0 <= code < 2**bits:
        raise SpiceError(f"its pin `code` ends at {volts:.3g} V, not at a whole number below {2**bits}")
    return code


def comparator_threshold(adc: SarAdc, transient: Vectors) -> float:
    """Return the residue at which a SAR ADC's comparator flips, in volts.

    A latch searches for its own threshold after the conversion, and leaves the residue there. The residue of
    the behavioural comparator includes its offset, so it flips at 0.
    """
    return transient["residue"][-1] if adc.comparator else 0.0


@dataclass(frozen=True)
class ConverterBench:
    """Holds what the benches of all converters share: the transient of one conversion."""

    adc: SarAdc | FlashAdc | OwnAdc

    @property
    def max_step(self) -> float:
        """The longest time step that a transient of this converter may take, in seconds."""
        part = self.adc.part
        if not part:
            return self.adc.bit_time / _BEHAVIOURAL_STEPS_PER_BIT
        step = self.adc.bit_time / _TRANSISTOR_STEPS_PER_BIT
        if not any(statement.letter in _STORING_ELEMENTS for statement in part.statements):
            return step
        longest_step = math.sqrt(self.adc.process.slowness) * _LONGEST_TRANSISTOR_STEP
        if step > longest_step and self.adc.latch and part.origin:
            longest_step = np.fmax(
                longest_step, time_comparator(self.adc.latch).seconds / _STEPS_PER_DECISION
            )
        return min(step, float(longest_step))

    def analysis(self, *vectors: str) -> Analysis:
        """Return the transient of one conversion."""
        return self._transient(self.adc.duration(), *vectors)

    def whole_cycle(self, *vectors: str) -> Analysis:
        """Return the transient of one conversion, until its latches have been reset."""
        return self.analysis(*vectors)

    def _transient(self, end: float, *vectors: str) -> Analysis:
        return Analysis(f"tran {self.max_step!r} {end!r} 0 {self.max_step!r}", ("time", *vectors), end=end)

    def printable(self) -> str:
        """Return a deck for plain ngspice, which converts the middle of the code at a third of the range."""
        code = (self.adc.top_code + 1) // 3
        deck = self.adc.deck((code + 0.5) * self.adc.lsb)
        return deck.text([self.analysis().command, "let result = code[length(code)-1]", "print result"])


@dataclass(frozen=True)
class ComparatorBench(ConverterBench):
    """Holds what the benches of our own converters share, whose comparators can be seen.

    Attributes:
        mismatch_sigma: The relative sigma of one unit of the DAC or of the ladder.
        noise_sigma: The comparator's stated input noise, in volts rms.
        derives_noise: Whether a latch has the noise of its own transistors instead.
    """

    adc: SarAdc | FlashAdc
    mismatch_sigma: float
    noise_sigma: float
    derives_noise: bool = False

    @property
    def stated_noise(self) -> float:
        """The noise of one decision in volts rms, if the comparator has the stated noise."""
        return self.noise_sigma

    def comparator_noise(self, timeout: float = 60.0) -> float:
        """Return the noise of one decision, in volts rms. The first call for a latch takes some seconds."""
        if self.derives_noise and self.adc.latch:
            return latch_noise(self.adc.latch, timeout) or self.stated_noise
        return self.stated_noise


@dataclass(frozen=True)
class ThresholdBench(ConverterBench):
    """The bench of a user's converter, of which only the code can be seen."""

    adc: OwnAdc

    @property
    def deck(self) -> Deck:
        """The converter alone, with the source ``vin`` at its input."""
        return self.adc.deck(0.0)

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Simulate ``count`` new converters, and find one threshold of each by repeated conversions.

        Returns:
            A table with a row for each converter. Besides ``status`` and ``message``, its columns are:

            - ``input``: the input from which the search started.
            - ``variation``: a standard normal for each mismatch parameter.
            - ``output``: the code at that input, or 1 in place of 0, which has no lower threshold.
            - ``threshold``: the input at which that code starts.
        """
        adc = self.adc

        def draws(transistors: Transistors) -> Iterator[Draw]:
            mismatch_parameters = adc.mismatch_parameters(transistors)
            for _ in range(count):
                level = rng.uniform(1, 2**adc.bits)
                variation = rng.standard_normal(len(mismatch_parameters))
                drawn = {"input": level, "variation": variation}
                job = SpiceRun((), {"vin": level * adc.lsb})
                yield [drawn], job.with_mismatch(mismatch_parameters, variation)

        return collect_samples(self.deck, draws, self._measure, timeout)

    def _converter(self, spice: Simulator, instance: SpiceRun) -> Callable[[float], int]:
        """Return a function that gives one instance's code for an input in LSB."""
        job = replace(instance, analyses=(self.analysis("code"),))

        @cache
        def convert(level: float) -> int:
            (transient,) = spice.run(job.with_values({"vin": level * self.adc.lsb}))
            return read_code(transient, self.adc.bits)

        return convert

    def _measure(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Convert a job's input, and search for the threshold of the code that it gives."""
        convert = self._converter(spice, job)
        drawn_level = job.values["vin"] / self.adc.lsb
        code = max(convert(drawn_level), 1)
        threshold = find_threshold(convert, drawn_level, code, self.adc.bits)
        return [{"output": code, "threshold": threshold}]

    def last_decision(self, spice: Simulator, instance: SpiceRun, level: float) -> LastDecision:
        """Convert an input in LSB on the loaded ``deck``. The job ``instance`` sets the mismatch."""
        convert = self._converter(spice, instance)
        code = convert(level)
        code_with_last_bit_set = code | 1
        threshold = find_threshold(convert, level, code_with_last_bit_set, self.adc.bits)
        return LastDecision(code, level - threshold)


@dataclass(frozen=True)
class AdcBench(ComparatorBench):
    """The bench of the built-in SAR ADC, whose comparator is watched at every decision."""

    adc: SarAdc

    @property
    def deck(self) -> Deck:
        """The converter alone, with the source ``vin`` at its input."""
        return self.adc.deck(0.0, self.adc.wide_search)

    def draw_mismatch(self, normals: Floats) -> Floats:
        """Return the relative error of each capacitor, given a standard normal for each.

        A capacitor of n units has a sigma of ``mismatch_sigma / sqrt(n)``. Both shapes are (bits + 1,).
        """
        return normals * self.mismatch_sigma / np.sqrt(self.adc.units)

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Simulate ``count`` new converters, each of which makes one conversion.

        Returns:
            A table with a row for each converter. Besides ``status`` and ``message``, its columns are:

            - ``input``: the input, before noise.
            - ``mismatch``: each capacitor's relative error, shape (bits + 1,).
            - ``variation``: a standard normal for each mismatch parameter.
            - ``sampling_noise``: the kT/C noise that was added to the input.
            - ``comparator_noise``: the noise at each decision, shape (bits,), with bit 0 first.
            - ``residue``: the comparator's input at each decision, less its threshold, in the same order.
            - ``output``: the code.
            - ``noise_sigma``: if it is derived, the sigma of the comparator's noise.
        """
        adc = self.adc
        noise_sigma = self.comparator_noise(timeout)
        analysis = self.analysis("residue", "code")

        def draws(transistors: Transistors) -> Iterator[Draw]:
            mismatch_parameters = adc.mismatch_parameters(transistors)
            for _ in range(count):
                level = rng.uniform(*_INPUT_RANGE) * 2**adc.bits
                variation = rng.standard_normal(len(mismatch_parameters))
                capacitor_errors = self.draw_mismatch(rng.standard_normal(adc.bits + 1))
                sampling_noise_volts = rng.normal(0, adc.sampling_sigma)
                comparator_noise_volts = rng.normal(0, noise_sigma, adc.bits)
                drawn = {
                    "input": level,
                    "mismatch": capacitor_errors,
                    "variation": variation,
                    "sampling_noise": sampling_noise_volts / adc.lsb,
                    "comparator_noise": comparator_noise_volts / adc.lsb,
                }
                values = adc.values(capacitor_errors, comparator_noise_volts)
                values["vin"] = level * adc.lsb + sampling_noise_volts
                job = SpiceRun((analysis,), values)
                yield [drawn], job.with_mismatch(mismatch_parameters, variation)

        measure = partial(self._measure, noise_sigma)
        table = collect_samples(self.deck, draws, measure, timeout)
        return table.assign(noise_sigma=noise_sigma / adc.lsb) if self.derives_noise else table

    def _convert_and_search(self, noise_sigma: float, spice: Simulator, job: SpiceRun) -> Vectors:
        """Return the transient of a conversion, after which a latch has found its threshold.

        A narrow search is shorter, and nearly always enough. A wide one follows where it was not.
        """
        adc = self.adc
        for search in (ThresholdSearch.narrow(adc.lsb, noise_sigma), ThresholdSearch.wide(adc.lsb)):
            analysis = self._transient(adc.duration(search), "residue", "code", POSITION_NODE)
            (transient,) = spice.run(replace(job, analyses=(analysis,)).with_values(search.values))
            if search.has_found(transient[POSITION_NODE][-1]):
                return transient
        raise SpiceError(
            f"its comparator does not flip within {1e3 * search.span / 2:.0f} mV of the last decision's input"
        )

    def _measure(self, noise_sigma: float, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Run one conversion, and return its residues and its code."""
        if self.adc.comparator:
            transient = self._convert_and_search(noise_sigma, spice, job)
        else:
            (transient,) = spice.run(job)
        decision_volts = np.interp(self.adc.decision_times, transient["time"], transient["residue"])
        residue_volts = decision_volts - comparator_threshold(self.adc, transient)
        return [{"residue": residue_volts / self.adc.lsb, "output": round(transient["code"][-1])}]

    def last_decision(self, spice: Simulator, instance: SpiceRun, level: float) -> LastDecision:
        """Convert an input in LSB on the loaded ``deck``. The job ``instance`` sets the mismatch."""
        job = replace(instance, analyses=(self.analysis("residue", "code"),))
        job = job.with_values({"vin": level * self.adc.lsb})
        (conversion,) = self._measure(noise_sigma=0.0, spice=spice, job=job)
        return LastDecision(conversion["output"], float(conversion["residue"][0]))
