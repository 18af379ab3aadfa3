"""Times a campaign with every block at transistor level against the first release, and scores the fits.

Usage: python benchmarks/transistor_level.py

It needs the git history. The ADC takes most of the time, so it is also run with fewer samples. All its models
are scored on the same fresh samples, which are simulated with time steps a quarter as long.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from release import REPOSITORY, unpacked_release

from error_models.adc import AdcModel
from error_models.adc_fit import score_residues
from error_models.model import Samples
from error_models.storage import parse_model
from pyspice_flows.benches.adc import AdcBench
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand

CAMPAIGN = """
trials = 1000
model.samples = 800
cell.selector = "transistor"
cell.nonlinearity = 1.0
cell.read_sigma = [0, 0.01, 0.014, 0.017, 0.02, 0.023, 0.026]
array.driver_resistance = 20
tia = { level = "transistor", parameters = { bias = 4e-5, c_miller = 3.5e-13 } }
hold = { gain_error = -0.005, offset_sigma = 5e-4, capacitance = 5e-13 }
adc.level = "transistor"
"""
WARM_UP = {"tia.level": "behavioural", "adc.level": "behavioural", "model.samples": 200, "trials": 10}
FRESH_SAMPLES = 200
FRESH_SEED = 77
TIMEOUT = 60.0


@dataclass(frozen=True)
class FineBench(AdcBench):
    """The ADC's bench with shorter time steps, which stands for the truth."""

    @property
    def max_step(self) -> float:
        return super().max_step / 4


def seconds_to_run(source: Path, campaign: Path, out: Path, keys: Mapping[str, object]) -> float:
    """Return how long ``xbarlab run`` takes with the source in one folder."""
    command = [sys.executable, "-m", "xbarlab", "run", str(campaign), "--out", str(out)]
    command += [f"--set={key}={value}" for key, value in keys.items()]
    environment = os.environ | {"PYTHONPATH": str(source)}
    start = time.perf_counter()
    subprocess.run(command, cwd=campaign.parent, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def fresh_adc_samples(campaign: Path) -> Samples:
    """Return samples that no fit has seen. They count as one chip, so all of them are held out."""
    point = expand(read_campaign(campaign)).points[0]
    bench = point.crossbar.blocks[0].adc.bench
    assert isinstance(bench, AdcBench)
    fine_bench = FineBench(bench.adc, bench.mismatch_sigma, bench.noise_sigma)
    table = fine_bench.sample(FRESH_SAMPLES, np.random.default_rng(FRESH_SEED), TIMEOUT)
    return Samples.of(table.assign(chip=0))


def fit_errors(out: Path, fresh_samples: Samples) -> dict[str, float]:
    """Return the errors of a run's models, in LSB."""
    scores = pd.read_csv(out / "fit.csv").groupby("block", sort=False).head(1)
    errors = {f"{row.block}, held-out rms": row.rms_error for row in scores.itertuples()}
    (model_file,) = out.glob("models/adc-*.json")
    model = parse_model(model_file.read_bytes(), model_file.name)
    assert isinstance(model, AdcModel)
    fresh = score_residues(model, fresh_samples).scores[0]
    errors["adc, bias on fresh samples"] = fresh.bias
    errors["adc, rms about that bias"] = np.sqrt(fresh.rms_error**2 - fresh.bias**2)
    return errors


def main() -> None:
    """Print the table. Each side first compiles its kernels in a run that is not timed."""
    with unpacked_release() as release, tempfile.TemporaryDirectory() as folder:
        campaign = Path(folder, "transistor.toml")
        campaign.write_text(CAMPAIGN)
        fresh_samples = fresh_adc_samples(campaign)
        for index, source in enumerate((release, REPOSITORY)):
            seconds_to_run(source, campaign, Path(folder, f"warm-up {index}"), WARM_UP)
        runs = {
            "The first release": (release, {}),
            "Now": (REPOSITORY, {}),
            "With 300 ADC samples": (REPOSITORY, {"model.adc_samples": 300}),
        }
        figures = {}
        for name, (source, keys) in runs.items():
            out = Path(folder, name)
            figures[name] = {"seconds": seconds_to_run(source, campaign, out, keys)}
            figures[name] |= fit_errors(out, fresh_samples)

    table = pd.DataFrame(figures)
    seconds = table.loc["seconds"]
    table.loc["times as fast"] = seconds["The first release"] / seconds
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
