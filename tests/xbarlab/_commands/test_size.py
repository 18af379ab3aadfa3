"""``size`` against a problem with a known optimum, and against trials of the design that it finds."""

import math
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import xbarlab
from saber_link.importance.rates import Rate
from xbarlab import CampaignError
from xbarlab._analyses.sizing.candidates import Candidate, Figure
from xbarlab._analyses.sizing.optimizer import Optimizer
from xbarlab._analyses.sizing.space import Space
from xbarlab._analyses.sizing.surrogate import Limit, Surrogate, variances
from xbarlab._analyses.sizing.variables import Variable, variables_of
from xbarlab._campaign.file import read_campaign
from xbarlab._cli import app
from xbarlab._hardware.sweep import expand

SMALL = """
scheme = "lightsaber"
array = { rows = 32, columns = 16 }
retry.max = 0
model.samples = 200
"""
OP_AMP = """.subckt mine in out vdd vss params: r_feedback=40k current=100u
Gamp inner 0 in 0 {10*current}
Ramp inner 0 2Meg noisy=0
Camp inner 0 80f
Eout out 0 inner 0 1
Rfeedback in out {r_feedback}
Cfeedback in out 10f
.ends
"""


def held(**values):
    lines = [f'"{key.replace("__", ".")}" = {{ min = {it}, max = {it} }}' for key, it in values.items()]
    return "\n".join(["[bounds]", *lines, ""])


MOST_HELD = held(
    array__read_voltage=0.2,
    array__read_time=11e-9,
    tia__settling_time=2e-9,
    tia__feedback_resistance=1e5,
    tia__bandwidth=2e9,
    tia__offset_sigma=5e-4,
    adc__bit_time=1e-9,
    adc__mismatch_sigma=0.005,
    adc__offset_sigma=1e-3,
    adc__unit_capacitance=5e-15,
)


def variables(tmp_path, text):
    (tmp_path / "c.toml").write_text(text)
    campaign = read_campaign(tmp_path / "c.toml")
    return {it.key: it for it in variables_of(campaign, expand(campaign).points[0].crossbar)}


def test_the_surrogate_finds_the_optimum_of_a_geometric_program():
    def candidate(x, y):
        costs = {"energy_j": x + 4 * y, "tia_energy_j": x, "adc_energy_j": 4 * y}
        costs |= dict.fromkeys(["area_mm2", "tia_area_mm2", "latency_s", "read_latency_s"], 1.0)
        figures = {Figure("", "cost", name): cost for name, cost in costs.items()}
        figures |= {
            Figure("", "variance", "noise", "tia"): 9 / x,
            Figure("", "variance", "noise", "adc"): 1 / y,
        }
        return Candidate({}, None, [], figures, is_quick=True)

    surrogate = Surrogate.fit(candidate(1, 1), [candidate(2, 1), candidate(1, 2)], np.log([2, 2]))
    limit = Limit("rate", variances(surrogate.values, ""), 1.0)
    # By Lagrange, each part costs in proportion to the root of its cost times its variance: 3 and 2 of 5.
    step, excesses = surrogate.solve("energy_j", [limit], (np.full(2, -9.0), np.full(2, 9.0)), caution=0)
    assert np.exp(step) == pytest.approx([15, 2.5], rel=1e-3)
    assert excesses == pytest.approx([0], abs=1e-6)

    step, excesses = surrogate.solve("energy_j", [limit], (np.zeros(2), np.log([3, 2])), caution=0)
    assert np.exp(step) == pytest.approx([3, 2])
    assert excesses == pytest.approx([math.log(3.5)])


def test_a_longer_settling_leaves_the_rest_of_the_read_as_it_is():
    space = Space(
        [Variable("array.read_time", 1e-8, 1e-9, 1e-6), Variable("tia.settling_time", 2e-9, 1e-10, 1e-7)]
    )
    moved = space.moved({"array.read_time": 1e-8, "tia.settling_time": 2e-9}, np.log([1, 3]))
    assert moved == pytest.approx({"array.read_time": 1.4e-8, "tia.settling_time": 6e-9}, abs=1e-15)


