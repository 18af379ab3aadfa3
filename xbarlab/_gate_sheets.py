"""The gate block's data sheet: plain Monte Carlo at each point's sigmas, beside what its model expects."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from device_models._vteam import FAULTS, PATTERNS, Pattern
from error_models._gate import Chance
from pyspice_flows._jobs import SpiceError
from xbarlab._characterization import BlockError, Characterization, stored_table, table_of
from xbarlab._figures import image_of
from xbarlab._labels import COLOURS
from xbarlab._logic_pim import GateStudy, LogicPim
from xbarlab._pools import Task
from xbarlab._store import digest, short_name
from xbarlab._sweep import Sweep
from xbarlab._workers import Workers

_CHUNK = 500


def _simulate(
    study: GateStudy, spreads: dict[str, float], timeout: float, pieces: list[tuple[Pattern, range]]
) -> list[bytes]:
    """Run 0 has no variation."""
    ((pattern, runs),) = pieces
    rng = np.random.default_rng(
        np.random.SeedSequence(study.seed, spawn_key=(4, PATTERNS.index(pattern), runs.start))
    )
    try:
        table = study.bench.sample(
            pattern, len(runs), {k: s * bool(runs.start) for k, s in spreads.items()}, rng, timeout
        )
    except SpiceError as error:
        raise BlockError(study, f"measuring its data sheet: {error}") from None
    return [stored_table(table.assign(run=runs))]


def _figures(table: pd.DataFrame, chances: list[Chance]) -> Iterator[tuple[str, float, str]]:
    varied = table[table["run"] > 0]
    yield "runs of each pattern", varied["run"].max(), ""
    yield "runs that failed to simulate", (table["status"] != "ok").sum(), ""
    for pattern in PATTERNS:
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
        for fault, chance in zip(FAULTS, chances, strict=True):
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


def _tasks(machine: LogicPim, ngspice: int | None) -> list[Task]:
    count, work = (
        machine.settings.gate.runs,
        partial(_simulate, machine.study, machine.spreads, machine.settings.model.timeout),
    )
    chunks = [
        range(1),
        *(range(start, min(start + _CHUNK, count + 1)) for start in range(1, count + 1, _CHUNK)),
    ]
    name = digest(machine.study.seed, machine.study.bench, machine.spreads, ngspice)
    return [
        Task(work, {digest(name, p, own): (p, own)}, len(own), runs_ngspice=True)
        for p in PATTERNS
        for own in chunks
    ]


def gate_sheets(
    sweep: Sweep, found: Characterization, workers: Workers
) -> tuple[pd.DataFrame, dict[str, bytes]]:
    """Rows for datasheet.csv, and the plots and runs by their file names."""
    points = [(p, p.machine) for p in sweep.points if isinstance(p.machine, LogicPim) and found.models_of(p)]
    tasks = {
        short_name(own.study, own.spreads, own.settings.gate.runs): _tasks(own, found.ngspice)
        for _, own in points
    }
    done = workers.complete("gate runs", [task for own in tasks.values() for task in own])
    tables = {
        name: table_of(done[key] for task in own for key in task.arguments) for name, own in tasks.items()
    }
    rows, files = [], {}
    for point, machine in points:
        table = tables[name := short_name(machine.study, machine.spreads, machine.settings.gate.runs)]
        for quantity, value, unit in _figures(table, machine.chances(found.models_of(point))):
            figure = {"quantity": quantity, "value": float(value), "unit": unit}
            rows.append(sweep.label(point) | {"block": "gate", "bench_id": name} | figure)
        sigmas = ", ".join(f"{kind}s {100 * sigma:.6g}%" for kind, sigma in machine.spreads.items())
        files[f"datasheets/gate-{name}.png"] = _plot(
            table, f"gate {name}, at {machine.settings.gate.voltage:g} V: {sigmas}"
        )
        files[f"samples/gate-{name}.parquet"] = table.to_parquet(index=False)
    return pd.DataFrame(rows), files
