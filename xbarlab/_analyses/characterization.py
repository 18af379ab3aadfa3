"""The first stage of a run: ngspice samples of the blocks that a sweep needs, and their fitted models."""

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
from pydantic import ValidationError

from error_models.model import Kind, ModelError
from error_models.storage import Model, parse_model
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.model_checks import check_models
from xbarlab._analyses.imported_samples import imported_tables
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._hardware.blocks.identity import stored_description
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.sweep import Point
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Provisional, Workers


class BlockError(Exception):
    """Its arguments are the study that failed, and why."""


@dataclass(frozen=True)
class Characterization:
    ngspice: int | None
    samples: dict[CharacterizationJob, pd.DataFrame]
    models: dict[tuple[CharacterizationJob, str], Model]
    """By study and kind."""

    def models_of(self, point: Point) -> dict[CharacterizationJob, Model]:
        keys = ((job, point.settings.model.kind) for job in point.architecture.jobs)
        return {key[0]: self.models[key] for key in keys if key in self.models}


def model_file(job: CharacterizationJob, model: Model) -> str:
    return f"models/{job.block}-{model.kind}-{job.id}.json"


def stored_table(table: pd.DataFrame) -> bytes:
    """A hang or a crash may be the machine's fault, and must not outlive this run."""
    return (Provisional if table["status"].isin(["timeout", "crash"]).any() else bytes)(table.to_parquet())


def _simulate(job: CharacterizationJob, timeout: float, chunks: list[range]) -> list[bytes]:
    if job.part and all(len(job.part.pins) != len(pins.split()) for pins in job.pins):
        # ngspice 41 would not notice.
        raise BlockError(job, f"It has the pins `{' '.join(job.part.pins)}`.")
    try:
        if job.part and chunks[0].start == 0:
            check_models(job.printable())
        tables = [job.simulate(chunk, timeout) for chunk in chunks]
    except SpiceError as error:
        raise BlockError(job, str(error)) from None
    return list(map(stored_table, tables))


def table_of(chunks: Iterable[bytes]) -> pd.DataFrame:
    return pd.concat([pd.read_parquet(io.BytesIO(chunk)) for chunk in chunks], ignore_index=True)


def _fit(job: CharacterizationJob, chunks: list[bytes], kinds: list[Kind]) -> list[bytes]:
    try:
        models = [job.fit(kind, table_of(chunks)) for kind in kinds]
    except (ModelError, ValidationError) as error:
        if job.imported:
            raise CampaignError(f"{job.imported.name}: no {job.block} model can be fitted: {error}") from None
        raise BlockError(job, f"Its model cannot be fitted: {error}") from None
    labels = {
        "circuit": stored_description(job),
        "origin": f"imported from {job.imported.name}" if job.imported else "ngspice",
    }
    return [model.model_copy(update=labels).model_dump_json().encode() for model in models]


def characterize_points(
    points: Sequence[Point], blocks: Collection[str], workers: Workers
) -> Characterization:
    """Simulate these blocks of the points, and fit their models."""
    kinds: dict[CharacterizationJob, dict[str, None]] = {}
    timeouts: dict[CharacterizationJob, float] = {}
    for point in points:
        for job in point.architecture.jobs:
            kinds.setdefault(job, {})[point.settings.model.kind] = None
            timeouts[job] = max(timeouts.get(job, 0), point.settings.model.timeout)
    kinds = {job: wanted for job, wanted in kinds.items() if job.block in blocks}
    if not kinds:
        return Characterization(None, {}, {})
    imported = imported_tables([point.architecture.jobs for point in points])
    version = workers.pool.ngspice_version() if any(not job.imported for job in kinds) else None
    keys = {
        job: {digest(job, chunk, timeouts[job], version): chunk for chunk in job.chunks if not job.imported}
        for job in kinds
    }
    simulations = [
        Task(partial(_simulate, job, timeouts[job]), {key: chunk}, len(chunk), runs_ngspice=True)
        for job in kinds
        for key, chunk in keys[job].items()
    ]
    done = workers.complete("ngspice", simulations)
    chunks = {s: [imported[s].to_parquet()] if s.imported else [done[key] for key in keys[s]] for s in kinds}
    fits = {
        job: Task(partial(_fit, job, chunks[job]), {digest(job, kind, chunks[job]): kind for kind in own})
        for job, own in kinds.items()
    }
    fitted = workers.complete("fits", list(fits.values()))
    models = {
        (job, kind): parse_model(fitted[key], "a new model")
        for job, task in fits.items()
        for key, kind in task.arguments.items()
    }
    return Characterization(version, {job: table_of(parts) for job, parts in chunks.items()}, models)
