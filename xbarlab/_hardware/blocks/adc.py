"""The ADC block: our SAR and flash converters, or a user's whole converter.

Each kind of converter is a subclass of ``AdcJob``, which says how its samples are fitted, and ``size_adc`` in
``adc_sizing.py`` chooses among them. docs/architecture.md gives the steps to add one.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from error_models.adc import AdcModel, AdcSigmas
from error_models.adc_fit import fit_residues, fit_thresholds
from error_models.converter import ConverterModel
from error_models.flash import FlashModel
from error_models.flash_fit import fit_flash, inferred_variation
from error_models.inferred_mismatch import converter_mismatch
from error_models.linearity import effective_bits, nonlinearity
from error_models.model import Kind, ModelError
from error_models.storage import Model
from netlists import interfaces
from netlists.adc import SarAdc
from netlists.flash import FlashAdc
from netlists.own_adc import OwnAdc
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.adc import AdcBench, ThresholdBench
from pyspice_flows.benches.diagnosis import Finding, diagnose_converter
from pyspice_flows.benches.figures_of_merit import Measurements, measure_adc
from pyspice_flows.benches.flash import FlashBench
from pyspice_flows.benches.probe import ProbeSetup
from xbarlab._base.datasheet import Figures, Panel, Trace
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.imported import ImportedTable

_LEAST_MISMATCH = 0.002
"""The search for a threshold leaves up to this many LSB in any fit."""

# A data sheet lists every code of some converters, so the wider they are the fewer are drawn.
_NARROW_BITS = 12
_NARROW_CONVERTERS = 200
_WIDE_CONVERTERS = 10
_MAX_LISTED_BITS = 18
_PLOTTED_CONVERTERS = 5


def _linearity_panel(name: str, curves: Floats) -> Panel:
    codes = np.arange(1, curves.shape[1] + 1)
    return Panel(
        x_label="Code",
        y_label=f"{name} of five converters (LSB)",
        traces=[Trace.of(codes, curve) for curve in curves[:_PLOTTED_CONVERTERS]],
        style="thin lines",
        x_scale="integer",
    )


def _linearity(model: ConverterModel, all_weights: Floats) -> tuple[Figures, list[Panel]]:
    """Return the INL and DNL of converters whose weights have shape (converters, weights)."""
    curves = [nonlinearity(model.thresholds(weights)) for weights in all_weights]
    inl = np.array([inl for inl, _ in curves])
    dnl = np.array([dnl for _, dnl in curves])
    is_missing = dnl <= -1 + 1e-9
    figures = {
        ("largest INL, median", "LSB"): float(np.median(np.abs(inl).max(axis=1))),
        ("largest DNL, median", "LSB"): float(np.median(np.abs(dnl).max(axis=1))),
        ("missing codes, mean", ""): float(is_missing.sum(axis=1).mean()),
    }
    return figures, [_linearity_panel("INL", inl), _linearity_panel("DNL", dnl)]


@dataclass(frozen=True)
class AdcJob(AnalogJob):
    """A converter of any kind. Unless a subclass can see inside it, it is fitted to its thresholds."""

    block: ClassVar[str] = "adc"
    error_unit: ClassVar[str] = "codes"
    samples_key: ClassVar[str] = "model.adc_samples"

    bench: AdcBench | FlashBench | ThresholdBench

    @property
    def subcircuit(self) -> Subcircuit | None:
        return self.bench.adc.part

    @property
    def process(self) -> Process:
        return self.bench.adc.process

    @property
    def _noise_sigma(self) -> float:
        """The stated noise at its input, in volts rms. Thresholds show none."""
        adc = self.bench.adc
        return 0.0 if isinstance(adc, FlashAdc) else adc.sampling_sigma

    def deck(self) -> str:
        return self.bench.printable()

    @property
    def interface(self) -> interfaces.Interface:
        has_code = isinstance(self.bench.adc, OwnAdc) or (self.subcircuit and "code" in self.subcircuit.pins)
        return interfaces.WHOLE_ADC if has_code else interfaces.COMPARATOR

    def diagnose(self, timeout: float) -> list[Finding]:
        return diagnose_converter(self.bench, timeout)

    def probe_setup(self, settings: Settings) -> ProbeSetup:
        adc = self.bench.adc
        nodes: tuple[str, ...] = ("start", "code")
        if isinstance(adc, SarAdc):
            nodes = ("residue", "clock", "above", "below", "code") if adc.comparator else ("residue", "code")
        elif isinstance(adc, FlashAdc):
            nodes = ("tap1", "clock", "above1", "below1", "code") if adc.comparator else ("tap1", "code")
        return ProbeSetup(adc.deck(adc.reference / 3), self.bench.analysis(), nodes)

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(len(chunk), rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        adc = self.bench.adc
        return fit_thresholds(kind, table, adc.bits, self._noise_sigma / adc.lsb)

    def _measure(self, model: Model, table: pd.DataFrame, settings: Settings) -> tuple[Figures, list[Panel]]:
        assert isinstance(model, ConverterModel)
        measured = measure_adc(self.bench, settings.model.timeout)
        rng = self.random_stream(self.samples)
        converters = _NARROW_CONVERTERS if model.bits <= _NARROW_BITS else _WIDE_CONVERTERS
        weights, _ = model.draw(rng, converters)
        figures = {
            ("bits", ""): float(model.bits),
            ("LSB", "V"): self.bench.adc.lsb,
            ("systematic offset", "LSB"): model.systematic_offset,
            ("offset sigma", "LSB"): model.offset_sigma,
            ("noise", "LSB rms"): float(np.hypot.reduce(model.noise_sigmas)),
            ("ENOB", "bits"): effective_bits(model, weights, rng),
        }
        linearity_panels = [Panel(), Panel()]
        if 2 <= model.bits <= _MAX_LISTED_BITS:
            linearity_figures, linearity_panels = _linearity(model, weights)
            figures |= linearity_figures
        return figures | measured.figures, [
            *linearity_panels,
            self._conversion_panel(measured, model, weights),
        ]

    def _conversion_panel(self, measured: Measurements, model: ConverterModel, all_weights: Floats) -> Panel:
        """Return the plot of one conversion: the comparator's input if it can be seen, or else the code."""
        ((shown, (time, wave)),) = measured.curves.items()
        return Panel(
            x_label="Time (ns)",
            y_label="Code" if shown == "code" else "Comparator's input (LSB)",
            traces=[Trace.of(1e9 * time, wave)],
        )

    def _imported_codes(self, table: ImportedTable) -> Floats:
        bits = self.bench.adc.bits
        codes = table.numbers("output")
        if codes.max() >= 2**bits or codes.min() < 0 or (codes % 1).any():
            raise CampaignError(
                f"{table.name}: output must be codes of the design's {bits}-bit ADC; set adc.bits"
            )
        table.require_span("output", 0, 2**bits - 1)
        return codes

    def complete_imported(self, table: ImportedTable) -> pd.DataFrame:
        codes = self._imported_codes(table)
        threshold_errors = table.numbers("threshold") - codes
        if "variation" in table:
            return table.completed(variation=table.lists("variation"))
        converters = table.numbers("converter")
        try:
            variation = converter_mismatch(converters, codes, threshold_errors, self.bench.adc.bits)
        except ModelError as error:
            raise CampaignError(f"{table.name}: {error}") from None
        return table.completed(variation=variation)

    def _varies(self, model: Model) -> bool:
        assert isinstance(model, AdcModel)
        largest_weight_error = np.abs(model.bit_weights).max(initial=0)
        return max(model.offset_sigma, largest_weight_error) > _LEAST_MISMATCH

    def _misfit_cause(self) -> str:
        return "a DAC or a comparator that does not settle within adc.bit_time"


