"""Costs against arithmetic done apart from the plan, and against the figures of XCRYPT."""

import math
import re
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from scipy import constants, stats

import xbarlab
from pyspice_flows.benches.figures_of_merit import measure_amplifier
from saber_link.costs.components import FIGURES
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.crossbar_costs import build_options, costs_of
from xbarlab._hardware.sweep import expand

PAPER = {"model__kind": "ideal", "adc__bits": 6, "readout__skip_dead_reads": False}


@pytest.fixture
def costs(rig):
    return lambda attempts=1.0, **keys: costs_of(rig(**keys).crossbar, attempts)


def test_schoolbook_under_the_papers_assumptions(costs):
    row = costs(**PAPER)
    assert (row["arrays"], row["adcs"], row["conversions"], row["writes"]) == (48, 768, 61_440, 0)
    assert (row["latency_s"], row["adc_energy_j"]) == pytest.approx(
        (80e-9, 61_440 * 0.945e-12), rel=1e-5, abs=0
    )
    assert row["energy_j"] == pytest.approx(
        sum(v for k, v in row.items() if re.fullmatch(r"(?!key)\w+_energy_j", k)), rel=1e-5, abs=0
    )
    assert row["area_mm2"] == pytest.approx(
        sum(v for k, v in row.items() if k.endswith("_area_mm2")), rel=1e-5
    )
    assert row["lifetime_years"] == pytest.approx(1e12 / 86_400 / 365.25, rel=1e-5)
    row = costs(**PAPER, operation="encrypt")
    assert (row["writes"], row["conversions"]) == (48 * 128 * 128, 6144 * (3 * 13 + 10))
    assert row["latency_s"] == pytest.approx(128 * 25e-9 + 49 * 8e-9)
    assert row["lifetime_years"] == pytest.approx(1e12 / 1e5 / 365.25, rel=1e-5)


@pytest.mark.parametrize(
    ("case", "paper"),
    [
        ("X-SB, decrypt", (80e-9, 0.06e-6, 8.5, 4.3)),
        ("X-K2, decrypt", (80e-9, 0.044e-6, 11.3, 5.8)),
        ("X-SB, encrypt", (3.6e-6, 0.37e-6, 0.20, 0.70)),
    ],
)
def test_built_in_designs_come_within_15_percent_of_the_paper(case, paper):
    campaign = read_campaign("xcrypt-designs")
    (point,) = expand(replace(campaign, cases={case: campaign.cases[case]})).points
    row = costs_of(point.crossbar)
    ours = [row[name] for name in ("latency_s", "energy_j", "computational_efficiency", "energy_efficiency")]
    assert ours == pytest.approx(paper, rel=0.15, abs=0)


def test_the_adcs_scaling_gives_the_tables_seven_bit_row(rig):
    (scale,) = build_options(rig().crossbar).parts.adc_scale(np.array([7]))
    assert (945 * scale, 435 * scale) == pytest.approx((1365, 628.33), rel=1e-4)


def test_only_the_published_short_adc_saves_energy_and_only_sharing_saves_its_area(costs):
    shifts = np.add.outer(range(10), range(4)).ravel()
    bits = np.minimum(10 - shifts[shifts < 10], 6)
    published, shared = (
        costs(**PAPER, adc__precision="modulo-published", adc__sharing=s) for s in (False, True)
    )
    expected = 1536 * (315e-15 * 2.0 ** (bits - 6) + 105e-15 * bits).sum()
    assert (published["adc_energy_j"], shared["adc_energy_j"]) == pytest.approx(
        [expected] * 2, rel=1e-5, abs=0
    )
    full, real = costs(**PAPER), costs(**PAPER, adc__precision="modulo", adc__sharing=True)
    assert (real["adc_energy_j"], real["adc_area_mm2"]) == (full["adc_energy_j"], full["adc_area_mm2"])
    assert published["adc_area_mm2"] == full["adc_area_mm2"] > 1.5 * shared["adc_area_mm2"]
    assert shared["latency_s"] == full["latency_s"]


