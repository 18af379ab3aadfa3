"""Finds the noise of a clocked circuit, by weighting each device's noise with its effect on the outcome.

A stationary noise analysis fails where a circuit changes during a read, as an integrator or a latch does.
Here a small charge is injected into node k at time t, and a transient shows how far that moves the outcome.
That is the impulse sensitivity h_k(t). With S_d(t) for the one-sided density of the noise current that a
device d passes between the nodes a and b,

    variance = 1/2 * integral over t of sum over d of S_d(t) * (h_a(t) - h_b(t))**2.

ngspice's own noise models give the sum. In a second deck every node is held at its voltage at time t, by a
conductance that turns each noise current into a voltage, and those voltages are added with the weights h.

Flicker noise is taken as unchanged throughout a read, and as adding up in the worst way. That is an upper
bound, which is loose for a circuit that cancels it by sampling twice.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.integrate import quad_vec

from device_models.array_types import Floats
from netlists.deck import Deck
from netlists.noise_decks import (
    HOLDING_SIEMENS,
    KICK_SECONDS,
    KICK_TIME,
    SOURCE_LETTERS,
    with_held_nodes,
    with_kicks,
)
from netlists.reader.statements import NetlistError, Statement
from netlists.reader.values import number_of
from netlists.time_shift import DELAY, delayed
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_KICK_COULOMBS = 2e-17
"""This is about as much as thermal noise leaves on 100 fF, so a circuit is as linear for it as for noise."""
_FLICKER_HERTZ = 1e7
_WHITE_HERTZ = 1e10
_TRANSIENT_STEPS = 100
_FIRST_INTERVALS = 10
_TOLERANCE = 0.06
"""The integration's own estimate of its error is cautious. With this, closed forms are met within 1%."""
_MOST_INTERVALS = 150
_NOISY_LETTERS = "rsmdqjzn"
_SWITCH_DEFAULTS = {"vt": 0.0, "vh": 0.0, "ron": 1.0, "roff": 1e12}


@dataclass(frozen=True)
class ClockedCircuit:
    """A circuit, and the one number that is read from it after a transient.

    Attributes:
        deck: The circuit.
        end: The transient ends after so many seconds.
        vectors: The nodes that ``outcome`` needs.
        outcome: Returns the number, given ``time`` and those vectors.
        start: Noise counts from this time in seconds. Before time 0, the circuit rests as it does then.
        lowest_frequency: Slower flicker noise than this many hertz is left out.
        source: The node at which noise from outside enters, if any does.
        kick: The coulombs that are injected. The outcome must follow so many in proportion.
    """

    deck: Deck
    end: float
    vectors: tuple[str, ...]
    outcome: Callable[[Vectors], float]
    start: float
    lowest_frequency: float
    source: str = ""
    kick: float = _KICK_COULOMBS


class ClockedNoise(NamedTuple):
    """The noise of a circuit's outcome, in the outcome's unit."""

    variance: float
    """This is from the circuit's own devices."""
    variance_per_source_power: float
    """This is what 1 A²/Hz of white noise into the node ``source`` would add."""


def _terminals(element: Statement) -> list[str]:
    """Return an element's nodes. A compiled model has as many as precede its name."""
    return element.nodes or element.positional[:-1]


def _noisy_nodes(elements: Sequence[Statement]) -> list[str]:
    """Return the nodes that a device's noise current enters, unless a source to ground would take it all."""
    nodes = []
    for element in elements:
        if element.letter == "m":
            drain, _, source, _ = element.nodes
            nodes += [drain, source]
        elif element.letter == "s" or (element.letter == "b" and "i(" in element.text):
            nodes += element.nodes[:2]  # ngspice makes such a source of a resistor with an expression.
        elif element.letter in _NOISY_LETTERS and element.settings.get("noisy") != "0":
            nodes += _terminals(element)

    sensed = {word for element in elements if element.letter in "fhb" for word in element.words[3:]}
    driven = {"0"}
    for element in elements:
        is_voltage = element.letter in "veh" or (element.letter == "b" and "v" in element.settings)
        if is_voltage and "0" in element.nodes[:2] and element.head not in sensed:
            driven.update(element.nodes[:2])
    return [node for node in dict.fromkeys(nodes) if node not in driven]


