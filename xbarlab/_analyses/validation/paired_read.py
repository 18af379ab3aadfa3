"""Makes one read twice from the same draws, by the models and by ngspice, and takes the differences.

ngspice's transient has no noise of its own, so noise is drawn here and added at each hold. A separate check
compares the size of that noise with ngspice's noise analysis of the same circuit.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from device_models.cell import OnOffErrors
from error_models.adc import AdcModel
from netlists.column import ColumnState
from pyspice_flows.benches.adc import AdcBench
from pyspice_flows.benches.chain import ChainRead, ChainResult, ChainStage
from pyspice_flows.ngspice.simulator import Simulator
from saber_link.chip.calibration import Trim
from xbarlab._analyses.validation.drawn_read import DrawnColumn, DrawnRead, as_array
from xbarlab._analyses.validation.paired_converters import paired_converter
from xbarlab._analyses.validation.random_errors import RandomErrors


class _VariedColumn(NamedTuple):
    """A column with its cells' errors drawn."""

    state: ColumnState
    current: float
    """This is what the models expect its TIA to act on, in ON-cell currents."""
    norton_current: float
    """This is what it would pass into a virtual ground. It differs where the TIA lets the bit line move."""


class PairedRead:
    """One read with all of its errors drawn, and what the models make of it."""

    def __init__(self, read: DrawnRead, errors: RandomErrors, rng: np.random.Generator) -> None:
        self._read = read
        self._errors = errors
        self._columns = [self._vary(place, column, rng) for place, column in enumerate(read.columns)]
        self._adc = paired_converter(read, errors.normals["decisions"], rng)
        self._weights = self._drawn_weights()
        self._stages = [self._column_stage(place, column) for place, column in enumerate(read.columns)]
        if read.sac:
            self._stages.append(self._stage(read.sac.trim, 1, errors.effect("sac noise")))

        # The converter counts from its lowest code, and its trim and its sampling noise come before it.
        self._zero_level = read.bank.conversions.zero_code + 0.5
        self._lift = read.step * (self._zero_level - self._adc.trimmed_offset) + errors.effect("sampling")

    def _cell_errors(self, kinds: OnOffErrors, source: str, column: DrawnColumn) -> Floats:
        """Return the relative error of each of a column's cells, from one source's normals."""
        normals = self._errors.normals[source]
        if_on, if_off = (error.distribution.from_normal(normals, np.array(error.sigma)) for error in kinds)
        return np.where(column.is_on, if_on, if_off)

    def _vary(self, place: int, column: DrawnColumn, rng: np.random.Generator) -> _VariedColumn:
        """Return a column with its cells' errors put in, and the current that its model expects of it."""
        read = self._read
        cell = read.circuits.cell
        position = column.state.position
        targets = column.state.array[:, position] * cell.r_on
        errors = self._cell_errors(cell.programming(read.circuits.programming), f"programming{place}", column)
        errors = errors + self._cell_errors(cell.reading(read.noise.cells), f"read{place}", column)
        # Stuck cells are too rare to meet here, and are no model's work.
        drift = replace(read.circuits.faults, stuck_on=0.0, stuck_off=0.0)
        conductances = drift.apply(rng, targets * np.maximum(1 + errors, 0), column.is_on > 0, cell.leak)

        selector_normals = read.variation[f"column{place}"].reshape(len(targets), -1)
        selector_errors = selector_normals @ np.array(read.column_model.selector_weights)
        current_error = column.currents @ (conductances / targets - 1)
        current_error += (read.active_rows * targets**2) @ selector_errors
        sensitivities = [
            float(model.sensitivity(as_array(column.count))[0])
            for model in (read.column_model, read.lone_column)
        ]

        array = column.state.array.copy()
        array[:, position] = conductances / cell.r_on
        currents = [column.currents.sum() + sensitivity * current_error for sensitivity in sensitivities]
        return _VariedColumn(replace(column.state, array=array), *currents)

    def _drawn_weights(self) -> Floats:
        read = self._read
        weights = read.weights.astype(float)
        if not read.sac:
            return weights
        sigmas = np.full(len(weights), read.circuits.sac_weight_sigma)
        errors = read.circuits.cell.weight_distribution.from_normal(self._errors.normals["weights"], sigmas)
        return weights * (1 + errors)

    def _stage(self, trim: Trim, sign: int, noise: float) -> ChainStage:
        """Return what follows an amplifier: its trim, with the noise added and the OFF cells taken off."""
        gain = sign * float(trim.gain[0])
        off_cell_current = sign * trim.leak * int(self._read.active_rows.sum())
        return ChainStage(gain, gain * noise - off_cell_current, self._read.is_nulled)

    def _column_stage(self, place: int, column: DrawnColumn) -> ChainStage:
        signed_weight = self._read.weights[place] * column.sign
        noise = float(self._errors.effect(f"noise{place}") / signed_weight)
        return self._stage(column.tia.trim, column.sign, noise)

    def _model_level(self) -> float:
        """Return the converter's input as the models give it, in codes."""
        read = self._read
        held = []
        for stage, column, varied in zip(self._stages, read.columns, self._columns, strict=False):
            held.append(stage.gain * column.tia.output(varied.current) + stage.shift)
        level = held[0]
        if read.sac:
            stage = self._stages[-1]
            level = stage.gain * read.sac.output(float(self._weights @ held)) + stage.shift
        return (level + self._lift) / read.step

    def _simulate(self, spice: Simulator, model_level: float, unmodelled_offset: float) -> ChainResult:
        read = self._read
        *earlier_stages, last_stage = self._stages
        lift = self._lift - read.step * unmodelled_offset
        circuit_read = ChainRead(
            states=[column.state for column in self._columns],
            active=read.active_rows,
            stages=[*earlier_stages, replace(last_stage, shift=last_stage.shift + lift)],
            variation=read.variation,
            sac_weights=self._weights,
            adc=self._adc.circuit_errors(model_level),
        )
        return read.bench.run(spice, circuit_read, read.mismatch_parameters)

    def _noise_ratios(self, result: ChainResult) -> dict[str, float]:
        """Return each block's noise variance in the circuit, over that of its model."""
        read = self._read
        variances = result.noise_variances
        ratios = {}
        if "out0" in variances:
            ratios["tia noise"] = variances["out0"] / read.columns[0].variance_with_thermal_noise
        sac_sigma = float(self._errors.slopes["sac noise"][0]) if read.sac else 0.0
        if sac_sigma and "outsac" in variances:
            ratios["sac noise"] = variances["outsac"] / sac_sigma**2
        bench = read.bench.adc
        if isinstance(bench, AdcBench) and isinstance(read.adc, AdcModel):
            # A transient cannot show kT/C noise, so the circuit's is its closed form.
            circuit_sigma = bench.adc.sampling_sigma / bench.adc.lsb
            ratios["adc noise"] = (circuit_sigma / read.adc.sigmas.sampling_noise) ** 2
        return ratios

    def _conductance(self, state: ColumnState) -> float:
        """Return the conductance that a column hangs on its bit line."""
        rows = state.selected if self._read.column_model.gated else slice(None)
        return float(state.array[rows, state.position].sum())

    def _fit_errors(self, result: ChainResult) -> dict[str, float]:
        """Return what each amplifier and column gave in ngspice, less its model's output for that input.

        Each is referred to the converter's input, in codes.
        """
        read = self._read
        outputs = result.outputs - result.rests if read.is_nulled else result.outputs
        # A TIA's input is not quite at 0 V, which draws current through the cells as they were drawn.
        load_factors = [
            self._conductance(varied.state) / self._conductance(column.state)
            for column, varied in zip(read.columns, self._columns, strict=True)
        ]
        loads = np.multiply(load_factors, [column.tia.read_load[0] for column in read.columns])
        norton_currents = result.currents + result.voltages * loads
        model_currents = [varied.norton_current for varied in self._columns]
        model_outputs = [
            column.tia.output(current, factor)
            for column, current, factor in zip(read.columns, norton_currents, load_factors, strict=True)
        ]

        column_count = len(read.columns)
        trim_gains = [stage.gain for stage in self._stages[:column_count]]
        gains_to_codes = self._weights * trim_gains / read.step
        errors = {
            "column": float(gains_to_codes @ (norton_currents - model_currents)),
            "tia": float(gains_to_codes @ (outputs[:column_count] - model_outputs)),
        }
        if read.sac:
            model_sum = read.sac.output(float(self._weights @ result.held[:-1]))
            errors["sac"] = self._stages[-1].gain * (outputs[-1] - model_sum) / read.step
        return errors

    def compare(self, spice: Simulator, trim_spice: Simulator | None) -> dict[str, float]:
        """Simulate the read, and return a row of errors at the converter's input, in codes.

        Args:
            spice: A simulator that holds the chain.
            trim_spice: One that holds the converter alone, if its trim is measured on the circuit.

        Returns:
            ``model`` and ``ngspice`` are each side's error, and ``model_misread`` and ``ngspice_misread``
            say whether its code is wrong. ``random`` is the part that the shiftable draws cause, to first
            order. ``residual_variance`` is what the column's model leaves to a random draw. Each block's
            fit error stands under its name, and the ratio of its noise variances under ``<block> noise``.
        """
        read = self._read
        model_level = self._model_level()
        unmodelled_offset = self._adc.unmodelled_offset(trim_spice)
        result = self._simulate(spice, model_level, unmodelled_offset)
        # The trim counts as part of the converter, so its input is taken before that correction.
        ngspice_input = result.held[-1] / read.step + unmodelled_offset
        conversion = self._adc.convert(model_level, ngspice_input, result)
        fit_errors = self._fit_errors(result)
        if conversion.adc_fit_error is not None:
            fit_errors["adc"] = conversion.adc_fit_error

        exact_level = read.exact_sum / read.step + self._zero_level
        exact_code = math.floor(exact_level)
        input_error = sum(self._errors.effect(source) for source in self._errors.normals) / read.step
        weighted_count = float(read.weights**2 @ [column.count for column in read.columns])
        return {
            "model": conversion.model_level - exact_level,
            "ngspice": conversion.ngspice_level - exact_level,
            "random": input_error + conversion.comparator_noise,
            "model_misread": conversion.model_code != exact_code,
            "ngspice_misread": conversion.ngspice_code != exact_code,
            "residual_variance": read.column_model.pattern_variance * weighted_count / read.step**2,
            **self._noise_ratios(result),
            **fit_errors,
        }
