"""Measures what a designer would on one nominal instance of each block: waveforms, and their figures."""

from dataclasses import dataclass, field, replace

import numpy as np

from device_models.array_types import Floats
from netlists.integrator import Integrator
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.adc import AdcBench, ConverterBench
from pyspice_flows.benches.amplifier import Drive, SacBench, TiaBench
from pyspice_flows.benches.clipping import CLIPPED_SHARE, linear_shares
from pyspice_flows.benches.column import ColumnBench, ColumnPattern
from pyspice_flows.benches.comparator import time_comparator
from pyspice_flows.benches.devices import device_figures
from pyspice_flows.benches.latch_noise import latch_noise
from pyspice_flows.benches.power import (
    RAIL_CURRENTS,
    converter_energies,
    driver_volts,
    supply_energy,
    switched_charge,
    wake_figures,
)
from pyspice_flows.benches.stability import (
    AC_SWEEP,
    crossing_frequency,
    has_loop_probe,
    loop_gain,
    phase_margin,
)
from pyspice_flows.benches.window import ROUNDING_MARGIN
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_SETTLING_BAND = 0.005
"""A waveform has settled once it stays within this share of its step from its final value."""
_COLUMN_STEPS_PER_READ = 500
"""A column's transient takes at least this many time steps, which bounds the settling time's resolution."""
_AMPLIFIER_STEPS_PER_READ = 100
"""This bounds the accuracy of every figure that is read from an amplifier's step response."""
_AMPLIFIER_READ_TIMES = 3
"""An amplifier's step response lasts this many reads, so that a slow one shows its final value too."""
_TRANSFER_POINTS_PER_SIDE = 50
_CLOCKED_TRANSFER_POINTS = 21
_RESET_CURRENT = "vtia_reset#branch"


@dataclass
class Measurements:
    """What was measured on one block.

    Attributes:
        figures: Each figure of merit, by its name and its unit.
        curves: The x and y values of each curve, by its name.
    """

    figures: dict[tuple[str, str], float] = field(default_factory=dict)
    curves: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)


def settling_time(time: Floats, wave: Floats) -> float:
    """Return the time from which a waveform stays near its last value, within 0.5% of its whole step."""
    band = _SETTLING_BAND * abs(wave[-1] - wave[0])
    unsettled_points = np.flatnonzero(np.abs(wave - wave[-1]) > band)
    if not unsettled_points.size:
        return 0.0
    return float(time[unsettled_points[-1] + 1])


def measure_column(
    bench: ColumnBench, pattern: ColumnPattern, capacitance: float, read_time: float, timeout: float
) -> Measurements:
    """Step a column's inputs to a pattern's first read, and measure its settling time and its energy.

    Args:
        bench: The column.
        pattern: What it holds, and its inputs.
        capacitance: The bit line's capacitance per cell, in farads.
        read_time: The length of a read, in seconds.
        timeout: The seconds that the simulation may take.

    Returns:
        The figures, and the curve ``step``: the output in ON-cell currents against seconds.
    """
    circuit = bench.circuit
    state = bench.state(pattern)
    *_, inputs = pattern
    active_rows = inputs[0]
    driver_currents = [f"v{row}#branch" for row in np.flatnonzero(active_rows)]
    command = f"tran {read_time / _COLUMN_STEPS_PER_READ!r} {read_time!r}"
    analysis = Analysis(command, ("time", "current", *driver_currents), end=read_time)
    with Simulator(circuit.stepped_deck(state, active_rows, capacitance).text(), timeout) as spice:
        (step,) = spice.run(SpiceRun((analysis,)))
        selector_figures = device_figures(spice, "select0")

    # ngspice counts the current that a source delivers as negative.
    power = -circuit.read_voltage * sum(step[name][-1] for name in driver_currents)
    # Each driver feeds a whole row, but only while the other columns' cells are part of its word line.
    columns_fed = state.array.shape[1] if circuit.has_word_lines else 1
    figures = {
        ("settling time to 0.5%", "s"): settling_time(step["time"], step["current"]),
        ("energy per read", "J"): power * read_time / columns_fed,
        **selector_figures,
    }
    return Measurements(figures, {"step": (step["time"], step["current"] / bench.unit_current)})


