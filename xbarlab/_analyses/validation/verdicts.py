"""Holds each design's fitted chain against fresh runs of the chained circuit, and gives verdicts."""

import io
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from error_models.model import ModelError
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.simulator import Simulator
from saber_link.chip.circuits import Circuits
from xbarlab._analyses.characterization import Characterization, model_file
from xbarlab._analyses.validation.paired_read import PairedRead, chain_bench
from xbarlab._base.errors import SimulationError
from xbarlab._base.hashing import digest
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, Sweep, describe
from xbarlab._parallel.local import Task
from xbarlab._parallel.workers import Provisional, Workers
from xbarlab._views.figures.render import image_of
from xbarlab._views.labels import BLUE, ORANGE, printable

MAX_BIAS = 0.02
"""Codes."""
MAX_SPREAD_ERROR = 0.01
MAX_NOISE_ERROR = 0.02
"""A model has one noise for a column, and the circuit's changes a little with the read."""
_CHUNK = 25


def chosen_points(points: Sequence[Point]) -> list[Point]:
    """For each set of models and calibration, the point of middling variation."""
    designs: dict[str, list[Point]] = {}
    for point in points:
        if point.crossbar.fitted:
            settings = point.settings
            designs.setdefault(
                digest(
                    point.crossbar.jobs,
                    settings.model.kind,
                    settings.readout.calibration,
                    settings.readout.design,
                    settings.readout.trim_bits,
                ),
                [],
            ).append(point)
    return [
        sorted(own, key=lambda point: point.crossbar.spread.on)[len(own) // 2] for own in designs.values()
    ]


def _run_reads(crossbar: Crossbar, circuits: Circuits, chunks: list[range]) -> list[bytes]:
    bench, job, rows = chain_bench(crossbar), crossbar.blocks[0].column, []
    deck = bench.chain.deck(job.bench.state(next(job.patterns(job.stream(0)))))
    try:
        with Simulator(deck.text(), crossbar.settings.model.timeout) as spice:
            mismatch_parameters = bench.mismatch_parameters(spice.transistors)
            for number in chunks[0]:
                rng = np.random.default_rng(
                    np.random.SeedSequence(crossbar.settings.seed, spawn_key=(2, number))
                )
                read = PairedRead(crossbar, circuits, mismatch_parameters, rng)
                weight, depth = read.inflate((0, 1, 0, -1)[number % 4])
                try:
                    rows.append({"message": "", "weight": weight, "depth": depth, **read.compare(spice)})
                except SpiceError as error:
                    rows.append({"message": str(error)})
    except (SpiceError, ModelError) as error:
        raise SimulationError(f"the chained circuit: {error}") from None
    table = pd.DataFrame(rows)
    return [(Provisional if table["message"].ne("").any() else bytes)(table.to_parquet())]


def _judge(reads: pd.DataFrame, miss: "pd.Series[float]", with_residual: bool) -> dict[str, object]:
    """What a miss does to the whole chain's mean and spread."""
    weights, model, random = (reads[name].to_numpy(dtype=float) for name in ("weight", "model", "random"))
    # How the miss follows the random part of the error is clearer with inflated reads counted in full.
    slope = np.polyfit(random, miss, 1)[0] if np.ptp(random) else 0.0
    spreads = np.cov([model, model + slope * random, model - random, miss - slope * random], aweights=weights)
    residual = with_residual * np.average(reads["residual_variance"], weights=weights)
    expected = math.sqrt(spreads[0, 0] + residual)
    actual = math.sqrt(max(spreads[1, 1] + 2 * spreads[2, 3] + spreads[3, 3], 0))
    bias = -float(np.average(miss, weights=weights))
    ratio = (actual + 1e-3) / (
        expected + 1e-3
    )  # A circuit with no error to speak of has no spread to compare.
    passed = abs(bias) < MAX_BIAS and abs(ratio - 1) < MAX_SPREAD_ERROR
    return {"passed": passed, "bias": bias, "spread": expected, "spread_ratio": ratio}


def _misreads(reads: pd.DataFrame) -> dict[str, float]:
    simulated, predicted = (
        reads["weight"] * reads[f"{side}_misread"].astype(float) for side in ("ngspice", "model")
    )
    rate, count = float(simulated.mean()), len(reads)
    # Weights are skewed, so the interval is even in the logarithm. With no misread it is a plain bound.
    factor = math.exp(1.96 * simulated.std() / math.sqrt(count) / rate) if rate else 1.0
    return {
        "misread_rate": rate,
        "ci_low": rate / factor,
        "ci_high": min(1.0, rate * factor if rate else 7.4 / count),
        "model_misread_rate": float(predicted.mean()),
        "depth_sigma": float(reads["depth"].max()),
    }


def _left_out(crossbar: Crossbar) -> list[str]:
    parts = {
        "coupling between columns": crossbar.blocks[0].column.bench.couples,
        "stuck cells": crossbar.faults.stuck_on or crossbar.faults.stuck_off,
        "the reference column": crossbar.settings.readout.calibration == "reference",
        "all after the first round of SACs": len(crossbar.blocks[0].sacs) > 1,
        "the circuits of all banks but the first": len(set(crossbar.blocks)) > 1,
        "verifying": crossbar.cell.tolerance,
        "the averaging of a bit's cells": crossbar.cell.devices > 1 and crossbar.cell.shapes.name != "normal",
        "votes": crossbar.design.votes > 1,
    }
    return [name for name, absent in parts.items() if absent]


def _verdicts(point: Point, found: Characterization, table: pd.DataFrame) -> Iterator[dict[str, object]]:
    reads = table[table["message"] == ""]
    if 2 * len(reads) < len(table):
        raise SimulationError(
            f"the chained circuit failed {len(table) - len(reads)} times: {table['message'].max()}"
        )
    files = {job.block: model_file(job, model) for job, model in reversed(found.models_of(point).items())}
    counts = {"reads": len(table), "failed": len(table) - len(reads)}
    chained = {block: file for block, file in reversed(files.items()) if block in reads}
    for block in ("column", "tia", "sac", "adc"):
        if block in reads and block in files:
            yield {
                "block": block,
                "model": files[block],
                **counts,
                **_judge(reads, reads[block], block == "column"),
            }
    for block in ("tia", "sac", "adc"):
        if (name := f"{block} noise") in reads:
            ratio = math.sqrt(reads[name].mean())
            models = " ".join(files[own] for own in (*["column"] * (block == "tia"), block) if own in files)
            yield {
                "block": name,
                "model": models,
                **counts,
                "passed": abs(ratio - 1) < MAX_NOISE_ERROR,
                "spread_ratio": ratio,
            }
    whole, misreads = _judge(reads, reads["ngspice"] - reads["model"], True), _misreads(reads)
    inside = misreads["ci_low"] <= misreads["model_misread_rate"] <= misreads["ci_high"]
    # One heavily weighted read on the edge of a code can carry a rate out of its interval by chance.
    disputed = int((reads["model_misread"] != reads["ngspice_misread"]).sum())
    whole["passed"] = whole["passed"] and (inside or disputed <= 1)
    whole |= misreads | {
        "not_checked": ", ".join(_left_out(point.crossbar)),
        "message": table["message"].max(),
    }
    yield {"block": "chain", "model": " ".join(chained.values()), **counts, **whole}


def _figure(points: Sequence[Point], tables: Sequence[pd.DataFrame]) -> bytes:
    shown = list(zip(points, tables, strict=True))[:12]
    figure = Figure(figsize=(9.6, 3.3 * len(shown)), layout="constrained")
    for (point, table), (quantiles, misses) in zip(
        shown, figure.subplots(len(shown), 2, squeeze=False), strict=True
    ):
        reads = table[table["message"] == ""]
        quantiles.axline((0, 0), slope=1, color="0.7", linewidth=0.8)
        quantiles.plot(np.sort(reads["model"]), np.sort(reads["ngspice"]), ".", color=BLUE, markersize=3)
        quantiles.set(xlabel="Quantiles of the model's error (LSB)", ylabel="Quantiles of ngspice's (LSB)")
        quantiles.set_title(
            printable(describe(point.case, point.swept)), parse_math=False, fontsize="small", loc="left"
        )
        misses.plot(reads["model"], reads["model"] - reads["ngspice"], ".", color=ORANGE, markersize=3)
        misses.set(xlabel="The model's error (LSB)", ylabel="The model less ngspice (LSB)")
    return image_of(figure, dpi=130)


def validate_points(sweep: Sweep, found: Characterization, workers: Workers) -> tuple[pd.DataFrame, bytes]:
    """validation.csv and validation.png."""
    points, tasks = chosen_points(sweep.crossbars), []
    for point in points:
        crossbar, count = point.crossbar, point.settings.model.validation_reads
        experiment = crossbar.experiment(found.models_of(point))
        chip = experiment.operation, experiment.design, experiment.circuits, crossbar.blocks
        name = digest(chip, crossbar.noise, found.ngspice)
        chunks = [range(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK)]
        work = partial(_run_reads, crossbar, experiment.circuits[0])
        tasks.append(
            [Task(work, {digest(name, chunk): chunk}, len(chunk), runs_ngspice=True) for chunk in chunks]
        )
    done = workers.complete("chained", [task for own in tasks for task in own])
    tables = [
        pd.concat(
            [pd.read_parquet(io.BytesIO(done[key])) for task in own for key in task.arguments],
            ignore_index=True,
        )
        for own in tasks
    ]
    rows = [
        sweep.label(p) | verdict
        for p, table in zip(points, tables, strict=True)
        for verdict in _verdicts(p, found, table)
    ]
    return pd.DataFrame(rows), _figure(points, tables)
