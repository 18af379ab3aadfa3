"""The error model of a TIA, or of a SAC with its own TIA.

    output = clip(signal * gain(signal, load) * (1 + gain error) + rest) + noise(load)
    rest = bias(load) + offset + loaded offset * offset_shape(load)

The signal is what a perfect amplifier would put out, and all outputs and errors are in its unit: ON-cell
currents, times the weights in a SAC. The load is the conductance at the amplifier's input, in ON cells or in
a SAC's unit weights. The rest is the output with no signal.

The gain holds finite amplification, unfinished settling and compression: fixed per chip and input.
The offsets and the gain error are drawn once per amplifier, and the noise on each read. A SAC's signal
is the weighted sum of its inputs with the weights as programmed, so their errors enter there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from device_models.array_types import Floats
from error_models._surface import Axis, Surface
from error_models.model import BlockModel, ModelError

_FIXED_ERRORS = 3
"""An instance has this many: its offset, its loaded offset and its gain error."""
_SLOPE_STEPS = 256
"""A slope is taken over a step of the linear limit divided by this."""


class AmplifierInstances(NamedTuple):
    """The fixed errors of some manufactured amplifiers. Each array has an entry for each amplifier."""

    offset: Floats
    loaded_offset: Floats
    """The load multiplies this part, as it does an op-amp's input offset and not a hold's pedestal."""
    gain_error: Floats

    @classmethod
    def nominal(cls, shape: tuple[int, ...] = ()) -> Self:
        """Return amplifiers without any mismatch."""
        return cls(*(np.zeros(shape, np.float32) for _ in cls._fields))

    def map(self, function: Callable[[Floats], Floats]) -> Self:
        """Return the instances with a function, such as an indexing, applied to each of their arrays."""
        return type(self)(*map(function, self))


@dataclass(frozen=True)
class AmplifierRange:
    """What an amplifier's bench simulated."""

    linear_limit: float
    """The gain is fitted up to this size of signal. Beyond it, the output runs straight to its rail."""
    signal_limit: float
    """The model refuses a larger signal."""
    load_limit: float
    weight_sigma_limit: float = 0.0
    """A SAC's weights had relative sigmas of up to this."""


@dataclass(frozen=True)
class IdealAmplifier:
    """An amplifier that adds no error. It stands in for an ``AmplifierModel``, which explains the methods."""

    noise_bandwidth: float = 0.0
    """This many hertz of the source's noise reach the sample."""
    gain_sigma = 0.0

    def check(self, weight_sigma: float) -> None:
        """Accept any sigma."""

    def offset_sigma(self, load: float) -> float:
        return 0.0

    def mix(self, normals: Floats) -> AmplifierInstances:
        return AmplifierInstances.nominal(normals.shape[1:])

    def make(self, rng: np.random.Generator, shape: tuple[int, ...]) -> AmplifierInstances:
        return AmplifierInstances.nominal(shape)

    def output(self, signal: Floats, load: Floats, instances: AmplifierInstances) -> Floats:
        return signal

    def output_and_slope(
        self, signal: Floats, load: Floats, instances: AmplifierInstances
    ) -> tuple[Floats, Floats]:
        return signal, np.ones((), dtype=np.float32)

    def noise_variance(self, load: Floats, source_power: Floats | float = 0.0) -> Floats:
        return np.zeros_like(load) + source_power * self.noise_bandwidth


@lru_cache(maxsize=64)
def _mixing_matrix(mismatch_weights: tuple[tuple[float, float, float], ...]) -> Floats:
    """Return the matrix that lets three normals stand for any number of mismatch parameters.

    With the weights W = QR, the errors have the covariance W'W = R'R, which is also that of R' times three
    normals.
    """
    padding = np.zeros((_FIXED_ERRORS, _FIXED_ERRORS))  # R is then square, however few the parameters.
    return np.asarray(np.linalg.qr(np.vstack([*mismatch_weights, padding]), mode="r")).T


