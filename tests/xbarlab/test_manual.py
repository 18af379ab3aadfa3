"""Runs what the README and the tutorial tell a reader to run, with fewer samples and smaller arrays."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import xbarlab
from xbarlab._cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SMALLER = ["trials=8", "model.samples=200", "model.validation_reads=40", "array.rows=32", "array.columns=16"]
TAKE_CAMPAIGNS = ("run", "tails", "cost", "characterize", "validate", "budget")
# CI does these two itself.
ELSEWHERE = (["make", "test"], [".", ".venv/bin/activate"])


def run_line(line):
    words, _, target = line.partition(" > ")
    if not (words := shlex.split(words, comments=True)) or words in ELSEWHERE:
        return
    if words[0] == "make":
        recipe = re.search(rf"(?m)^{words[1]}:.*\n\t(.*)", (ROOT / "Makefile").read_text())[1]
        words = shlex.split(recipe.replace("$(BIN)/", ""))
    assert words[0] == "xbarlab", line
    if words[1] in TAKE_CAMPAIGNS:
        words += ["--workers", "1", *(word for key in SMALLER for word in ("--set", key))]
        words += ["--set", "array.rows_per_read=32"] * (words[2] == "demo")
    done = CliRunner().invoke(app, words[1:], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    if target:
        Path(shlex.split(target, comments=True)[0]).write_text(done.stdout)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/python.md"])
def test_every_command_and_snippet_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text()
    variables = {}
    for block in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if block[1] == "sh":
            for line in block[2].splitlines():
                run_line(line)
        elif block[1] == "python":
            exec(block[2], variables)
        elif block[1] == "toml":
            Path(re.findall(r"`(\w+\.toml)`", text[: block.start()])[-1]).write_text(block[2])
        else:
            assert block[1] == "text"
    assert list(tmp_path.glob("runs/*/report.html")) or "design" in variables


def test_the_campaign_reference_is_what_the_schema_generates():
    assert (
        runpy.run_path(ROOT / "scripts" / "campaign_reference.py")["page"]()
        == (ROOT / "docs" / "keys.md").read_text()
    )


def test_each_commands_help_has_an_example_and_the_manual_lists_it():
    manual = (ROOT / "docs" / "commands.md").read_text()
    for name, command in get_command(app).commands.items():
        assert command.epilog.startswith(f"Example: xbarlab {name}")
        assert f"| `xbarlab {name}" in manual


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else ()
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ], anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_source_file_that_a_page_names_exists(page):
    folders = "|".join(path.name for path in ROOT.iterdir() if any(path.glob("*.py")))
    for name in re.findall(rf"`((?:{folders})/[\w/.-]*)`", page.read_text()):
        assert (ROOT / name).exists(), name


def test_every_reference_result_opens_and_can_be_regenerated():
    commands = runpy.run_path(ROOT / "scripts" / "regenerate_results.py")["COMMANDS"]
    folders = sorted((ROOT / "results").iterdir())
    assert [folder.name for folder in folders] == sorted(commands)
    for folder in folders:
        result = xbarlab.load(folder)
        assert not (result.curves.empty and result.costs.empty and result.datasheet.empty), folder.name