def _switch_ohms(switch: Statement, models: Sequence[Statement], nominal: Vectors, time: float) -> float:
    """Return a voltage-controlled switch's resistance at a time, given the transient of every node."""
    model = next(model for model in models if model.name == switch.words[5])
    values = _SWITCH_DEFAULTS | {name: number_of(text) or 0.0 for name, text in model.settings.items()}
    plus, minus = (nominal.get(node, 0 * nominal["time"]) for node in switch.nodes[2:])
    control = plus - minus - values["vt"]
    so_far = np.append(control[nominal["time"] < time], np.interp(time, nominal["time"], control))
    decisive = so_far[np.abs(so_far) > abs(values["vh"])]  # Within its hysteresis, it stays as it was.
    return values["ron"] if decisive.size and decisive[-1] > 0 else values["roff"]


def _first_times(nominal: Vectors, start: float, end: float) -> Floats:
    """Return times that are spread evenly over both the seconds and the volts that a transient covers.

    Noise that is frozen by a switch shows only just before the switch opens, so those moments must be met.
    """
    time = nominal["time"]
    volts = np.array([wave for name, wave in nominal.items() if name != "time"])
    travel = np.append(0, np.cumsum(np.abs(np.diff(volts)).max(axis=0)))
    progress = travel / (travel[-1] or 1) + (time - start) / (end - start)
    first, last = np.interp([start, end], time, progress)
    return np.interp(np.linspace(first, last, _FIRST_INTERVALS + 1), progress, time)


class _KickedCircuit:
    """Injects a small charge into a node, and finds how far that moves the circuit's outcome.

    The simulation delays the circuit's sources, to leave room for early kicks. Times that go in and out of
    this class do not include that delay.
    """

    def __init__(
        self, circuit: ClockedCircuit, values: Mapping[str, float], spice: Simulator, nodes: Sequence[str]
    ) -> None:
        self._values = values
        self._circuit = circuit
        self._spice = spice
        self._nodes = nodes
        self._delay = max(-circuit.start, 0) + KICK_SECONDS  # The first kick then starts after time 0.

    def transient(self, vectors: Sequence[str], kick_time: float, kicked_node: str = "") -> Vectors:
        """Return the circuit's transient, with a kick into one node or into none."""
        end = self._delay + self._circuit.end
        step = end / _TRANSIENT_STEPS
        analysis = Analysis(f"tran {step!r} {end!r} 0 {step!r}", ("time", *vectors), end=end)
        values = dict(self._values)
        for k, node in enumerate(self._nodes):
            values[f"gxbarlab_kick{k} gain"] = (
                self._circuit.kick / KICK_SECONDS if node == kicked_node else 0.0
            )
        parameters = {DELAY: self._delay, KICK_TIME: self._delay + kick_time}
        (transient,) = self._spice.run(SpiceRun((analysis,), values, parameters))
        return transient | {"time": transient["time"] - self._delay}

    def sensitivities(self, time: float) -> Floats:
        """Return how far a coulomb into each node at this time moves the outcome, shape (nodes,)."""
        circuit = self._circuit
        # The transient without a kick has the kick's time steps too, so that their errors cancel.
        unmoved, *moved = (
            circuit.outcome(self.transient(circuit.vectors, time, node)) for node in ("", *self._nodes)
        )
        return (np.array(moved) - unmoved) / circuit.kick


def _held_values(nominal: Vectors, listing: Sequence[Statement], time: float) -> dict[str, float]:
    """Return what puts the held deck into the state that a transient of all nodes has at this time."""
    values = {}
    for k, wave in enumerate(wave for name, wave in nominal.items() if name != "time"):
        values[f"ixbarlab_hold{k}"] = HOLDING_SIEMENS * float(np.interp(time, nominal["time"], wave))
    models = [statement for statement in listing if statement.head == ".model"]
    for k, switch in enumerate(statement for statement in listing if statement.letter == "s"):
        values[f"rxbarlab_switch{k}"] = _switch_ohms(switch, models, nominal, time)
    return values


def _densities(held: Simulator, values: Mapping[str, float], time: float, weights: Floats) -> Floats:
    """Return the weighted sum of all noise densities, at the flicker and at the white frequency."""
    largest_weight = np.abs(weights).max()
    if not largest_weight:
        return np.zeros(2)
    gains = {f"gxbarlab_weight{k} gain": weight / largest_weight for k, weight in enumerate(weights)}
    command = f"noise v(xbarlab_sum) ixbarlab_probe dec 1 {_FLICKER_HERTZ} {1.001 * _WHITE_HERTZ}"
    analysis = Analysis(command, ("onoise_spectrum",))
    (noise,) = held.run(SpiceRun((analysis,), {**values, **gains}, {DELAY: -time}))
    return (noise["onoise_spectrum"][[0, -1]] * largest_weight * HOLDING_SIEMENS) ** 2


