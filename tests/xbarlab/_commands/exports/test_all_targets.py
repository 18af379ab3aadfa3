"""What holds for every target, or for all the simulators that have arrays of their own."""

import ast
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import xbarlab
from error_models.exports.targets import TARGETS
from xbarlab._cli import app

from .reference import (
    SAC_FOLDER,
)

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")


@pytest.mark.parametrize("target", TARGETS)
def test_each_states_its_units_range_and_origin_and_a_name_stays_text(export, target):
    texts = {name: path.read_text() for name, path in export(target).items() if not name.endswith(".csv")}
    for name, text in texts.items():
        if not name.endswith(".json"):
            assert all(word in text for word in ("Units:", "Range:", "Origin:", "Limit:")) and text.isascii()
            assert not [
                line
                for line in text.splitlines()
                if line.startswith((".end\n", "#error", "=")) or line == ".end"
            ]
        if name.endswith(".py"):
            compile(text, name, "exec")
            assert "import xbarlab" not in text and "from xbarlab" not in text


@pytest.mark.parametrize("target", TARGETS)
def test_users_are_told_of_each_target(target):
    help_text = CliRunner().invoke(app, ["export", "--help"], env={"COLUMNS": "200"}).stdout
    manual = (Path(__file__).parents[4] / "docs" / "exports.md").read_text("utf-8")
    assert target in re.findall(r"[\w-]+", help_text)
    assert f"``{target}``" in xbarlab.export.__doc__
    assert f"| `{target}` |" in manual


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "c"], "has 4 points; choose one"),
        (["--to", "c", "--set", "cell.read_sigma=7%"], "no point with those values"),
        (["--to", "no-such-target"], 'choose from "crosssim"'),
    ],
)
def test_bad_input(folder, arguments, message):
    done = CliRunner().invoke(app, ["export", str(folder), *arguments], catch_exceptions=False)
    assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.parametrize("target", ["crosssim", "aihwkit"])
def test_the_ideal_adc_that_replaces_sacs_does_not_clip_noise_on_the_largest_count(tmp_path, target):
    (path,) = xbarlab.export(SAC_FOLDER, to=target, out=tmp_path, overrides={"cell.read_sigma": 0})
    tables = ast.literal_eval(re.search(r"(?ms)^MODEL = (.*?)\n(?=\S)", path.read_text())[1])
    assert tables["quantizer"]["highest"] >= 1.5 * tables["stages"]["column"]["inputs"][-1]


@pytest.mark.parametrize("target", ["crosssim", "aihwkit", "neurosim"])
def test_an_adc_that_clips_by_design_is_stated(model, target):
    short = model.model_copy(update={"quantizer": model.quantizer.model_copy(update={"highest": 7.0})})
    assert any("own ADC clips at 7," in str(text) for text in TARGETS[target](short).values())


@pytest.mark.parametrize("target", ["crosssim", "aihwkit"])
def test_the_spread_that_a_pair_of_cells_adds_is_stated(model, target):
    _, on = model.levels
    as_noisy_as_on = on.model_copy(update={"target": 2e-7, "mean": 2e-7})
    (module,) = TARGETS[target](model.model_copy(update={"levels": [as_noisy_as_on, on]})).values()
    text = " ".join(module.replace("#", " ").split())
    assert "widens the cells' spread by 41.4%" in text
    assert "they come out 25.0% too large" in text
