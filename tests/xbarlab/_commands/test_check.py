"""Corners, and ``xbarlab check``, with an amplifier whose figures at each corner are known."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import xbarlab
from saber_link.chip.chip import Chip
from xbarlab import CampaignError
from xbarlab._analyses.specs import KNOWN_SPECS, read_specs
from xbarlab._campaign.file import read_campaign
from xbarlab._cli import app
from xbarlab._hardware.blocks.quantities import QUANTITIES
from xbarlab._hardware.sweep import expand

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")

# It draws its supply through 1 kΩ, its offset is in proportion to that supply, and above 2 V it latches.
TIA = """\
.subckt mine in out vdd vss params: r_feedback=40k offset=0
Ridle vdd vss 1k
Vloop gate in 0
Gamp inner 0 VALUE={1m*(v(gate)+offset*v(vdd,vss))*sgn(2-v(vdd,vss))}
Ramp inner 0 2Meg noisy=0
Camp inner 0 80f
Eout out 0 inner 0 1
Rfeedback in out {r_feedback}
Cfeedback in out 10f
.ends
"""
CAMPAIGN = """\
array.rows = 16
array.columns = 8
model.samples = 200
retry.max = 0
adc.level = "ideal"
cell.read_sigma = "2%"
tia.subcircuit = "tia.cir"
tia.absolute_sigmas.offset = "10m"

[[corner]]
name = "typical"
[[corner]]
name = "=low <b>"
process.supply = 0.8
[[corner]]
name = "high"
process = { supply = "1.5 V" }