def _integrate(integrand: Callable[[float], Floats], times: Floats) -> Floats:
    """Return the integrals of several functions, refined where they change until each is accurate."""
    known = {time: integrand(time) for time in times.tolist()}
    scales = np.trapezoid(np.array(list(known.values())), times, axis=0)
    scales[scales == 0] = 1

    def scaled(time: float) -> Floats:
        if time not in known:
            known[time] = integrand(time)
        return known[time] / scales

    # The first guess may be far too large if it met a narrow peak, so a second pass starts from the result.
    for _ in range(2):
        integrals, _, report = quad_vec(
            scaled,
            times[0],
            times[-1],
            points=times[1:-1],
            epsrel=_TOLERANCE,
            norm="max",
            limit=_MOST_INTERVALS,
            quadrature="trapezoid",
            full_output=True,
        )
        if not report.success:
            raise SpiceError(
                "its noise does not converge. A node that is sampled may have no capacitance, "
                "or an amplifier no limit to its bandwidth"
            )
        result = integrals * scales
        scales = np.where(result > 0, result, 1)
    return result


def _flicker_variance(roots_by_time: Mapping[float, float], lowest_frequency: float) -> float:
    """Return the variance of flicker noise, given the root of its weighted density at 1 Hz at some times."""
    times, roots = np.array(sorted(roots_by_time.items())).T
    if not roots.any():
        return 0.0
    total_root = np.trapezoid(roots, times)
    seconds_of_sensitivity = total_root**2 / np.trapezoid(roots**2, times)
    return float(total_root**2 * math.log(1 / (seconds_of_sensitivity * lowest_frequency)))


class _Decks(NamedTuple):
    """A circuit's two loaded decks, with the nodes that they know by their places in these lists."""

    kicked: Simulator
    held: Simulator
    listing: Sequence[Statement]
    all_nodes: Sequence[str]
    noisy_nodes: Sequence[str]


def _noise_with(values: Mapping[str, float], circuit: ClockedCircuit, decks: _Decks) -> ClockedNoise:
    kicked = _KickedCircuit(circuit, values, decks.kicked, decks.noisy_nodes)
    nominal = kicked.transient(decks.all_nodes, circuit.start)
    device_values = {name: value for name, value in values.items() if name[0] not in SOURCE_LETTERS}
    flicker_roots = {}

    def added_per_second(time: float) -> Floats:
        sensitivities = kicked.sensitivities(time)
        state = device_values | _held_values(nominal, decks.listing, time)
        with_flicker, white = _densities(decks.held, state, time, sensitivities)
        flicker_roots[time] = math.sqrt(max(with_flicker - white, 0) * _FLICKER_HERTZ)
        return np.array([white, sensitivities[0] ** 2 if circuit.source else 0.0]) / 2

    times = _first_times(nominal, circuit.start, circuit.end - KICK_SECONDS)
    white_variance, per_source_power = _integrate(added_per_second, times).tolist()
    flicker_variance = _flicker_variance(flicker_roots, circuit.lowest_frequency)
    return ClockedNoise(white_variance + flicker_variance, per_source_power)


def clocked_noise(
    circuit: ClockedCircuit, value_sets: Sequence[Mapping[str, float]], timeout: float
) -> list[ClockedNoise]:
    """Return the noise of a clocked circuit's outcome, with each of some sets of device values.

    Each set must name the same devices. Each simulation may take ``timeout`` seconds.
    """
    try:
        deck = delayed(circuit.deck)
    except NetlistError as error:
        raise SpiceError(f"`{error.statement.text}`: {error.problem}") from None
    with Simulator(deck.text(), timeout) as spice:
        listing = spice.listing()
    elements = [statement for statement in listing if statement.is_element]
    if any(element.letter == "w" for element in elements):
        raise SpiceError("the noise of a current-controlled switch cannot be found; control it by a voltage")
    all_nodes = list(dict.fromkeys(node for it in elements for node in _terminals(it) if node != "0"))
    noisy_nodes = list(dict.fromkeys(filter(None, [circuit.source, *_noisy_nodes(elements)])))
    if not noisy_nodes:
        return [ClockedNoise(0.0, 0.0)] * len(value_sets)

    switches = [element for element in elements if element.letter == "s"]
    with (
        Simulator(with_kicks(deck, noisy_nodes).text(), timeout) as kicked,
        Simulator(with_held_nodes(deck, all_nodes, noisy_nodes, switches).text(), timeout) as held,
    ):
        decks = _Decks(kicked, held, listing, all_nodes, noisy_nodes)
        return [_noise_with(values, circuit, decks) for values in value_sets]
