"""The error model of a TIA, or of a SAC with its own TIA, in the units of the ideal output.

    output = clip(signal * gain(signal, load) * (1 + gain error) + rest) + noise(load)
    rest = bias(load) + offset + loaded offset * offset_shape(load)

The gain holds finite amplification, unfinished settling and compression: fixed per chip and input.
The offsets and the gain error are drawn once per amplifier, and the noise on each read. A SAC's signal
is the weighted sum of its inputs with the weights as programmed, so their errors enter there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field

from device_models.array_types import Floats
from error_models._fitting import Feature, Term, fit_surfaces
from error_models._surface import Axis, Surface
from error_models.model import BlockModel, Kind, ModelError, Samples, Score, TailDistribution, spread_ratio


class AmplifierInstances(NamedTuple):
    """What is fixed in each of some amplifiers."""

    offset: Floats
    loaded_offset: Floats
    """The part that the load multiplies, as it does an op-amp's input offset and not a pedestal."""
    gain_error: Floats

    @classmethod
    def nominal(cls, shape: tuple[int, ...] = ()) -> Self:
        return cls(*(np.zeros(shape, np.float32) for _ in cls._fields))

    def map(self, pick: Callable[[Floats], Floats]) -> Self:
        return type(self)(*map(pick, self))


@dataclass(frozen=True)
class AmplifierRange:
    linear_limit: float
    """The gain is fitted up to this size of signal. Beyond it, the output runs straight to its rail."""
    signal_limit: float
    load_limit: float
    weight_sigma_limit: float = 0.0


@dataclass(frozen=True)
class IdealAmplifier:
    noise_bandwidth: float = 0.0
    """Hertz of the source's noise that reach the sample."""
    gain_sigma = 0.0

    def check(self, weight_sigma: float) -> None:
        """Everything is in range."""

    def offset_sigma(self, load: float) -> float:
        return 0.0

    def mix(self, normals: Floats) -> AmplifierInstances:
        return AmplifierInstances.nominal(normals.shape[1:])

    def make(self, rng: np.random.Generator, shape: tuple[int, ...]) -> AmplifierInstances:
        return AmplifierInstances.nominal(shape)

    def output(self, signal: Floats, load: Floats, made: AmplifierInstances) -> Floats:
        return signal

    def output_and_slope(
        self, signal: Floats, load: Floats, made: AmplifierInstances
    ) -> tuple[Floats, Floats]:
        return signal, np.ones((), dtype=np.float32)

    def noise_variance(self, load: Floats, source_power: Floats | float = 0.0) -> Floats:
        return np.zeros_like(load) + source_power * self.noise_bandwidth


class AmplifierModel(BlockModel):
    block: Literal["tia", "sac"]
    range: AmplifierRange
    rails: tuple[float, float]
    gain: Surface
    bias: Surface
    offset_shape: Surface
    knob_weights: tuple[tuple[float, float, float], ...]
    """The two offsets and the gain error, for one sigma of each thing that varies in the circuit."""
    own_noise_variance: Surface
    noise_bandwidth: Surface
    """Hertz of the source's noise that reach the sample, times the squared gain."""
    noise_floor: float = Field(ge=0)
    """Its own noise, rms over the range, against which its misfit is judged."""

    def check(self, weight_sigma: float) -> None:
        if weight_sigma > (limit := self.range.weight_sigma_limit):
            raise ModelError(
                f"the SAC's weights vary by {weight_sigma:g}, but only up to {limit:g} was simulated"
            )

    @property
    def _weights(self) -> Floats:
        return np.array(self.knob_weights).reshape(-1, 3)

    @property
    def gain_sigma(self) -> float:
        return float(np.linalg.norm(self._weights[:, 2]))

    def offset_sigma(self, load: float) -> float:
        return float(np.linalg.norm(self._weights @ [1, self.offset_shape(np.array([load]))[0], 0]))

    def made_of(self, variation: Floats) -> AmplifierInstances:
        """The amplifiers that these draws of the circuit's knobs make, shape (..., knobs)."""
        return AmplifierInstances(*np.moveaxis(variation @ self._weights, -1, 0))

    def mix(self, normals: Floats) -> AmplifierInstances:
        """From shape (3, ...): three normals, mixed to the same covariance, stand for any number of knobs."""
        mixing = np.linalg.qr(np.vstack([self._weights, np.zeros((3, 3))]), mode="r")
        return AmplifierInstances(*np.tensordot(np.asarray(mixing, normals.dtype).T, normals, axes=1))

    def make(self, rng: np.random.Generator, shape: tuple[int, ...]) -> AmplifierInstances:
        return self.mix(rng.standard_normal((3, *shape), np.float32))

    def output(self, signal: Floats, load: Floats, made: AmplifierInstances) -> Floats:
        """Without noise. The arguments broadcast together."""
        limit, linear = self.range.signal_limit, self.range.linear_limit
        Axis(name=f"the {self.block.upper()}'s signal", low=-limit, high=limit).check(signal)
        output = signal * self.gain(np.clip(signal, -linear, linear), load) * (1 + made.gain_error)
        output += self.bias(load) + made.offset + made.loaded_offset * self.offset_shape(load)
        return np.clip(output, *self.rails, out=output)

    def output_and_slope(
        self, signal: Floats, load: Floats, made: AmplifierInstances
    ) -> tuple[Floats, Floats]:
        """And how much of a small change in the signal reaches the output."""
        step = self.range.linear_limit / 256
        output, further = self.output(np.stack([signal, signal + step]), load, made)
        return output, (further - output) / step

    def noise_variance(self, load: Floats, source_power: Floats | float = 0.0) -> Floats:
        """At the output, given the source's white noise power per hertz."""
        return np.maximum(self.own_noise_variance(load) + source_power * self.noise_bandwidth(load), 0)