def measure_amplifier(bench: TiaBench | SacBench, timeout: float) -> Measurements:
    """Measure a TIA or a SAC with a read of half its full scale.

    Returns:
        The figures that apply to the circuit, and three curves:

        - ``step``: the output in signal units against seconds.
        - ``transfer``: the DC output against the input, both in signal units.
        - ``response``: the transimpedance as a share of the feedback resistance, against hertz.
    """
    drive = bench.drive
    has_supplies = isinstance(drive.tia.amplifier.core, Subcircuit)
    deck_signal = drive.full_scale / 2
    analyses = (
        _step_analysis(drive, has_supplies),
        _transfer_analysis(drive, deck_signal),
        Analysis(AC_SWEEP, ("frequency", "out")),
    )
    with Simulator(bench.deck().text(), timeout) as spice:
        step, transfer, response = spice.run(SpiceRun(analyses))
        gain = response["out"] / drive.tia.feedback_resistance
        # A step that ends at a rail is over early, which would pass for fast settling.
        step_clips = linear_shares(spice).half_read < CLIPPED_SHARE
        settling_seconds = np.nan if step_clips else settling_time(step["time"], step["out"])
        figures = {
            ("transimpedance", "Ω"): float(response["out"][0]),
            ("bandwidth", "Hz"): crossing_frequency(response["frequency"], gain, gain[0] / np.sqrt(2)),
            ("settling time to 0.5%", "s"): settling_seconds,
        }
        if has_loop_probe(drive):
            frequency, loop = loop_gain(spice)
            figures["phase margin", "degrees"] = phase_margin(frequency, loop)
            if has_supplies:  # The behavioural op-amp's gain and bandwidth are settings.
                figures["loop gain", "dB"] = float(20 * np.log10(abs(loop[0])))
                figures["crossover frequency", "Hz"] = crossing_frequency(frequency, np.abs(loop), 1.0)
        if has_supplies:
            figures["energy per read", "J"] = supply_energy(drive, step, drive.window.end)
            figures |= device_figures(spice, "tia")
        if isinstance(bench, SacBench):
            figures["largest systematic weight error", ""] = _largest_weight_error(spice, bench)
    if ("gate area", "µm²") in figures:
        figures |= wake_figures(drive, bench.deck(), bench.usual_values(0.0), timeout)
    curves: dict[str, tuple[Floats, Floats]] = {
        "step": (step["time"], step["out"] / drive.volts_per_unit),
        "transfer": (transfer["v-sweep"] * deck_signal, transfer["out"] / drive.volts_per_unit),
        "response": (response["frequency"], gain),
    }
    return Measurements(figures, curves)


def measure_clocked_amplifier(bench: TiaBench | SacBench, timeout: float) -> Measurements:
    """Measure an amplifier that changes during a read, so that only transients describe it.

    Returns:
        The figures that apply to the circuit, and the curves ``step`` and ``transfer`` of
        ``measure_amplifier``. The second is what the hold keeps, less what it keeps without a signal.
    """
    drive = bench.drive
    has_supplies = isinstance(drive.tia.amplifier.core, Subcircuit)
    currents = list(RAIL_CURRENTS) if has_supplies else []
    has_reset_driver = has_supplies and isinstance(drive.tia, Integrator)
    if has_reset_driver:
        currents.append(_RESET_CURRENT)
    analysis = drive.window.step_analysis("out")
    analysis = replace(analysis, vectors=(*analysis.vectors, *currents))
    signals = np.linspace(-1, 1, _CLOCKED_TRANSFER_POINTS) * drive.linear_limit
    with Simulator(bench.deck().text(), timeout) as spice:

        def read(signal: float) -> Vectors:
            return spice.run(SpiceRun((analysis,), bench.usual_values(signal)))[0]

        rest_volts = drive.held_volts(read(0.0))
        transfer = np.array([drive.held_volts(read(signal)) for signal in signals]) - rest_volts
        step = read(drive.full_scale / 2)
        step_amperes = drive.full_scale / 2 * drive.unit_current
        figures = {("transimpedance", "Ω"): (drive.held_volts(step) - rest_volts) / step_amperes}
        if has_supplies:
            figures["energy per read", "J"] = supply_energy(drive, step, drive.window.end)
            figures |= device_figures(spice, "tia")
    if has_reset_driver:
        reset_charge = switched_charge(step["time"], step[_RESET_CURRENT])
        figures["driver energy", "J"] = reset_charge * drive.tia.amplifier.process.supply
    curves: dict[str, tuple[Floats, Floats]] = {
        "step": (step["time"], step["out"] / drive.volts_per_unit),
        "transfer": (signals, transfer / drive.volts_per_unit),
    }
    return Measurements(figures, curves)


