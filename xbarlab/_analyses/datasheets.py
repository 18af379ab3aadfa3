"""A data sheet for each block: its figures, and a page of plots."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from device_models.array_types import Floats
from error_models.adc import AdcModel
from error_models.amplifier import AmplifierModel
from error_models.column import ColumnModel
from error_models.linearity import effective_bits, nonlinearity
from error_models.model import Samples
from error_models.storage import Model
from pyspice_flows.benches.figures_of_merit import (
    measure_adc,
    measure_amplifier,
    measure_column,
    settling_time,
)
from pyspice_flows.ngspice.jobs import SpiceError
from xbarlab._analyses.characterization import BlockError, Characterization
from xbarlab._base.hashing import digest
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.job import AdcJob, AmplifierJob, CharacterizationJob, ColumnJob
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers
from xbarlab._views.figures.render import image_of
from xbarlab._views.labels import BLUE, ORANGE

Figures = dict[tuple[str, str], float]
_MOST_BITS = 18
"""Wider converters have too many codes to list."""


def _spread_by_count(ax: Axes, count: Floats, values: Floats, colour: str, label: str) -> None:
    """In up to eight bins with equally many samples."""
    bins = np.array_split(np.argsort(count), min(8, len(count) // 20 + 1))
    ax.plot([count[b].mean() for b in bins], [values[b].std() for b in bins], "o-", color=colour, label=label)


def _column(
    job: ColumnJob, model: ColumnModel, table: pd.DataFrame, settings: Settings, axes: Sequence[Axes]
) -> Figures:
    array, pattern = settings.array, next(job.patterns(job.stream(0)))
    measured = measure_column(
        job.bench, pattern, array.wire_capacitance, array.read_time, settings.model.timeout
    )
    samples = Samples.of(table[table["typical"] & (table["count"] > 0)])
    count, position, driven = (
        samples["count"],
        samples["position"],
        samples["input"] * job.bench.cell.targets(samples["stored"] > 0),
    )
    errors = samples["programming_error"] + samples["read_error"]
    gain = samples["output"] / (driven * (1 + errors)).sum(axis=1)
    dots = axes[0].scatter(position, gain, c=count, s=5)
    axes[0].set(xlabel="Column's position", ylabel="Gain")
    axes[0].figure.colorbar(dots, ax=axes[0], label="Conducting cells")
    trend = np.polyval(np.polyfit(position, gain, min(2, len(set(position)) - 1)), position)
    sigma = np.hypot(samples["programming_sigma"], samples["read_sigma"])
    varied = sigma > job.bench.sigma_limit.on / 5
    per_percent = (samples["output"] - trend * driven.sum(axis=1))[varied] / (100 * sigma[varied])
    _spread_by_count(axes[1], count[varied], per_percent, BLUE, "per 1% of cell sigma")
    _spread_by_count(axes[1], count, (gain - trend) * count, ORANGE, "from the pattern, untrimmed")
    axes[1].set(xlabel="Conducting cells", ylabel="Spread (LSB rms)", ylim=(0, None))
    axes[1].legend(frameon=False)
    time, current = measured.curves["step"]
    early = time <= max(3 * settling_time(time, current), time[3])
    axes[2].plot(1e12 * time[early], current[early], color=BLUE)
    axes[2].set(xlabel="Time (ps)", ylabel="Current into a virtual ground (LSB)")
    return {
        ("gain", ""): float(gain.mean()),
        ("gain at the farthest column", ""): float(trend[position.argmax()]),
        ("pattern spread", "LSB rms"): float(((gain - trend) * count).std()),
        ("selector mismatch per cell", ""): model.selector_sigma,
        ("thermal noise density", "LSB/√Hz"): float(np.sqrt(samples["noise_power"].mean())),
    } | measured.figures


def _amplifier(job: AmplifierJob, model: AmplifierModel, settings: Settings, axes: Sequence[Axes]) -> Figures:
    measured, load = (
        measure_amplifier(job.bench, settings.model.timeout),
        np.array([float(job.bench.usual_load)]),
    )
    axes[0].plot(*measured.curves["transfer"], color=BLUE)
    axes[0].set(xlabel="Signal (LSB)", ylabel="Settled output (LSB)")
    frequency, gain = measured.curves["response"]
    axes[1].semilogx(frequency, 20 * np.log10(gain), color=BLUE)
    axes[1].set(xlabel="Frequency (Hz)", ylabel="Gain (dB)")
    time, output = measured.curves["step"]
    window = job.bench.drive.window
    axes[2].plot(1e9 * time, output, color=BLUE)
    axes[2].axvspan(1e9 * window.start, 1e9 * window.end, color="0.92", zorder=0)
    axes[2].set(
        xlabel="Time (ns); the shaded part is averaged", ylabel="Output (LSB)", xlim=(0, 1.1e9 * window.end)
    )
    return {
        ("LSB", "V"): job.bench.drive.volts_per_unit,
        ("systematic offset", "LSB"): float(model.bias(load)[0]),
        ("offset sigma", "LSB"): model.offset_sigma(load[0]),
        ("gain sigma", ""): model.gain_sigma,
        ("integrated noise", "LSB rms"): float(np.sqrt(model.noise_variance(load)[0])),
    } | measured.figures


def _adc(job: AdcJob, model: AdcModel, settings: Settings, axes: Sequence[Axes]) -> Figures:
    measured, rng = measure_adc(job.bench, settings.model.timeout), job.stream(job.samples)
    weights, _ = model.draw(rng, 200 if model.bits <= 12 else 10)
    figures = {
        ("bits", ""): float(model.bits),
        ("LSB", "V"): job.bench.adc.lsb,
        ("systematic offset", "LSB"): model.bias / model.input_gain,
        ("offset sigma", "LSB"): model.offset_sigma,
        ("noise", "LSB rms"): float(np.hypot(model.sigmas.sampling_noise, model.comparator_noise)),
        ("ENOB", "bits"): effective_bits(model, weights, rng),
    }
    if 2 <= model.bits <= _MOST_BITS:
        inl, dnl = map(np.array, zip(*map(nonlinearity, weights), strict=True))
        for ax, curves, name in ((axes[0], inl, "INL"), (axes[1], dnl, "DNL")):
            ax.plot(np.arange(1, curves.shape[1] + 1), curves[:5].T, linewidth=0.8)
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            ax.set(xlabel="Code", ylabel=f"{name} of five converters (LSB)")
            figures[f"largest {name}, median", "LSB"] = float(np.median(np.abs(curves).max(axis=1)))
        figures["missing codes, mean", ""] = float((dnl <= -1 + 1e-9).sum(axis=1).mean())
    ((shown, (time, wave)),) = measured.curves.items()
    axes[2].plot(1e9 * time, wave, color=BLUE)
    axes[2].set(xlabel="Time (ns)", ylabel="Code" if shown == "code" else "Comparator's input (LSB)")
    return figures | measured.figures


def _sheet(
    job: CharacterizationJob, model: Model, table: pd.DataFrame, settings: Settings, parts: list[str]
) -> list[bytes]:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    axes = [figure.add_subplot(1, 3, place) for place in (1, 2, 3)]
    try:
        if isinstance(job, ColumnJob) and isinstance(model, ColumnModel):
            figures = _column(job, model, table, settings, axes)
        elif isinstance(job, AmplifierJob) and isinstance(model, AmplifierModel):
            figures = _amplifier(job, model, settings, axes)
        else:
            assert isinstance(job, AdcJob) and isinstance(model, AdcModel)
            figures = _adc(job, model, settings, axes)
    except SpiceError as error:
        raise BlockError(job, f"measuring its data sheet: {error}") from None
    made_of = f"subcircuit {job.part.name}" if job.part else "no transistors"
    figure.suptitle(f"{job.block} {job.id}: {made_of}", fontsize="medium", parse_math=False)
    image = image_of(figure, dpi=110)
    rows = [{"quantity": name, "value": value, "unit": unit} for (name, unit), value in figures.items()]
    return [image if part == "plot" else json.dumps(rows).encode() for part in parts]


def datasheets(
    sweep: Sweep, found: Characterization, workers: Workers
) -> tuple[pd.DataFrame, dict[str, bytes]]:
    """datasheet.csv, and the plots by their file names."""
    tasks: dict[CharacterizationJob, Task] = {}
    for point in sweep.crossbars:
        for job, model in found.models_of(point).items():
            if job not in tasks and not job.imported:
                work = partial(_sheet, job, model, found.samples[job], point.settings)
                array = point.settings.array
                name = digest(model, array.read_time, array.wire_capacitance, found.ngspice)
                tasks[job] = Task(
                    work, {digest(name, part): part for part in ("figures", "plot")}, runs_ngspice=True
                )
    done = workers.complete("data sheets", list(tasks.values()))
    sheets = {job: [done[key] for key in task.arguments] for job, task in tasks.items()}
    rows = [
        sweep.label(point) | {"block": job.block, "bench_id": job.id} | row
        for point in sweep.crossbars
        for job in found.models_of(point)
        if not job.imported
        for row in json.loads(sheets[job][0])
    ]
    return pd.DataFrame(rows), {
        f"datasheets/{job.block}-{job.id}.png": sheet[1] for job, sheet in sheets.items()
    }
