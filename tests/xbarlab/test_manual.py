"""Holds the manual's links, key reference and stored results to the repository."""

import re
import runpy
from pathlib import Path

import pytest
from typer.main import get_command

import xbarlab
from xbarlab._cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
