"""The first stage of a run: ngspice samples of every block that a sweep needs, and the models fitted to them."""

import io
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import cast

import pandas as pd

from error_models._model import Kind, ModelError
from error_models._storage import Model, parse_model
from pyspice_flows._jobs import SpiceError
from pyspice_flows._simulator import ngspice_version
from xbarlab._errors import SimulationError
from xbarlab._store import digest
from xbarlab._studies import Study
from xbarlab._sweep import Point
from xbarlab._workers import Task, Workers


@dataclass(frozen=True)
class Characterization:
    ngspice: int | None
    samples: dict[Study, pd.DataFrame]
    models: dict[tuple[Study, str], Model]
    """By study and kind."""

    def models_of(self, point: Point) -> dict[Study, Model]:
        kind = point.settings.model.kind
        return {
            study: self.models[study, kind]
            for study in point.hardware.studies
            if (study, kind) in self.models
        }


def model_file(study: Study, model: Model) -> str:
    return f"models/{study.block}-{model.kind}-{study.id}.json"


def _simulate(study: Study, chunk: range, timeout: float) -> bytes:
    try:
        return study.simulate(chunk, timeout).to_parquet()
    except SpiceError as error:
        raise SimulationError(f"the {study.block} circuit did not load: {error}") from None


def _table(chunks: Iterable[bytes]) -> pd.DataFrame:
    return pd.concat([pd.read_parquet(io.BytesIO(chunk)) for chunk in chunks], ignore_index=True)


def _fit(study: Study, kind: Kind, chunks: list[bytes]) -> bytes:
    try:
        model = study.fit(kind, _table(chunks))
    except ModelError as error:
        raise SimulationError(f"the {study.block} model: {error}") from None
    return model.model_copy(update={"circuit": asdict(study)}).model_dump_json(indent=1).encode()


def characterize_points(points: Iterable[Point], blocks: Iterable[str], workers: Workers) -> Characterization:
    wanted = [
        (study, point.settings.model)
        for point in points
        for study in point.hardware.studies
        if study.block in blocks
    ]
    if not wanted:
        return Characterization(None, {}, {})
    version = ngspice_version()
    timeouts = {study: model.timeout for study, model in sorted(wanted, key=lambda pair: pair[1].timeout)}
    simulations = {
        study: [
            Task(
                digest(study, chunk, timeout, version), len(chunk), partial(_simulate, study, chunk, timeout)
            )
            for chunk in study.chunks
        ]
        for study, timeout in timeouts.items()
    }
    done = workers.complete("ngspice", [task for tasks in simulations.values() for task in tasks])
    chunks = {study: [done[task.key] for task in tasks] for study, tasks in simulations.items()}
    fits = {
        (study, kind): Task(
            digest(chunks[study], study, kind), 1, partial(_fit, study, cast(Kind, kind), chunks[study])
        )
        for study, kind in dict.fromkeys((study, model.kind) for study, model in wanted)
    }
    fitted = workers.complete("fits", list(fits.values()))
    models = {key: parse_model(fitted[task.key], "a new model") for key, task in fits.items()}
    return Characterization(version, {study: _table(parts) for study, parts in chunks.items()}, models)
