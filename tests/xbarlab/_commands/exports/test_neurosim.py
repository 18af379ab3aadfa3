"""The NeuroSim export, by the rules of V1.5's source, since NeuroSim needs a GPU."""

import csv
import io
import re

import numpy as np
import pytest

from error_models.exports.targets import TARGETS

from .reference import ACTIVE_ROWS, CELL, COUNT, agree

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")


def neurosim_table(path):
    """Return a table's header, means and sigmas. NeuroSim takes a row's position as its state or sum."""
    header, *rows = csv.reader(io.StringIO(path.read_text("ascii")))
    positions, means, sigmas = np.array(rows, dtype=float).T
    assert list(positions) == list(range(len(rows)))
    return header, means, sigmas


def neurosim_levels(means, sigmas, count, rng):
    """Return the levels, in LSB, of columns on many chips, with and without the reference's own error."""
    states = (np.arange(ACTIVE_ROWS) < count).astype(int)
    shape = 100_000, ACTIVE_ROWS
    columns = rng.normal(means[states], sigmas[states], shape).sum(axis=1)
    references = rng.normal(means[0], sigmas[0], shape).sum(axis=1)
    step = means[1] - means[0]
    return (columns - references) / step, (columns - references.mean()) / step


def test_neurosims_output_noise_gives_our_codes(export, ours):
    files = export("neurosim")
    header, means, sigmas = neurosim_table(files["output_noise.csv"])
    assert (header, len(means)) == (["output", "mean", "std"], 2**4 + 1)
    levels = np.random.default_rng(1).normal(means[COUNT], sigmas[COUNT], 100_000)
    assert agree(np.clip(np.rint(levels), 0, 2**4), ours["code"])
    commands = [line for line in files["README.txt"].read_text().splitlines() if line.startswith("--")]
    assert len(commands) == 2
    assert all("--dac_precision 1 --adc_precision 4 --parallel_read 16 " in line for line in commands)


def test_neurosims_memory_states_give_our_cells(export):
    header, means, sigmas = neurosim_table(export("neurosim")["mem_states.csv"])
    assert (header, len(means)) == (["states", "mean", "std"], 2)
    levels, _ = neurosim_levels(means, sigmas, COUNT, np.random.default_rng(1))
    assert agree(levels, (COUNT, COUNT**0.5 * 1e6 * CELL[1] / 0.99))


def test_neurosims_readme_gives_the_size_of_its_reference_error_and_of_the_drift_that_it_erases(model):
    off, on = model.levels
    leaky = off.model_copy(
        update={"target": 2e-7, "mean": 2e-7, "programming_sigma": 6e-8, "read_sigma": 4e-8}
    )
    aged = on.model_copy(update={"mean": 9e-7})
    files = TARGETS["neurosim"](model.model_copy(update={"levels": [leaky, aged]}))
    readme = " ".join(files["README.txt"].split())
    means, sigmas = files["mem_states.csv"][["mean", "std"]].to_numpy().T
    levels, with_exact_reference = neurosim_levels(means, sigmas, COUNT, np.random.default_rng(1))

    stated_sigma = float(re.search(r"reference column .*? sigma of (\S+) LSB", readme)[1])
    assert stated_sigma == pytest.approx(np.std(levels - with_exact_reference), rel=0.02)
    assert levels.mean() == pytest.approx(COUNT, abs=0.02)
    assert "erases their drift, here -12.50% of every sum" in readme
