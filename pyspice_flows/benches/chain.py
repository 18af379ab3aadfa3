"""Runs reads through the chained circuit. Values are in each stage's own units, as in the other benches."""

from dataclasses import dataclass

import numpy as np

from device_models.array_types import Bools, Floats
from netlists.adc import SarAdc
from netlists.chain import Chain
from netlists.column import ColumnState
from netlists.subcircuit import MismatchParameter, Transistors
from pyspice_flows.benches.adc import ConverterBench, find_threshold, read_code
from pyspice_flows.benches.amplifier import Drive
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator


@dataclass(frozen=True)
class ChainStage:
    """What follows an amplifier: ``gain * (output - nulled * rest) + shift``."""

    gain: float
    shift: float
    nulled: bool
    """The circuit's own output at rest is measured first, and taken off."""


@dataclass(frozen=True)
class ChainRead:
    states: list[ColumnState]
    active: Bools
    stages: list[ChainStage]
    variation: dict[str, Floats]
    """Standard normals, for each group of ``ChainBench.knobs``."""
    sac_weights: Floats
    adc_mismatch: Floats
    comparator_noise: Floats
    """Codes."""


@dataclass(frozen=True)
class ChainResult:
    currents: Floats
    """Out of each column at the end of the read, when its capacitance takes none."""
    voltages: Floats
    """At the end of each, as a share of the read voltage."""
    outputs: Floats
    """Of each stage's amplifier, like ``rests``."""
    rests: Floats
    held: Floats
    """After each stage's trim."""
    noise_variances: list[float]
    """Of the first column with its TIA, and then of the SAC alone."""
    code: int
    residue: float
    """At the last decision, in codes."""


@dataclass(frozen=True)
class ChainBench:
    chain: Chain
    drives: tuple[Drive, ...]
    """One per stage."""
    adc: ConverterBench | None

    def mismatch_parameters(self, transistors: Transistors) -> dict[str, list[MismatchParameter]]:
        chain, bit_slices = self.chain, range(len(self.chain.weights))
        mismatch_parameters = {
            f"column{p}": chain.column.mismatch_parameters(transistors, f"{p}_") for p in bit_slices
        }
        mismatch_parameters |= {
            f"tia{s}": d.tia.mismatch_parameters(f"tia{s}", transistors)
            for s, d in zip(chain.stages, self.drives, strict=True)
        }
        return mismatch_parameters | {"adc": chain.adc.mismatch_parameters(transistors) if chain.adc else []}

    def _chip(self, read: ChainRead, mismatch_parameters: dict[str, list[MismatchParameter]]) -> SpiceRun:
        chain = self.chain
        values = {
            f"ein{row} gain": on * chain.column.read_voltage for row, on in enumerate(read.active.tolist())
        }
        for p, state in enumerate(read.states):
            values |= chain.column.values(state, f"{p}_")
            if chain.sac:
                values[f"r.xweight{p}sac.rweight"] = chain.sac.unit_resistance / abs(read.sac_weights[p])
        if chain.adc:
            values |= chain.adc.values(read.adc_mismatch, read.comparator_noise * chain.adc.lsb)
        job = SpiceRun((), values)
        for group, own in mismatch_parameters.items():
            job = job.with_mismatch(own, read.variation[group])
        return job

    def _conversion(self, spice: Simulator, job: SpiceRun, run: Vectors) -> tuple[int, float]:
        """The code, and how far the input lies above the threshold that decides its last bit."""
        if not (adc := self.chain.adc):
            return 0, 0.0
        code, shift = read_code(run, adc.bits), f"v.xavg{self.chain.stages[-1]}.vshift"
        if isinstance(adc, SarAdc):
            threshold = run["residue"][-1] if adc.comparator else 0.0
            last = np.interp(self.chain.analog_time + adc.decision_times[0], run["time"], run["residue"])
            return code, float(last - threshold) / adc.lsb

        def convert(more: float) -> int:
            values = {**job.values, shift: job.values[shift] + more * adc.lsb}
            return read_code(spice.run(SpiceRun(job.analyses[:1], values, job.parameters))[0], adc.bits)

        return code, -find_threshold(convert, 0.0, code | 1, adc.bits)

    def run(
        self, spice: Simulator, read: ChainRead, mismatch_parameters: dict[str, list[MismatchParameter]]
    ) -> ChainResult:
        chain, chip, first = self.chain, self._chip(read, mismatch_parameters), self.drives[0]
        outputs, volts = [f"out{s}" for s in chain.stages], np.array([d.volts_per_unit for d in self.drives])
        (start,) = spice.run(
            SpiceRun((Analysis("op", tuple(outputs)),), {**chip.values, "vstep dc": 0.0}, chip.parameters)
        )
        # The noise analysis sees the read applied, while the transient starts from rest whatever that says.
        rests, trims = np.array([start[name][0] for name in outputs]), {"vstep dc": 1.0}
        for name, stage, rest, scale in zip(chain.stages, read.stages, rests, volts, strict=True):
            trims[f"v.xavg{name}.vgain"] = stage.gain
            trims[f"v.xavg{name}.vshift"] = stage.shift * scale - stage.gain * stage.nulled * rest

        bit_slices, step = (
            range(len(chain.weights)),
            min(chain.read_time / 200, self.adc.max_step if self.adc else np.inf),
        )
        vectors = [name for s in chain.stages for name in (f"held{s}", f"xavg{s}.mean")]
        vectors += [
            *(f"vsense{p}#branch" for p in bit_slices),
            *(f"sum{p}" for p in bit_slices),
            *["code"] * bool(chain.adc),
            *["residue"] * isinstance(chain.adc, SarAdc),
        ]
        analysis = Analysis(
            f"tran {step!r} {chain.duration!r} 0 {step!r}", ("time", *vectors), chain.duration
        )
        noisy = {"out0": first} | ({"outsac": self.drives[-1]} if chain.sac else {})
        analyses = analysis, *(first.window.analyses(node, "iprobe")[2] for node in noisy)
        run, *noises = spice.run(job := SpiceRun(analyses, {**chip.values, **trims}, chip.parameters))
        time, (code, residue) = run["time"], self._conversion(spice, job, run)
        unit_current = first.volts_per_unit / first.tia.feedback_resistance
        variances = [
            (drive.window.variance(noise["onoise_spectrum"]) + drive.tia.amplifier.hold_variance)
            / drive.volts_per_unit**2
            for drive, noise in zip(noisy.values(), noises, strict=True)
        ]

        def at_end(name: str) -> float:
            return float(np.interp(chain.read_time, time, run[name]))

        return ChainResult(
            currents=np.array([at_end(f"vsense{p}#branch") for p in bit_slices]) / unit_current,
            voltages=np.array([at_end(f"sum{p}") for p in bit_slices]) / chain.column.read_voltage,
            outputs=np.array([run[f"xavg{s}.mean"][-1] for s in chain.stages]) / volts,
            rests=rests / volts,
            held=np.array([run[f"held{s}"][-1] for s in chain.stages]) / volts,
            noise_variances=variances,
            code=code,
            residue=residue,
        )