def _step_analysis(drive: Drive, has_supplies: bool) -> Analysis:
    """Return the transient of an amplifier's output, and of its supply currents if it has supplies."""
    vectors = ["time", "out"]
    if has_supplies:
        vectors += RAIL_CURRENTS
    time_step = drive.window.end / _AMPLIFIER_STEPS_PER_READ
    end = _AMPLIFIER_READ_TIMES * drive.window.end
    return Analysis(f"tran {time_step!r} {end!r}", tuple(vectors), end=end)


def _transfer_analysis(drive: Drive, deck_signal: float) -> Analysis:
    """Return a DC sweep over twice the linear range. One volt of the swept source gives ``deck_signal``."""
    limit = 2 * drive.linear_limit / deck_signal
    command = f"dc vstep {-limit!r} {limit * ROUNDING_MARGIN!r} {limit / _TRANSFER_POINTS_PER_SIDE!r}"
    return Analysis(command, ("v-sweep", "out"), end=limit)


def _largest_weight_error(spice: Simulator, bench: SacBench) -> float:
    """Return the relative error, with its sign, of the SAC's worst weight before any trim.

    Each input is driven alone, at half its full scale.
    """
    drive = bench.drive
    level = drive.full_scale / bench.load_limit / 2
    analysis = drive.window.step_analysis("out")
    errors = []
    for driven_cell, weight in enumerate(bench.weights):
        values = {f"ein{cell} gain": 0.0 for cell in range(len(bench.weights))}
        values[f"ein{driven_cell} gain"] = level * bench.input_volts_per_unit
        (step,) = spice.run(SpiceRun((analysis,), values))
        volts_above_rest = step["out"] - step["out"][0]
        output = drive.window.average(step["time"], volts_above_rest) / drive.volts_per_unit
        errors.append(output / (level * weight) - 1)
    return float(max(errors, key=abs))


def measure_adc(bench: ConverterBench, timeout: float) -> Measurements:
    """Convert a third of the reference voltage, and measure the time and the energy that it takes.

    Returns:
        The figures, and one curve against seconds: the built-in SAR ADC's ``residue`` in LSB, or the
        ``code`` of any other converter.
    """
    adc = bench.adc
    curve_name = "residue" if isinstance(bench, AdcBench) else "code"
    currents = ["vadc#branch", "vref#branch", *driver_volts(adc)] if adc.part else []
    figures = {("conversion time", "s"): adc.conversion_time}
    with Simulator(adc.deck(adc.reference / 3).text(), timeout) as spice:
        (transient,) = spice.run(SpiceRun((bench.whole_cycle(curve_name, *currents),)))
        if adc.latch:
            figures["decision time", "s"] = time_comparator(adc.latch, timeout).seconds
            figures["comparator noise", "V"] = latch_noise(adc.latch, timeout) or np.nan
        if adc.part:
            figures |= converter_energies(adc, transient)
            figures |= device_figures(spice, r"adc|comparator\d*|top|cap\d+")

    curve = transient[curve_name]
    if curve_name == "residue":
        curve = curve / adc.lsb
    return Measurements(figures, {curve_name: (transient["time"], curve)})
