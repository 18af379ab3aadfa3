"""What the TIA and the SAC share, since each turns a current into a voltage that is held."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from error_models.amplifier import AmplifierModel, AmplifierRange
from error_models.amplifier_fit import fit_amplifier
from error_models.inferred_mismatch import amplifier_mismatch
from error_models.model import Kind
from error_models.storage import Model
from netlists import interfaces
from netlists.integrator import Integrator
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from netlists.tia import AmplifierCircuit
from pyspice_flows.benches.amplifier import SacBench, TiaBench
from pyspice_flows.benches.diagnosis import Finding, diagnose_amplifier
from pyspice_flows.benches.figures_of_merit import Measurements, measure_amplifier, measure_clocked_amplifier
from pyspice_flows.benches.probe import ProbeSetup
from pyspice_flows.benches.window import Window
from pyspice_flows.ngspice.jobs import Analysis
from xbarlab._base.datasheet import Figures, Panel, Trace
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.imported import ImportedTable

_PROBED_READ_TIMES = 2
_PROBED_STEPS = 1000
_PLOTTED_LOADS = 33
_LEAST_MISMATCH = 1e-6
"""An offset sigma in LSB, or a relative gain sigma, below this is rounding error."""
_NOTABLE_NOISE_ERROR = 0.3
"""This is a share of the mean noise variance."""
_LEAST_NOISE = 1e-4
"""Noise of fewer LSB rms than this does not matter, however badly it is fitted."""


def require_feedback_parameter(amplifier: AmplifierCircuit, fix: str) -> None:
    """Refuse a subcircuit whose gain cannot be set. The message advises ``fix``."""
    core = amplifier.core
    if not isinstance(core, Subcircuit) or "r_feedback" in core.defaults:
        return
    problem = f"{core.origin}: {core.name} has no parameter r_feedback to size it by; {fix}"
    if len(core.pins) != len(interfaces.TIA.roles):
        problem += (
            f". It also has the pins `{' '.join(core.drawn_pins)}`, and a TIA has `in out vdd vss`; "
            "name an op-amp in tia.opamp, which adds the feedback"
        )
    raise CampaignError(problem)


def _response_panel(measured: Measurements) -> Panel:
    frequency, gain = measured.curves["response"]
    return Panel(
        x_label="Frequency (Hz)",
        y_label="Closed-loop gain (dB)",
        traces=[Trace.of(frequency, 20 * np.log10(gain))],
        x_scale="log",
    )


def _gain_panel(model: AmplifierModel) -> Panel:
    """Return the plot of a clocked amplifier's gain against its load, since it has no frequency response."""
    load = np.linspace(0, model.range.load_limit, _PLOTTED_LOADS)
    gain = model.gain(np.full_like(load, model.range.linear_limit / 2), load)
    return Panel(x_label="Connected ON cells", y_label="Gain, untrimmed", traces=[Trace.of(load, gain)])


def _panels(measured: Measurements, model: AmplifierModel, window: Window) -> list[Panel]:
    """Return the plots of an amplifier's transfer curve, its gain and its step response."""
    time, output = measured.curves["step"]
    return [
        Panel(
            x_label="Signal (LSB)",
            y_label="Settled output (LSB)",
            traces=[Trace.of(*measured.curves["transfer"])],
        ),
        _response_panel(measured) if "response" in measured.curves else _gain_panel(model),
        Panel(
            x_label="Time (ns); the shaded part is averaged",
            y_label="Output (LSB)",
            traces=[Trace.of(1e9 * time, output)],
            x_range=(0, 1.1e9 * window.end),
            shaded_span=(1e9 * window.start, 1e9 * window.end),
        ),
    ]


