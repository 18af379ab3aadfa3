"""Draws the converter at the end of a paired read, and gives both sides' outcomes. Levels are in LSB."""

import math
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from error_models.adc import AdcModel, decide
from error_models.flash import FlashModel, ladder_taps
from pyspice_flows.benches.adc import AdcBench, ConverterBench, ThresholdBench
from pyspice_flows.benches.chain import ChainResult, ConverterErrors
from pyspice_flows.ngspice.jobs import SpiceRun
from pyspice_flows.ngspice.simulator import Simulator
from xbarlab._analyses.validation.drawn_read import DrawnRead, as_array


class Conversion(NamedTuple):
    """The model's and ngspice's outcomes at the converter."""

    model_level: float
    ngspice_level: float
    model_code: int
    ngspice_code: int
    comparator_noise: float = 0.0
    """This is the noise of the decision at which both are judged."""
    adc_fit_error: float | None = None


def trim_bench(converter: ConverterBench | None, calibration: str) -> AdcBench | ThresholdBench | None:
    """Return the converter's bench, if its trim has to be measured on the circuit.

    The models' offsets are linear in the mismatch, which is exact only for the behavioural comparator.
    """
    if calibration == "trim" and isinstance(converter, AdcBench | ThresholdBench) and converter.adc.part:
        return converter
    return None


class IdealConverter:
    """Stands at the end of a chain that has no real converter."""

    trimmed_offset = 0.0
    """A trim takes this off the converter's input."""

    def circuit_errors(self, model_input: float) -> ConverterErrors:
        """Return what goes into its circuit, for a read that the models put at this level."""
        return ConverterErrors()

    def unmodelled_offset(self, spice: Simulator | None) -> float:
        """Return the offset that a trim finds in the circuit, beyond the model's ``trimmed_offset``.

        Args:
            spice: A simulator that holds the deck of ``trim_bench``, or None if there is no such bench.
        """
        return 0.0

    def convert(self, model_input: float, ngspice_input: float, result: ChainResult) -> Conversion:
        """Return both sides' codes, and the levels behind them."""
        return Conversion(model_input, ngspice_input, math.floor(model_input), math.floor(ngspice_input))


class PairedSar(IdealConverter):
    """Our SAR converter, or a user's whole one. Both sides are judged at ngspice's last decision."""

    def __init__(self, read: DrawnRead, decision_normals: Floats, rng: np.random.Generator) -> None:
        assert isinstance(read.adc, AdcModel)
        self._model = model = read.adc
        self._read = read
        self._capacitor_normals = rng.standard_normal(model.bits + 1)
        self._decision_normals = decision_normals
        self._weights = model.weights(model.mismatch_of(self._capacitor_normals), read.variation["adc"])
        self._offset = float(model.offsets(read.variation["adc"]))
        self.trimmed_offset = self._offset if read.is_nulled else 0.0

    def circuit_errors(self, model_input: float) -> ConverterErrors:
        bench = self._read.bench.adc
        if not isinstance(bench, AdcBench):
            return ConverterErrors()
        noise = self._decision_normals * self._model.sigmas.comparator_noise
        return ConverterErrors(bench.draw_mismatch(self._capacitor_normals), noise)

    def _levels(self, code: int, residue: float) -> tuple[float, float]:
        """Return the model's fixed error at the last decision for a code, and the level that ngspice saw."""
        tried_code = code | 1
        tried_bits = (tried_code >> np.arange(self._model.bits)) & 1
        model_error = tried_code - tried_bits @ self._weights + self._offset
        ngspice_level = tried_code + residue / self._model.input_gain
        return float(model_error), ngspice_level

    def unmodelled_offset(self, spice: Simulator | None) -> float:
        read = self._read
        bench = trim_bench(read.bench.adc, read.circuits.calibration)
        if not (bench and spice):
            return 0.0
        no_noise = np.zeros(self._model.bits)
        capacitors = bench.adc.values(self._model.mismatch_of(self._capacitor_normals), no_noise)
        parameters = read.mismatch_parameters["adc"]
        instance = SpiceRun((), capacitors).with_mismatch(parameters, read.variation["adc"])

        # The lowest threshold depends least on the DAC, whose mismatch a trim does not see.
        lowest_threshold = float(self._weights[0]) - self._offset
        decision = bench.last_decision(spice, instance, lowest_threshold)
        model_error, ngspice_level = self._levels(decision.code, decision.residue)
        return ngspice_level - (lowest_threshold + model_error)

    def convert(self, model_input: float, ngspice_input: float, result: ChainResult) -> Conversion:
        model = self._model
        noise = self._decision_normals * model.comparator_noise
        model_code = int(decide(as_array(model_input + self._offset), self._weights, noise)[0])

        fixed_error, ngspice_level = self._levels(result.code, result.residue)
        model_error = fixed_error + noise[0]
        return Conversion(
            model_level=model_input + model_error,
            ngspice_level=ngspice_level,
            model_code=model_code,
            ngspice_code=result.code,
            comparator_noise=noise[0],
            adc_fit_error=ngspice_level - (ngspice_input + model_error),
        )


class PairedFlash(IdealConverter):
    """A flash converter. Both sides are judged at the comparator whose tap is nearest the model's level."""

    def __init__(self, read: DrawnRead, decision_normals: Floats, rng: np.random.Generator) -> None:
        assert isinstance(read.adc, FlashModel)
        self._model = model = read.adc
        self._mismatch = model.ladder_sigma * rng.standard_normal(model.top_code + 1)
        offsets = model.offsets(read.variation["adc"].reshape(model.top_code, len(model.offset_weights)))
        self._trims = model.trims(offsets)
        self._noise = decision_normals * model.comparator_noise
        self._thresholds = ladder_taps(self._mismatch) - (offsets - self._trims) - self._noise

    def _watched(self, model_input: float) -> int:
        return min(max(round(model_input), 1), self._model.top_code)

    def circuit_errors(self, model_input: float) -> ConverterErrors:
        return ConverterErrors(self._mismatch, self._noise - self._trims, self._watched(model_input))

    def convert(self, model_input: float, ngspice_input: float, result: ChainResult) -> Conversion:
        watched = self._watched(model_input)
        model_error = watched - self._thresholds[watched - 1]
        ngspice_level = watched + result.residue
        return Conversion(
            model_level=model_input + model_error,
            ngspice_level=ngspice_level,
            model_code=int((model_input > self._thresholds).sum()),
            ngspice_code=result.code,
            comparator_noise=self._noise[watched - 1],
            adc_fit_error=ngspice_level - (ngspice_input + model_error),
        )


def paired_converter(read: DrawnRead, decision_normals: Floats, rng: np.random.Generator) -> IdealConverter:
    """Draw a read's converter. ``decision_normals`` has the noise of each of its decisions, in sigmas."""
    if read.adc is None:
        return IdealConverter()
    kind = PairedFlash if isinstance(read.adc, FlashModel) else PairedSar
    return kind(read, decision_normals, rng)