@dataclass(frozen=True)
class UserAdcJob(AdcJob):
    """A user's whole converter, of which only the code can be seen."""

    bench: ThresholdBench

    def _fit_error_advice(self) -> str:
        return "its failure rates, INL and DNL hold only for a binary-weighted converter"


@dataclass(frozen=True)
class SarAdcJob(AdcJob):
    """Our SAR converter, whose comparator's input is watched at every decision."""

    bench: AdcBench

    @property
    def _noise_sigma(self) -> float:
        return math.hypot(self.bench.adc.sampling_sigma, self.bench.noise_sigma)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        if "threshold" in table:  # Imported samples may show no more than that.
            return super().fit(kind, table)
        adc = self.bench.adc
        noise = table["noise_sigma"].mean() if "noise_sigma" in table else self.bench.noise_sigma / adc.lsb
        sigmas = AdcSigmas(
            mismatch=self.bench.mismatch_sigma,
            comparator_noise=noise,
            sampling_noise=adc.sampling_sigma / adc.lsb,
        )
        return fit_residues(kind, table, sigmas)

    def complete_imported(self, table: ImportedTable) -> pd.DataFrame:
        if "residue" not in table or self.subcircuit:
            return super().complete_imported(table)
        bits = self.bench.adc.bits
        self._imported_codes(table)
        table.lists("residue", bits)
        table.lists("comparator_noise", bits)
        table.lists("mismatch", bits + 1)
        table.lists("variation")
        table.numbers("input")
        table.numbers("sampling_noise")
        return table.completed()

    def _misfit_cause(self) -> str:
        if not self.bench.adc.latch:
            return super()._misfit_cause()
        return (
            "too short an adc.bit_time, too small an adc.unit_capacitance, or a small latch. "
            "A small latch's offset is not linear in its mismatch, but a trim removes that error"
        )