[specs]
"tia.energy_per_read" = { max = "30 pJ" }
tia.phase_margin = { min = 45, max = "120 degrees" }
failure_rate = { max = "2^-20" }
"""
OPTIONS = {"workers": 1, "progress": False}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tia.cir").write_text(TIA)
    Path("mine.toml").write_text(CAMPAIGN)


def change(old, new):
    Path("mine.toml").write_text(CAMPAIGN.replace(old, new))


def test_a_corner_changes_no_resistor_reference_or_width():
    levels = {"tia.subcircuit": "", "tia.level": "transistor", "adc.level": "transistor"}
    change('tia.absolute_sigmas.offset = "10m"', "")
    for block, following_the_supply in (("tia", "Vdd|Vss"), ("adc", "Vadc|Vclock|Xtop|Xcap")):
        decks = [
            xbarlab.netlist(block, "mine.toml", overrides=levels | {"corner": name})
            for name in ("typical", "high")
        ]
        differences = set(decks[0].splitlines()) ^ set(decks[1].splitlines())
        assert differences
        assert all(re.match(following_the_supply, line) for line in differences)
        assert len({re.sub(r"boost=\S+", "", line) for line in differences if line.startswith("Xtop")}) <= 1


def test_a_stored_campaign_keeps_its_corners_and_specs_and_only_corners_change_the_design():
    first = read_campaign("mine.toml", {"tia.subcircuit": ""})
    Path("stored.toml").write_text(first.to_toml())
    again = read_campaign("stored.toml")
    assert (again.corners, again.specs) == (first.corners, first.specs)
    change('"2^-20"', "1e-9")
    assert read_campaign("mine.toml", {"tia.subcircuit": ""}).design == first.design
    change("supply = 0.8", "supply = 0.9")
    assert read_campaign("mine.toml", {"tia.subcircuit": ""}).design != first.design


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("process.supply = 0.8", "cell.r_on = 1e5", r"cell\.r_on would make it another chip"),
        ("supply = 0.8", "supply = [0.8, 0.9]", "write a corner for each value"),
        ('name = "high"', 'name = "typical"', "two corners are named 'typical'"),
        ("tia.phase_margin", "tia.phase_margn", r"Did you mean tia\.phase_margin\?"),
        ("tia.phase_margin", "tia.gain", r"Did you mean tia\.gain_sigma or tia\.loop_gain\?"),
        ("tia.phase_margin", "tia.noise", r"Did you mean tia\.integrated_noise\?"),
        ('"120 degrees"', '"2 V"', "must be a number of degrees"),
        ("failure_rate =", "failure_rat =", r"Did you mean failure_rate\?"),
        ("min = 45", "minimum = 45", "needs a min or a max"),
        ("min = 45", "min = 145", "min is above its max"),
        ('"30 pJ"', '"30 ns"', "cannot be read as a value in J"),
        (CAMPAIGN[CAMPAIGN.index("[specs]") :], "", "nothing to check"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_corner_or_spec_is_refused_before_anything_runs(old, new, message):
    change(old, new)
    with pytest.raises(CampaignError, match=message):
        xbarlab.check("mine.toml", **OPTIONS)
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["adc.largest_INL", "ADC.Largest INL, median"])
def test_a_spec_may_be_spelled_as_the_data_sheet_spells_it(name):
    change("tia.phase_margin = { min = 45", f'"{name}" = {{ max = 1 }}\ntia.phase_margin = {{ min = "45 deg"')
    _, linearity, margin, _ = read_specs(read_campaign("mine.toml"))
    assert (linearity.block, linearity.quantity, margin.lowest) == ("adc", "largest INL, median", 45)


def test_the_guide_names_every_spec():
    guide = (Path(__file__).parents[3] / "docs" / "sign-off.md").read_text().lower()
    assert [name for name in KNOWN_SPECS if f"`{name.rpartition('.')[2]}`" not in guide] == []


@pytest.mark.slow
def test_check_finds_each_specs_worst_corner_and_fails_on_one_that_cannot_be_simulated():
    def check():
        done = CliRunner().invoke(
            app, ["check", "mine.toml", "--workers", "1"], env={"COLUMNS": "200"}, catch_exceptions=False
        )
        return done, xbarlab.load("runs/mine")

    done, result = check()
    assert (done.exit_code, result.specs["passed"].all()) == (0, True)
    energies = result.specs[result.specs["spec"] == "tia.energy_per_read"].set_index("corner")["value"]
    assert energies.to_dict() == pytest.approx(
        {"typical": 11e-12, "=low <b>": 7.04e-12, "high": 24.75e-12}, rel=1e-3
    )
    assert re.search(r"at most 30 pJ +24\.[78] pJ +high +passed", done.stdout)
    (energy,) = result.ranges.query("block == 'tia' and quantity == 'energy per read'").to_dict("records")
    assert (energy["least_at"], energy["typical"], energy["greatest_at"]) == (
        "=low <b>",
        pytest.approx(11e-12, rel=1e-3),
        "high",
    )
    assert "'=low <b>" in Path("runs/mine/specs.csv").read_text()
    assert list(result.tails["corner"]) == ["typical", "=low <b>", "high"]
    page = Path("runs/mine/report.html").read_text("utf-8")
    assert page.index("Passed: every spec holds at all 3 corners") < page.index("What it tolerates")
    assert "<b>" not in page

    change('"30 pJ"', '"20 pJ" }\n"tia.settling_time" = { max = 50')
    done, result = check()
    assert (done.exit_code, list(result.specs.query("not passed")["corner"])) == (1, ["high"])
    assert "Failed: tia.energy_per_read does not hold at 1 of 3 corners." in done.stdout
    assert "tia.settling_time: it meets a limit by over 1000 times; is that limit really in s?" in done.stdout

    change('"30 pJ"', '"20 pJ" }\n"tia.settling_time" = { max = "1 ps"')
    done, _ = check()
    words = " ".join(done.stdout.split())
    assert "at 1 of 3 corners; tia.settling_time does not hold at 3 of 3 corners." in words

    change('"1.5 V"', '"2.5 V"')
    done, result = check()
    assert (done.exit_code, set(result.specs.query("not passed")["corner"])) == (1, {"high"})
    assert re.search("(?s)NOT MEASURED.*feedback is positive", done.stdout)


@pytest.mark.slow
def test_every_figure_of_a_data_sheet_can_be_a_spec():
    keys = {"corner": "typical", "readout.design": "sac-basic", "adc.level": "behavioural"}
    sheet = xbarlab.characterize("mine.toml", overrides=keys, **OPTIONS).datasheet
    assert set(sheet["block"]) == set(QUANTITIES)
    for row in sheet.to_dict("records"):
        assert QUANTITIES[row["block"]][row["quantity"]] == row["unit"]


@pytest.mark.slow
@pytest.mark.parametrize(("trim_at", "share"), [("each-corner", 0), ("once", 0.5)])
def test_a_trim_that_is_set_once_leaves_what_the_offset_has_moved_since(rig, trim_at, share):
    """At 1.5 V each offset is half as large again as it was when it was trimmed, at 1 V."""
    hardware = rig(
        array__rows=16,
        array__columns=8,
        adc__level="ideal",
        tia__subcircuit="tia.cir",
        tia__absolute_sigmas__offset="10m",
        process__supply=1.5,
        process__design_supply=1.0,
        readout__trim_at=trim_at,
        readout__trim_bits=12,
    )
    experiment = hardware.experiment()
    (circuits,) = experiment.circuits
    rng = np.random.default_rng(0)
    chip = Chip(experiment.banks[0], circuits, rng.integers(-4, 5, (3, 256)), rng)
    columns = chip.columns
    at_rest = circuits.tia.output(np.zeros_like(columns.load), columns.load, columns.tias)
    left = at_rest - chip.trim.offset
    assert left.std() / at_rest.std() == pytest.approx(share / 1.5, abs=0.005)


@pytest.mark.slow
def test_sampled_and_computed_rates_agree_when_trims_are_set_once(agrees):
    keys = {"corner": "high", "readout.trim_at": "once", "tia.absolute_sigmas.offset": "3.8m", "trials": 150}
    keys |= {"scheme": "lightsaber", "cell.read_sigma": 0}
    computed = 2 ** xbarlab.tails("mine.toml", overrides=keys, **OPTIONS).tails["log2_failure_rate"][0]
    failures = xbarlab.run("mine.toml", overrides=keys, **OPTIONS).curves["failures"][0]
    assert 0.05 < computed < 0.9
    assert agrees(failures, 150, computed)
    with pytest.raises(CampaignError, match=r'does not cover readout\.trim_at = "once"'):
        xbarlab.tails("mine.toml", method="importance", overrides=keys, **OPTIONS)


@pytest.mark.slow
def test_search_holds_its_target_at_the_worst_corner():
    """Heat makes the cheaper design miss a target that it meets when cold."""
    Path("hot.toml").write_text(
        'scheme = "lightsaber"\narray.rows = 32\narray.columns = 8\nmodel.samples = 200\nretry.max = 0\n'
        'tia.level = "ideal"\nadc.level = "ideal"\n'
        'cell.r_on = "10Meg"\ncell.r_off = "10G"\narray.read_time = ["5 ns", "8 ns"]\n'
        '[[corner]]\nname = "cold"\nprocess.temperature = "200 K"\n'
        '[[corner]]\nname = "hot"\nprocess.temperature = "400 K"\n'
    )
    rates = xbarlab.tails("hot.toml", **OPTIONS).tails.set_index(["array.read_time", "corner"])[
        "log2_failure_rate"
    ]
    assert rates[5e-9, "cold"] < math.log2(1e-3) < rates[5e-9, "hot"]
    result = xbarlab.search("hot.toml", max_failure=1e-3, minimize="latency", **OPTIONS)
    (best,) = result.pareto.query("best").to_dict("records")
    assert (best["array.read_time"], len(result.pareto)) == (8e-9, 2)
    stored = expand(read_campaign(result.folder / "best.toml")).points
    assert [(point.corner, point.settings.array.read_time) for point in stored] == [
        ("cold", 8e-9),
        ("hot", 8e-9),
    ]
