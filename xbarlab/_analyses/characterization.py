"""The first stage of a run: ngspice samples of the blocks that a sweep needs, and their fitted models."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pandas as pd
from pydantic import ValidationError

from error_models.model import Kind, ModelError
from error_models.storage import Model, parse_model
from pyspice_flows.ngspice.jobs import SpiceError
from xbarlab._analyses.nominal import BlockError, diagnose_jobs
from xbarlab._base.errors import CampaignError
from xbarlab._base.hashing import digest
from xbarlab._hardware.blocks.analog import AnalogJob
from xbarlab._hardware.blocks.identity import stored_description
from xbarlab._hardware.blocks.imported import ImportedTable
from xbarlab._hardware.blocks.job import CharacterizationJob, Models
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Provisional, Workers

Chunks = dict[CharacterizationJob, list[bytes]]
"""These are each job's samples, as one Parquet file for each chunk."""


@dataclass(frozen=True)
class Characterization:
    """The samples and the fitted models of a sweep's blocks."""

    ngspice: int | None
    """This is the version that made the samples, or None if nothing was simulated."""
    samples: dict[CharacterizationJob, pd.DataFrame]
    models: dict[tuple[CharacterizationJob, str], Model]
    """These are listed by job and by kind, since one set of samples can serve both kinds of model."""
    findings: dict[CharacterizationJob, list[str]] = field(default_factory=dict)
    """These are the warnings from each subcircuit's run without variation."""

    def models_of(self, point: Point) -> Models:
        """Return those of a point's models that have been fitted, in the order of its jobs."""
        kind = point.settings.model.kind
        return {job: self.models[job, kind] for job in point.architecture.jobs if (job, kind) in self.models}

    def covers(self, points: Iterable[Point]) -> bool:
        """Return whether every block of these points has been characterized."""
        return all(job in self.samples for point in points for job in point.architecture.jobs)


@dataclass
class _Request:
    """What all the points that share a job ask of it."""

    kinds: list[str] = field(default_factory=list)
    timeout: float = 0.0


def stored_table(table: pd.DataFrame) -> bytes:
    """Return samples as a Parquet file. A hang or a crash may be the machine's fault, so is not cached."""
    if table["status"].isin(["timeout", "crash"]).any():
        return Provisional(table.to_parquet())
    return table.to_parquet()


def table_of(chunks: Iterable[bytes]) -> pd.DataFrame:
    """Return the rows of several Parquet files as one table."""
    return pd.concat([pd.read_parquet(io.BytesIO(chunk)) for chunk in chunks], ignore_index=True)


def _simulate(job: CharacterizationJob, timeout: float, chunks: list[range]) -> list[bytes]:
    """Run in a worker, and return the samples of each chunk."""
    try:
        return [stored_table(job.simulate(chunk, timeout)) for chunk in chunks]
    except SpiceError as error:
        raise BlockError(job, str(error)) from None


def fit_model(job: CharacterizationJob, kind: Kind, chunks: list[bytes]) -> Model:
    """Return the model of a job's samples, labelled with its circuit and with where the samples came from."""
    try:
        model = job.fit(kind, table_of(chunks))
    except (ModelError, ValidationError) as error:
        if job.imported:
            raise CampaignError(f"{job.imported.name}: no {job.block} model can be fitted: {error}") from None
        raise BlockError(job, f"Its model cannot be fitted: {error}") from None
    labels = {
        "circuit": stored_description(job),
        "origin": f"imported from {job.imported.name}" if job.imported else "ngspice",
    }
    return model.model_copy(update=labels)


def _fit(job: CharacterizationJob, chunks: list[bytes], kinds: list[Kind]) -> list[bytes]:
    """Run in a worker, and return a model of each kind as JSON."""
    return [fit_model(job, kind, chunks).model_dump_json().encode() for kind in kinds]


def _requests(points: Sequence[Point], blocks: Collection[str]) -> dict[CharacterizationJob, _Request]:
    requests: dict[CharacterizationJob, _Request] = {}
    for point in points:
        keys = point.settings.model
        for job in point.architecture.jobs:
            if job.block not in blocks:
                continue
            request = requests.setdefault(job, _Request())
            request.timeout = max(request.timeout, keys.timeout)
            if keys.kind not in request.kinds:
                request.kinds.append(keys.kind)
    return requests


def checked_import(job: AnalogJob, has_siblings: bool = False) -> list[bytes]:
    """Return a job's imported samples as its only chunk, or raise CampaignError at what they lack."""
    return [job.complete_imported(ImportedTable(job, has_siblings)).to_parquet()]


def _imported_chunks(points: Sequence[Point]) -> Chunks:
    """Return the samples that come from other simulators, checked against the blocks that they stand for."""
    chunks: Chunks = {}
    for point in points:
        jobs = point.architecture.jobs
        circuits_per_block = Counter(job.block for job in point.architecture.own_jobs)
        for job in jobs:
            if isinstance(job, AnalogJob) and job.imported and job not in chunks:
                chunks[job] = checked_import(job, has_siblings=circuits_per_block[job.block] > 1)
    return chunks


