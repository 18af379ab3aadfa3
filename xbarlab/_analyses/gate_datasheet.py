"""The gate block's data sheet: plain Monte Carlo at each point's sigmas, beside what its model expects."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from device_models.vteam import GATE_FAULTS, GATE_PATTERNS, GatePattern
from error_models.gate import FaultProbability
from pyspice_flows.ngspice.jobs import SpiceError
from xbarlab._analyses.characterization import BlockError, Characterization, stored_table, table_of
from xbarlab._base.hashing import digest
from xbarlab._hardware.blocks.identity import stable_id
from xbarlab._hardware.logic_pim import GateJob, LogicPim
from xbarlab._hardware.sweep import Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers
from xbarlab._views.figures.render import image_of
from xbarlab._views.labels import COLOURS

_CHUNK = 500


def _simulate(
    job: GateJob, spreads: dict[str, float], timeout: float, pieces: list[tuple[GatePattern, range]]
) -> list[bytes]:
    """Run 0 has no variation."""
    ((pattern, runs),) = pieces
    rng = np.random.default_rng(
        np.random.SeedSequence(job.seed, spawn_key=(4, GATE_PATTERNS.index(pattern), runs.start))
    )
    try:
        table = job.bench.sample(
            pattern, len(runs), {k: s * bool(runs.start) for k, s in spreads.items()}, rng, timeout
        )
    except SpiceError as error:
        raise BlockError(job, f"measuring its data sheet: {error}") from None
    return [stored_table(table.assign(run=runs))]


def _figures(table: pd.DataFrame, chances: list[FaultProbability]) -> Iterator[tuple[str, float, str]]:
    varied = table[table["run"] > 0]
    yield "runs of each pattern", varied["run"].max(), ""
    yield "runs that failed to simulate", (table["status"] != "ok").sum(), ""
    for pattern in GATE_PATTERNS:
        rows = table[table["pattern"] == str(pattern)]
        nominal, ran = rows.iloc[0], rows[(rows["run"] > 0) & (rows["status"] == "ok")]
        yield f"{pattern}: noise margin", nominal["margin"], ""
        yield f"{pattern}: least noise margin", ran["margin"].min(), ""
        if nominal["margin"] > 0:
            yield (
                f"{pattern}: largest loss of margin",
                100 * (1 - ran["margin"].min() / nominal["margin"]),
                "%",
            )
        if pattern.switches:
            yield f"{pattern}: delay", nominal["delay"], "s"
            yield f"{pattern}: longest delay", ran["delay"].max(), "s"
        yield f"{pattern}: energy", nominal["energy"], "J"
        yield f"{pattern}: mean energy", ran["energy"].mean(), "J"
        for fault, chance in zip(GATE_FAULTS, chances, strict=True):
            if fault.pattern == pattern:
                column, cells = (
                    ("output_wrong", 1)
                    if fault.cell == "output"
                    else ("inputs_overwritten", pattern.inputs.count(0))
                )
                yield f"{fault}: faults", ran[column].sum(), ""
                yield f"{fault}: faults by the model", cells * len(ran) * chance.fitted, ""


def _plot(table: pd.DataFrame, title: str) -> bytes:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    axes, ran = figure.subplots(1, 3, sharey=True), table[(table["run"] > 0) & (table["status"] == "ok")]
    for (pattern, rows), colour in zip(ran.groupby("pattern", sort=False), COLOURS, strict=False):
        shares = np.arange(1, len(rows) + 1) / len(rows)
        for ax, values in zip(
            axes, (rows["margin"], -1e9 * rows["delay"], -1e12 * rows["energy"]), strict=True
        ):
            ax.step(np.sort(values) * (1 if ax is axes[0] else -1), shares, color=colour, label=pattern)
    axes[0].set(
        xlabel="Noise margin; below 0 the output is wrong",
        ylabel="Share of runs that are worse",
        yscale="log",
    )
    axes[1].set(xlabel="Delay (ns), where it switched within the cycle")
    axes[2].set(xlabel="Energy (pJ)", xscale="log")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title, fontsize="medium")
    return image_of(figure, dpi=110)


def _tasks(architecture: LogicPim, ngspice: int | None) -> list[Task]:
    count, work = (
        architecture.settings.gate.runs,
        partial(_simulate, architecture.job, architecture.spreads, architecture.settings.model.timeout),
    )
    chunks = [
        range(1),
        *(range(start, min(start + _CHUNK, count + 1)) for start in range(1, count + 1, _CHUNK)),
    ]
    name = digest(architecture.job.seed, architecture.job.bench, architecture.spreads, ngspice)
    return [
        Task(work, {digest(name, p, own): (p, own)}, len(own), runs_ngspice=True)
        for p in GATE_PATTERNS
        for own in chunks
    ]


def gate_sheets(
    sweep: Sweep, found: Characterization, workers: Workers
) -> tuple[pd.DataFrame, dict[str, bytes]]:
    """Rows for datasheet.csv, and the plots and runs by their file names."""
    points = [
        (p, p.architecture)
        for p in sweep.points
        if isinstance(p.architecture, LogicPim) and found.models_of(p)
    ]
    tasks = {
        stable_id(own.job, own.spreads, own.settings.gate.runs): _tasks(own, found.ngspice)
        for _, own in points
    }
    done = workers.complete("gate runs", [task for own in tasks.values() for task in own])
    tables = {
        name: table_of(done[key] for task in own for key in task.arguments) for name, own in tasks.items()
    }
    rows, files = [], {}
    for point, architecture in points:
        table = tables[
            name := stable_id(architecture.job, architecture.spreads, architecture.settings.gate.runs)
        ]
        for quantity, value, unit in _figures(table, architecture.chances(found.models_of(point))):
            figure = {"quantity": quantity, "value": float(value), "unit": unit}
            rows.append(sweep.label(point) | {"block": "gate", "bench_id": name} | figure)
        sigmas = ", ".join(f"{kind}s {100 * sigma:.6g}%" for kind, sigma in architecture.spreads.items())
        files[f"datasheets/gate-{name}.png"] = _plot(
            table, f"gate {name}, at {architecture.settings.gate.voltage:g} V: {sigmas}"
        )
        files[f"samples/gate-{name}.parquet"] = table.to_parquet(index=False)
    return pd.DataFrame(rows), files