def test_a_users_parameter_is_sized_once_it_has_bounds(tmp_path):
    (tmp_path / "mine.cir").write_text(OP_AMP)
    text = 'tia.subcircuit = "mine.cir"\n'
    assert not [key for key in variables(tmp_path, text) if "parameters" in key or "bandwidth" in key]
    bounded = variables(tmp_path, text + '[bounds]\ntia.parameters.current = { min = "10u", max = "1m" }')
    assert bounded["tia.parameters.current"][1:] == pytest.approx((1e-4, 1e-5, 1e-3))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[bounds]\n"array.read_time" = { min = "1 ns" }', "needs both a min and a max"),
        ('[bounds]\n"array.read_time" = 5', "bounds: array.read_time needs a min or a max"),
        ('[bounds]\n"array.read_tme" = { min = 1, max = 2 }', "Did you mean array.read_time?"),
        ('[bounds]\n"array.rows" = { min = 8, max = 64 }', "takes no continuous value"),
        ('[bounds]\n"array.read_voltage" = { min = 0.3, max = 0.1 }', "no more than its max"),
        ('[bounds]\n"array.read_voltage" = { min = 0.1, max = "3 A" }', "array.read_voltage = '3 A'"),
        ('[bounds]\n"tia.parameters.w" = { min = 1, max = 2 }', "no tia subcircuit with a parameter w"),
        ('cell.read_sigma = ["1%", "2%"]', "takes one design, and this has 2"),
        ('model.kind = "ideal"', "cannot take an ideal model"),
        ('adc.level = "ideal"', "cannot take an ideal ADC"),
        ('architecture = "digital"', "takes only crossbars"),
    ],
)
def test_what_cannot_be_sized_is_refused_before_any_work(tmp_path, text, complaint):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(CampaignError, match=re.escape(complaint)):
        xbarlab.size(tmp_path / "c.toml", max_failure=1e-3, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_sized_design_meets_its_spec_and_samples_a_little_below_its_target(tmp_path, monkeypatch):
    corners = '[[corner]]\nname = "cool"\n[[corner]]\nname = "hot"\nprocess.temperature = "85 C"\n'
    spec = '[specs]\n"adc.noise" = { max = 0.05 }\n'
    (tmp_path / "c.toml").write_text(f'{SMALL}cell.read_sigma = "2%"\n{corners}{spec}{MOST_HELD}')
    result = xbarlab.size(
        tmp_path / "c.toml", max_failure=0.05, out=tmp_path / "out", workers=1, progress=False
    )

    (certificate,) = result.certificate.to_dict("records")
    assert certificate["confirmed"] and certificate["corner"] == "hot"
    assert result.specs["passed"].all()
    assert "no effect" not in str(result.manifest["warnings"])
    assert result.specs["value"].max() == pytest.approx(0.05, rel=0.1)
    allocation = result.allocation.set_index(["block", "quantity"])
    assert allocation["variance_share"].sum() == pytest.approx(1, abs=0.001)
    # Only part of an amplifier's current goes as the inverse of its noise squared.
    tia_noise = allocation.loc[("tia", "noise")]
    assert 0 < tia_noise["saving_if_relaxed"] < (1 - 1.1**-2) * tia_noise["block_energy_j"]
    assert "The sized design takes" in (tmp_path / "out" / "report.html").read_text()

    monkeypatch.chdir(tmp_path.parent)
    keys = {"seed": 7, "trials": 4000, "corner": "hot"}
    run = xbarlab.run(
        tmp_path / "out" / "sized.toml", overrides=keys, out=tmp_path / "run", workers=1, progress=False
    )
    assert 0.005 < run.curves["failure_rate"].item() < 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
def test_a_doubtful_estimate_far_below_the_computed_rate_does_not_relax_the_design(tmp_path, monkeypatch):
    certify = Optimizer._certify
    checked_values = []

    def certify_doubtfully(optimizer, candidate):
        checked_values.append(candidate.values)
        check = certify(optimizer, candidate)
        low_rate = Rate(-10.0, -11.0, -9.0, doubts=("a few weights dominate",))
        return check._replace(rates=[low_rate], verdict="unproven")

    monkeypatch.setattr(Optimizer, "_certify", certify_doubtfully)
    (tmp_path / "c.toml").write_text(f'{SMALL}cell.read_sigma = "2%"\n{MOST_HELD}')
    result = xbarlab.size(
        tmp_path / "c.toml", max_failure=0.05, out=tmp_path / "out", workers=1, progress=False
    )
    assert len(checked_values) == 1
    assert "A longer time limit may settle it" in str(result.manifest["warnings"])


@pytest.mark.slow
def test_a_target_that_the_cells_rule_out_exits_with_1_and_names_them(tmp_path):
    bounds = MOST_HELD + '"adc.comparator_noise" = { min = 2e-4, max = 2e-4 }'
    (tmp_path / "c.toml").write_text(f'{SMALL}cell.read_sigma = "5%"\n{bounds}')
    words = ["size", str(tmp_path / "c.toml"), "--max-failure", "1e-9", "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(app, [*words, "--workers", "1"], catch_exceptions=False)
    assert done.exit_code == 1
    assert "Its largest error is the column's cell variation" in done.output
    assert not (tmp_path / "out" / "sized.toml").exists()
