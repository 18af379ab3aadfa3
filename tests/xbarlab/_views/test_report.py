"""Tests the report's answers, and its page in a real browser."""

import io
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import xbarlab
from xbarlab._views.answers import find_answers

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
    answer = page.inner_text(".answer")
    assert "with no retry: up to 1.2% (at 1.2% the rate is below 0.088; at 6% the rate is 1)" in answer
    assert "at 6% comes most from cells (100%)" in answer
    with page.expect_download() as download:
        page.click("a[download='curves.csv']")
    assert download.value.path().read_bytes() == (result.folder / "curves.csv").read_bytes()


@pytest.mark.slow
def test_folders_are_laid_over_one_another(browser, tmp_path):
    computed = make(xbarlab.tails, tmp_path / "computed", overrides={"retry.max": 0})
    path = xbarlab.report(SAMPLE, computed.folder, out=tmp_path / "both.html")
    page = opened(browser, path)
    assert page.locator(".answer h3").all_inner_texts() == ["format sample", f"{NAME} (ideal model)"]
    titles = ["Failure curves", "Retries", "Error budget", "Block data sheets", "Fits", "Validation"]
    assert page.locator("h2").all_inner_texts()[1:7] == titles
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
    assert f"up to {100 * result.tolerance['largest_sigma'].item():.3g}%" in searched.verdicts[0]
    assert "none of those tried (at 0.1%" in swept.verdicts[0]
    # About 30 cells conduct: a variance of 30 (1%)^2 from them, against (30 x 0.2%)^2 from the TIA.
    shares = re.fullmatch(
        r".* at 0\.9\d+% comes most from TIAs \((\d+)%\), then cells \((\d+)%\)\.", searched.limit
    )
    assert list(map(int, shares.groups())) == pytest.approx([55, 45], abs=3)


@pytest.mark.slow
def test_each_line_that_was_searched_has_its_answer_and_no_design_claims_anothers_sigma(tmp_path):
    keys = {"array.rows_per_read": [64, 128], "cell.read_sigma": 0.01, "retry.max": 0}
    result = make(xbarlab.tails, tmp_path / "lines", overrides=keys, max_failure=1e-9)
    sigmas = [
        f"cell.read_sigma with no retry: up to {100 * sigma:.3g}%"
        for sigma in result.tolerance["largest_sigma"]
    ]
    assert [answer.verdicts[0] for answer in find_answers(result)] == sigmas
    result = make(
        xbarlab.tails, tmp_path / "digital", overrides={"architecture": "digital", "scheme": "saber"}
    )
    assert next(find_answers(result)).verdicts[0].startswith("failure rate 2^-136")


def test_a_stored_search_leads_its_page_with_the_cheapest_design(tmp_path):
    page = xbarlab.report(SAMPLE.with_name("1-search"), out=tmp_path).read_text("utf-8")
    assert "<h2>What it costs</h2>" in page
    assert "The cheapest design that fails at most" in page


def test_a_stored_search_for_the_largest_sigma_answers_only_its_own_target():
    result = xbarlab.load(SAMPLE)
    (searched,) = find_answers(result)
    (other,) = find_answers(result, 1e-200)
    assert searched.basis.startswith("The largest sigma")
    assert not other.basis.startswith("The largest sigma")


def test_bad_input(tmp_path):
    for folders, message in (
        ([tmp_path], "no manifest.json"),
        ([SAMPLE, SAMPLE], "each of them once"),
        ([], "one or more"),
    ):
        with pytest.raises(xbarlab.CampaignError, match=message):
            xbarlab.report(*folders)
