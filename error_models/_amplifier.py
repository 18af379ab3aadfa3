"""The error model of a TIA, or of a SAC with its own TIA, in the units of the ideal output.

    output = clip(signal * gain(signal, load) + offset * offset_gain(load)) + noise(load)

The gain holds finite amplification, unfinished settling and compression: fixed per chip and input.
The offset is drawn once per amplifier, and the noise on each read. A SAC's signal is the weighted sum
of its inputs with the weights as programmed, so their errors enter there.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from device_models._arrays import Floats
from error_models._fitting import Feature, Term, fit_surfaces
from error_models._model import BlockModel, Kind, ModelError, Samples, Score, Tail, spread_ratio
from error_models._surface import Axis, Surface


@dataclass(frozen=True)
class AmplifierRange:
    linear_limit: float
    """The gain is fitted up to this size of signal. Beyond it, the output runs straight to its rail."""
    signal_limit: float
    load_limit: float
    offset_sigma: float
    weight_sigma_limit: float = 0.0


@dataclass(frozen=True)
class IdealAmplifier:
    noise_bandwidth: float = 0.0
    """Hertz of the source's noise that reach the sample."""

    def check(self, weight_sigma: float) -> None:
        """Everything is in range."""

    def draw_offsets(self, rng: np.random.Generator, load: Floats) -> Floats:
        return np.zeros_like(load)

    def output(self, signal: Floats, load: Floats, offset: Floats) -> Floats:
        return signal

    def output_and_slope(self, signal: Floats, load: Floats, offset: Floats) -> tuple[Floats, Floats]:
        return signal, np.ones((), dtype=np.float32)

    def noise_variance(self, load: Floats, source_power: Floats | float = 0.0) -> Floats:
        return np.zeros_like(load) + source_power * self.noise_bandwidth


class AmplifierModel(BlockModel):
    block: Literal["tia", "sac"]
    range: AmplifierRange
    rails: tuple[float, float]
    gain: Surface
    offset_gain: Surface
    own_noise_variance: Surface
    noise_bandwidth: Surface
    """Hertz of the source's noise that reach the sample, times the squared gain."""
    noise_floor: float = Field(ge=0)
    """Its own noise, rms over the range, against which its misfit is judged."""

    def check(self, weight_sigma: float) -> None:
        if weight_sigma > self.range.weight_sigma_limit:
            limit = self.range.weight_sigma_limit
            raise ModelError(
                f"the SAC's weights vary by {weight_sigma:g}, but only up to {limit:g} was simulated"
            )

    def draw_offsets(self, rng: np.random.Generator, load: Floats) -> Floats:
        """Offsets in volts for as many amplifiers as there are loads."""
        return rng.normal(0, self.range.offset_sigma, load.shape).astype(load.dtype)

    def output(self, signal: Floats, load: Floats, offset: Floats) -> Floats:
        """Without noise. The three broadcast together."""
        limit, linear = self.range.signal_limit, self.range.linear_limit
        Axis(name=f"the {self.block.upper()}'s signal", low=-limit, high=limit).check(signal)
        output = signal * self.gain(np.clip(signal, -linear, linear), load)
        output += offset * self.offset_gain(load)
        return np.clip(output, *self.rails, out=output)

    def output_and_slope(self, signal: Floats, load: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """And how much of a small change in the signal reaches the output."""
        output, step = self.output(signal, load, offset), self.range.linear_limit / 256
        return output, (self.output(signal + step, load, offset) - output) / step

    def noise_variance(self, load: Floats, source_power: Floats | float = 0.0) -> Floats:
        """At the output, given the source's white noise power per hertz."""
        return np.maximum(self.own_noise_variance(load) + source_power * self.noise_bandwidth(load), 0)

    @classmethod
    def fit(
        cls, kind: Kind, table: pd.DataFrame, block: Literal["tia", "sac"], limits: AmplifierRange
    ) -> Self:
        samples = Samples.of(table)
        signal, load, offset, output = (samples[name] for name in ("signal", "load", "offset", "output"))
        train, linear = ~samples.held_out, np.abs(signal) <= limits.linear_limit
        knots, degree = (
            ((25, 7), (10, 4))
            if train.sum() >= 1200
            else ((17, 5), (8, 3))
            if train.sum() >= 500
            else ((7, 3), (4, 2))
        )
        axis = Axis(name="signal", low=-limits.linear_limit, high=limits.linear_limit)
        by_signal = Feature(axis, np.clip(signal, axis.low, axis.high), knots[0], degree[0])
        by_load = Feature(
            Axis(name=f"the {block.upper()}'s load", low=0, high=max(limits.load_limit, load.max())),
            load,
            knots[1],
            degree[1],
        )
        terms = [Term(signal, (by_signal, by_load), 1.0), Term(offset, (by_load,))]
        gain, offset_gain = fit_surfaces(kind, terms, output, 1.0 * (train & linear))
        noise = {
            name: fit_surfaces(kind, [Term(np.ones_like(load), (by_load,))], samples[name], 1.0 * train)[0]
            for name in ("noise_variance", "noise_bandwidth")
        }
        model = cls(
            block=block,
            kind=kind,
            samples=samples.total,
            failed_samples=samples.failed,
            range=limits,
            rails=(output[train].min(), output[train].max()),
            gain=gain,
            offset_gain=offset_gain,
            own_noise_variance=noise["noise_variance"],
            noise_bandwidth=noise["noise_bandwidth"],
            noise_floor=np.sqrt(samples["noise_variance"].mean()),
        )

        predicted, test = model.output(signal, load, offset), ~train & linear
        centre = model.output(signal, load, np.zeros_like(offset))
        ratio = spread_ratio((output - centre)[test], (predicted - centre)[test] ** 2)
        scores = [Score.of("output", output[test], predicted[test], ratio)]
        if (overdriven := ~train & ~linear).any():
            scores.append(Score.of("output, overdriven", output[overdriven], predicted[overdriven]))
        scores += [
            Score.of(name, samples[name][~train], fitted(load[~train])) for name, fitted in noise.items()
        ]
        reach = np.abs(offset[test]).max() / limits.offset_sigma if limits.offset_sigma else 0.0
        tail = Tail(
            law="Gaussian offset; Gaussian noise from the small-signal spectrum", checked_to_sigma=reach
        )
        return model.model_copy(update={"scores": tuple(scores), "tail": tail})


Amplifier = AmplifierModel | IdealAmplifier
