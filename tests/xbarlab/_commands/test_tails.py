import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import xbarlab
from xbarlab import CampaignError
from xbarlab._cli import app

IDEAL = 'model.kind = "ideal"\ntrials = 300\nretry.max = 1\ncell.read_sigma = [0, 0.012, 0.022]'


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(function, text=IDEAL, **options):
        Path("mine.toml").write_text(text)
        return function("mine.toml", workers=1, progress=False, **options)

    return command


@pytest.mark.slow
@pytest.mark.parametrize(
    "order",
    [(xbarlab.run, xbarlab.tails), pytest.param((xbarlab.tails, xbarlab.run), marks=pytest.mark.slow)],
)
def test_tails_are_drawn_under_the_sampled_points_whichever_comes_first(call, order):
    result = [call(command) for command in order][1]
    assert list(result.tails)[3:8] == [
        "cell.read_sigma",
        "retries",
        "log2_failure_rate",
        "method",
        "extrapolated",
    ]
    assert result.tails["extrapolated"].tolist() == [False] * 2 + [True] * 4
    lines = {line.get_label(): line for line in xbarlab.plot(result).lines}
    computed, sampled = (lines[f"default (ideal model), no retry{end}"] for end in (", computed", ""))
    assert computed.get_ydata() == pytest.approx([2**-136.14, 8e-9, 0.236], rel=0.1, abs=0)
    assert (sampled.get_linestyle(), sampled.get_zorder() > computed.get_zorder()) == ("None", True)
    assert all(
        "Lines only join" in (result.folder / f"{name}.svg").read_text() for name in ("curves", "tails")
    )
    assert not (result.folder / "previous").exists()
    more = call(xbarlab.run, overrides={"trials": 301})
    assert more.tails.equals(result.tails)
    assert call(xbarlab.tails).curves.equals(more.curves)
    assert "trials = 301" in (more.folder / "campaign.toml").read_text()
    assert (
        "Lines only join"
        not in (call(xbarlab.run, IDEAL.replace("22", "21")).folder / "curves.svg").read_text()
    )


@pytest.mark.slow
def test_the_largest_sigma_meets_its_target_and_a_little_more_does_not(call):
    found = call(xbarlab.tails, max_failure="2^-64.3").tolerance
    assert found["largest_sigma"].iloc[0] == pytest.approx(0.008, rel=0.003)
    sigma = found["largest_sigma"].iloc[1]
    again = call(xbarlab.tails, overrides={"cell.read_sigma": [sigma, 1.005 * sigma]}).tails.query(
        "retries == 1"
    )
    assert np.sign(again["log2_failure_rate"] + 64.3).tolist() == [-1, 1]
    assert (
        call(xbarlab.tails, 'model.kind = "ideal"', max_failure=2**-140)
        .tolerance["largest_sigma"]
        .isna()
        .all()
    )


@pytest.mark.slow
def test_validation_moves_the_mark_of_what_ngspice_has_checked(call):
    text = "array.rows = 16\narray.columns = 16\nmodel.samples = 300\nmodel.validation_reads = 40\n"
    text += 'retry.max = 0\ncell.read_sigma = [0.005, 0.05]\ntia.level = "ideal"\nadc.level = "ideal"'
    assert call(xbarlab.tails, text).tails["extrapolated"].tolist() == [True, True]
    call(xbarlab.validate, text)
    assert call(xbarlab.tails, text).tails["extrapolated"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_failure": "128"}, r"as 1e-6 or 2\^-128"),
        ({"max_failure": 0}, "must lie between"),
        ({"max_failure": 1e-6, "key": "cell.r_on"}, "choose from"),
        ({"key": "cell.read_sigma"}, "needs a max_failure"),
        ({"method": "splitting"}, '"convolution", "importance"'),
        ({"width": 0.5}, "need --method importance"),
        ({"method": "importance", "width": 0}, "must be above 0"),
        ({"method": "importance", "time_limit": "soon"}, "the time limit 'soon'"),
        ({"method": "importance", "max_failure": 1e-6}, "needs the convolution"),
        ({"method": "importance", "overrides": {"operation": "encrypt"}}, 'cover operation = "encrypt"'),
        ({"max_failure": 1e-6, "overrides": {"tia.noise_sigma": [0, 0.001]}}, "say with --key"),
    ],
)
def test_bad_targets_are_refused_before_any_work(call, options, message):
    with pytest.raises(CampaignError, match=message):
        call(xbarlab.tails, **options)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_command_prints_rates_and_sigmas_and_a_dry_run_writes_nothing(call):
    Path("mine.toml").write_text(IDEAL)
    fitted = ["--set", "model.kind=lookup", "--set", "array.rows_per_read=[128, 256]"]
    dry = CliRunner().invoke(app, ["run", "mine.toml", "--dry-run", *fitted])
    assert re.search(r"(?s)2\.2% +300.*skipped.*Points: 3\..*roughly \d", dry.stdout)
    assert not Path("runs").exists()
    done = CliRunner().invoke(app, ["tails", "mine.toml", "--workers", "1", "--max-failure", "3.8e-6"])
    assert re.search(r"(?s)0% +2\^-136\.3 .*1\.2% +7\.9\de-09 \*.*read variation of 1\.4%", done.stdout)


CLIPPING = (
    'model.kind = "ideal"\nadc.bits = 4\narray.rows_per_read = 32\nretry = { policy = "rotate", max = 1 }\n'
)


def test_a_rate_that_may_be_far_off_is_marked_in_its_row_and_in_a_warning(call):
    with pytest.warns(xbarlab.CampaignWarning, match="computed failure rate is unreliable.*clips"):
        result = call(xbarlab.tails, CLIPPING)
    first, retried = result.tails["approximate"].fillna("")
    assert (first, "a converter clips" in retried) == ("", True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
def test_a_largest_sigma_and_a_cost_carry_their_rates_mark(call):
    result = call(xbarlab.tails, CLIPPING + "cell.read_sigma = 0.01", max_failure=0.01)
    assert any(text.startswith("the largest sigma is unreliable") for text in result.manifest["warnings"])
    assert "clips" in result.tolerance["approximate"].iloc[-1]
    result = call(xbarlab.cost, CLIPPING + "trials = 30")
    assert any(
        text.startswith("the computed failure rate is unreliable") for text in result.manifest["warnings"]
    )
    assert "clips" in result.costs["approximate"].iloc[0]


def test_the_answer_gives_the_count_beside_a_computed_rate(call):
    one_point = 'model.kind = "ideal"\ntrials = 100\nretry.max = 0\ncell.read_sigma = 0.022'
    call(xbarlab.tails, one_point)
    failures = call(xbarlab.run, one_point).curves["failures"].item()
    assert f"computed, and {failures} of 100 trials failed" in Path("runs/mine/report.html").read_text()