class AmplifierModel(BlockModel):
    """A fitted TIA or SAC. The module's docstring gives its equation."""

    block: Literal["tia", "sac"]
    range: AmplifierRange
    rails: tuple[float, float]
    """The output is clipped to these limits."""
    gain: Surface
    bias: Surface
    offset_shape: Surface
    knob_weights: tuple[tuple[float, float, float], ...]
    """These are the offset, the loaded offset and the gain error for one sigma of each mismatch parameter."""
    own_noise_variance: Surface
    """This is the variance that the amplifier's own noise adds to a sample, against the load."""
    noise_bandwidth: Surface
    """This many hertz of the source's noise reach the sample, times the squared gain, against the load."""
    noise_floor: float = Field(ge=0)
    """This is the rms of its own noise over the range, against which its fit error is judged."""

    def check(self, weight_sigma: float) -> None:
        """Raise ``ModelError`` if a SAC's weights vary by more than was simulated."""
        limit = self.range.weight_sigma_limit
        if weight_sigma > limit:
            raise ModelError(
                f"the SAC's weights vary by {weight_sigma:g}, but only up to {limit:g} was simulated"
            )

    @property
    def mismatch_weights(self) -> Floats:
        """``knob_weights`` with the shape (mismatch parameters, 3), even if there are none."""
        return np.array(self.knob_weights).reshape(-1, _FIXED_ERRORS)

    @property
    def gain_sigma(self) -> float:
        """The relative sigma of the gain between instances."""
        gain_weights = self.mismatch_weights[:, 2]
        return float(np.linalg.norm(gain_weights))

    @property
    def slope_step(self) -> float:
        """The change of signal over which a slope is taken."""
        return self.range.linear_limit / _SLOPE_STEPS

    def offset_sigma(self, load: float) -> float:
        """Return the sigma of the whole offset between instances, at this load."""
        load_factor = self.offset_shape(np.array([load]))[0]
        offset_weights = self.mismatch_weights @ [1, load_factor, 0]
        return float(np.linalg.norm(offset_weights))

    def instances_from(self, variation: Floats) -> AmplifierInstances:
        """Return the instances that standard normals of shape (..., mismatch parameters) make."""
        fixed_errors = variation @ self.mismatch_weights
        return AmplifierInstances(*np.moveaxis(fixed_errors, -1, 0))

    def mix(self, normals: Floats) -> AmplifierInstances:
        """Return the instances that standard normals of shape (3, ...) make."""
        mixing = np.asarray(_mixing_matrix(self.knob_weights), normals.dtype)
        return AmplifierInstances(*np.tensordot(mixing, normals, axes=1))

    def make(self, rng: np.random.Generator, shape: tuple[int, ...]) -> AmplifierInstances:
        """Return new instances, in an array of this shape."""
        return self.mix(rng.standard_normal((_FIXED_ERRORS, *shape), np.float32))

    def check_signal(self, signal: Floats) -> None:
        """Raise ``ModelError`` if any signal lies outside the range that was simulated."""
        signal_limit = self.range.signal_limit
        Axis(name=f"the {self.block.upper()}'s signal", low=-signal_limit, high=signal_limit).check(signal)

    def rest(self, load: Floats, instances: AmplifierInstances) -> Floats:
        """Return the output with no signal, before any clipping."""
        return self.bias(load) + instances.offset + instances.loaded_offset * self.offset_shape(load)

    def output(self, signal: Floats, load: Floats, instances: AmplifierInstances) -> Floats:
        """Return the output without noise. The arguments broadcast together."""
        self.check_signal(signal)
        linear_limit = self.range.linear_limit
        linear_signal = np.clip(signal, -linear_limit, linear_limit)
        output = signal * self.gain(linear_signal, load) * (1 + instances.gain_error)
        output += self.rest(load, instances)
        return np.clip(output, *self.rails, out=output)

    def output_and_slope(
        self, signal: Floats, load: Floats, instances: AmplifierInstances
    ) -> tuple[Floats, Floats]:
        """Return the output, and how much of a small change in the signal reaches it."""
        step = self.slope_step
        output, stepped_output = self.output(np.stack([signal, signal + step]), load, instances)
        return output, (stepped_output - output) / step

    def noise_variance(self, load: Floats, source_power: Floats | float = 0.0) -> Floats:
        """Return the variance of the output's noise, given the source's white noise power per hertz."""
        return np.maximum(self.own_noise_variance(load) + source_power * self.noise_bandwidth(load), 0)


AnyAmplifier = AmplifierModel | IdealAmplifier
