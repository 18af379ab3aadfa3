"""Holds the Monte Carlo benches of the two blocks that are built around an amplifier: the TIA and the SAC.

Signals, outputs and noise are in signal units. One unit is the current of one ON cell, and a SAC counts it
times the weight of its input. A load is the conductance at the amplifier's input, in ON cells for a TIA and
in unit weights for a SAC.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from device_models.shapes import Shape, distribution_of
from netlists.column import SelectorLoad
from netlists.deck import OPEN_CIRCUIT, Deck
from netlists.sac import Sac
from netlists.subcircuit import Subcircuit, Transistors
from netlists.tia import Tia
from pyspice_flows.benches._monte_carlo import Draw, Row, collect_samples
from pyspice_flows.benches.clocked_noise import ClockedCircuit, ClockedNoise, clocked_noise
from pyspice_flows.benches.window import Window
from pyspice_flows.ngspice.jobs import SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_LINEAR_SHARE = 0.9
"""The model's fine fit ends at this share of the amplifier's swing."""
_OVERDRIVE = 8.0
"""The bench drives a block up to this many times its largest signal, and so into both rails."""
_OVERDRIVEN_SHARE = 0.15
"""This share of the samples lies beyond the linear range."""
_LOWEST_WEIGHT_ERROR = -0.99
"""A SAC weight's relative error is cut off here, so that its resistance stays finite and positive."""
_NOISE_LOAD_SHARES = (0.02, 0.4, 1.0)
"""A clocked TIA's noise is found at these shares of its largest load."""
_LOWEST_NOISE_FREQUENCY = 1e-3
"""Flicker noise counts from this many times the reciprocal of the window, as in a stationary analysis."""
_KEPT_NOISES = 64
_TINY = 1e-100

Values = dict[str, float]
"""These are device values, as a ``SpiceRun`` takes them."""
Stimulus = tuple[Row, Values]
"""A stimulus pairs what was drawn for one sample with the device values that apply it."""


def without_signal(values: Mapping[str, float]) -> Values:
    """Return the same values with no signal. It comes from the controlled sources whose gains they set."""
    return {name: 0.0 if name.endswith(" gain") else value for name, value in values.items()}


@lru_cache(_KEPT_NOISES)
def _clocked_noise(
    drive: "Drive", deck: Deck, value_sets: tuple[tuple[tuple[str, float], ...], ...], timeout: float
) -> list[ClockedNoise]:
    """Return the noise of a read without a signal. The circuit has rested for one read time before it."""
    circuit = ClockedCircuit(
        deck=deck,
        end=drive.window.end,
        vectors=("out",),
        outcome=drive.held_volts,
        start=-drive.window.end,
        lowest_frequency=_LOWEST_NOISE_FREQUENCY / drive.window.duration,
        source="sum",
    )
    return clocked_noise(circuit, [without_signal(dict(values)) for values in value_sets], timeout)


