"""Measures the energy that transistor-level blocks take from their supplies and their drivers."""

import numpy as np

from device_models.array_types import Floats
from netlists.adc import GATE_BOOST, SarAdc
from netlists.deck import Deck
from netlists.flash import FlashAdc
from netlists.own_adc import OwnAdc
from pyspice_flows.benches.amplifier import Drive
from pyspice_flows.benches.window import ROUNDING_MARGIN
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

RAIL_CURRENTS = ("vdd#branch", "vss#branch")
_AWAKE_LSB = 0.02
"""An amplifier is awake once its output stays within so many LSB of where it rests."""
_LONGEST_WAKE = 20
"""An amplifier gets so many read times to wake."""
_WAKE_STEPS = 1000
_RAIL_RISE = 0.01
"""A power switch raises the rails in this share of a read time."""

Figures = dict[tuple[str, str], float]


def supply_energy(drive: Drive, transient: Vectors, end: float) -> float:
    """Return the joules that an amplifier takes from its two rails, from time 0 until so many seconds."""
    is_counted = transient["time"] <= end * ROUNDING_MARGIN
    time = transient["time"][is_counted]
    # Each rail is at half the supply, so their mean current times the whole supply is the power.
    supply_current = (transient["vss#branch"] - transient["vdd#branch"]) / 2
    mean_current = np.trapezoid(supply_current[is_counted], time) / time[-1]
    return float(mean_current * end * drive.tia.amplifier.process.supply)


def wake_figures(drive: Drive, deck: Deck, no_signal: dict[str, float], timeout: float) -> Figures:
    """Raise an amplifier's rails from 0 V, and return the time and the energy until its output is at rest.

    Ideal bias sources stay on, as a bias network that many amplifiers share would. There are no figures for
    an amplifier that does not wake in ``_LONGEST_WAKE`` reads, or cannot be simulated without a supply.
    """
    process = drive.tia.amplifier.process
    rising_rails = dict(zip(process.rails(), process.rails(_RAIL_RISE * drive.window.end), strict=True))
    waking = Deck(deck.title, tuple(rising_rails.get(line, line) for line in deck.elements))
    end = _LONGEST_WAKE * drive.window.end
    analysis = Analysis(f"tran {end / _WAKE_STEPS!r} {end!r}", ("time", "out", *RAIL_CURRENTS), end=end)
    try:
        with Simulator(waking.text(), timeout) as spice:
            (transient,) = spice.run(SpiceRun((analysis,), no_signal))
    except SpiceError:
        return {}
    time = transient["time"]
    is_asleep = np.abs(transient["out"] - transient["out"][-1]) > _AWAKE_LSB * drive.volts_per_unit
    awake_time = max(time[np.flatnonzero(is_asleep).max(initial=0) + 1], _RAIL_RISE * drive.window.end)
    if awake_time > end / 2:
        return {}
    return {
        ("wake time", "s"): float(awake_time),
        ("wake energy", "J"): supply_energy(drive, transient, awake_time),
    }


def switched_charge(time: Floats, current: Floats) -> float:
    """Return the coulombs that a driver moves in one cycle, of which a transient may show only one edge."""
    charges = (np.trapezoid(np.maximum(sign * current, 0), time) for sign in (1, -1))
    return float(max(charges))


def driver_volts(adc: SarAdc | FlashAdc | OwnAdc) -> dict[str, float]:
    """Return the swing of each ideal source that drives a converter's gates, by the name of its current."""
    supply = adc.process.supply
    if isinstance(adc, OwnAdc):
        return {"vstart#branch": supply}
    volts = {"vclock#branch": supply}
    if isinstance(adc, SarAdc):
        gates = [
            f"b.xcap{index}.{gate}" for index in range(adc.bits + 1) for gate in ("bin", "bref", "bground")
        ]
        volts |= {f"{gate}#branch": GATE_BOOST * supply for gate in ("e.xtop.egate", *gates)}
    return volts


def converter_energies(adc: SarAdc | FlashAdc | OwnAdc, transient: Vectors) -> Figures:
    """Return what a converter with a subcircuit takes in one conversion.

    The transient has the currents of ``vadc``, ``vref`` and the sources of ``driver_volts``.
    """
    time = transient["time"]
    # ngspice counts the current that a source delivers as negative.
    supply_charge, reference_charge = (
        float(-np.trapezoid(transient[f"{source}#branch"], time)) for source in ("vadc", "vref")
    )
    if isinstance(adc, FlashAdc):  # Its ladder is on only for the conversion, and not while latches reset.
        reference_charge *= adc.conversion_time / time[-1]
    energy = supply_charge * adc.process.supply + reference_charge * adc.reference
    if not energy:  # Behavioural sources draw nothing.
        return {}
    driver_energy = sum(
        volts * switched_charge(time, transient[current]) for current, volts in driver_volts(adc).items()
    )
    return {
        ("energy per conversion", "J"): energy,
        ("reference charge", "C"): reference_charge,
        ("driver energy", "J"): driver_energy,
    }
