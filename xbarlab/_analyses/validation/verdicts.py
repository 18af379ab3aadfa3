"""Makes validation.csv: a verdict on each block's model and on the whole chain, from their paired reads."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from xbarlab._analyses.characterization import Characterization
from xbarlab._analyses.validation.chained_runs import ChainedRuns
from xbarlab._analyses.validation.drawn_read import chain_bench
from xbarlab._base.errors import SimulationError
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Sweep

MAX_BIAS = 0.02
"""This is in codes."""
MAX_SPREAD_ERROR = 0.01
MAX_NOISE_ERROR = 0.02
"""A model has one noise for a column, and the circuit's changes a little with the read."""
_NEGLIGIBLE_SPREAD = 1e-3
"""This is added to both spreads, since a circuit with no error to speak of has no spread to compare."""
_SIGMAS_OF_95_PERCENT = 1.96
_UNSEEN_WEIGHTED_MISREADS = 7.4
"""This is the upper bound on the weighted misreads when none was seen.

A count of zero has a 95% interval up to -ln(0.025) = 3.7, and a read's importance weight is at most 2.
"""


def _judge(reads: pd.DataFrame, fit_error: "pd.Series[float]", includes_column: bool) -> Columns:
    """Return what a fit error does to the mean and the spread of the whole chain's error.

    The circuit's error is the model's plus the fit error. The fit error is split into a part that follows
    the random draws, with some slope, and a rest. That slope is found with the shifted reads counted in
    full, since they show it most clearly. All other statistics weigh each read by its importance.

    Args:
        reads: The paired reads that simulated.
        fit_error: For each read, ngspice's level less the model's, in codes.
        includes_column: Whether the fit error holds the column's, for which its model adds a random draw.
    """
    weights = reads["weight"].to_numpy(dtype=float)
    model = reads["model"].to_numpy(dtype=float)
    random = reads["random"].to_numpy(dtype=float)
    slope = np.polyfit(random, fit_error, 1)[0] if np.ptp(random) else 0.0
    model_with_slope = model + slope * random
    model_fixed_part = model - random
    unexplained = fit_error - slope * random
    covariance = np.cov([model, model_with_slope, model_fixed_part, unexplained], aweights=weights)

    model_variance = covariance[0, 0]
    if includes_column:
        model_variance += np.average(reads["residual_variance"], weights=weights)
    # The unexplained part is taken to be uncorrelated with the random part, whose slope was taken out.
    circuit_variance = covariance[1, 1] + 2 * covariance[2, 3] + covariance[3, 3]
    model_spread = math.sqrt(model_variance)
    circuit_spread = math.sqrt(max(circuit_variance, 0))

    bias = -float(np.average(fit_error, weights=weights))
    spread_ratio = (circuit_spread + _NEGLIGIBLE_SPREAD) / (model_spread + _NEGLIGIBLE_SPREAD)
    passed = abs(bias) < MAX_BIAS and abs(spread_ratio - 1) < MAX_SPREAD_ERROR
    return {"passed": passed, "bias": bias, "spread": model_spread, "spread_ratio": spread_ratio}


def _misread_rates(reads: pd.DataFrame) -> dict[str, float]:
    """Return ngspice's rate of wrong codes with its 95% interval, and the model's rate on the same reads."""
    ngspice_misreads = reads["weight"] * reads["ngspice_misread"].astype(float)
    model_misreads = reads["weight"] * reads["model_misread"].astype(float)
    rate = float(ngspice_misreads.mean())
    low = 0.0
    high = _UNSEEN_WEIGHTED_MISREADS / len(reads)
    if rate:
        # The weights are skewed, so the interval is made even in the logarithm.
        factor = math.exp(_SIGMAS_OF_95_PERCENT * ngspice_misreads.std() / math.sqrt(len(reads)) / rate)
        low = rate / factor
        high = rate * factor
    return {
        "misread_rate": rate,
        "ci_low": low,
        "ci_high": min(1.0, high),
        "model_misread_rate": float(model_misreads.mean()),
        "depth_sigma": float(reads["depth"].max()),
    }


