"""Holds the Monte Carlo bench of the flash ADC. In its table, inputs, thresholds and noise are in LSB."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netlists.comparator import CLOCK_RISE
from netlists.flash import FlashAdc
from netlists.subcircuit import Transistors
from netlists.threshold_search import POSITION_NODE
from pyspice_flows.benches._monte_carlo import Draw, Row, collect_samples
from pyspice_flows.benches.adc import ComparatorBench
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator


def watched_residue(adc: FlashAdc, transient: Vectors) -> float:
    """Return how many LSB the input lies above the watched comparator's threshold, or raise SpiceError."""
    search = adc.wide_search
    if search and not search.has_found(transient[POSITION_NODE][-1]):
        raise SpiceError(f"its comparator does not flip within {1e3 * search.span / 2:.0f} mV of its tap")
    return float(transient["residue"][-1]) / adc.lsb


@dataclass(frozen=True)
class FlashBench(ComparatorBench):
    """The bench of a flash ADC, which finds one threshold of each new converter."""

    adc: FlashAdc

    @property
    def stated_noise(self) -> float:
        return math.hypot(self.noise_sigma, self.adc.ladder_noise)

    def whole_cycle(self, *vectors: str) -> Analysis:
        return self._transient((1 + CLOCK_RISE) * self.adc.bit_time, *vectors)

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Simulate ``count`` new converters, and find the threshold of one comparator of each.

        Returns:
            A table with a row for each converter. Besides ``status`` and ``message``, its columns are:

            - ``output``: the code that starts at that threshold, which is the comparator's number.
            - ``mismatch``: the relative error of each resistor of the ladder, shape (top code + 1,).
            - ``variation``: a standard normal for each mismatch parameter of that comparator.
            - ``threshold``: the input at which that comparator flips, without noise.
            - ``noise_sigma``: the noise of a decision.
        """
        adc = self.adc
        analysis = Analysis("op", ("residue",))
        if adc.comparator:
            analysis = self._transient(adc.duration(adc.wide_search), "residue", POSITION_NODE)

        def draws(transistors: Transistors) -> Iterator[Draw]:
            mismatch_parameters = adc.mismatch_parameters(transistors)
            # Each code takes its turn, so that few samples still meet them all.
            for code in np.resize(1 + rng.permutation(adc.top_code), count).tolist():
                variation = rng.standard_normal(len(mismatch_parameters))
                mismatch = self.mismatch_sigma * rng.standard_normal(adc.top_code + 1)
                own_variation = variation.reshape(adc.top_code, -1)[code - 1] if variation.size else variation
                drawn = {"output": code, "mismatch": mismatch, "variation": own_variation}
                values = adc.values(mismatch, np.zeros(adc.top_code), watched=code) | {"vin": code * adc.lsb}
                yield [drawn], SpiceRun((analysis,), values).with_mismatch(mismatch_parameters, variation)

        table = collect_samples(adc.deck(0.0, adc.wide_search), draws, self._measure, timeout)
        return table.assign(noise_sigma=self.comparator_noise(timeout) / adc.lsb)

    def _measure(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        (vectors,) = spice.run(job)
        return [{"threshold": job.values["vin"] / self.adc.lsb - watched_residue(self.adc, vectors)}]