@dataclass(frozen=True)
class Drive:
    """Says how an amplifier is exercised and measured, whether it is a column's TIA or a SAC's.

    Attributes:
        tia: The amplifier, with its feedback resistor and its sample-and-hold.
        window: The time over which its output is averaged, or over which it integrates.
        volts_per_unit: The nominal output for one signal unit, in volts.
        full_scale: The largest signal of a faultless read, in signal units.
        swing: The largest output of either sign, in volts.
    """

    tia: Tia
    window: Window
    volts_per_unit: float
    full_scale: float
    swing: float

    @property
    def unit_current(self) -> float:
        """The input current of one signal unit, in amperes."""
        return self.volts_per_unit / self.tia.feedback_resistance

    def held_volts(self, transient: Vectors) -> float:
        """Return what the hold keeps of the node ``out`` at the end of a read."""
        return self.sampling.average(transient["time"], transient["out"])

    @property
    def sampling(self) -> Window:
        """The time over which the hold averages. It is ``window``, or for an integrator only its end."""
        return Window(self.tia.sampled_from(self.window.start, self.window.end), self.window.end)

    @property
    def linear_limit(self) -> float:
        """The largest signal that the model fits finely, in signal units."""
        widest_limit = _OVERDRIVE * self.full_scale
        if not self.tia.amplifier.core:  # An ideal amplifier never saturates.
            return widest_limit
        return min(widest_limit, _LINEAR_SHARE * self.swing / self.volts_per_unit)

    @property
    def signal_limit(self) -> float:
        """The largest signal that the bench applies, in signal units."""
        return _OVERDRIVE * max(self.full_scale, self.linear_limit)

    def draw_signal(self, rng: np.random.Generator) -> float:
        """Return a random signal of either sign. Most are uniform over the linear range."""
        if rng.random() >= _OVERDRIVEN_SHARE:
            return rng.uniform(-self.linear_limit, self.linear_limit)
        # The square crowds overdriven signals towards the linear limit, where the transfer curve bends.
        exponent = rng.random() ** 2
        overdrive = (self.signal_limit / self.linear_limit) ** exponent
        sign = rng.choice([-1, 1])
        return float(sign * self.linear_limit * overdrive)

    def noise_variance(self, spectrum: Floats) -> float:
        """Return the variance of the held output, with the hold's kT/C noise, in signal units squared.

        Args:
            spectrum: The output noise in volts per root hertz, from the window's ``noise_analysis``.
        """
        volts_squared = self.window.variance(spectrum) + self.tia.amplifier.hold_variance
        return volts_squared / self.volts_per_unit**2

    def sample(
        self,
        deck: Deck,
        draw_stimulus: Callable[[], Stimulus],
        count: int,
        rng: np.random.Generator,
        timeout: float,
    ) -> pd.DataFrame:
        """Simulate ``count`` new amplifiers in this deck, each with a new stimulus.

        Returns:
            A table with a row for each amplifier. Besides ``status``, ``message`` and what the stimulus
            drew, its columns are:

            - ``variation``: a standard normal for each mismatch parameter.
            - ``output``: the output, averaged over the window.
            - ``rest``: the output without a signal.
            - ``noise_variance``: the variance that the block's own noise gives ``output``.
            - ``noise_bandwidth``: the hertz of white noise at the input that reach ``output``, times the
              squared gain.

            A clocked amplifier gets the last two from ``with_clocked_noise``.
        """
        analyses = [self.window.step_analysis("out")]
        if not self.tia.is_clocked:
            analyses += [self.window.gain_analysis("out"), self.window.noise_analysis("out", "iprobe")]

        def draws(transistors: Transistors) -> Iterator[Draw]:
            mismatch_parameters = self.tia.mismatch_parameters("tia", transistors)
            for _ in range(count):
                drawn, values = draw_stimulus()
                variation = rng.standard_normal(len(mismatch_parameters))
                job = SpiceRun(tuple(analyses), values).with_mismatch(mismatch_parameters, variation)
                yield [{**drawn, "variation": variation}], job

        measure = self._measure_clocked if self.tia.is_clocked else self._measure
        return collect_samples(deck, draws, measure, timeout)

    def _measure(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Run one sample's three analyses, and return its measurements."""
        step, ac, noise = spice.run(job)
        relative_gain = ac["out"] / self.tia.feedback_resistance
        row = {
            "output": self.held_volts(step) / self.volts_per_unit,
            "rest": step["out"][0] / self.volts_per_unit,
            "noise_variance": self.noise_variance(noise["onoise_spectrum"]),
            "noise_bandwidth": self.window.variance(relative_gain),
        }
        return [row]

    def _measure_clocked(self, spice: Simulator, job: SpiceRun) -> list[Row]:
        """Run one sample's read, and another without its signal. A reset leaves an offset only as it ends."""
        (step,) = spice.run(job)
        (rest,) = spice.run(job.with_values(without_signal(job.values)))
        output, rest_output = (self.held_volts(transient) / self.volts_per_unit for transient in (step, rest))
        return [{"output": output, "rest": rest_output}]

    def with_clocked_noise(
        self, table: pd.DataFrame, deck: Deck, values_by_load: Mapping[float, Values], timeout: float
    ) -> pd.DataFrame:
        """Return a clocked amplifier's samples with the noise that a nominal one has at each one's load.

        ``values_by_load`` has the device values for a few loads, through which a polynomial is laid.
        """
        core = self.tia.amplifier.core
        deck = core.written_out(deck) if isinstance(core, Subcircuit) else deck
        value_sets = tuple(tuple(values.items()) for values in values_by_load.values())
        noises = _clocked_noise(self, deck, value_sets, timeout)
        coefficients = np.polyfit(list(values_by_load), np.log(np.maximum(noises, _TINY)), len(noises) - 1)
        volts_squared, per_source_power = (np.exp(np.polyval(it, table["load"])) for it in coefficients.T)
        return table.assign(
            noise_variance=(volts_squared + self.tia.amplifier.hold_variance) / self.volts_per_unit**2,
            noise_bandwidth=per_source_power / self.tia.feedback_resistance**2,
        )

    def printable(self, deck: Deck) -> str:
        """Return the deck with commands that make plain ngspice print its averaged output in signal units."""
        commands = [
            self.window.step_analysis("out").command,
            f"meas tran volts avg v(out) from={self.sampling.start!r} to={self.window.end!r}",
            f"let cells = volts/{self.volts_per_unit!r}",
            "print cells",
        ]
        return deck.text(commands)


@dataclass(frozen=True)
class TiaBench:
    """The bench of a TIA, which is driven by a step from a column's Norton equivalent.

    Attributes:
        drive: The TIA, and how it is exercised.
        r_on: The resistance of an ON cell, in ohms.
        load_limit: The most that a column conducts, in ON cells.
        usual_load: What a column usually conducts, in ON cells.
        selectors: The column's selectors, if it has any, whose capacitance loads the TIA too.
    """

    drive: Drive
    r_on: float
    load_limit: float
    usual_load: float
    selectors: SelectorLoad | None = None

    def deck(self) -> Deck:
        """Return the deck of a read of half the full scale, from a column that is half ON."""
        current = self.drive.full_scale / 2 * self.drive.unit_current
        conductance = self.usual_load / self.r_on
        selector_lines = self.selectors.elements("sum") if self.selectors else ()
        return self.drive.tia.deck(current, conductance, selector_lines)

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Return the table of ``Drive.sample``, with the ``signal`` and ``load`` that each sample drew."""
        table = self.drive.sample(self.deck(), partial(self._draw_stimulus, rng), count, rng, timeout)
        if not self.drive.tia.is_clocked:
            return table
        loads = (share * self.load_limit for share in _NOISE_LOAD_SHARES)
        values_by_load = {load: self.values(0.0, load) for load in loads}
        return self.drive.with_clocked_noise(table, self.deck(), values_by_load, timeout)

    def values(self, signal: float, load: float) -> Values:
        """Return the device values that apply a signal from a column that conducts so many ON cells."""
        return {"gcolumn gain": signal * self.drive.unit_current, "rcolumn": self.r_on / load}

    def usual_values(self, signal: float) -> Values:
        """Return the device values that apply a signal at the usual load."""
        return self.values(signal, self.usual_load)

    def _draw_stimulus(self, rng: np.random.Generator) -> Stimulus:
        """Draw a column's current and its conductance."""
        signal = self.drive.draw_signal(rng)
        load = rng.uniform(0, self.load_limit)
        return {"signal": signal, "load": load}, self.values(signal, load)


@dataclass(frozen=True)
class SacBench:
    """The bench of one shift-and-add crossbar of a round, with a random choice of its inputs connected.

    Attributes:
        drive: The SAC's amplifier, and how it is exercised.
        sac: The circuit.
        weights: The signed nominal weight of each input.
        shape: The shape of the distribution of the weights' relative errors.
        sigma_limit: Each sample draws the sigma of those errors between 0 and this.
    """

    drive: Drive
    sac: Sac
    weights: tuple[int, ...]
    shape: Shape
    sigma_limit: float

    @property
    def load_limit(self) -> int:
        """The nominal load with every input connected, which is the total weight."""
        return sum(map(abs, self.weights))

    @property
    def usual_load(self) -> float:
        """The load at which the data sheet is taken, with every input connected."""
        return self.load_limit

    @property
    def input_volts_per_unit(self) -> float:
        """The volts of one signal unit at an input. The SAC divides its sum by the total weight."""
        return self.drive.volts_per_unit * self.load_limit

    def deck(self) -> Deck:
        """Return the deck of a read of half the full scale."""
        input_volts = np.sign(self.weights) * self.drive.full_scale / 2 * self.drive.volts_per_unit
        weights_by_input = dict(enumerate(self.weights))
        only_round = [weights_by_input]
        return self.sac.deck([only_round], input_volts.tolist())

    def sample(self, count: int, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        """Return the table of ``Drive.sample``, with these columns for what each sample drew.

        - ``input``: the level of each input, shape (inputs,).
        - ``weight``: each input's nominal weight, or 0 if it is disconnected.
        - ``weight_sigma`` and ``weight_error``: the weights' relative sigma, and each one's relative error.
        - ``signal``: the sum of the inputs times their weights, errors included.
        - ``load``: the sum of those weights' magnitudes.
        """
        table = self.drive.sample(self.deck(), partial(self._draw_stimulus, rng), count, rng, timeout)
        if not self.drive.tia.is_clocked:
            return table
        weights = np.abs(self.weights).astype(float)
        lightest_alone = np.where(np.arange(len(weights)) == weights.argmin(), weights, 0)
        values_by_load = {
            connected.sum(): self._device_values(connected, 0 * weights)
            for connected in (lightest_alone, weights)
        }
        return self.drive.with_clocked_noise(table, self.deck(), values_by_load, timeout)

    def usual_values(self, signal: float) -> Values:
        """Return the device values that apply a signal through all inputs alike."""
        weights = np.array(self.weights, float)
        return self._device_values(weights, np.sign(weights) * signal / self.load_limit)

    def _draw_stimulus(self, rng: np.random.Generator) -> Stimulus:
        """Draw which inputs are connected, the errors of their weights, and their levels."""
        input_count = len(self.weights)
        # Any number of inputs from one to all is equally likely to be connected.
        ranks = rng.permutation(input_count)
        last_connected_rank = rng.integers(input_count)
        nominal_weights = np.where(ranks <= last_connected_rank, self.weights, 0)

        sigma = rng.uniform(0, self.sigma_limit)
        errors = distribution_of(self.shape).draw(rng, sigma, input_count).astype(float)
        errors = np.maximum(errors, _LOWEST_WEIGHT_ERROR)
        weights = nominal_weights * (1 + errors)
        load = np.abs(weights).sum()

        # The inputs start out unequal, and are shifted together until their weighted sum is the signal.
        signal = self.drive.draw_signal(rng)
        levels = rng.uniform(-0.5, 0.5, input_count) * self.drive.full_scale / self.load_limit
        levels += np.sign(weights) * (signal - weights @ levels) / load

        drawn = {
            "input": levels,
            "weight": nominal_weights,
            "weight_sigma": sigma,
            "weight_error": errors,
            "signal": signal,
            "load": load,
        }
        return drawn, self._device_values(weights, levels)

    def _device_values(self, weights: Floats, levels: Floats) -> dict[str, float]:
        """Return the device values that apply these weights and input levels. A weight of 0 is left open."""
        values = {}
        for cell, (weight, level) in enumerate(zip(weights, levels, strict=True)):
            resistance = self.sac.unit_resistance / abs(weight) if weight else OPEN_CIRCUIT
            values[f"ein{cell} gain"] = level * self.input_volts_per_unit
            values[f"r.xweight{cell}.rweight"] = resistance
        return values
