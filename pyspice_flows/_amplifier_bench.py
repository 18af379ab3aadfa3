"""Monte Carlo benches of the two blocks built around an op-amp: the TIA and the SAC.

Signals, outputs and noise are in ON-cell currents, times the weights in a SAC. Offsets are in volts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from device_models._variation import LAWS
from netlists._deck import OPEN_CIRCUIT, Deck
from netlists._sac import Round, Sac
from netlists._tia import Tia
from pyspice_flows._jobs import Job, Vectors
from pyspice_flows._sampling import Row, collect
from pyspice_flows._window import Window

_LINEAR_SHARE = 0.9
"""Of the swing: where the model's fine fit ends."""
_OVERDRIVE = 8.0
"""How far past the largest signal the bench drives the block."""
_OVERDRIVEN_SHARE = 0.15


@dataclass(frozen=True)
class Drive:
    """How an amplifier is exercised and measured."""

    tia: Tia
    window: Window
    volts_per_unit: float
    full_scale: float
    """The largest signal of a faultless read."""

    @property
    def linear_limit(self) -> float:
        span = _OVERDRIVE * self.full_scale
        return (
            min(span, _LINEAR_SHARE * self.tia.opamp.swing / self.volts_per_unit) if self.tia.opamp else span
        )

    @property
    def signal_limit(self) -> float:
        return _OVERDRIVE * max(self.full_scale, self.linear_limit)

    @property
    def offset_sigma(self) -> float:
        return self.tia.opamp.offset_sigma if self.tia.opamp else 0.0

    def draw_signal(self, rng: np.random.Generator) -> float:
        if rng.random() >= _OVERDRIVEN_SHARE:
            return rng.uniform(-self.linear_limit, self.linear_limit)
        depth = (self.signal_limit / self.linear_limit) ** (rng.random() ** 2)
        return float(rng.choice([-1, 1]) * self.linear_limit * depth)

    def job(self, values: dict[str, float], offset: float) -> Job:
        return Job(self.window.analyses("out", "iprobe"), values | self.tia.values(offset))

    def measure(self, results: list[Vectors]) -> Row:
        step, gain, noise = results
        return {
            "output": self.window.average(step["time"], step["out"]) / self.volts_per_unit,
            "noise_variance": self.window.variance(noise["onoise_spectrum"] / self.volts_per_unit),
            "noise_bandwidth": self.window.variance(gain["out"] / self.tia.feedback_resistance),
        }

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

    @property
    def _unit_current(self) -> float:
        return self.drive.volts_per_unit / self.drive.tia.feedback_resistance

    def _deck(self) -> Deck:
        signal = self.drive.full_scale / 2
        return self.drive.tia.deck(signal * self._unit_current, self.load_limit / 2 / self.r_on)

    def printable(self) -> str:
        """A read of half the full scale."""
        return self.drive.printable(self._deck())

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return collect(self._deck(), (self._draw(rng) for _ in range(count)), self.drive.measure, timeout)

    def _draw(self, rng: np.random.Generator) -> tuple[Row, Job]:
        signal, load = self.drive.draw_signal(rng), rng.uniform(0, self.load_limit)
        offset = rng.normal(0, self.drive.offset_sigma)
        values = {"gcolumn gain": signal * self._unit_current, "rcolumn": self.r_on / load}
        return {"signal": signal, "load": load, "offset": offset}, self.drive.job(values, offset)


@dataclass(frozen=True)
class SacBench:
    """One SAC of a round, with a random choice of its inputs connected."""

    drive: Drive
    sac: Sac
    weights: tuple[int, ...]
    distribution: str
    sigma_limit: float
    """Each sample draws its weights' sigma between 0 and this."""

    @property
    def load_limit(self) -> int:
        return sum(map(abs, self.weights))

    def printable(self, rounds: Sequence[Round], voltages: Sequence[float]) -> str:
        """A whole stack whose last round is this SAC."""
        return self.drive.printable(self.sac.deck(rounds, voltages))

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        deck = self.sac.deck([[dict(enumerate(self.weights))]], [0.0] * len(self.weights))
        return collect(deck, (self._draw(rng) for _ in range(count)), self.drive.measure, timeout)

    def _draw(self, rng: np.random.Generator) -> tuple[Row, Job]:
        size = len(self.weights)
        connected = rng.permutation(size) <= rng.integers(size)
        sigma = rng.uniform(0, self.sigma_limit)
        errors = np.maximum(LAWS[self.distribution].draw(rng, sigma, size).astype(float), -0.99)
        weights = connected * np.array(self.weights) * (1 + errors)
        # Unequal inputs, shifted together until their weighted sum is the drawn signal.
        signal, offset = self.drive.draw_signal(rng), rng.normal(0, self.drive.offset_sigma)
        inputs = rng.uniform(-0.5, 0.5, size) * self.drive.full_scale / self.load_limit
        inputs += np.sign(weights) * (signal - weights @ inputs) / np.abs(weights).sum()
        values = {}
        for cell, (weight, level) in enumerate(zip(weights, inputs, strict=True)):
            values[f"ein{cell} gain"] = level * self.drive.volts_per_unit * self.load_limit
            values[f"r.xcell{cell}.rweight"] = (
                self.sac.unit_resistance / abs(weight) if weight else OPEN_CIRCUIT
            )
        drawn = {"input": inputs, "weight": connected * np.array(self.weights), "weight_sigma": sigma}
        drawn |= {
            "weight_error": errors,
            "signal": signal,
            "load": np.abs(weights).sum(),
            "offset": offset,
        }
        return drawn, self.drive.job(values, offset)
