"""The first stage of a run: ngspice samples of the blocks that a sweep needs, and their fitted models."""

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import partial

import pandas as pd
from pydantic import ValidationError

from error_models._model import Kind, ModelError
from error_models._storage import Model, parse_model
from pyspice_flows._jobs import SpiceError
from pyspice_flows._model_checks import check_models
from xbarlab._errors import CampaignError
from xbarlab._imported_samples import imported_tables
from xbarlab._pools import Task
from xbarlab._store import digest
from xbarlab._studies import Study
from xbarlab._sweep import Point
from xbarlab._workers import Provisional, Workers


class BlockError(Exception):
    """Its arguments are the study that failed, and why."""


@dataclass(frozen=True)
class Characterization:
    ngspice: int | None
    samples: dict[Study, pd.DataFrame]
    models: dict[tuple[Study, str], Model]
    """By study and kind."""

    def models_of(self, point: Point) -> dict[Study, Model]:
        keys = ((study, point.settings.model.kind) for study in point.machine.studies)
        return {key[0]: self.models[key] for key in keys if key in self.models}


def model_file(study: Study, model: Model) -> str:
    return f"models/{study.block}-{model.kind}-{study.id}.json"


def stored_table(table: pd.DataFrame) -> bytes:
    """A hang or a crash may be the machine's fault, and must not outlive this run."""
    return (Provisional if table["status"].isin(["timeout", "crash"]).any() else bytes)(table.to_parquet())


def _simulate(study: Study, timeout: float, chunks: list[range]) -> list[bytes]:
    if study.part and all(len(study.part.pins) != len(pins.split()) for pins in study.pins):
        # ngspice 41 would not notice.
        raise BlockError(study, f"It has the pins `{' '.join(study.part.pins)}`.")
    try:
        if study.part and chunks[0].start == 0:
            check_models(study.printable())
        tables = [study.simulate(chunk, timeout) for chunk in chunks]
    except SpiceError as error:
        raise BlockError(study, str(error)) from None
    return list(map(stored_table, tables))


def table_of(chunks: Iterable[bytes]) -> pd.DataFrame:
    return pd.concat([pd.read_parquet(io.BytesIO(chunk)) for chunk in chunks], ignore_index=True)


def _described(value: object) -> object:
    """As its repr has it: without the text and the paths of a user's files."""
    if not is_dataclass(value):
        return value
    return {field.name: _described(getattr(value, field.name)) for field in fields(value) if field.repr}


def _fit(study: Study, chunks: list[bytes], kinds: list[Kind]) -> list[bytes]:
    try:
        models = [study.fit(kind, table_of(chunks)) for kind in kinds]
    except (ModelError, ValidationError) as error:
        if study.imported:
            raise CampaignError(
                f"{study.imported.name}: no {study.block} model can be fitted: {error}"
            ) from None
        raise BlockError(study, f"Its model cannot be fitted: {error}") from None
    labels = {
        "circuit": _described(study),
        "origin": f"imported from {study.imported.name}" if study.imported else "ngspice",
    }
    return [model.model_copy(update=labels).model_dump_json().encode() for model in models]


def characterize_points(
    points: Sequence[Point], blocks: Collection[str], workers: Workers
) -> Characterization:
    """Simulate these blocks of the points, and fit their models."""
    kinds: dict[Study, dict[str, None]] = {}
    timeouts: dict[Study, float] = {}
    for point in points:
        for study in point.machine.studies:
            kinds.setdefault(study, {})[point.settings.model.kind] = None
            timeouts[study] = max(timeouts.get(study, 0), point.settings.model.timeout)
    kinds = {study: wanted for study, wanted in kinds.items() if study.block in blocks}
    if not kinds:
        return Characterization(None, {}, {})
    imported = imported_tables([point.machine.studies for point in points])
    version = workers.pool.ngspice_version() if any(not study.imported for study in kinds) else None
    keys = {
        study: {
            digest(study, chunk, timeouts[study], version): chunk
            for chunk in study.chunks
            if not study.imported
        }
        for study in kinds
    }
    simulations = [
        Task(partial(_simulate, study, timeouts[study]), {key: chunk}, len(chunk), runs_ngspice=True)
        for study in kinds
        for key, chunk in keys[study].items()
    ]
    done = workers.complete("ngspice", simulations)
    chunks = {s: [imported[s].to_parquet()] if s.imported else [done[key] for key in keys[s]] for s in kinds}
    fits = {
        study: Task(
            partial(_fit, study, chunks[study]), {digest(study, kind, chunks[study]): kind for kind in own}
        )
        for study, own in kinds.items()
    }
    fitted = workers.complete("fits", list(fits.values()))
    models = {
        (study, kind): parse_model(fitted[key], "a new model")
        for study, task in fits.items()
        for key, kind in task.arguments.items()
    }
    return Characterization(version, {study: table_of(parts) for study, parts in chunks.items()}, models)