AnyAmplifier = AmplifierModel | IdealAmplifier


def _fit_rest(
    kind: Kind, samples: Samples, by_load: Feature, used: Floats
) -> tuple[Surface, Surface, Floats]:
    """The bias, the offset's shape, and both offsets' weights."""
    variation, rest, load = samples["variation"], samples["rest"], samples["load"]
    constant = Term(np.ones_like(load), (by_load,))
    terms = [
        constant,
        *(
            Term(factor * mismatch_parameter)
            for factor in (1, load / load.max())
            for mismatch_parameter in variation.T
        ),
    ]
    weights = np.array([float(part()) for part in fit_surfaces(kind, terms, rest, used)[1:]]).reshape(2, -1)
    flat, loaded = weights @ variation.T
    bias, shape = fit_surfaces(kind, [constant, Term(loaded, (by_load,))], rest - flat, used)
    return bias, shape, weights


def fit_amplifier(
    kind: Kind, table: pd.DataFrame, block: Literal["tia", "sac"], limits: AmplifierRange
) -> AmplifierModel:
    samples = Samples.of(table)
    signal, load, variation, output, rest = (
        samples[n] for n in ("signal", "load", "variation", "output", "rest")
    )
    train, linear = ~samples.held_out, np.abs(signal) <= limits.linear_limit
    if not 0.2 < (slope := float(np.median(((output - rest) / signal)[linear]))) < 5:
        raise ModelError(
            f"its gain is {slope:.3g} times the intended one. Check its pins and its feedback resistance"
        )
    # Knots and degree, against signal and then load.
    sizes = (25, 10, 7, 4) if train.sum() >= 1200 else (17, 8, 5, 3) if train.sum() >= 500 else (7, 4, 3, 2)
    axis = Axis(name="signal", low=-limits.linear_limit, high=limits.linear_limit)
    by_signal = Feature(axis, np.clip(signal, axis.low, axis.high), sizes[0], sizes[1])
    loads = Axis(name=f"the {block.upper()}'s load", low=0, high=max(limits.load_limit, load.max()))
    by_load = Feature(loads, load, sizes[2], sizes[3])
    bias, offset_shape, offset_weights = _fit_rest(kind, samples, by_load, 1.0 * train)
    terms = [
        Term(signal, (by_signal, by_load), 1.0),
        *(Term((output - rest) * mismatch_parameter) for mismatch_parameter in variation.T),
    ]
    gain, *gain_weights = fit_surfaces(kind, terms, output - rest, 1.0 * (train & linear))
    noise = {
        name: fit_surfaces(kind, [Term(np.ones_like(load), (by_load,))], samples[name], 1.0 * train)[0]
        for name in ("noise_variance", "noise_bandwidth")
    }
    model = AmplifierModel(
        block=block,
        kind=kind,
        samples=samples.total,
        failed_samples=samples.failed,
        range=limits,
        rails=(output[train].min(), output[train].max()),
        gain=gain,
        bias=bias,
        offset_shape=offset_shape,
        knob_weights=tuple(zip(*offset_weights, (float(weight()) for weight in gain_weights), strict=True)),
        own_noise_variance=noise["noise_variance"],
        noise_bandwidth=noise["noise_bandwidth"],
        noise_floor=np.sqrt(samples["noise_variance"].mean()),
    )

    made, test = model.made_of(variation), ~train & linear
    predicted, at_rest = model.output(signal, load, made), model.output(0 * signal, load, made)
    ratio = (
        spread_ratio((rest - bias(load))[~train], (at_rest - bias(load))[~train] ** 2)
        if model.offset_sigma(load.max()) > 1e-6
        else None
    )
    scores = [
        Score.of("output less rest", (output - rest)[test], (predicted - at_rest)[test]),
        Score.of("rest", rest[~train], at_rest[~train], ratio),
        *(Score.of(name, samples[name][~train], fitted(load[~train])) for name, fitted in noise.items()),
    ]
    if (overdriven := ~train & ~linear).any():
        scores.append(Score.of("output, overdriven", output[overdriven], predicted[overdriven]))
    law = "Gaussian offset and gain error; Gaussian noise from the small-signal spectrum"
    tail = TailDistribution(law=law, checked_to_sigma=np.abs(variation[test]).max(initial=0))
    return model.model_copy(update={"scores": tuple(scores), "tail": tail})
