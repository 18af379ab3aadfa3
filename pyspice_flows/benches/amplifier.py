"""Monte Carlo benches of the two blocks built around an amplifier: the TIA and the SAC.

Signals, outputs and noise are in ON-cell currents, times the weights in a SAC.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from device_models.shapes import Shape, distribution_of
from netlists.column import SelectorLoad
from netlists.deck import OPEN_CIRCUIT, Deck
from netlists.sac import Sac
from netlists.subcircuit import Transistors
from netlists.tia import Tia
from pyspice_flows.benches._monte_carlo import Draw, Row, collect
from pyspice_flows.benches.window import Window
from pyspice_flows.ngspice.jobs import SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_LINEAR_SHARE = 0.9
"""Of the swing: where the model's fine fit ends."""
_OVERDRIVE = 8.0
"""How far past the largest signal the bench drives the block."""
_OVERDRIVEN_SHARE = 0.15

Stimulus = tuple[Row, dict[str, float]]
"""What was drawn, and the values that apply it."""


@dataclass(frozen=True)
class Drive:
    """How an amplifier is exercised and measured."""

    tia: Tia
    window: Window
    volts_per_unit: float
    full_scale: float
    """The largest signal of a faultless read."""
    swing: float

    @property
    def linear_limit(self) -> float:
        span = _OVERDRIVE * self.full_scale
        return (
            min(span, _LINEAR_SHARE * self.swing / self.volts_per_unit) if self.tia.amplifier.core else span
        )

    @property
    def signal_limit(self) -> float:
        return _OVERDRIVE * max(self.full_scale, self.linear_limit)

    def draw_signal(self, rng: np.random.Generator) -> float:
        if rng.random() >= _OVERDRIVEN_SHARE:
            return rng.uniform(-self.linear_limit, self.linear_limit)
        depth = (self.signal_limit / self.linear_limit) ** (rng.random() ** 2)
        return float(rng.choice([-1, 1]) * self.linear_limit * depth)

    def sample(
        self,
        deck: Deck,
        stimulus: Callable[[], Stimulus],
        count: int,
        rng: np.random.Generator,
        timeout: float,
    ) -> pd.DataFrame:
        """Each sample is a new amplifier. Its ``variation`` holds a standard normal for each of its knobs."""

        def draws(transistors: Transistors) -> Iterable[Draw]:
            mismatch_parameters = self.tia.mismatch_parameters("tia", transistors)
            for _ in range(count):
                (drawn, values), variation = stimulus(), rng.standard_normal(len(mismatch_parameters))
                job = SpiceRun(self.window.analyses("out", "iprobe"), values).with_mismatch(
                    mismatch_parameters, variation
                )
                yield [{**drawn, "variation": variation}], job

        return collect(deck, draws, self._measure, timeout)

    def _measure(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        step, gain, noise = spice.run(job)
        variance = self.window.variance(noise["onoise_spectrum"]) + self.tia.amplifier.hold_variance
        row = {
            "output": self.window.average(step["time"], step["out"]) / self.volts_per_unit,
            "rest": step["out"][0] / self.volts_per_unit,
            "noise_variance": variance / self.volts_per_unit**2,
            "noise_bandwidth": self.window.variance(gain["out"] / self.tia.feedback_resistance),
        }
        return [row]

    def printable(self, deck: Deck) -> str:
        average = f"meas tran volts avg v(out) from={self.window.start!r} to={self.window.end!r}"
        cells = f"let cells = volts/{self.volts_per_unit!r}"
        return deck.text([self.window.analyses("out", "iprobe")[0].command, average, cells, "print cells"])


@dataclass(frozen=True)
class TiaBench:
    drive: Drive
    r_on: float
    load_limit: float
    """The most that a column conducts, in ON cells."""
    usual_load: float
    selectors: SelectorLoad | None = None

    @property
    def unit_current(self) -> float:
        return self.drive.volts_per_unit / self.drive.tia.feedback_resistance

    def deck(self) -> Deck:
        """A read of half the full scale, from a column that is half ON."""
        current, conductance = self.drive.full_scale / 2 * self.unit_current, self.usual_load / self.r_on
        return self.drive.tia.deck(
            current, conductance, self.selectors.elements("sum") if self.selectors else ()
        )

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        def stimulus() -> Stimulus:
            signal, load = self.drive.draw_signal(rng), rng.uniform(0, self.load_limit)
            return {"signal": signal, "load": load}, {
                "gcolumn gain": signal * self.unit_current,
                "rcolumn": self.r_on / load,
            }

        return self.drive.sample(self.deck(), stimulus, count, rng, timeout)


@dataclass(frozen=True)
class SacBench:
    """One SAC of a round, with a random choice of its inputs connected."""

    drive: Drive
    sac: Sac
    weights: tuple[int, ...]
    shape: Shape
    sigma_limit: float
    """Each sample draws its weights' sigma between 0 and this."""

    @property
    def load_limit(self) -> int:
        return sum(map(abs, self.weights))

    @property
    def usual_load(self) -> float:
        return self.load_limit

    @property
    def input_volts(self) -> float:
        """Per unit of an input."""
        return self.drive.volts_per_unit * self.load_limit

    def deck(self) -> Deck:
        """A read of half the full scale."""
        volts = np.sign(self.weights) * self.drive.full_scale / 2 * self.drive.volts_per_unit
        return self.sac.deck([[dict(enumerate(self.weights))]], volts.tolist())

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.drive.sample(self.deck(), lambda: self._stimulus(rng), count, rng, timeout)

    def _stimulus(self, rng: np.random.Generator) -> Stimulus:
        size = len(self.weights)
        nominal = (rng.permutation(size) <= rng.integers(size)) * np.array(self.weights)
        sigma = rng.uniform(0, self.sigma_limit)
        errors = np.maximum(distribution_of(self.shape).draw(rng, sigma, size).astype(float), -0.99)
        weights, signal = nominal * (1 + errors), self.drive.draw_signal(rng)
        # Unequal inputs, shifted together until their weighted sum is the drawn signal.
        inputs = rng.uniform(-0.5, 0.5, size) * self.drive.full_scale / self.load_limit
        inputs += np.sign(weights) * (signal - weights @ inputs) / np.abs(weights).sum()
        values = {}
        for cell, (weight, level) in enumerate(zip(weights, inputs, strict=True)):
            values[f"ein{cell} gain"] = level * self.input_volts
            values[f"r.xweight{cell}.rweight"] = (
                self.sac.unit_resistance / abs(weight) if weight else OPEN_CIRCUIT
            )
        drawn = {"input": inputs, "weight": nominal, "weight_sigma": sigma, "weight_error": errors}
        return drawn | {"signal": signal, "load": np.abs(weights).sum()}, values
