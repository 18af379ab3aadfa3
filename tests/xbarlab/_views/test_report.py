"""Tests the report's answers, and its page in a real browser."""

import io
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import xbarlab
from xbarlab._views.answers import comparisons, find_answers
from xbarlab._views.circuit_names import circuit_names, worded_warnings
from xbarlab._views.figures.shares import budget_figure, retry_figure

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
SAMPLE = Path(__file__).parents[1] / "formats" / "1"
NAME = "<img src=x onerror=alert(1)></title><script>document.title=7</script> {{ 1 + 1 }} & é"
QUICK = {"scheme": "lightsaber", "trials": 40, "model.kind": "ideal", "cell.read_sigma": [0.005, 0.012, 0.06]}


@pytest.fixture(scope="module")
def browser():
    names = "chromium", "chromium-browser", "google-chrome"
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


def make(command, folder, name=NAME, **more):
    campaign = folder.with_suffix(".toml")
    campaign.write_text("")
    overrides = QUICK | {"name": name} | more.pop("overrides", {})
    return command(campaign, out=folder, overrides=overrides, workers=1, progress=False, **more)


def opened(browser, path):
    page = browser.new_context(offline=True).new_page()
    events = []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert all(page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)"))
    return page


@pytest.mark.slow
def test_run_writes_a_page_that_loads_nothing_and_shows_a_name_as_text(browser, tmp_path):
    result = make(xbarlab.run, tmp_path / "out")
    page = opened(browser, result.folder / "report.html")
    assert (page.inner_text("h1"), page.title(), page.locator("script").count()) == (
        NAME,
        f"{NAME} · xbarlab",
        0,
    )
    assert page.inner_text(".subject").startswith("This is about LightSaber decryptions on RRAM crossbars")
    answer = " ".join(page.inner_text(".answers").split())
    assert (
        "It tolerates a read variation of 1.2%. At 1.2%, none of 40 failed. At 6%, 40 of 40 failed." in answer
    )
    assert "at 6% comes from cells (100%)" in answer
    assert page.inner_text("body").count("none of its trials failed") == 1
    assert page.locator("img").count() == 3  # They show the rates, the retries and the error budget.
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.click("summary >> text=curves.csv")
    with page.expect_download() as download:
        page.click("a[download='curves.csv']")
    assert download.value.path().read_bytes() == (result.folder / "curves.csv").read_bytes()


@pytest.mark.slow
def test_folders_are_laid_over_one_another(browser, tmp_path):
    computed = make(xbarlab.tails, tmp_path / "computed", overrides={"retry.max": 0})
    path = xbarlab.report(SAMPLE, computed.folder, out=tmp_path / "both.html")
    page = opened(browser, path)
    assert page.locator(".answers h3").all_inner_texts() == ["format sample", f"{NAME} (ideal model)"]
    titles = ["Failure rates", "Retries", "Error budget", "Block data sheets", "Fits", "Validation"]
    assert page.locator("h2").all_inner_texts()[2:8] == titles
    with page.expect_download() as download:
        page.click("a[download='tails.csv']")
    tails = pd.read_csv(io.BytesIO(download.value.path().read_bytes()))
    assert len(tails) == len(computed.tails) + len(xbarlab.load(SAMPLE).tails)


@pytest.mark.slow
def test_the_answer_follows_the_target_and_names_the_part_that_limits(tmp_path):
    noisy = {"tia.noise_sigma": 0.002, "cell.read_sigma": [0.001, 0.005, 0.02], "retry.max": 0}
    result = make(xbarlab.tails, tmp_path / "out", overrides=noisy, max_failure=1e-4, key="cell.read_sigma")
    (searched,) = find_answers(result)
    (swept,) = find_answers(result, 1e-30)
    assert f"of {100 * result.tolerance['largest_sigma'].item():.3g}%" in searched.verdicts[0].text
    assert swept.verdicts[0].text == "fails at a read variation of 0.1%, the least that was tried"
    # About 30 cells conduct: a variance of 30 (1%)^2 from them, against (30 x 0.2%)^2 from the TIA.
    shares = re.fullmatch(r".* at 0\.9\d+% comes from TIAs \((\d+)%\), cells \((\d+)%\)\.", searched.limit)
    assert list(map(int, shares.groups())) == pytest.approx([55, 45], abs=3)


@pytest.mark.slow
def test_each_line_that_was_searched_has_its_answer_and_no_design_claims_anothers_sigma(tmp_path):
    keys = {"array.rows_per_read": [64, 128], "cell.read_sigma": 0.01, "retry.max": 0}
    result = make(xbarlab.tails, tmp_path / "lines", overrides=keys, max_failure=1e-9)
    sigmas = [
        f"tolerates a read variation of {100 * sigma:.3g}%" for sigma in result.tolerance["largest_sigma"]
    ]
    assert [answer.verdicts[0].text for answer in find_answers(result)] == sigmas
    assert list(comparisons(list(find_answers(result)))) == [
        'With no retry, "default, array.rows_per_read = 64" tolerates the largest read variation.'
    ]
    result = make(
        xbarlab.tails, tmp_path / "digital", overrides={"architecture": "digital", "scheme": "saber"}
    )
    assert next(find_answers(result)).verdicts[0].text.startswith("fails at a rate of 2^-136")