def _simulated_chunks(timeouts: dict[CharacterizationJob, float], ngspice: int, workers: Workers) -> Chunks:
    """Return ngspice's samples of these jobs."""
    tasks = []
    cache_keys: dict[CharacterizationJob, list[str]] = {job: [] for job in timeouts}
    # A converter's chunks take longest. If they go first, the others fill the workers' gaps.
    for job in sorted(timeouts, key=lambda job: job.block != "adc"):
        timeout = timeouts[job]
        work = partial(_simulate, job, timeout)
        for chunk in job.chunks:
            key = digest(job, chunk, timeout, ngspice)
            cache_keys[job].append(key)
            tasks.append(Task(work, {key: chunk}, len(chunk), runs_ngspice=True))
    results = workers.complete("ngspice", tasks)
    return {job: [results[key] for key in keys] for job, keys in cache_keys.items()}


class Simulated(NamedTuple):
    """What ngspice gave for some jobs. The fields are as those of ``Characterization``."""

    ngspice: int | None
    findings: dict[CharacterizationJob, list[str]]
    chunks: Chunks


def simulate_jobs(timeouts: dict[CharacterizationJob, float], workers: Workers) -> Simulated:
    """Try each job's subcircuit once, and then sample it. Each ngspice run has its job's seconds."""
    if not timeouts:
        return Simulated(None, {}, {})
    ngspice = workers.pool.ngspice_version()
    findings = diagnose_jobs(timeouts, ngspice, workers)
    return Simulated(ngspice, findings, _simulated_chunks(timeouts, ngspice, workers))


def _fitted_models(
    requests: dict[CharacterizationJob, _Request], chunks: Chunks, workers: Workers
) -> dict[tuple[CharacterizationJob, str], Model]:
    tasks = {}
    for job, request in requests.items():
        kinds_by_key = {digest(job, kind, chunks[job]): kind for kind in request.kinds}
        tasks[job] = Task(partial(_fit, job, chunks[job]), kinds_by_key)
    results = workers.complete("fits", list(tasks.values()))
    models = {}
    for job, task in tasks.items():
        for key, kind in task.arguments.items():
            models[job, kind] = parse_model(results[key], "a new model")
    return models


def characterize_points(
    points: Sequence[Point], blocks: Collection[str], workers: Workers, known: Models | None = None
) -> Characterization:
    """Simulate these blocks of the points, and fit their models. Points with equal jobs share the work.

    A job that has a ``known`` model gets that one, whatever kind its points ask for, and has no samples.
    """
    requests = _requests(points, blocks)
    models: dict[tuple[CharacterizationJob, str], Model] = {}
    for job, model in (known or {}).items():
        models |= {(job, kind): model for kind in requests.pop(job).kinds}
    if not requests:
        return Characterization(None, {}, models)
    chunks = _imported_chunks(points)
    timeouts = {job: request.timeout for job, request in requests.items() if not job.imported}
    simulated = simulate_jobs(timeouts, workers)
    chunks |= simulated.chunks
    samples = {job: table_of(chunks[job]) for job in requests}
    models |= _fitted_models(requests, chunks, workers)
    return Characterization(simulated.ngspice, samples, models, simulated.findings)


def fit_table(sweep: Sweep, characterization: Characterization) -> pd.DataFrame:
    """Return fit.csv, with a row for each score of each point's models."""
    rows = []
    for point in sweep.points:
        for job, model in characterization.models_of(point).items():
            about_model = {
                "block": job.block,
                "kind": model.kind,
                "model": job.model_file(model),
                "bench_id": job.id,
                "samples": model.samples,
                "failed": model.failed_samples,
                "origin": model.origin,
            }
            about_tail = {}
            if model.tail:
                about_tail = {
                    "tail_law": model.tail.law,
                    "tail_checked_to_sigma": model.tail.checked_to_sigma,
                }
            for score in model.scores:
                rows.append(sweep.label(point) | about_model | score.model_dump() | about_tail)
    return pd.DataFrame(rows)


def sample_tables(campaign_name: str, characterization: Characterization) -> dict[str, pd.DataFrame]:
    """Return all samples by block. Points share samples, so ``bench_id`` joins the two through fit.csv."""
    tables_by_block: dict[str, list[pd.DataFrame]] = {}
    for job, table in characterization.samples.items():
        labels = pd.DataFrame({"campaign": campaign_name, "bench_id": job.id}, index=table.index)
        tables_by_block.setdefault(job.block, []).append(labels.join(table))
    return {block: pd.concat(tables, ignore_index=True) for block, tables in tables_by_block.items()}
