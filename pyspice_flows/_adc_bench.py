"""Monte Carlo bench of the SAR ADC. Inputs, noise and residues are in codes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from device_models._arrays import Floats
from netlists._adc import SarAdc
from netlists._part import Transistors
from pyspice_flows._jobs import Analysis, Job, Vectors
from pyspice_flows._sampling import Draw, Row, collect


@dataclass(frozen=True)
class AdcBench:
    """Each sample is a new ADC that makes one conversion, watched at every decision."""

    adc: SarAdc
    mismatch_sigma: float
    """Of one unit capacitor, relative."""
    noise_sigma: float
    """Volts at the comparator. No small-signal analysis gives a latch's, so it is stated at every level."""

    @property
    def max_step(self) -> float:
        """A latch has to be followed as it regenerates; behavioural parts only have to settle."""
        return min(self.adc.bit_time / 50, 2e-11) if self.adc.comparator else self.adc.bit_time / 10

    def analysis(self, *vectors: str, search: bool = False) -> Analysis:
        end = self.adc.duration(search)
        return Analysis(f"tran {self.max_step!r} {end!r} 0 {self.max_step!r}", ("time", *vectors), end)

    def printable(self) -> str:
        """A conversion in the middle of the code at a third of the range."""
        deck = self.adc.deck((2**self.adc.bits // 3 + 0.5) * self.adc.lsb)
        return deck.text([self.analysis().command, "let result = code[length(code)-1]", "print result"])

    def draw_mismatch(self, normals: Floats) -> Floats:
        return normals * self.mismatch_sigma / np.sqrt(self.adc.units)

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        adc, lsb = self.adc, self.adc.lsb
        analysis = self.analysis("residue", "code", search=True)

        def draws(transistors: Transistors) -> Iterable[Draw]:
            knobs = adc.knobs(transistors)
            for _ in range(count):
                level, variation = rng.uniform(-0.02, 1.02) * 2**adc.bits, rng.standard_normal(len(knobs))
                mismatch = self.draw_mismatch(rng.standard_normal(adc.bits + 1))
                sampling, noise = rng.normal(0, adc.sampling_sigma), rng.normal(0, self.noise_sigma, adc.bits)
                drawn = {"input": level, "mismatch": mismatch, "variation": variation}
                drawn |= {"sampling_noise": sampling / lsb, "comparator_noise": noise / lsb}
                values = adc.values(mismatch, noise) | {"vin": level * lsb + sampling}
                yield [drawn], Job((analysis,), values).turning(knobs, variation)

        return collect(adc.deck(0.0, search=True), draws, self._measure, timeout)

    def _measure(self, results: list[Vectors]) -> list[Row]:
        (run,) = results
        threshold = run["residue"][-1] if self.adc.comparator else 0.0
        residues = np.interp(self.adc.decision_times, run["time"], run["residue"]) - threshold
        return [{"residue": residues / self.adc.lsb, "output": round(run["code"][-1])}]
