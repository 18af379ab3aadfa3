"""Monte Carlo bench of the SAR ADC. Inputs, offsets, noise and residues are in codes."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.constants import Boltzmann

from netlists._adc import BIT_TIME, SarAdc
from netlists._deck import TEMPERATURE
from pyspice_flows._jobs import Analysis, Job, Vectors
from pyspice_flows._sampling import Row, collect


@dataclass(frozen=True)
class AdcBench:
    """Each sample is a new ADC that makes one conversion, watched at every decision."""

    adc: SarAdc
    mismatch_sigma: float
    """Of one unit capacitor, relative."""
    offset_sigma: float
    """Volts at the comparator, like its noise."""
    noise_sigma: float
    max_step: float = BIT_TIME / 10

    @property
    def sampling_sigma(self) -> float:
        """The kT/C charge that the top plate traps, in volts at the input."""
        charge = math.sqrt(Boltzmann * TEMPERATURE * self.adc.dac_capacitance * (1 + self.adc.parasitic))
        return charge / self.adc.dac_capacitance

    @property
    def _analysis(self) -> Analysis:
        command = f"tran {self.max_step!r} {self.adc.duration!r} 0 {self.max_step!r}"
        return Analysis(command, ("time", "residue", "code"), self.adc.duration)

    def printable(self) -> str:
        """A conversion in the middle of the code at a third of the range."""
        deck = self.adc.deck((2**self.adc.bits // 3 + 0.5) * self.adc.lsb)
        return deck.text([self._analysis.command, "let result = code[length(code)-1]", "print result"])

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return collect(self.adc.deck(0.0), (self._draw(rng) for _ in range(count)), self._measure, timeout)

    def _draw(self, rng: np.random.Generator) -> tuple[Row, Job]:
        lsb = self.adc.lsb
        level = rng.uniform(-0.02, 1.02) * 2**self.adc.bits
        mismatch = rng.normal(0, self.mismatch_sigma / np.sqrt(self.adc.units))
        offset, sampling = rng.normal(0, self.offset_sigma), rng.normal(0, self.sampling_sigma)
        noise = rng.normal(0, self.noise_sigma, self.adc.bits)
        drawn = {"input": level, "mismatch": mismatch, "offset": offset / lsb}
        drawn |= {"sampling_noise": sampling / lsb, "comparator_noise": noise / lsb}
        return drawn, Job((self._analysis,), self.adc.values(level * lsb + sampling, mismatch, offset, noise))

    def _measure(self, results: list[Vectors]) -> Row:
        (run,) = results
        residues = np.interp(self.adc.decision_times, run["time"], run["residue"])
        return {"residue": residues / self.adc.lsb, "output": round(run["code"][-1])}
