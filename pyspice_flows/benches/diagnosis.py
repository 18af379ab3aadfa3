"""Runs one instance of a block without variation, and says what would make sampling it pointless."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from netlists.adc import SarAdc
from netlists.comparator import Latch
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.adc import ComparatorBench, ConverterBench, read_code
from pyspice_flows.benches.amplifier import Drive, SacBench, TiaBench
from pyspice_flows.benches.clipping import CLIPPED_SHARE, linear_shares
from pyspice_flows.benches.column import ColumnBench
from pyspice_flows.benches.comparator import LARGE_OVERDRIVE, STRETCHES, time_comparator
from pyspice_flows.benches.latch_noise import latch_noise
from pyspice_flows.benches.stability import has_growing_resonance, has_loop_probe, loop_gain, phase_margin
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_RAIL_SHARE = 0.85
"""An output that rests further than this share of the way to a rail sits at it."""
_LOW_PHASE_MARGIN = 45
_STEP_READ_TIMES = 3
_STEP_POINTS = 600
_OSCILLATION_SHARE = 0.05
_LEAST_SWINGS = 3
_UNDAMPED = 0.8
"""An output oscillates if it swings by that share of the step, that often, and at this share of its pace."""
_UNSETTLED_SHARE = 0.1
"""An average that misses the settled output by this share draws a warning."""
_VIRTUAL_GROUND_SHARE = 0.1
"""A TIA's input should move by less than this share of the read voltage."""
_UNDERSTATED_NOISE = 0.9
"""A comparator's stated noise draws a warning if it is less than this share of what its transistors give."""
_REACH_SIGMAS = 5
_LEAST_REACH = 0.2
"""A compact cell must reach so many sigmas from its targets, but not below this share of them."""
_TOLERATED_CODES = 3
"""A converter without variation draws a warning if a code lies further than this from its input."""
_CHECK_BIAS = "Check its pins, and the size and the sign of each bias."


class Finding(NamedTuple):
    """Something that is wrong with a circuit, in whole sentences."""

    text: str
    is_fatal: bool = False


def _stability_findings(spice: Simulator, drive: Drive) -> Iterator[Finding]:
    load = f"with {1e15 * drive.tia.amplifier.load_capacitance:.0f} fF from the hold and the ADC"
    advice = (
        "Raise its compensation. If that load is to blame, lower adc.unit_capacitance or any "
        "hold.capacitance. A larger feedback capacitor can move the margin either way, as `probe` will show."
    )
    if has_loop_probe(drive):
        frequency, gain = loop_gain(spice)
        if gain[0].real < -1:
            yield Finding("Its feedback is positive, so it would latch at a rail. Swap inp and inn.", True)
            return
        if np.abs(gain).max() < 1:
            yield Finding(f"Its loop gain is below 1, so it does not amplify. {_CHECK_BIAS}", True)
            return
        margin = phase_margin(frequency, gain)
        if margin <= 0:
            yield Finding(f"It is unstable: its phase margin is {margin:.1f}°, {load}. {advice}", True)
            return
        if margin < _LOW_PHASE_MARGIN:
            yield Finding(f"Its phase margin is only {margin:.1f}°, {load}. {advice}")
    if has_growing_resonance(spice):
        yield Finding(f"It is unstable: a resonance grows, {load}. {advice}", True)


def _oscillates(step: Vectors, step_volts: float) -> bool:
    """Return whether an output goes back and forth in the last third of a transient, as much as before it."""
    thirds = np.array_split(
        np.interp(np.linspace(0, step["time"][-1], _STEP_POINTS), step["time"], step["out"]), 3
    )
    middle, late = (np.abs(np.diff(third)).sum() for third in thirds[1:])
    swing = np.ptp(thirds[-1])
    return bool(
        swing > _OSCILLATION_SHARE * step_volts and late > _LEAST_SWINGS * swing and late > _UNDAMPED * middle
    )


