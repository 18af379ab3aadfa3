from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import xbarlab
from saber_link.importance.rates import Rate
from xbarlab._analyses.confirmation import _meets
from xbarlab._analyses.pareto import cheapest_first, pareto_table
from xbarlab._cli import app
from xbarlab._views.cost_text import certificate_text
from xbarlab._views.figures.efficiency import efficiency_figure

_cost = import_module("xbarlab._commands.cost")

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
def test_the_cheapest_that_meets_the_target_is_written_confirmed_and_never_left_stale(search):
    done = search("--max-failure", "1e-2")
    result = xbarlab.load("runs/mine")
    assert (done.exit_code, "Confirmed by importance sampling" in done.stdout) == (0, True)
    front = result.pareto
    assert front["array.rows_per_read"].tolist() == [128, 32, 16]
    assert front["meets_target"].tolist() == [False, True, True]
    assert front["best"].tolist() == [False, True, False]

    (check,) = result.confirmation.to_dict("records")
    assert (check["read_sigma"], check["confirmed"]) == (0.03, True)
    assert check["ci_low"] / 1.2 < check["computed_rate"] < 1.2 * check["ci_high"] < 1e-2
    assert front["log2_ci_high"][1] == check["log2_ci_high"]
    alone = xbarlab.cost("runs/mine/best.toml", workers=1, progress=False).costs
    assert alone["energy_j"].item() == front["energy_j"][1]
    page = (result.folder / "report.html").read_text("utf-8")
    assert "ngspice has checked the circuits not at all" in page

    done = search("--max-failure", "2^-128")
    assert (done.exit_code, "come closest" in done.stdout) == (1, True)
    assert not (result.folder / "best.toml").exists()
    assert (result.folder / "previous" / "1" / "best.toml").exists()


@pytest.mark.slow
def test_a_design_whose_computed_rate_is_too_low_loses_to_the_next(search, monkeypatch):
    true_tails = _cost.compute_tails

    def far_too_low(*arguments):
        return [replace(tail, rates=(1e-3 * tail.rates[0],)) for tail in true_tails(*arguments)]

    monkeypatch.setattr(_cost, "compute_tails", far_too_low)
    done = search("--max-failure", "1e-2")
    result = xbarlab.load("runs/mine")
    assert done.exit_code == 0
    assert result.candidates["verdict"].tolist() == ["misses", "meets"]
    assert result.pareto.loc[result.pareto["best"], "array.rows_per_read"].item() == 32
    assert not result.pareto["meets_target"][0]


@pytest.mark.slow
def test_a_check_that_runs_out_of_time_confirms_nothing(search):
    done = search("--max-failure", "1e-2", "--time-limit", "1 ms")
    assert (done.exit_code, "was passed over" in done.stderr) == (1, True)
    assert set(xbarlab.load("runs/mine").candidates["verdict"]) == {"unproven"}


@pytest.mark.slow
@pytest.mark.parametrize(("target", "exit_code"), [("0.2", 0), ("1e-4", 1)])
def test_an_operation_that_importance_sampling_lacks_is_confirmed_only_by_counting(search, target, exit_code):
    sets = ["operation=encapsulate", "array.rows_per_read=16", "cell.read_sigma=2%", "trials=40"]
    done = search("--max-failure", target, *(word for key in sets for word in ("--set", key)))
    (check,) = xbarlab.load("runs/mine").confirmation.to_dict("records")
    assert (done.exit_code, check["method"], check["trials"]) == (exit_code, "ordinary trials", 40)
    assert ("NOT CONFIRMED" in done.stdout) == bool(exit_code)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max-failure", "2"], "must lie between"),
        (["--max-failure", "1e-6", "--time-limit", "0"], "must be above 0"),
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
    costs = pd.DataFrame(points, columns=columns).assign(point_id=range(len(points)), log2_ci_high=np.nan)
    meeting = cheapest_first(costs, "area_mm2").query("log2_failure_rate <= -3")
    front = pareto_table(costs, -3, "area_mm2", {}, next(iter(meeting["point_id"]), None))
    unbeaten = {p for p in points if not any(q != p and all(np.less_equal(q, p)) for q in points)}
    assert sorted(front[columns].itertuples(index=False, name=None)) == sorted(unbeaten)
    assert front["area_mm2"][front["best"]].tolist() == sorted(p[1] for p in points if p[3] <= -3)[:1]


def test_a_design_that_its_check_refuted_is_not_drawn_as_meeting_the_target():
    result = xbarlab.load(Path(__file__).parents[3] / "results" / "search-2e-128")
    assert (result.costs["log2_failure_rate"] < -128).sum() == len(result.candidates) > 0
    designs = [line for line in efficiency_figure(result).axes[0].lines if line.get_label() != "target"]
    # A design whose check gave no estimate stays at its computed rate.
    rates = result.candidates["log2_failure_rate"].fillna(result.candidates["log2_computed_rate"])
    is_refuted = result.candidates["verdict"] == "misses"
    assert is_refuted.any()
    drawn_as_meeting = {rate for line in designs for rate in line.get_xdata() if rate < -128}
    assert drawn_as_meeting == set(rates[~is_refuted & (rates < -128)])


@pytest.mark.parametrize(
    ("log2_high", "doubts", "log2_computed", "meets"),
    [
        (-21, (), -10, True),
        (-19, (), -30, False),
        (-39, ("few weights",), -60, False),
        (-60, ("few weights",), -39, False),
        (-41, ("few weights",), -41, True),
    ],
)
def test_a_marked_interval_needs_a_wide_margin_by_both_methods(log2_high, doubts, log2_computed, meets):
    rate = Rate(log2_high - 1, log2_high - 2, log2_high, doubts=doubts)
    assert _meets(rate, 2.0**log2_computed, log2_target=-20) == meets


def test_a_winner_whose_interval_is_marked_is_not_offered_for_citing():
    result = xbarlab.load(Path(__file__).parents[3] / "results" / "search-1e-6")
    assert "Do not cite" not in certificate_text(result)
    marked = replace(result, confirmation=result.confirmation.assign(approximate="a few weights dominate"))
    assert "Do not cite" in certificate_text(marked)
    assert "a few weights dominate" in certificate_text(marked)
