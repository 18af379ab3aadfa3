"""Finds the state, such as a filament's gap, at which a compact cell model has each conductance.

A conductance here is the cell's current over its voltage, at the read voltage and with its gate on.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.constants import Boltzmann

from device_models.array_types import Floats
from netlists.column import ColumnCircuit, ColumnState
from netlists.reader.values import number_of
from netlists.subcircuit import variable_name
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_HIGHEST_SHARE = 6.0
_LOWEST_SHARE = 0.01
"""The curve goes up to that many ON cells and down to this share of an OFF cell, if the model does."""
_MOST_DOUBLINGS = 40
_HALVINGS_AT_AN_END = 12
_TOLERANCE = 2e-5
"""Between two points, the curve is within this share of an ON cell's conductance."""
_MOST_HALVINGS = 20
_FLAT = 1e-9
"""Conductances that differ by less than this share are the same but for the solver's rounding."""
_LEAST_OWN_NOISE = 0.5
"""A model has noise of its own if it shows this share of a resistor's noise power."""

Conductance = Callable[[float], float]
"""This gives the siemens at a state, or NaN where the model has no positive conductance."""


@dataclass(frozen=True)
class StateCurve:
    """A cell's conductance against its state.

    Attributes:
        conductances: Rising conductances, in siemens.
        states: The state that gives each.
        has_own_noise: Whether the model has thermal noise. A behavioural source has none.
    """

    conductances: Floats
    states: Floats
    has_own_noise: bool

    def applied_to(self, column: ColumnState) -> ColumnState:
        """Return a column with the state of each of its cells."""
        cell_states = self.states_for(column.array[:, column.position])
        return replace(column, cell_states=cell_states, adds_noise=not self.has_own_noise)

    def states_for(self, conductances: Floats) -> Floats:
        """Return the states that give some conductances, or the nearest that the model reaches."""
        reachable = np.clip(conductances, self.conductances[0], self.conductances[-1])
        return np.interp(np.log(reachable), np.log(self.conductances), self.states)


def _outwards(start: float, factor: float, limit: float | None) -> Iterator[float]:
    """Yield states ever further from the first: towards a limit in equal steps, or else by a factor."""
    if limit is not None:
        yield from np.linspace(start, limit, _MOST_DOUBLINGS + 1)[1:].tolist()
    elif start:
        yield from (start * factor**step for step in range(1, _MOST_DOUBLINGS + 1))


def _walk(
    conductance: Conductance, start: float, states: Iterator[float], span: tuple[float, float]
) -> dict[float, float]:
    """Return the conductances along some states, for as long as they go one way and may enter the span."""
    points = {start: conductance(start)}
    state = start
    direction = 0.0

    def goes_on(next_state: float) -> bool:
        change = math.log(conductance(next_state) / points[state])
        return change * direction > -_FLAT  # This is False for NaN.

    for next_state in states:
        if not goes_on(next_state):
            for _ in range(_HALVINGS_AT_AN_END):
                middle = (state + next_state) / 2
                if goes_on(middle):
                    state = middle
                    points[state] = conductance(state)
                else:
                    next_state = middle
            break
        change = math.log(conductance(next_state) / points[state])
        if abs(change) > _FLAT:
            direction = math.copysign(1, change)
        state = next_state
        points[state] = conductance(state)
        if (direction < 0 and points[state] < span[0]) or (direction > 0 and points[state] > span[1]):
            break
    return points


def _refine(
    conductance: Conductance, points: dict[float, float], span: tuple[float, float], tolerance: float
) -> None:
    """Add points until the logarithm of the conductance is straight between them, within the span."""
    states = sorted(points)
    gaps = [(low, high, 0) for low, high in pairwise(states)]
    while gaps:
        low, high, depth = gaps.pop()
        least, most = sorted((points[low], points[high]))
        if most < span[0] or least > span[1] or depth == _MOST_HALVINGS:
            continue
        middle = (low + high) / 2
        points[middle] = conductance(middle)
        if math.isnan(points[middle]):
            raise SpiceError(f"Its cell conducts nothing, or cannot be solved, at a state of {middle:.4g}.")
        is_straight = abs(points[middle] - math.sqrt(least * most)) < tolerance
        if not is_straight or most > 2 * least:
            gaps += [(low, middle, depth + 1), (middle, high, depth + 1)]


def _rising(points: dict[float, float], parameter: str) -> tuple[Floats, Floats]:
    """Return the conductances in rising order with their states, or raise SpiceError if they have none."""
    states = np.array(sorted(points))
    conductances = np.array([points[state] for state in states])
    if conductances[0] > conductances[-1]:
        states = states[::-1]
        conductances = conductances[::-1]
    changes = np.diff(np.log(conductances))
    if not (changes > _FLAT).any():
        raise SpiceError(
            f"Its cell's DC current does not follow {parameter}. If that is 0 by default, give "
            "cell.state_min and cell.state_max. A state that only a transient keeps cannot be set."
        )
    if (changes < -_FLAT).any():
        raise SpiceError(
            f"Its conductance rises and falls with {parameter}; narrow cell.state_min and cell.state_max."
        )
    # Where the model clamps its state, only the edge of the flat stretch is kept.
    is_on_slope = np.append(changes > _FLAT, False) | np.append(False, changes > _FLAT)
    return conductances[is_on_slope], states[is_on_slope]


@lru_cache(16)
def state_curve(circuit: ColumnCircuit, r_on: float, r_off: float) -> StateCurve:
    """Return the curve of a column's compact cell, around these resistances in ohms, or raise SpiceError."""
    cell = circuit.selector
    state = circuit.compact_state
    assert cell
    assert state
    variable = variable_name("cell", state.parameter)
    start = (
        dict(cell.parameters).get(state.parameter)
        or number_of(cell.defaults[state.parameter].strip("{}'"))
        or 0.0
    )
    if state.lowest is not None:
        start = max(start, state.lowest)
    if state.highest is not None:
        start = min(start, state.highest)
    span = (_LOWEST_SHARE / r_off, _HIGHEST_SHARE / r_on)

    with Simulator(circuit.lone_cell_deck(start).text()) as spice:

        @lru_cache(None)
        def conductance(value: float) -> float:
            try:
                (result,) = spice.run(SpiceRun((Analysis("op", ("current",)),), parameters={variable: value}))
            except SpiceError:
                if value == start:
                    raise
                return math.nan
            siemens = float(result["current"][0]) / circuit.read_voltage
            return siemens if siemens > 0 else math.nan

        if math.isnan(conductance(start)):
            raise SpiceError(f"Its cell conducts nothing at {state.parameter} = {start:g}; check its pins.")
        downwards, upwards = (0.5, 2.0) if start > 0 else (2.0, 0.5)
        points = _walk(conductance, start, _outwards(start, downwards, state.lowest), span)
        points |= _walk(conductance, start, _outwards(start, upwards, state.highest), span)
        _refine(conductance, points, span, _TOLERANCE / r_on)
        curve = StateCurve(*_rising(points, state.parameter), has_own_noise=False)

        on_state = float(curve.states_for(np.array([1 / r_on]))[0])
        noise = Analysis("noise v(current) vsense lin 1 1e6 1e6", ("onoise_spectrum",))
        (result,) = spice.run(SpiceRun((noise,), parameters={variable: on_state}))
    resistor_noise_power = 4 * Boltzmann * circuit.process.temperature / r_on
    has_own_noise = result["onoise_spectrum"][0] ** 2 > _LEAST_OWN_NOISE * resistor_noise_power
    return replace(curve, has_own_noise=bool(has_own_noise))