def _clipping_findings(spice: Simulator, drive: Drive) -> Iterator[Finding]:
    if drive.full_scale > drive.linear_limit:
        return  # It is sized to clip, which the design's own warnings say.
    shares = linear_shares(spice)
    if shares.largest_read >= CLIPPED_SHARE:
        return
    settling = "Its settling is measured at half of that read."
    if shares.half_read < CLIPPED_SHARE:
        settling = "It clips on half of that read too, so it has no settling time."
    yield Finding(
        f"It clips: the largest read, of {1e6 * drive.full_scale * drive.unit_current:.3g} µA, gives "
        f"{shares.largest_read:.0%} of the output that it should. {settling} "
        "Give it more output swing or current, or lower tia.swing."
    )


def _step_findings(spice: Simulator, bench: TiaBench | SacBench) -> Iterator[Finding]:
    drive = bench.drive
    end = _STEP_READ_TIMES * drive.window.end
    analyses = (
        Analysis(f"tran {end / _STEP_POINTS!r} {end!r}", ("time", "out", "sum"), end=end),
        # One volt of the swept source is half of full scale.
        Analysis("dc vstep 0 1 1", ("v-sweep", "out", "sum"), end=1),
    )
    step, settled = spice.run(SpiceRun(analyses))
    intended_volts = drive.full_scale / 2 * drive.volts_per_unit
    if _oscillates(step, intended_volts):
        yield Finding(f"It still oscillates {1e9 * end:.3g} ns after a step. Raise its compensation.", True)
        return

    settled_volts = settled["out"][1] - settled["out"][0]
    averaged_volts = drive.window.average(step["time"], step["out"] - step["out"][0])
    if abs(averaged_volts - settled_volts) > _UNSETTLED_SHARE * abs(settled_volts):
        yield Finding(
            f"Its output averages {averaged_volts / settled_volts:.0%} of its settled value. "
            "Lengthen tia.settling_time and array.read_time."
        )
    yield from _clipping_findings(spice, drive)
    input_volts = abs(settled["sum"][1] - settled["sum"][0])
    if not (isinstance(bench, TiaBench) and has_loop_probe(drive)):
        return  # Without a loop, it may be meant to sense a voltage.
    if input_volts > _VIRTUAL_GROUND_SHARE * bench.r_on * drive.unit_current:
        yield Finding(
            f"Its input moves by {1e3 * input_volts:.3g} mV in a read, so it holds no virtual ground. "
            "It may lack gain or output current."
        )


def diagnose_amplifier(bench: TiaBench | SacBench, timeout: float) -> list[Finding]:
    """Return what is wrong with a TIA or a SAC that is built around a subcircuit."""
    amplifier = bench.drive.tia.amplifier
    assert isinstance(amplifier.core, Subcircuit)
    if bench.drive.tia.is_clocked:  # It has no operating point or loop that would hold throughout a read.
        return []

    with Simulator(bench.deck().text(), timeout) as spice:
        (rest,) = spice.run(SpiceRun((Analysis("op", ("tia_raw",)),)))
        rest_volts = float(rest["tia_raw"][0])
        if abs(rest_volts) > _RAIL_SHARE * amplifier.process.supply / 2:
            rail = "upper" if rest_volts > 0 else "lower"
            text = f"With no input, its output sits at the {rail} rail, {rest_volts:+.3g} V from the middle."
            return [Finding(f"{text} {_CHECK_BIAS}", True)]
        findings = list(_stability_findings(spice, bench.drive))
        if not any(finding.is_fatal for finding in findings):
            findings += _step_findings(spice, bench)
    return findings


def _comparator_findings(latch: Latch, timeout: float) -> Iterator[Finding]:
    """Yield a finding if a comparator never decides, is inverted or is too slow, with ideal inputs."""
    timing = time_comparator(latch, timeout)
    fine, coarse = timing
    if coarse is None:
        yield Finding(
            f"Its comparator never decides an input of {1e3 * LARGE_OVERDRIVE:.0f} mV, even in "
            f"{STRETCHES[-1]} times adc.bit_time. Name its clock as clockb if it decides while that is low. "
            f"{_CHECK_BIAS}",
            True,
        )
    elif coarse.is_inverted:
        yield Finding("Its comparator decides the wrong way round. Swap inp and inn, or outp and outn.", True)
    elif (needed_time := (fine or coarse).bit_time) > latch.bit_time:
        decision_ns = 1e9 * timing.seconds
        yield Finding(
            f"Its comparator is too slow for adc.bit_time, and keeps up with {1e9 * needed_time:.3g} ns. "
            f"It has under half of that to settle and reset, and then decides in {decision_ns:.3g} ns.",
            is_fatal=coarse.bit_time > latch.bit_time,
        )


