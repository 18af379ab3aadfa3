from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import xbarlab
from xbarlab._analyses import confirmation as _confirmation
from xbarlab._analyses.pareto import pareto_table
from xbarlab._cli import app

CAMPAIGN = """
scheme = "lightsaber"
trials = 300
model.kind = "ideal"
retry.max = 0
cell.read_sigma = "3%"
[[case]]
name = "=rows"
array.rows_per_read = [128, 32, 16]
"""


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(CAMPAIGN)
    return lambda *more: CliRunner().invoke(
        app, ["search", "mine.toml", "--workers", "1", *more], catch_exceptions=False, env={"COLUMNS": "120"}
    )


@pytest.mark.slow
def test_the_cheapest_that_meets_the_target_is_written_confirmed_and_never_left_stale(search, monkeypatch):
    done, result = search("--max-failure", "1e-2"), xbarlab.load("runs/mine")
    assert (done.exit_code, "Confirmed:" in done.stdout) == (0, True)
    front, (check,) = result.pareto, result.confirmation.to_dict("records")
    assert front["array.rows_per_read"].tolist() == [128, 32, 16]
    assert (front["meets_target"].tolist(), front["best"].tolist()) == (
        [False, True, True],
        [False, True, False],
    )
    assert check["read_sigma"] > 0.03 and check["ci_low"] < check["computed_rate"] < check["ci_high"]
    alone = xbarlab.cost("runs/mine/best.toml", workers=1, progress=False).costs
    assert (
        alone[["energy_j", "log2_failure_rate"]].values.tolist()
        == front[["energy_j", "log2_failure_rate"]][1:2].values.tolist()
    )

    true = _confirmation.compute_tails
    monkeypatch.setattr(
        _confirmation, "compute_tails", lambda *a: [replace(t, rates=(t.rates[0] / 5,)) for t in true(*a)]
    )
    done = search("--max-failure", "1e-2")
    assert (done.exit_code, "did not confirm" in done.stderr) == (1, True)

    done = search("--max-failure", "2^-128")
    assert (done.exit_code, "come closest" in done.stdout) == (1, True)
    assert not (result.folder / "best.toml").exists()
    assert (result.folder / "previous" / "1" / "best.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max-failure", "2"], "must lie between"),
        (["--max-failure", "1e-6", "--minimize", "speed"], '"energy", "area", "latency"'),
        (["--max-failure", "1e-6", "--set", "adc.precision=modulo-published"], "cannot be built"),
        (["--max-failure", "1e-6", "--set", "model.kind=conjecture"], "no circuit"),
        (["--max-failure", "1e-6", "--set", "readout.votes=2"], "must be odd"),
        (["--max-failure", "1e-6", "--set", "model.kind=[ideal, lookup]"], "win unfairly"),
    ],
)
def test_bad_input(search, arguments, message):
    done = search(*arguments)
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_an_axis_that_costs_nothing_draws_a_warning(search):
    sets = "--set", "array.rows_per_read=128", "--set", "cell.read_sigma=[2%, 3%]"
    assert "cell.read_sigma changes failures but no cost" in search("--max-failure", "1e-9", *sets).stderr


@given(st.lists(st.tuples(*[st.integers(1, 3)] * 3, st.integers(-4, -1)), min_size=1, max_size=30))
def test_the_front_is_what_nothing_beats(points):
    columns = ["energy_j", "area_mm2", "latency_s", "log2_failure_rate"]
    front = pareto_table(pd.DataFrame(points, columns=columns), -3, "area_mm2")
    unbeaten = {p for p in points if not any(q != p and all(np.less_equal(q, p)) for q in points)}
    assert sorted(front[columns].itertuples(index=False, name=None)) == sorted(unbeaten)
    assert front["area_mm2"][front["best"]].tolist() == sorted(p[1] for p in points if p[3] <= -3)[:1]