def test_a_page_says_how_its_designs_differ_and_which_one_computed_rates_favour(browser, tmp_path):
    campaign = tmp_path / "plans.toml"
    campaign.write_text(
        'scheme = "lightsaber"\nmodel.kind = "ideal"\nretry.max = 0\ncell.read_sigma = ["1%", "2%"]\n'
        '[[case]]\nname = "A"\n[[case]]\nname = "<B>"\narray.rows = 32\n'
    )
    result = xbarlab.tails(campaign, out=tmp_path / "out", workers=1, progress=False)
    text = opened(browser, result.folder / "report.html").inner_text("body")
    assert 'With no retry, "<B> (ideal model)" tolerates the largest read variation.' in text
    assert "cell.read_sigma = 1%, 2%; array.rows = 128;" in text
    assert "A changes none of them.\n<B> has array.rows = 32." in text
    assert re.search(r"At 1%, the rate is 2\^-[\d.]+ At 2%", text)


def test_a_stored_search_leads_its_page_with_the_cheapest_design(tmp_path):
    page = xbarlab.report(SAMPLE.with_name("1-search"), out=tmp_path).read_text("utf-8")
    assert "<h2>What it costs</h2>" in page
    assert "The cheapest design that fails at most" in page


def test_a_stored_search_for_the_largest_sigma_answers_only_its_own_target():
    result = xbarlab.load(SAMPLE)
    (searched,) = find_answers(result)
    (other,) = find_answers(result, 1e-200)
    assert "the largest sigma" in searched.notes[0]
    assert "the largest sigma" not in str(other.notes)


def bar_widths(figure):
    return [[bar.get_width() for bar in bars] for bars in figure.axes[0].containers]


def test_the_bars_are_the_shares_of_the_trials_and_of_the_error_variance():
    result = xbarlab.load(SAMPLE)
    point_id = result.retries["point_id"].iloc[0]
    outcomes = {"attempts": [1, 2, 3], "trials": [50, 30, 20], "correct": [49, 30, 5], "point_id": point_id}
    figure = retry_figure(replace(result, retries=pd.DataFrame(outcomes)))
    assert np.ravel(bar_widths(figure)) == pytest.approx([49, 30, 5, 16])
    assert figure.axes[0].child_axes[0].get_yticklabels()[0].get_text() == "1.700 attempts"

    of_first_point = result.budget[result.budget["point_id"] == result.budget["point_id"].iloc[0]]
    drawn = [widths[0] for widths in bar_widths(budget_figure(result))]
    assert drawn == pytest.approx(100 * of_first_point["variance_share"])


def test_a_circuit_is_named_by_its_block_and_by_what_sets_it_apart():
    rows = [
        ("a", 1e5, "column", "c1"),
        ("a", 1e6, "column", "c2"),
        ("b", 1e6, "column", "c2"),
        ("a", 1e5, "tia", "t1"),
        ("a", 1e6, "tia", "t1"),
        ("b", 1e6, "tia", "t2"),
        ("b", 1e6, "sac", "s1"),
        ("b", 1e6, "sac", "s2"),
    ]
    fit = pd.DataFrame(rows, columns=["case", "cell.r_on", "block", "bench_id"]).assign(point_id="p")
    manifest = {"points": [{"point_id": "p", "swept": {"cell.r_on": 0}}]}
    manifest["warnings"] = ["models/tia-lookup-t2.json misses", "models/gate-lookup-g1.json misses"]
    result = xbarlab.Result(folder=Path(), manifest=manifest, fit=fit)
    assert list(circuit_names(result).values()) == [
        'column of "a", cell.r_on = 100 kΩ',
        "column of cell.r_on = 1 MΩ",
        'TIA of "a"',
        'TIA of "b"',
        "SAC (1 of 2)",
        "SAC (2 of 2)",
    ]
    assert worded_warnings(result) == ['the model of the TIA of "b" misses', manifest["warnings"][1]]


def test_a_notebook_shows_each_table_of_a_result_and_its_names_as_text():
    result = xbarlab.load(SAMPLE)
    page = replace(result, curves=result.curves.assign(case=NAME))._repr_html_()
    assert f"curves, {len(result.curves)} rows" in page and "sizes" not in page and "<script" not in page


def test_bad_input(tmp_path):
    for folders, message in (
        ([tmp_path], "no manifest.json"),
        ([SAMPLE, SAMPLE], "each of them once"),
        ([], "one or more"),
    ):
        with pytest.raises(xbarlab.CampaignError, match=message):
            xbarlab.report(*folders)