def _left_out(crossbar: Crossbar) -> list[str]:
    """Return the parts of a design that the chained circuit does not have."""
    first_bank = crossbar.blocks[0]
    cell = crossbar.cell
    parts = {
        "coupling between columns": first_bank.column.bench.couples,
        "stuck cells": crossbar.faults.stuck_on or crossbar.faults.stuck_off,
        "the reference column": crossbar.settings.readout.calibration == "reference",
        "the drift since trims were set": crossbar.jobs != crossbar.own_jobs,
        "all after the first round of SACs": len(first_bank.sacs) > 1,
        "the noise of clocked amplifiers": any(
            drive.tia.is_clocked for drive in chain_bench(crossbar).drives
        ),
        "the circuits of all banks but the first": len(set(crossbar.blocks)) > 1,
        "verifying": cell.tolerance,
        "the averaging of a bit's cells": cell.devices > 1 and cell.shapes.name != "normal",
        "votes": crossbar.design.votes > 1,
    }
    return [name for name, is_in_design in parts.items() if is_in_design]


def _chain_verdict(runs: ChainedRuns) -> Columns:
    reads = runs.simulated
    verdict = _judge(reads, reads["ngspice"] - reads["model"], includes_column=True)
    rates = _misread_rates(reads)
    is_within_interval = rates["ci_low"] <= rates["model_misread_rate"] <= rates["ci_high"]
    # One heavily weighted read on the edge of a code can carry a rate out of its interval by chance.
    disputed_reads = int((reads["model_misread"] != reads["ngspice_misread"]).sum())
    verdict["passed"] = verdict["passed"] and (is_within_interval or disputed_reads <= 1)
    return {
        **verdict,
        **rates,
        "not_checked": ", ".join(_left_out(runs.point.crossbar)),
        "message": runs.reads["message"].max(),
    }


def _model_files(models: Models) -> dict[str, str]:
    """Return the file of each block's first model, which is the one that the chain holds."""
    files: dict[str, str] = {}
    for job, model in models.items():
        files.setdefault(job.block, job.model_file(model))
    return files


def _verdicts(runs: ChainedRuns, models: Models) -> Iterator[Columns]:
    """Yield a row of validation.csv for each block, for each block's noise, and for the whole chain."""
    reads = runs.simulated
    counts = {"reads": len(runs.reads), "failed": len(runs.reads) - len(reads)}
    if counts["failed"] > len(reads):
        message = runs.reads["message"].max()
        raise SimulationError(f"the chained circuit failed {counts['failed']} times: {message}")

    files = _model_files(models)
    chained_files = {block: file for block, file in files.items() if block in reads}
    for block, file in chained_files.items():
        verdict = _judge(reads, reads[block], includes_column=block == "column")
        yield {"block": block, "model": file, **counts, **verdict}

    # A TIA's noise includes that of the column's cells.
    blocks_of_noises = {"tia noise": ("column", "tia"), "sac noise": ("sac",), "adc noise": ("adc",)}
    for noise, blocks in blocks_of_noises.items():
        if noise in reads:
            ratio = math.sqrt(reads[noise].mean())
            verdict = {"passed": abs(ratio - 1) < MAX_NOISE_ERROR, "spread_ratio": ratio}
            noise_files = " ".join(files[block] for block in blocks if block in files)
            yield {"block": noise, "model": noise_files, **counts, **verdict}

    yield {"block": "chain", "model": " ".join(chained_files.values()), **counts, **_chain_verdict(runs)}


def validation_table(
    sweep: Sweep, all_runs: Sequence[ChainedRuns], characterization: Characterization
) -> pd.DataFrame:
    """Return validation.csv. Each point's last row is that of its whole chain."""
    rows = []
    for runs in all_runs:
        verdicts = _verdicts(runs, characterization.models_of(runs.point))
        rows += [sweep.label(runs.point) | verdict for verdict in verdicts]
    return pd.DataFrame(rows)


def validation_warnings(verdicts: pd.DataFrame) -> list[str]:
    """Return a warning for each model that failed validation, and for chained runs that did not simulate."""
    failed_models = []
    failed_runs = []
    for row in verdicts.to_dict("records"):
        place = f"case {row['case']!r}, point {row['point_id']}"
        if not row["passed"]:
            failed_models.append(f"{place}: the {row['block']} model failed validation; see validation.csv")
        if row["block"] == "chain" and row["failed"]:
            count = f"{row['failed']} of {row['reads']}"
            failed_runs.append(f"{place}: {count} chained runs did not simulate; one said: {row['message']}")
    return failed_models + failed_runs
