"""Chooses the points to validate, and has the workers make their paired reads."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from error_models.column import ColumnModel
from error_models.model import ModelError
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.simulator import Simulator
from saber_link.chip.circuits import Circuits
from xbarlab._analyses.characterization import Characterization, table_of
from xbarlab._analyses.validation.drawn_read import DrawnRead, MismatchParameters, chain_bench
from xbarlab._analyses.validation.paired_converters import trim_bench
from xbarlab._analyses.validation.paired_read import PairedRead
from xbarlab._analyses.validation.random_errors import SHIFT_DIRECTIONS, RandomErrors
from xbarlab._base.errors import SimulationError
from xbarlab._base.hashing import digest
from xbarlab._hardware.blocks.job import split_into_chunks
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, Sweep
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Provisional, Workers

_READS_PER_CHUNK = 25
_VALIDATION_STREAM = 2
"""This keeps the reads' random numbers apart from those of other work with the same seed."""


class ChainedRuns(NamedTuple):
    """The paired reads of one point."""

    point: Point
    reads: pd.DataFrame
    """Each row is one of ``PairedRead.compare``, or has only the ``message`` with which ngspice failed."""

    @property
    def simulated(self) -> pd.DataFrame:
        """The reads that ngspice finished."""
        return self.reads[self.reads["message"] == ""]


def chosen_points(points: Sequence[Point]) -> list[Point]:
    """Return, for each set of models and calibration, the crossbar whose cells have the middle sigma."""
    points_by_design: dict[str, list[Point]] = {}
    for point in points:
        if point.crossbar.fitted:
            readout = point.settings.readout
            design = digest(
                point.crossbar.jobs,
                point.settings.model.kind,
                readout.calibration,
                readout.design,
                readout.trim_bits,
            )
            points_by_design.setdefault(design, []).append(point)
    chosen = []
    for alike in points_by_design.values():
        alike.sort(key=lambda point: point.crossbar.total_sigmas.on)
        chosen.append(alike[len(alike) // 2])
    return chosen


def _paired_read(
    crossbar: Crossbar,
    circuits: Circuits,
    lone_column: ColumnModel,
    parameters: MismatchParameters,
    spice: Simulator,
    trim_spice: Simulator | None,
    number: int,
) -> dict[str, object]:
    seed = np.random.SeedSequence(crossbar.settings.seed, spawn_key=(_VALIDATION_STREAM, number))
    rng = np.random.default_rng(seed)
    read = DrawnRead(crossbar, circuits, lone_column, parameters, rng)
    errors = RandomErrors(read, rng)
    importance = errors.shift(SHIFT_DIRECTIONS[number % len(SHIFT_DIRECTIONS)])
    try:
        comparison = PairedRead(read, errors, rng).compare(spice, trim_spice)
    except SpiceError as error:
        return {"message": str(error)}
    return {"message": "", "weight": importance.weight, "depth": importance.depth, **comparison}


def _run_reads(
    crossbar: Crossbar, circuits: Circuits, lone_column: ColumnModel, chunks: list[range]
) -> list[bytes]:
    """Run in a worker, and return one chunk of reads as a Parquet file."""
    (numbers,) = chunks
    bench = chain_bench(crossbar)
    column = crossbar.blocks[0].column
    deck = bench.chain.deck(column.bench.state(column.first_pattern()))
    converter = trim_bench(bench.adc, circuits.calibration)
    timeout = crossbar.settings.model.timeout
    try:
        with (
            Simulator(deck.text(), timeout) as spice,
            Simulator(converter.deck.text(), timeout) if converter else nullcontext() as trim_spice,
        ):
            parameters = bench.mismatch_parameters(spice.transistors)
            make_read = partial(_paired_read, crossbar, circuits, lone_column, parameters, spice, trim_spice)
            table = pd.DataFrame([make_read(number) for number in numbers])
    except (SpiceError, ModelError) as error:
        raise SimulationError(f"the chained circuit: {error}") from None
    if table["message"].ne("").any():
        return [Provisional(table.to_parquet())]
    return [table.to_parquet()]


def _tasks(point: Point, characterization: Characterization) -> list[Task]:
    crossbar = point.crossbar
    models = characterization.models_of(point)
    experiment = crossbar.trial_point(models).experiment
    lone_column = models[crossbar.blocks[0].column]
    assert isinstance(lone_column, ColumnModel)
    chip = (experiment.operation, experiment.design, experiment.circuits, crossbar.blocks)
    name = digest(chip, crossbar.noise, characterization.ngspice)
    work = partial(_run_reads, crossbar, experiment.circuits[0], lone_column)
    chunks = split_into_chunks(range(point.settings.model.validation_reads), _READS_PER_CHUNK)
    return [Task(work, {digest(name, chunk): chunk}, len(chunk), runs_ngspice=True) for chunk in chunks]


def run_chains(sweep: Sweep, characterization: Characterization, workers: Workers) -> list[ChainedRuns]:
    """Return the paired reads of one point of each fitted design."""
    points = chosen_points(sweep.crossbars)
    tasks_of_points = [_tasks(point, characterization) for point in points]
    results = workers.complete("chained", [task for tasks in tasks_of_points for task in tasks])
    runs = []
    for point, tasks in zip(points, tasks_of_points, strict=True):
        reads = table_of(results[key] for task in tasks for key in task.arguments)
        runs.append(ChainedRuns(point, reads))
    return runs