@dataclass(frozen=True)
class FlashAdcJob(AdcJob):
    """Our flash converter, each of whose thresholds has its own error."""

    bench: FlashBench

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        # Another simulator's thresholds hold their ladder's errors, which then count as offsets.
        has_ladder = any(np.any(errors) for errors in table["mismatch"].dropna())
        return fit_flash(kind, table, self.bench.mismatch_sigma if has_ladder else 0.0)

    def complete_imported(self, table: ImportedTable) -> pd.DataFrame:
        adc = self.bench.adc
        codes = table.numbers("output")
        thresholds = table.numbers("threshold")
        if set(codes) != set(range(1, adc.top_code + 1)):
            raise CampaignError(
                f"{table.name}: output must have every code from 1 to {adc.top_code}, and no other"
            )
        if all(column in table for column in ("mismatch", "variation", "noise_sigma")):
            table.lists("mismatch", adc.top_code + 1)
            table.numbers("noise_sigma")
            return table.completed(variation=table.lists("variation"))
        try:
            variation = inferred_variation(codes, thresholds)
        except ModelError as error:
            raise CampaignError(f"{table.name}: {error}") from None
        return table.completed(
            variation=variation,
            mismatch=np.zeros((len(table), adc.top_code + 1)),
            noise_sigma=np.full(len(table), self.bench.stated_noise / adc.lsb),
        )

    def _conversion_panel(self, measured: Measurements, model: ConverterModel, all_weights: Floats) -> Panel:
        """Return the staircases of a few converters if their comparators are behavioural, and so instant."""
        if self.subcircuit:
            return super()._conversion_panel(measured, model, all_weights)
        codes_around_thresholds = np.repeat(np.arange(self.bench.adc.top_code + 1), 2)[1:-1]
        staircases = [
            Trace.of(np.repeat(model.thresholds(weights), 2), codes_around_thresholds)
            for weights in all_weights[:_PLOTTED_CONVERTERS]
        ]
        return Panel(
            x_label="Input (LSB)", y_label="Code of five converters", traces=staircases, style="thin lines"
        )

    def _varies(self, model: Model) -> bool:
        assert isinstance(model, FlashModel)
        return model.offset_sigma > _LEAST_MISMATCH

    def _misfit_cause(self) -> str:
        return "comparators that kick back into the ladder, which a lower adc.ladder_resistance lessens"