def test_remedies_cost_what_they_do(costs):
    plain, voted = costs(), costs(readout__votes=3, readout__heavy_weight=256)
    assert (plain["reads"], plain["latency_s"]) == (52_224, pytest.approx(10 * 11e-9 + 2e-9))
    assert plain["tia_energy_j"] == pytest.approx(52_224 * 483e-6 * 11e-9, rel=1e-5, abs=0)
    assert voted["reads"] - plain["reads"] == 2 * 8 * 6 * 256
    assert voted["latency_s"] == pytest.approx((5 + 5 * 3) * 11e-9 + 6e-9)
    retried = costs(attempts=1.5)
    assert [retried[k] / plain[k] for k in ("energy_j", "latency_s", "area_mm2")] == pytest.approx(
        [1.5, 1.5, 1], rel=1e-4
    )
    verified = costs(cell__programming_sigma=0.05, cell__verify_tolerance=0.025, cell__per_bit=2)
    assert verified["cells"] == 2 * plain["cells"]
    assert verified["key_writes"] == pytest.approx(
        verified["cells"] / (2 * stats.norm.cdf(0.5) - 1), rel=1e-4
    )


def test_a_key_moved_into_flags_and_trims_is_paid_for(costs):
    bare = costs(array__rows_per_read=2, array__flip=False, readout__calibration="none")
    assert (bare["flag_area_mm2"], bare["calibration_energy_j"]) == (0, 0)
    row = costs(array__rows_per_read=2)
    assert row["flag_area_mm2"] > row["cells"] / 2 * 0.158e-6 > 30 * row["array_area_mm2"] / 2
    assert row["calibration_area_mm2"] > 8 * row["cells"] / 2 * 0.158e-6


def test_a_cascade_spends_its_time_writing_buffers(costs):
    row = costs(model__kind="ideal", readout__design="cascade")
    assert row["latency_s"] == pytest.approx(10 * (11e-9 + 32 * 25e-9) + 3 * 11e-9 + 8e-9)
    assert (row["writes"], row["conversions"], row["lifetime_operations"]) == (52_224, 256, 1e12)


def test_the_tias_figures_are_those_of_its_netlist(rig):
    bench = rig(tia__level="transistor").blocks.tia.bench
    assert FIGURES["tia_power"][0] == pytest.approx(
        measure_amplifier(bench, 60).figures["energy per read", "J"] / 11e-9, rel=0.02
    )
    text = files("netlists").joinpath("circuits", "two_stage_tia.cir").read_text()
    sizes = re.findall(r"wide=(\d+) long=(\d+)(?: count=(\d+))?", text)
    gates = sum(math.prod(int(n or 1) for n in own) for own in sizes) * 32e-9**2
    capacitors = sum(map(float, re.findall(r"c_\w+=(\S+)", text))) * 1.2e-9 / (3.9 * constants.epsilon_0)
    assert FIGURES["tia_area_um2"][0] == pytest.approx(1e12 * (gates + capacitors), rel=0.01)


@pytest.mark.slow
def test_a_campaign_may_use_its_own_figures_and_its_ngspice_energies(tmp_path):
    keys = {
        "scheme": "lightsaber",
        "array.rows": 32,
        "array.columns": 16,
        "model.samples": 200,
        "retry.max": 0,
    }
    keys |= {"tia.level": "ideal", "adc.level": "ideal", "cost.energies": ["components", "ngspice"]}
    (tmp_path / "mine.toml").write_text('cost.adc_power = "2 mW"\ncost.dac_power = "1 fW"')
    with pytest.warns(xbarlab.CampaignWarning, match="keep their component figures"):
        table = xbarlab.cost(
            tmp_path / "mine.toml", out=tmp_path / "out", overrides=keys, workers=1, progress=False
        ).costs
    assert table["ngspice_energies"].tolist() == ["none", "column"]
    assert table["adc_energy_j"][0] == pytest.approx(
        table["conversions"][0] * 2e-12 * (1 / 6 + 5 / 9), rel=1e-4, abs=0
    )
    # A read has about seven cells of 1 MΩ at 0.2 V for 11 ns.
    assert table["array_energy_j"][1] / table["reads"][1] == pytest.approx(
        7 * 0.04e-6 * 11e-9, rel=0.5, abs=0
    )