@dataclass(frozen=True)
class AmplifierJob(AnalogJob):
    """The job of a TIA or of a SAC."""

    block: ClassVar[Literal["tia", "sac"]]

    bench: TiaBench | SacBench

    @property
    @abstractmethod
    def _weight_sigma_limit(self) -> float:
        """The largest relative sigma that its bench gives to weights."""

    @property
    @abstractmethod
    def _lowest_signal(self) -> float:
        """The lowest signal of a faultless read, in LSB."""

    @property
    @abstractmethod
    def _highest_load(self) -> float:
        """The largest load that imported samples must cover, in unit conductances."""

    @property
    def subcircuit(self) -> Subcircuit | None:
        core = self.bench.drive.tia.amplifier.core
        return core if isinstance(core, Subcircuit) else None

    @property
    def process(self) -> Process:
        return self.bench.drive.tia.amplifier.process

    def deck(self) -> str:
        return self.bench.drive.printable(self.bench.deck())

    @property
    def interface(self) -> interfaces.Interface:
        return interfaces.INTEGRATOR if isinstance(self.bench.drive.tia, Integrator) else interfaces.TIA

    def diagnose(self, timeout: float) -> list[Finding]:
        return diagnose_amplifier(self.bench, timeout)

    def probe_setup(self, settings: Settings) -> ProbeSetup:
        end = _PROBED_READ_TIMES * self.bench.drive.window.end
        transient = Analysis(f"tran {end / _PROBED_STEPS!r} {end!r}", ("time",), end=end)
        return ProbeSetup(self.bench.deck(), transient, ("sum", "tia_raw", "out"))

    def nominal_figures(self, timeout: float) -> Figures:
        return self._measured(timeout).figures

    def _measured(self, timeout: float) -> Measurements:
        measure = measure_clocked_amplifier if self.bench.drive.tia.is_clocked else measure_amplifier
        return measure(self.bench, timeout)

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        return self.bench.sample(len(chunk), rng, timeout)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        valid_range = AmplifierRange(
            linear_limit=self.bench.drive.linear_limit,
            signal_limit=self.bench.drive.signal_limit,
            load_limit=self.bench.load_limit,
            weight_sigma_limit=self._weight_sigma_limit,
        )
        return fit_amplifier(kind, table, self.block, valid_range)

    def _measure(self, model: Model, table: pd.DataFrame, settings: Settings) -> tuple[Figures, list[Panel]]:
        assert isinstance(model, AmplifierModel)
        tia = self.bench.drive.tia
        measured = self._measured(settings.model.timeout)
        usual_load = np.array([float(self.bench.usual_load)])
        figures = {
            ("LSB", "V"): self.bench.drive.volts_per_unit,
            ("systematic offset", "LSB"): float(model.bias(usual_load)[0]),
            ("offset sigma", "LSB"): model.offset_sigma(usual_load[0]),
            ("gain sigma", ""): model.gain_sigma,
            ("integrated noise", "LSB rms"): float(np.sqrt(model.noise_variance(usual_load)[0])),
        }
        if isinstance(tia, Integrator):
            figures["integration capacitance", "F"] = tia.capacitance
        return figures | measured.figures, _panels(measured, model, self.bench.drive.sampling)

    def complete_imported(self, table: ImportedTable) -> pd.DataFrame:
        drive = self.bench.drive
        table.require_span("signal", self._lowest_signal, min(drive.full_scale, drive.linear_limit))
        table.require_span("load", 0, self._highest_load)
        for column in ("output", "noise_variance", "noise_bandwidth"):
            table.numbers(column)
        rest = table.numbers("rest")
        if "variation" in table:
            return table.completed(variation=table.lists("variation"))
        return table.completed(variation=amplifier_mismatch(table.numbers("load"), rest))

    def _varies(self, model: Model) -> bool:
        assert isinstance(model, AmplifierModel)
        offset_sigma = model.offset_sigma(model.range.load_limit / 2)
        return max(offset_sigma, model.gain_sigma) > _LEAST_MISMATCH

    def _error_hidden_by_noise(self, model: Model) -> float:
        assert isinstance(model, AmplifierModel)
        return model.noise_floor / 4

    def _noise_warnings(self, model: Model) -> Iterator[str]:
        assert isinstance(model, AmplifierModel)
        mean_variance = model.noise_floor**2
        tolerated_error = _NOTABLE_NOISE_ERROR * mean_variance
        if tolerated_error <= _LEAST_NOISE**2:
            return
        for score in model.scores:
            if score.quantity == "noise_variance" and score.rms_error > tolerated_error:
                yield (
                    f"{self.model_file(model)} misses held-out noise variances by "
                    f"{score.rms_error / mean_variance:.0%} of their mean, so its noise may be far off; "
                    "the likely cause is an operating point that differs widely between samples, "
                    f"which samples/{self.block}.parquet shows"
                )

    def _misfit_cause(self) -> str:
        return (
            "an amplifier that clips, settles slowly or has too little loop gain for its load: "
            "its plots in datasheets/, from `xbarlab characterize`, show which"
        )
