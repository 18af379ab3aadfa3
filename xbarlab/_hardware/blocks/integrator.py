"""Sizes the integrator that stands at the foot of each column if ``readout.sensing`` is "integrating"."""

import math
from typing import NamedTuple

from device_models.passives import capacitor_sigma
from netlists.integrator import Integrator, integration_time
from netlists.subcircuit import Subcircuit
from netlists.tia import AmplifierCircuit
from pyspice_flows.benches.window import Window
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.schema import Settings

_LEAST_CAPACITANCE = 1e-15
"""If the bit line alone has capacitance enough, so many farads are added."""
_MOST_RISE = 0.9
"""A bit line is not sized to rise beyond this share of the read voltage, which it could never reach."""


class FullRead(NamedTuple):
    """The largest read that a column's readout is sized for."""

    current: float
    """Its cells pass so many amperes into a virtual ground."""
    volts: float
    """It is to give this output."""
    window: Window
    """It is averaged or integrated over this time."""
    selector_capacitance: float
    """The selectors add about so many farads to its bit line."""


def _seconds(full_read: FullRead) -> float:
    seconds = integration_time(full_read.window.start, full_read.window.end)
    if not full_read.window.start or seconds <= 0:
        raise ImpossibleDesignError(
            "an integrator is reset for tia.settling_time, which must lie between 0 and array.read_time"
        )
    return seconds


def passive_integrator(
    settings: Settings, circuit: AmplifierCircuit, wire_capacitance: float, full_read: FullRead
) -> Integrator:
    """Return our own integrator, whose capacitor hangs on the bit line.

    With G for the connected cells and C for all capacitance, a current I gives I / G * (1 - exp(-G t / C)).
    One LSB is a cell's share of that for the full read, so that trims only ever lower a column's gain.
    """
    seconds = _seconds(full_read)
    conductance = full_read.current / settings.array.read_voltage
    parasitic = wire_capacitance + full_read.selector_capacitance + circuit.load_capacitance
    capacitance = settings.tia.integration_capacitance
    if capacitance == "auto":
        rise = full_read.volts / settings.array.read_voltage
        if rise > _MOST_RISE:
            raise ImpossibleDesignError("an integrator's tia.swing must be below array.read_voltage")
        wanted = conductance * seconds / -math.log1p(-rise)
        capacitance = max(wanted - parasitic, _LEAST_CAPACITANCE)
    time_constants = conductance * seconds / (capacitance + parasitic)
    process = settings.process
    return Integrator(
        amplifier=circuit,
        feedback_resistance=-math.expm1(-time_constants) / conductance,
        wire_capacitance=wire_capacitance,
        capacitance=capacitance,
        reset_time=full_read.window.start,
        capacitor_sigma=capacitor_sigma(capacitance, process.capacitor_density, process.capacitor_mismatch),
    )


def users_integrator(
    settings: Settings, circuit: AmplifierCircuit, wire_capacitance: float, full_read: FullRead
) -> Integrator:
    """Return a user's integrator. Its transimpedance is its time over its capacitance, unless stated."""
    core = circuit.core
    assert isinstance(core, Subcircuit)
    seconds = _seconds(full_read)
    capacitance = settings.tia.integration_capacitance
    transimpedance = settings.tia.feedback_resistance
    if transimpedance == "auto" and capacitance != "auto":
        transimpedance = seconds / capacitance
    elif transimpedance == "auto":
        if "c_integrate" not in core.defaults:
            raise CampaignError(
                f"{core.origin}: {core.name} has no parameter c_integrate to size it by; add one, or state "
                "its capacitor in tia.integration_capacitance"
            )
        transimpedance = full_read.volts / full_read.current
    return Integrator(
        amplifier=circuit,
        feedback_resistance=transimpedance,
        wire_capacitance=wire_capacitance,
        capacitance=seconds / transimpedance if capacitance == "auto" else capacitance,
        reset_time=full_read.window.start,
    )
