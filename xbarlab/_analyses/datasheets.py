"""Has each analog block measure its data sheet in ngspice, and gathers their figures into rows."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from error_models.storage import Model
from pyspice_flows.ngspice.jobs import SpiceError
from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.nominal import BlockError
from xbarlab._base.datasheet import Datasheet
from xbarlab._base.hashing import digest
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Workers


def _measure(job: AnalogJob, samples: pd.DataFrame, settings: Settings, models: list[Model]) -> list[bytes]:
    """Run in a worker, and return the data sheet of each model as JSON."""
    try:
        return [job.datasheet(model, samples, settings).model_dump_json().encode() for model in models]
    except SpiceError as error:
        raise BlockError(job, f"measuring its data sheet: {error}") from None


def measure_datasheets(
    points: Sequence[Point], characterization: Characterization, workers: Workers
) -> dict[CharacterizationJob, Datasheet]:
    """Return the data sheet of each analog block of these points. Imported samples have none."""
    tasks: dict[CharacterizationJob, Task] = {}
    for point in points:
        array = point.settings.array
        for job, model in characterization.models_of(point).items():
            is_wanted = job in point.architecture.own_jobs and job not in tasks
            if isinstance(job, AnalogJob) and not job.imported and is_wanted:
                key = digest(
                    "data sheet", model, array.read_time, array.wire_capacitance, characterization.ngspice
                )
                work = partial(_measure, job, characterization.samples[job], point.settings)
                tasks[job] = Task(work, {key: model}, runs_ngspice=True)
    results = workers.complete("data sheets", list(tasks.values()))

    sheets = {}
    for job, task in tasks.items():
        (key,) = task.arguments
        sheets[job] = Datasheet.model_validate_json(results[key])
    return sheets


def datasheet_rows(sweep: Sweep, sheets: Mapping[CharacterizationJob, Datasheet]) -> list[Columns]:
    """Return a row of datasheet.csv for each figure of each point's analog blocks."""
    rows = []
    for point in sweep.points:
        for job in point.architecture.own_jobs:
            if job not in sheets:
                continue
            label = sweep.label(point) | {"block": job.block, "bench_id": job.id}
            for quantity, unit, value in sheets[job].figures:
                rows.append(label | {"quantity": quantity, "value": value, "unit": unit})
    return rows
