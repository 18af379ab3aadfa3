"""Runs reads through the chained circuit, in which columns, TIAs, a SAC and an ADC are simulated together.

A stage is an amplifier with its hold and its trim. There is one for each bit slice's column, and then one
for the SAC if there is a SAC. Values are in each stage's own signal units, as in the other benches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from device_models.array_types import Bools, Floats
from netlists.adc import SarAdc
from netlists.chain import Chain
from netlists.column import ColumnState
from netlists.flash import FlashAdc
from netlists.subcircuit import MismatchParameter, Transistors
from netlists.threshold_search import POSITION_NODE
from pyspice_flows.benches.adc import ConverterBench, comparator_threshold, find_threshold, read_code
from pyspice_flows.benches.amplifier import Drive
from pyspice_flows.benches.cell_states import StateCurve
from pyspice_flows.benches.flash import watched_residue
from pyspice_flows.benches.window import ROUNDING_MARGIN
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_STEPS_PER_READ = 200
"""A read takes at least this many time steps."""

MismatchGroups = dict[str, list[MismatchParameter]]
"""These are the mismatch parameters of each block, by names such as ``column0``, ``tiasac`` and ``adc``."""


@dataclass(frozen=True)
class ChainStage:
    """The trim that follows an amplifier, which gives ``gain * output + shift``.

    If it is ``nulled``, the circuit's own output at rest is measured first, and taken off ``output``.
    """

    gain: float
    shift: float
    nulled: bool


class ConverterErrors(NamedTuple):
    """What is drawn for one of our own converters, besides its transistors."""

    mismatch: Floats = np.empty(0)
    """This is the relative error of each capacitor of the DAC, or of each resistor of the ladder."""
    shifts: Floats = np.empty(0)
    """Noise and any trim add so many LSB at each decision."""
    watched: int = 1
    """A flash converter gives the residue of this comparator."""


@dataclass(frozen=True)
class ChainRead:
    """Everything that was drawn for one read on one chip.

    Attributes:
        states: The column of each bit slice.
        active: The rows that are driven, shape (rows,).
        stages: The trim of each stage.
        variation: The standard normals of each group of ``ChainBench.mismatch_parameters``.
        sac_weights: The SAC's weights with their errors, shape (bit slices,).
        adc: The converter's errors.
    """

    states: list[ColumnState]
    active: Bools
    stages: list[ChainStage]
    variation: dict[str, Floats]
    sac_weights: Floats
    adc: ConverterErrors


@dataclass(frozen=True)
class ChainResult:
    """What ngspice gave for one read.

    Attributes:
        currents: The current out of each column when its capacitance takes none.
        voltages: The voltage at the foot of each column then, as a share of the read voltage.
        outputs: The averaged output of each stage's amplifier.
        rests: The output of each stage's amplifier before the read.
        held: The output of each stage after its trim.
        noise_variances: The noise variance of the first column with its TIA, and of any SAC alone, by
            their output nodes. A clocked amplifier has none.
        code: The ADC's output, or 0 without an ADC.
        residue: How far the ADC's input lies above the threshold of its last or its watched decision, in
            LSB.
    """

    currents: Floats
    voltages: Floats
    outputs: Floats
    rests: Floats
    held: Floats
    noise_variances: dict[str, float]
    code: int
    residue: float


@dataclass(frozen=True)
class ChainBench:
    """The bench of a chained circuit, with one of the ``drives`` for each stage and the bench of its ADC."""

    chain: Chain
    drives: tuple[Drive, ...]
    adc: ConverterBench | None
    state_curve: StateCurve | None = None
    """This is the curve of the columns' cells, if they are a compact model."""

    def mismatch_parameters(self, transistors: Transistors) -> MismatchGroups:
        """Return the mismatch parameters of each block, given the transistors of the loaded deck."""
        chain = self.chain
        groups = {}
        for bit_slice in self._bit_slices:
            groups[f"column{bit_slice}"] = chain.column.mismatch_parameters(transistors, f"{bit_slice}_")
        for stage, drive in zip(chain.stages, self.drives, strict=True):
            groups[f"tia{stage}"] = drive.tia.mismatch_parameters(f"tia{stage}", transistors)
        groups["adc"] = chain.adc.mismatch_parameters(transistors) if chain.adc else []
        return groups

    def run(self, spice: Simulator, read: ChainRead, mismatch_parameters: MismatchGroups) -> ChainResult:
        """Measure a chip's outputs at rest, set its trims, and simulate one read.

        Args:
            spice: A simulator that holds the chain's deck.
            read: The chip and its inputs.
            mismatch_parameters: What the method of that name returned for the deck.
        """
        chip = self._chip(read, mismatch_parameters)
        rest_volts = self._measure_rest_volts(spice, chip)

        # The noise analyses see the read applied, while the transient starts from rest whatever this says.
        job = chip.with_values({"vstep dc": 1.0, **self._trim_values(read.stages, rest_volts)})
        job = replace(job, analyses=(self._transient_analysis(), *self._noise_analyses()))
        transient, *noises = spice.run(job)
        code, residue = self._conversion(spice, job, transient)

        column_amperes, column_volts = self._settled_columns(spice, job, transient)
        output_volts = np.array([transient[f"xavg{stage}.mean"][-1] for stage in self.chain.stages])
        held_volts = np.array([transient[f"held{stage}"][-1] for stage in self.chain.stages])
        noise_variances = {
            node: drive.noise_variance(noise["onoise_spectrum"])
            for (node, drive), noise in zip(self._drives_by_noise_node.items(), noises, strict=True)
        }
        return ChainResult(
            currents=column_amperes / self.drives[0].unit_current,
            voltages=column_volts / self.chain.column.read_voltage,
            outputs=output_volts / self._volts_per_unit,
            rests=rest_volts / self._volts_per_unit,
            held=held_volts / self._volts_per_unit,
            noise_variances=noise_variances,
            code=code,
            residue=residue,
        )

    @property
    def _bit_slices(self) -> range:
        return range(len(self.chain.weights))

    @property
    def _volts_per_unit(self) -> Floats:
        """The volts of one signal unit at each stage's output, shape (stages,)."""
        return np.array([drive.volts_per_unit for drive in self.drives])

    @property
    def _column_current_vectors(self) -> list[str]:
        return [f"vsense{bit_slice}#branch" for bit_slice in self._bit_slices]

    @property
    def _column_voltage_vectors(self) -> list[str]:
        return [f"sum{bit_slice}" for bit_slice in self._bit_slices]

    @property
    def _drives_by_noise_node(self) -> dict[str, Drive]:
        """The amplifiers whose noise is measured, by their output nodes: the first TIA and any SAC."""
        drives = {"out0": self.drives[0]}
        if self.chain.sac:
            drives["outsac"] = self.drives[-1]
        return {node: drive for node, drive in drives.items() if not drive.tia.is_clocked}

    def _chip(self, read: ChainRead, mismatch_parameters: MismatchGroups) -> SpiceRun:
        """Return a job without analyses, which sets every value that was drawn for a read."""
        chain = self.chain
        values = {}
        cell_states: dict[str, float] = {}
        for row, is_active in enumerate(read.active.tolist()):
            values[f"ein{row} gain"] = chain.column.read_voltage if is_active else 0.0
        for bit_slice, state in enumerate(read.states):
            column = self.state_curve.applied_to(state) if self.state_curve else state
            values |= chain.column.values(column, f"{bit_slice}_")
            cell_states |= chain.column.parameters(column, f"{bit_slice}_")
            if chain.sac:
                resistance = chain.sac.unit_resistance / abs(read.sac_weights[bit_slice])
                values[f"r.xweight{bit_slice}sac.rweight"] = resistance
        if isinstance(chain.adc, FlashAdc):
            values |= chain.adc.values(read.adc.mismatch, read.adc.shifts * chain.adc.lsb, read.adc.watched)
        elif chain.adc:
            values |= chain.adc.values(read.adc.mismatch, read.adc.shifts * chain.adc.lsb)

        job = SpiceRun((), values, cell_states)
        for group, parameters in mismatch_parameters.items():
            job = job.with_mismatch(parameters, read.variation[group])
        return job

    def _measure_rest_volts(self, spice: Simulator, chip: SpiceRun) -> Floats:
        """Return the output of each stage's amplifier with no row driven, in volts, shape (stages,)."""
        if any(drive.tia.is_clocked for drive in self.drives):
            return self._measure_clocked_rest_volts(spice, chip)
        output_nodes = tuple(f"out{stage}" for stage in self.chain.stages)
        job = replace(chip.with_values({"vstep dc": 0.0}), analyses=(Analysis("op", output_nodes),))
        (operating_point,) = spice.run(job)
        return np.array([operating_point[node][0] for node in output_nodes])

    def _measure_clocked_rest_volts(self, spice: Simulator, chip: SpiceRun) -> Floats:
        """Return the same from a read with no row driven. A reset leaves its offset only as it ends."""
        chain = self.chain
        values = {f"ein{row} gain": 0.0 for row in range(chain.column.rows)}
        for stage in chain.stages:  # A SAC then has no input either.
            values |= {f"v.xavg{stage}.vgain": 0.0, f"v.xavg{stage}.vshift": 0.0}
        means = [f"xavg{stage}.mean" for stage in chain.stages]
        analysis = self._transient(chain.analog_time, means)
        (transient,) = spice.run(replace(chip.with_values(values), analyses=(analysis,)))
        return np.array([transient[mean][-1] for mean in means])

    def _trim_values(self, trims: Sequence[ChainStage], rest_volts: Floats) -> dict[str, float]:
        """Return the device values that set each stage's trim, given its amplifier's output at rest."""
        values = {}
        stages = zip(self.chain.stages, trims, rest_volts, self._volts_per_unit, strict=True)
        for stage, trim, rest, volts_per_unit in stages:
            shift_volts = trim.shift * volts_per_unit
            if trim.nulled:
                shift_volts -= trim.gain * rest
            values[f"v.xavg{stage}.vgain"] = trim.gain
            values[f"v.xavg{stage}.vshift"] = shift_volts
        return values

    def _transient(self, end: float, vectors: Sequence[str]) -> Analysis:
        time_step = self.chain.read_time / _STEPS_PER_READ
        if self.adc:
            time_step = min(time_step, self.adc.max_step)
        return Analysis(f"tran {time_step!r} {end!r} 0 {time_step!r}", ("time", *vectors), end=end)

    def _transient_analysis(self) -> Analysis:
        """Return the transient of a whole read, up to the end of its conversion."""
        chain = self.chain
        vectors = []
        for stage in chain.stages:
            vectors += [f"held{stage}", f"xavg{stage}.mean"]
        vectors += self._column_current_vectors
        vectors += self._column_voltage_vectors
        if chain.adc:
            vectors.append("code")
        if isinstance(chain.adc, SarAdc | FlashAdc):
            vectors.append("residue")
        if isinstance(chain.adc, FlashAdc) and chain.adc.comparator:
            vectors.append(POSITION_NODE)
        return self._transient(chain.duration, vectors)

    def _noise_analyses(self) -> list[Analysis]:
        """Return a noise analysis for each amplifier whose noise is measured."""
        window = self.drives[0].window
        return [window.noise_analysis(node, "iprobe") for node in self._drives_by_noise_node]

    def _settled_columns(self, spice: Simulator, job: SpiceRun, transient: Vectors) -> tuple[Floats, Floats]:
        """Return the amperes out of each column and the volts at its foot, once those are still.

        That is at the end of the read. An integrator's bit line never settles, so it is taken in its reset.
        """
        names = (*self._column_current_vectors, *self._column_voltage_vectors)
        if self.chain.tia.is_clocked:
            (in_reset,) = spice.run(replace(job, analyses=(Analysis("op", names),)))
            values = [in_reset[name][0] for name in names]
        else:
            values = [np.interp(self.chain.read_time, transient["time"], transient[name]) for name in names]
        amperes, volts = np.split(np.array(values), 2)
        return amperes, volts

    def _conversion(self, spice: Simulator, job: SpiceRun, transient: Vectors) -> tuple[int, float]:
        """Return the code, and how many LSB the input lies above the threshold that decides its last bit."""
        adc = self.chain.adc
        if not adc:
            return 0, 0.0
        if isinstance(adc, FlashAdc):
            decided = transient["time"] <= (self.chain.analog_time + adc.decision_time) * ROUNDING_MARGIN
            return round(transient["code"][decided][-1]), watched_residue(adc, transient)
        code = read_code(transient, adc.bits)
        if isinstance(adc, SarAdc):
            last_decision_time = self.chain.analog_time + adc.decision_times[0]
            residue_volts = np.interp(last_decision_time, transient["time"], transient["residue"])
            return code, float(residue_volts - comparator_threshold(adc, transient)) / adc.lsb

        # A user's converter shows no residue, so the last trim moves its input until the last bit flips.
        shift_source = f"v.xavg{self.chain.stages[-1]}.vshift"
        transient_job = replace(job, analyses=job.analyses[:1])

        def convert(added_lsb: float) -> int:
            shift_volts = job.values[shift_source] + added_lsb * adc.lsb
            (shifted_transient,) = spice.run(transient_job.with_values({shift_source: shift_volts}))
            return read_code(shifted_transient, adc.bits)

        code_with_last_bit_set = code | 1
        return code, -find_threshold(convert, 0.0, code_with_last_bit_set, adc.bits)
