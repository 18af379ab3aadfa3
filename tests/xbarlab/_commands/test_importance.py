"""``xbarlab tails --method importance`` as a user runs it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

import xbarlab
from saber_link.importance.estimation import SampledTail
from saber_link.importance.rates import Rate
from saber_link.tails.failure_rate import Tail
from xbarlab import CampaignWarning
from xbarlab._analyses.importance import held_to_convolution, read_goal
from xbarlab._cli import app
from xbarlab._views.answers import find_answers

CAMPAIGN = """
scheme = "lightsaber"
model.kind = "ideal"
retry.max = 0
cell.read_sigma = ["1.2%", "2.4%"]
"""


@pytest.fixture(autouse=True)
def campaign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(CAMPAIGN)


def estimate(**options):
    return xbarlab.tails("mine.toml", method="importance", progress=False, **{"workers": 1} | options)


def test_an_estimate_far_below_an_unmarked_convolution_is_marked():
    sampled = SampledTail((Rate(-78.0, -78.7, -77.1),) * 4, -86.0, seconds=1, is_out_of_time=False)
    rates = (2.0**-66, 2.0**-66, 2.0**-76, 2.0**-90)
    computed = Tail(rates, (0.0,) * 4, 1.0, doubts=((), ("it clips",), (), ()))
    first, *others = (rate.doubts for rate in held_to_convolution(sampled, computed).rates)
    assert "the convolution gives 2^-66.0" in first[0]
    assert others == [()] * 3


@pytest.mark.slow
def test_one_seed_fixes_it_whatever_the_workers_and_however_often_it_ran_out_of_time():
    with pytest.warns(CampaignWarning, match="ran out before its intervals were final"):
        cut_short = estimate(time_limit=0.01)
    assert cut_short.tails["approximate"].str.len().all()
    assert "may be far off" in (cut_short.folder / "report.html").read_text("utf-8")

    resumed = estimate()
    assert resumed.tails.equals(estimate(workers=2, out="two").tails)
    assert not resumed.tails.equals(estimate(overrides={"seed": 2}, out="other").tails)

    computed = xbarlab.tails("mine.toml", workers=1, progress=False)
    assert computed.causes.empty
    assert sorted(computed.folder.glob("previous/*/causes.csv"))[-1].read_text().count("cell reads") == 2
    assert computed.tails["log2_ci_low"].isna().all()
    assert (resumed.tails["log2_ci_low"] - 0.2 < computed.tails["log2_failure_rate"]).all()
    assert (resumed.tails["log2_ci_high"] + 0.2 > computed.tails["log2_failure_rate"]).all()


@pytest.mark.slow
def test_the_command_narrows_its_intervals_as_asked_and_says_what_fails():
    arguments = ["tails", "mine.toml", "--method", "importance", "--width", "0.3", "--workers", "1"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "140"})
    result = xbarlab.load("runs/mine")
    tails = result.tails
    assert (tails["log2_ci_high"] - tails["log2_failure_rate"] <= 0.3).all()
    assert (set(tails["method"]), set(tails["approximate"])) == ({"importance sampling"}, {""})
    assert result.causes.groupby(["point_id", "kind"])["share"].sum().tolist() == pytest.approx(
        [1] * 4, abs=0.01
    )
    assert re.search(r"±0\.\d bit.*With no retry.*cell reads \(100%\)", " ".join(done.stdout.split()))
    assert "95% intervals" in (result.folder / "tails.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("written", "seconds"), [("10m", 600), ("1.5 min", 90), ("2h", 7200), ("30 s", 30), (5, 5)]
)
def test_a_time_limit_may_be_in_minutes_or_hours(written, seconds):
    assert read_goal(None, written).time_limit == seconds


def test_a_rate_with_no_estimate_spoils_no_other_answer():
    result = xbarlab.tails("mine.toml", overrides={"retry.max": 1}, workers=1, progress=False)
    tails = result.tails.assign(log2_ci_low=result.tails["log2_failure_rate"] - 1)
    tails["log2_ci_high"] = tails["log2_failure_rate"] + 1
    unknown = (tails["retries"] == 1) & (tails["cell.read_sigma"] == 0.012)
    tails.loc[unknown, ["log2_failure_rate", "log2_ci_low", "log2_ci_high"]] = [float("nan"), -1000, 0]

    (answer,) = find_answers(replace(result, tails=tails))
    without_retry, with_retry = answer.verdicts
    assert "tolerates a read variation of 1.2%" in without_retry.text
    assert with_retry[1:3] == ("has no estimate yet", "At 1.2%, the rate is unknown.")
