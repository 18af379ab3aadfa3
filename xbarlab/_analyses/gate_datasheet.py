"""Runs the Monte Carlo of a gate's data sheet. Unlike an analog block's, it depends on the point's sigmas."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from device_models.vteam import GATE_PATTERNS, GatePattern
from pyspice_flows.ngspice.jobs import SpiceError
from xbarlab._analyses.characterization import Characterization, stored_table, table_of
from xbarlab._analyses.nominal import BlockError
from xbarlab._base.hashing import digest
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.blocks.gate import GateJob, gate_sigmas
from xbarlab._hardware.blocks.identity import stable_id
from xbarlab._hardware.blocks.job import split_into_chunks
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers

_RUNS_PER_CHUNK = 500


@dataclass(frozen=True)
class GateSheet:
    """The Monte Carlo runs of one point's gate."""

    point: Point
    job: GateJob
    runs: pd.DataFrame

    @property
    def id(self) -> str:
        """The ``bench_id`` of its rows, which also names its files."""
        return _sheet_id(self.job, self.point.settings)

    @property
    def title(self) -> str:
        """The heading of its plots."""
        settings = self.point.settings
        sigmas = ", ".join(f"{device}s {100 * sigma:.6g}%" for device, sigma in gate_sigmas(settings).items())
        return f"gate {self.id}, at {settings.gate.voltage:g} V: {sigmas}"


def _sheet_id(job: GateJob, settings: Settings) -> str:
    return stable_id(job, gate_sigmas(settings), settings.gate.runs)


def _simulate(
    job: GateJob, sigmas: dict[str, float], timeout: float, chunks: list[tuple[GatePattern, range]]
) -> list[bytes]:
    """Run in a worker, and return the runs of each chunk."""
    try:
        return [stored_table(job.monte_carlo(pattern, runs, sigmas, timeout)) for pattern, runs in chunks]
    except SpiceError as error:
        raise BlockError(job, f"measuring its data sheet: {error}") from None


def _tasks(job: GateJob, settings: Settings, ngspice: int | None) -> Iterator[Task]:
    sigmas = gate_sigmas(settings)
    work = partial(_simulate, job, sigmas, settings.model.timeout)
    nominal_run = range(1)
    varied_runs = split_into_chunks(range(1, settings.gate.runs + 1), _RUNS_PER_CHUNK)
    for pattern in GATE_PATTERNS:
        for runs in (nominal_run, *varied_runs):
            key = digest(job.seed, job.bench, sigmas, ngspice, pattern, runs)
            yield Task(work, {key: (pattern, runs)}, len(runs), runs_ngspice=True)


def run_gate_sheets(
    points: Sequence[Point], characterization: Characterization, workers: Workers
) -> list[GateSheet]:
    """Return a sheet for each point that has a gate model. Points with equal gates share their runs."""
    gates = []
    for point in points:
        gates += [(point, job) for job in characterization.models_of(point) if isinstance(job, GateJob)]
    tasks_by_id = {
        _sheet_id(job, point.settings): list(_tasks(job, point.settings, characterization.ngspice))
        for point, job in gates
    }
    results = workers.complete("gate runs", [task for tasks in tasks_by_id.values() for task in tasks])

    runs_by_id = {}
    for sheet_id, tasks in tasks_by_id.items():
        runs_by_id[sheet_id] = table_of(results[key] for task in tasks for key in task.arguments)
    return [GateSheet(point, job, runs_by_id[_sheet_id(job, point.settings)]) for point, job in gates]


def gate_rows(sweep: Sweep, sheets: Sequence[GateSheet], characterization: Characterization) -> list[Columns]:
    """Return a row of datasheet.csv for each figure of each sheet."""
    rows = []
    for sheet in sheets:
        model = characterization.models_of(sheet.point)[sheet.job]
        figures = sheet.job.figures(model, sheet.runs, gate_sigmas(sheet.point.settings))
        label = sweep.label(sheet.point) | {"block": sheet.job.block, "bench_id": sheet.id}
        for (quantity, unit), value in figures.items():
            rows.append(label | {"quantity": quantity, "value": float(value), "unit": unit})
    return rows
