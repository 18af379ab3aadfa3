"""Monte Carlo benches of the SAR ADC and of a user's own. Inputs, noise and residues are in codes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from netlists.adc import SarAdc
from netlists.own_adc import OwnAdc
from netlists.subcircuit import Transistors
from pyspice_flows.benches._monte_carlo import Draw, Row, collect
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_RESOLUTION = 0.01


def find_threshold(convert: Callable[[float], int], level: float, code: int, bits: int) -> float:
    """The input at which ``code`` starts, searched from a level near it."""
    above, reach = convert(level) >= code, 1.0
    while (convert(other := level + (-reach if above else reach)) >= code) == above:
        if (reach := 2 * reach) > 2 ** (bits + 1):
            raise SpiceError(f"its output never crosses to the code {code}")
    low, high = sorted((level, other))
    while high - low > _RESOLUTION:
        middle = (low + high) / 2
        low, high = (low, middle) if convert(middle) >= code else (middle, high)
    return (low + high) / 2


def read_code(run: Vectors, bits: int) -> int:
    volts = float(run["code"][-1])
    if abs(volts - round(volts)) > 0.1 or not 0 <= round(volts) < 2**bits:
        raise SpiceError(f"its pin `code` ends at {volts:.3g} V, not at a whole number below {2**bits}")
    return round(volts)


@dataclass(frozen=True)
class ConverterBench:
    adc: SarAdc | OwnAdc

    @property
    def max_step(self) -> float:
        """A latch has to be followed as it regenerates; behavioural parts only have to settle."""
        return min(self.adc.bit_time / 50, 2e-11) if self.adc.part else self.adc.bit_time / 10

    def analysis(self, *vectors: str, search: bool = False) -> Analysis:
        end = self.adc.duration(search)
        return Analysis(f"tran {self.max_step!r} {end!r} 0 {self.max_step!r}", ("time", *vectors), end)

    def printable(self) -> str:
        """A conversion in the middle of the code at a third of the range."""
        deck = self.adc.deck((2**self.adc.bits // 3 + 0.5) * self.adc.lsb)
        return deck.text([self.analysis().command, "let result = code[length(code)-1]", "print result"])


@dataclass(frozen=True)
class ThresholdBench(ConverterBench):
    """Each sample is a new converter, of which one threshold is found by repeated conversions."""

    adc: OwnAdc

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        adc = self.adc

        def draws(transistors: Transistors) -> Iterable[Draw]:
            mismatch_parameters = adc.mismatch_parameters(transistors)
            for _ in range(count):
                level, variation = rng.uniform(1, 2**adc.bits), rng.standard_normal(len(mismatch_parameters))
                job = SpiceRun((self.analysis("code"),), {"vin": level * adc.lsb}).with_mismatch(
                    mismatch_parameters, variation
                )
                yield [{"input": level, "variation": variation}], job

        return collect(adc.deck(0.0), draws, self._search, timeout)

    def _search(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        @cache
        def convert(level: float) -> int:
            (run,) = spice.run(replace(job, values={**job.values, "vin": level * self.adc.lsb}))
            return read_code(run, self.adc.bits)

        level = job.values["vin"] / self.adc.lsb
        code = max(convert(level), 1)
        return [{"output": code, "threshold": find_threshold(convert, level, code, self.adc.bits)}]


@dataclass(frozen=True)
class AdcBench(ConverterBench):
    """Each sample is a new ADC that makes one conversion, watched at every decision."""

    adc: SarAdc
    mismatch_sigma: float
    """Of one unit capacitor, relative."""
    noise_sigma: float
    """Volts at the comparator. No small-signal analysis gives a latch's, so it is stated at every level."""

    def draw_mismatch(self, normals: Floats) -> Floats:
        return normals * self.mismatch_sigma / np.sqrt(self.adc.units)

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        adc, lsb = self.adc, self.adc.lsb
        analysis = self.analysis("residue", "code", search=True)

        def draws(transistors: Transistors) -> Iterable[Draw]:
            mismatch_parameters = adc.mismatch_parameters(transistors)
            for _ in range(count):
                level, variation = (
                    rng.uniform(-0.02, 1.02) * 2**adc.bits,
                    rng.standard_normal(len(mismatch_parameters)),
                )
                mismatch = self.draw_mismatch(rng.standard_normal(adc.bits + 1))
                sampling, noise = rng.normal(0, adc.sampling_sigma), rng.normal(0, self.noise_sigma, adc.bits)
                drawn = {"input": level, "mismatch": mismatch, "variation": variation}
                drawn |= {"sampling_noise": sampling / lsb, "comparator_noise": noise / lsb}
                values = adc.values(mismatch, noise) | {"vin": level * lsb + sampling}
                yield [drawn], SpiceRun((analysis,), values).with_mismatch(mismatch_parameters, variation)

        return collect(adc.deck(0.0, search=True), draws, self._measure, timeout)

    def _measure(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        (run,) = spice.run(job)
        threshold = run["residue"][-1] if self.adc.comparator else 0.0
        residues = np.interp(self.adc.decision_times, run["time"], run["residue"]) - threshold
        return [{"residue": residues / self.adc.lsb, "output": round(run["code"][-1])}]