def _noise_findings(bench: ComparatorBench, latch: Latch, timeout: float) -> Iterator[Finding]:
    """Yield a finding if a latch's noise cannot be derived as asked, or is greater than was stated."""
    derived = latch_noise(latch, timeout)
    stated = f"{1e3 * bench.noise_sigma:.3g} mV"
    if derived is None:
        if bench.derives_noise:
            yield Finding(
                "Its comparator's noise cannot be derived, since it has no noisy devices or does not "
                f"regenerate as a latch does. It is taken as {stated}; state it in adc.comparator_noise."
            )
    elif not bench.derives_noise and bench.noise_sigma < _UNDERSTATED_NOISE * derived:
        yield Finding(
            f"Its comparator's transistors give {1e3 * derived:.3g} mV of noise, and adc.comparator_noise is "
            f'{stated}. Set that to "auto" to use theirs.'
        )


def _conversion_findings(bench: ConverterBench, timeout: float) -> Iterator[Finding]:
    """Yield what is wrong with a converter's codes for two inputs."""
    adc = bench.adc
    analysis = bench.analysis("code")
    levels = [share * (adc.top_code + 1) for share in (0.3, 0.7)]
    with Simulator(adc.deck(0.0).text(), timeout) as spice:
        conversions = [spice.run(SpiceRun((analysis,), {"vin": level * adc.lsb}))[0] for level in levels]
    low, high = (read_code(transient, adc.bits) for transient in conversions)
    is_stuck = low >= high and adc.bits > 1
    if is_stuck or max(abs(low + 0.5 - levels[0]), abs(high + 0.5 - levels[1])) > _TOLERATED_CODES:
        advice = f"It may be too slow for adc.bit_time. {_CHECK_BIAS}"
        if isinstance(adc, SarAdc):
            advice = (
                "Its comparator works on its own. It may have an offset, kick back into the DAC or load it, "
                "which a larger adc.unit_capacitance lessens, or need a longer adc.bit_time."
            )
        text = f"It converts {levels[0]:.1f} and {levels[1]:.1f} LSB to the codes {low} and {high}."
        yield Finding(f"{text} {advice}", is_stuck)


def diagnose_converter(bench: ConverterBench, timeout: float) -> list[Finding]:
    """Return what is wrong with a converter that has a subcircuit."""
    latch = bench.adc.latch
    findings = list(_comparator_findings(latch, timeout)) if latch else []
    if not any(finding.is_fatal for finding in findings):
        findings += _conversion_findings(bench, timeout)
    if latch and isinstance(bench, ComparatorBench) and not any(finding.is_fatal for finding in findings):
        findings += _noise_findings(bench, latch, timeout)
    return findings


def diagnose_column(bench: ColumnBench) -> list[Finding]:
    """Return a fatal finding if a column's compact cell cannot reach the conductances that trials give it."""
    curve = bench.state_curve
    if curve is None or bench.used_sigmas is None:
        return []
    least = max(1 - _REACH_SIGMAS * bench.used_sigmas.off, _LEAST_REACH) / bench.cell.r_off
    most = (1 + _REACH_SIGMAS * bench.used_sigmas.on) / bench.cell.r_on
    if curve.conductances[0] <= least and most <= curve.conductances[-1]:
        return []
    text = (
        f"With their variation, its cells need from {1 / most:.3g} to {1 / least:.3g} Ω at the read voltage, "
        f"and its model reaches from {1 / curve.conductances[-1]:.3g} to {1 / curve.conductances[0]:.3g} Ω. "
        "Move cell.r_on and cell.r_off inside that, or widen cell.state_min and cell.state_max."
    )
    return [Finding(text, True)]
