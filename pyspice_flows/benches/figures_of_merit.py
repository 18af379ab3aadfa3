"""What a designer measures on one nominal instance of each block: waveforms, and their figures."""

from dataclasses import dataclass, field

import numpy as np

from device_models.array_types import Floats
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.adc import AdcBench, ConverterBench
from pyspice_flows.benches.amplifier import SacBench, TiaBench
from pyspice_flows.benches.column import ColumnBench, ColumnPattern
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

SETTLED = 0.005


@dataclass
class Measurements:
    figures: dict[tuple[str, str], float] = field(default_factory=dict)
    """By name and unit."""
    curves: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)


def settling_time(time: Floats, wave: Floats) -> float:
    """From when it stays near its last value."""
    outside = np.flatnonzero(np.abs(wave - wave[-1]) > SETTLED * abs(wave[-1] - wave[0]))
    return float(time[outside[-1] + 1]) if outside.size else 0.0


def _falls_through(frequency: Floats, gain: Floats, level: float) -> float:
    below = int(np.argmax(gain < level))
    pair = [below, below - 1]
    return (
        float(np.exp(np.interp(np.log(level), np.log(gain[pair]), np.log(frequency[pair]))))
        if below
        else np.nan
    )


def measure_column(
    bench: ColumnBench, pattern: ColumnPattern, capacitance: float, read_time: float, timeout: float
) -> Measurements:
    circuit, state, active = bench.circuit, bench.state(pattern), pattern[3][0]
    drivers = tuple(f"v{row}#branch" for row in np.flatnonzero(active))
    with Simulator(circuit.stepped_deck(state, active, capacitance).text(), timeout) as spice:
        (run,) = spice.run(
            SpiceRun(
                (
                    Analysis(
                        f"tran {read_time / 500!r} {read_time!r}", ("time", "current", *drivers), read_time
                    ),
                )
            )
        )
    power = -circuit.read_voltage * sum(run[driver][-1] for driver in drivers)
    figures = {
        ("settling time to 0.5%", "s"): settling_time(run["time"], run["current"]),
        # Each driver feeds a whole row, but only while the other columns' cells are part of its word line.
        ("energy per read", "J"): power * read_time / (state.array.shape[1] if circuit.has_word_lines else 1),
    }
    return Measurements(figures, {"step": (run["time"], run["current"] / bench.unit_current)})


def _phase_margin(spice: Simulator, sweep: str) -> float:
    """By Middlebrook's two injections at the source ``Vloop``, which lies before the op-amp's input."""
    analyses = (Analysis(sweep, ("frequency", "sum", "xtia.gate", "v.xtia.vloop#branch"), phasors=True),)
    (by_voltage,) = spice.run(SpiceRun(analyses, {"iprobe acmag": 0.0, "v.xtia.vloop acmag": 1.0}))
    (by_current,) = spice.run(SpiceRun(analyses, {"iprobe acmag": 1.0, "v.xtia.vloop acmag": 0.0}))
    voltage_gain, into_gate = -by_voltage["sum"] / by_voltage["xtia.gate"], -by_current["v.xtia.vloop#branch"]
    inverse = into_gate / (1 - into_gate)
    loop, frequency = (
        (voltage_gain - inverse) / (voltage_gain * inverse + 1 + 2 * inverse),
        by_voltage["frequency"].real,
    )
    crossover = _falls_through(frequency, np.abs(loop), 1.0)
    return 180 + float(np.degrees(np.interp(np.log(crossover), np.log(frequency), np.unwrap(np.angle(loop)))))


def measure_amplifier(bench: TiaBench | SacBench, timeout: float) -> Measurements:
    drive, sweep = bench.drive, "ac dec 40 1e4 1e11"
    core, end, half = drive.tia.amplifier.core, drive.window.end, drive.full_scale / 2
    supplies = ("vdd#branch", "vss#branch") * isinstance(core, Subcircuit)
    reach = 2 * drive.linear_limit / half
    analyses = (
        Analysis(f"tran {end / 100!r} {3 * end!r}", ("time", "out", *supplies), 3 * end),
        Analysis(f"dc vstep {-reach!r} {reach * (1 + 1e-9)!r} {reach / 50!r}", ("v-sweep", "out"), reach),
        Analysis(sweep, ("frequency", "out")),
    )
    with Simulator(bench.deck().text(), timeout) as spice:
        step, transfer, response = spice.run(SpiceRun(analyses))
        gain, time = response["out"] / drive.tia.feedback_resistance, step["time"]
        figures = {
            ("transimpedance", "Ω"): float(response["out"][0]),
            ("bandwidth", "Hz"): _falls_through(response["frequency"], gain, gain[0] / np.sqrt(2)),
            ("settling time to 0.5%", "s"): settling_time(time, step["out"]),
        }
        if core and (
            not isinstance(core, Subcircuit)
            or any(statement.words[:3] == ["vloop", "gate", "in"] for statement in core.statements)
        ):
            figures["phase margin", "degrees"] = _phase_margin(spice, sweep)
        if supplies:
            current, during = (step["vss#branch"] - step["vdd#branch"]) / 2, time <= end * (1 + 1e-9)
            mean = np.trapezoid(current[during], time[during]) / time[during][-1]
            figures["energy per read", "J"] = float(mean * end * drive.tia.amplifier.process.supply)
        if isinstance(bench, SacBench):
            figures["largest systematic weight error", ""] = _weight_error(spice, bench)
    curves: dict[str, tuple[Floats, Floats]] = {
        "step": (time, step["out"] / drive.volts_per_unit),
        "transfer": (transfer["v-sweep"] * half, transfer["out"] / drive.volts_per_unit),
        "response": (response["frequency"], gain),
    }
    return Measurements(figures, curves)


def _weight_error(spice: Simulator, bench: SacBench) -> float:
    """Each input alone, at half its full scale, before any trim."""
    drive, errors = bench.drive, []
    level = drive.full_scale / bench.load_limit / 2
    for cell, weight in enumerate(bench.weights):
        values = {
            f"ein{other} gain": (other == cell) * level * bench.input_volts
            for other in range(len(bench.weights))
        }
        (run,) = spice.run(SpiceRun(drive.window.analyses("out", "iprobe")[:1], values))
        errors.append(
            drive.window.average(run["time"], run["out"] - run["out"][0])
            / drive.volts_per_unit
            / (level * weight)
            - 1
        )
    return float(max(errors, key=abs))


def measure_adc(bench: ConverterBench, timeout: float) -> Measurements:
    adc, shown = bench.adc, "residue" if isinstance(bench, AdcBench) else "code"
    supplies = {"vadc#branch": adc.process.supply, "vref#branch": adc.reference} if adc.part else {}
    with Simulator(adc.deck(adc.reference / 3).text(), timeout) as spice:
        (run,) = spice.run(SpiceRun((bench.analysis(shown, *supplies),)))
    figures = {("conversion time", "s"): (adc.bits + 1) * adc.bit_time}
    if supplies:
        energies = (-volts * np.trapezoid(run[name], run["time"]) for name, volts in supplies.items())
        if energy := float(sum(energies)):  # Behavioural sources draw nothing.
            figures["energy per conversion", "J"] = energy
    return Measurements(figures, {shown: (run["time"], run[shown] / (adc.lsb if shown == "residue" else 1))})
