"""Measures the stability of the amplifier in a loaded deck of a TIA or a SAC."""

import numpy as np
from numpy.typing import NDArray

from device_models.array_types import Floats
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.amplifier import Drive
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

Phasors = NDArray[np.complex128]

AC_SWEEP = "ac dec 40 1e4 1e11"
"""A bandwidth is looked for between 10 kHz and 100 GHz."""
_LOOP_SWEEP = "ac dec 40 1 1e11"
"""A loop is followed from 1 Hz, where its sign shows whether its feedback is negative."""
_RESONANCE_SWEEP = "ac dec 400 1e4 1e11"
"""This is fine enough for the phase to be followed through a sharp resonance."""
_LEAST_PEAKING = 1.05


def crossing_frequency(frequency: Floats, gain: Floats, level: float) -> float:
    """Return where a gain first falls through a level, interpolated on log axes, or NaN if it does not."""
    first_below = int(np.argmax(gain < level))
    if first_below == 0:
        return np.nan
    by_rising_gain = [first_below, first_below - 1]
    log_frequency = np.interp(np.log(level), np.log(gain[by_rising_gain]), np.log(frequency[by_rising_gain]))
    return float(np.exp(log_frequency))


def has_loop_probe(drive: Drive) -> bool:
    """Return whether an amplifier has the source ``Vloop`` before its op-amp's input."""
    core = drive.tia.amplifier.core
    if isinstance(core, Subcircuit):
        return any(statement.words[:3] == ["vloop", "gate", "in"] for statement in core.statements)
    return core is not None  # The behavioural op-amp has one, and the ideal TIA has no loop.


def loop_gain(spice: Simulator) -> tuple[Floats, Phasors]:
    """Return frequencies in hertz and the loop gain at each, by Middlebrook's two injections at ``Vloop``.

    Injecting a voltage gives the loop gain Tv, and injecting a current gives Ti. The true loop gain is
    T = (Tv Ti - 1) / (Tv + Ti + 2). It is computed from 1 / Ti, since Ti is infinite for an op-amp that draws
    no input current.
    """
    analysis = Analysis(_LOOP_SWEEP, ("frequency", "sum", "xtia.gate", "v.xtia.vloop#branch"), phasors=True)
    (by_voltage,) = spice.run(SpiceRun((analysis,), {"iprobe acmag": 0.0, "v.xtia.vloop acmag": 1.0}))
    (by_current,) = spice.run(SpiceRun((analysis,), {"iprobe acmag": 1.0, "v.xtia.vloop acmag": 0.0}))

    voltage_gain = -by_voltage["sum"] / by_voltage["xtia.gate"]
    share_into_gate = -by_current["v.xtia.vloop#branch"]
    inverse_current_gain = share_into_gate / (1 - share_into_gate)
    numerator = voltage_gain - inverse_current_gain
    denominator = voltage_gain * inverse_current_gain + 1 + 2 * inverse_current_gain
    return by_voltage["frequency"].real, numerator / denominator


def phase_margin(frequency: Floats, gain: Phasors) -> float:
    """Return a loop gain's phase margin in degrees, or NaN if it never falls through 1."""
    crossover = crossing_frequency(frequency, np.abs(gain), 1.0)
    phases = np.unwrap(np.angle(gain))
    return 180 + float(np.degrees(np.interp(np.log(crossover), np.log(frequency), phases)))


def has_growing_resonance(spice: Simulator) -> bool:
    """Return whether the closed loop peaks at poles in the right half plane. This needs no loop probe.

    The phase falls through the peak of a pair of stable poles, and rises through that of an unstable pair.
    """
    (response,) = spice.run(SpiceRun((Analysis(_RESONANCE_SWEEP, ("out",), phasors=True),)))
    output = response["out"]
    peak = int(np.argmax(np.abs(output)))
    if peak in (0, len(output) - 1) or abs(output[peak]) < _LEAST_PEAKING * abs(output[0]):
        return False
    return bool(np.angle(output[peak + 1] / output[peak]) + np.angle(output[peak] / output[peak - 1]) > 0)
