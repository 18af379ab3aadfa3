"""Draws the converter at the end of a paired read, and gives both sides' outcomes. Levels are in LSB."""

import math
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from error_models.adc import AdcModel, decide
from error_models.flash import FlashModel, ladder_taps
from pyspice_flows.benches.adc import AdcBench
from pyspice_flows.benches.chain import ChainResult, ConverterErrors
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


class IdealConverter:
    """Stands at the end of a chain that has no real converter."""

    trimmed_offset = 0.0
    """A trim takes this off the converter's input."""

    def circuit_errors(self, model_input: float) -> ConverterErrors:
        """Return what goes into its circuit, for a read that the models put at this level."""
        return ConverterErrors()

    def convert(self, model_input: float, ngspice_input: float, result: ChainResult) -> Conversion:
        """Return both sides' codes, and the levels behind them."""
        return Conversion(model_input, ngspice_input, math.floor(model_input), math.floor(ngspice_input))


class PairedSar(IdealConverter):
    """Our SAR converter, or a user's whole one. Both sides are judged at ngspice's last decision."""

    def __init__(self, read: DrawnRead, decision_normals: Floats, rng: np.random.Generator) -> None:
        assert isinstance(read.adc, AdcModel)
        self._model = model = read.adc
        self._bench = read.bench.adc
        self._capacitor_normals = rng.standard_normal(model.bits + 1)
        self._decision_normals = decision_normals
        self._weights = model.weights(model.mismatch_of(self._capacitor_normals), read.variation["adc"])
        self._offset = float(model.offsets(read.variation["adc"]))
        self.trimmed_offset = self._offset if read.is_nulled else 0.0

    def circuit_errors(self, model_input: float) -> ConverterErrors:
        bench = self._bench
        if not isinstance(bench, AdcBench):
            return ConverterErrors()
        noise = self._decision_normals * self._model.sigmas.comparator_noise
        return ConverterErrors(bench.draw_mismatch(self._capacitor_normals), noise)

    def convert(self, model_input: float, ngspice_input: float, result: ChainResult) -> Conversion:
        model = self._model
        noise = self._decision_normals * model.comparator_noise
        model_code = int(decide(as_array(model_input + self._offset), self._weights, noise)[0])

        tried_code = result.code | 1
        tried_bits = (tried_code >> np.arange(model.bits)) & 1
        model_error = tried_code - tried_bits @ self._weights + self._offset + noise[0]
        ngspice_level = tried_code + result.residue / model.input_gain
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
