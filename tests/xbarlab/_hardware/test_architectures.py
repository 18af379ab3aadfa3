"""Every architecture and scheme through the same commands and files."""

import pandas as pd
import pytest

import xbarlab
from saber_link.costs.digital import CHIPS, digital_costs
from xbarlab._hardware.blocks.job import CharacterizationJob

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
MIXED = """
trials = 30
retry.max = 1
model.kind = "ideal"
[[case]]
name = "analog"
scheme = "rblwe-256"
cell.read_sigma = [0, "6%"]
[[case]]
name = "gates"
architecture = "logic-pim"
model = { kind = "regression", samples = 200 }
ntt.degree = 16
gate = { memristor_sigma = ["1%", "5%"], runs = 10 }
[[case]]
name = "chips"
architecture = "digital"
digital.chip = ["saber-parallel-28nm", "kina"]
"""


@pytest.fixture
def call(tmp_path):
    def called(command, text, **more):
        (tmp_path / "mine.toml").write_text(text)
        return command(tmp_path / "mine.toml", out=tmp_path / "out", workers=1, progress=False, **more)

    return called


@pytest.mark.slow
def test_three_architectures_share_one_folder(call, rig, monkeypatch):
    made = rig(architecture="logic-pim", model__samples=200)
    samples = made.samples(made.architecture.job)
    monkeypatch.setattr(
        CharacterizationJob, "simulate", lambda _, chunk, timeout: samples.iloc[chunk]
    )  # Simulated once.
    curves = call(xbarlab.run, MIXED).curves
    assert curves.query("retries == 0")["failures"].tolist() == [0, 30, 0, 30, 0]
    assert curves.groupby("case", sort=False)["retries"].max().tolist() == [1, 0, 1]
    result = call(xbarlab.tails, MIXED, max_failure=1e-6, key="gate.memristor_sigma")
    # A recorded value, not an independent one. test_gates.py holds the model behind it to ngspice.
    assert result.tolerance["largest_sigma"].item() == pytest.approx(0.0152, rel=0.03)
    assert "kina was built for rblwe-256 and rblwe-512, not saber" in result.manifest["skipped"][0]["reason"]
    costs = call(xbarlab.cost, MIXED).costs.drop_duplicates("case").set_index("case")
    assert costs["node_nm"].tolist() == [32, 45, 28]
    assert costs.loc["gates", "latency_s"] == pytest.approx(22 * 1643 * 1.1e-9, rel=1e-5)
    # A cell that is set conducts for nearly the whole cycle: 3 V across a little over 1 kΩ.
    assert costs.loc["gates", "write_energy_j"] / costs.loc["gates", "gates"] == pytest.approx(
        9.9e-12, rel=0.1
    )
    assert costs.loc["chips", "energy_j"] == pytest.approx(0.5671 * 256 / 2.5e9, rel=1e-5)
    assert (pd.isna(costs.loc["chips", "arrays"]), costs.loc["analog", "quoted"]) == (True, "")
    for command in (xbarlab.budget, xbarlab.validate):
        with pytest.raises(xbarlab.CampaignError, match="crossbar"):
            call(command, MIXED)
    sheet = call(xbarlab.characterize, MIXED, overrides={"gate.memristor_sigma": 0.01}).datasheet.set_index(
        "quantity"
    )
    figures = sheet["value"]
    assert 0 < figures["nor 01: least noise margin"] < figures["nor 01: noise margin"] < 1
    assert figures["nor 11: delay"] < figures["nor 01: delay"] < 1.1e-9


def test_the_gates_deck_runs_in_plain_ngspice(plain_ngspice):
    assert 1e5 < float(plain_ngspice(xbarlab.netlist("gate", "demo"))["ohms"]) < 3e5


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["ml-kem-512", "rblwe-256"])
def test_each_scheme_is_searched_and_confirmed(call, scheme):
    text = f'scheme = "{scheme}"\ntrials = 200\nretry.max = 0\nmodel.kind = "ideal"\ncell.read_sigma = "3%"\n'
    result = call(xbarlab.search, text + "array.rows_per_read = [128, 32]", max_failure=1e-2)
    assert (result.pareto["best"].tolist(), result.confirmation["confirmed"].all()) == ([False, True], True)
    (check,) = result.confirmation.to_dict("records")
    assert check["failure_rate"] == pytest.approx(check["computed_rate"], rel=0.6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('scheme = "rblwe-256"\noperation = "decapsulate"', "no KEM"),
        ('architecture = "logic-pim"\nntt = { degree = 512, modulus = 7681 }', "no transform of degree 512"),
        ('architecture = "logic-pim"\nntt.degree = 300', "256"),
        (
            'architecture = "digital"\nscheme = "rblwe-512"\ndigital = { chip = "kina", columns = 3 }',
            "1, 2, 4",
        ),
    ],
)
def test_what_cannot_exist_is_refused(call, text, message):
    with pytest.raises(xbarlab.CampaignError, match=message):
        call(xbarlab.cost, text)


def test_cycle_models_count_the_papers_cycles():
    def cycles(chip, scheme="saber", operation="decrypt", columns=1):
        return digital_costs(chip, scheme, operation, columns)["cycles"]

    assert [cycles(chip) for chip in ("saber-parallel-28nm", "saber-serial-65nm")] == [256, 768]
    assert [cycles("kina", "rblwe-256", columns=u) for u in (1, 2, 4, 8, 16)] == [128, 64, 32, 16, 8]
    assert [cycles("kina", "rblwe-512", operation) for operation in ("encrypt", "decrypt")] == [512, 256]
    assert digital_costs("kina", "rblwe-256", "decrypt", 2)["latency_s"] == pytest.approx(188e-9, rel=0.003)
    for chip in (name for name in CHIPS if "operations" in CHIPS[name]):
        costs = digital_costs(chip, "saber", "decapsulate", 1)
        assert 0.2 < costs["latency_s"] / costs["quoted_latency_s"] < 1
