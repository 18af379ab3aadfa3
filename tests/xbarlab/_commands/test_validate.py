import json
import shutil

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import xbarlab
from xbarlab import CampaignWarning
from xbarlab._cli import app
from xbarlab._hardware.blocks.adc import AdcJob

SMALL = {
    "name": "small",
    "trials": 2,
    "array.rows": 16,
    "array.columns": 16,
    "cell.read_sigma": 0.05,
    "model.samples": 300,
    "model.validation_reads": 40,
}


def call(command, folder, **keys):
    (folder / "empty.toml").touch()
    overrides = SMALL | {key.replace("__", "."): value for key, value in keys.items()}
    return command(folder / "empty.toml", out=folder / "out", overrides=overrides, workers=1, progress=False)


def verdicts(result):
    return dict(result.validation[["block", "passed"]].to_numpy())


@pytest.mark.slow
def test_true_models_pass_and_wrong_ones_fail_and_make_run_warn(tmp_path):
    honest = call(xbarlab.validate, tmp_path)
    assert verdicts(honest) == dict.fromkeys(
        ["column", "tia", "adc", "tia noise", "adc noise", "chain"], True
    )
    assert (honest.folder / "validation.png").exists()

    def scaled_surface(factor):
        return lambda surface: (
            surface | {"coefficients": (factor * np.array(surface["coefficients"])).tolist()}
        )

    def scaled_line(factor):
        return lambda line: [factor * value for value in line]

    wrong_models = [
        ("adc", "input_gain", lambda gain: 0.8 * gain, "adc"),
        ("tia", "own_noise_variance", scaled_surface(0.8), "tia noise"),
        ("column", "sensitivity_line", scaled_line(0.95), "column"),
        ("column", "sensitivity_line", scaled_line(0.5), "column"),
    ]
    for number, (block, key, change, blamed) in enumerate(wrong_models):
        folder = shutil.copytree(honest.folder, tmp_path / f"wrong-{number}")
        (path,) = folder.glob(f"models/{block}-*")
        model = json.loads(path.read_text())
        path.write_text(json.dumps(model | {key: change(model[key])}))
        done = CliRunner().invoke(app, ["validate", str(folder), "--out", str(folder), "--workers", "1"])
        assert (done.exit_code, f"the {blamed} model failed validation" in done.stderr) == (1, True)
        assert {name for name, passed in verdicts(xbarlab.load(folder)).items() if not passed} <= {
            blamed,
            "chain",
        }
    assert xbarlab.load(folder).validation["spread_ratio"].iloc[0] > 1.4
    # A run fits the edited model anew, so the verdict on it leaves with it.
    refitted = xbarlab.run(folder, out=folder, workers=1, progress=False)
    assert not any("failed validation" in warning for warning in refitted.manifest["warnings"])
    assert not (folder / "validation.csv").exists()
    assert list(folder.glob("previous/*/validation.csv"))


@pytest.mark.slow
def test_a_failed_verdict_outlives_runs_that_use_the_same_models(tmp_path, monkeypatch):
    monkeypatch.setattr("xbarlab._analyses.validation.verdicts.MAX_NOISE_ERROR", 0.0)
    with pytest.warns(CampaignWarning, match="model failed validation"):
        call(xbarlab.validate, tmp_path)
    for trials in (1, 3):
        with pytest.warns(CampaignWarning, match=r"noise model failed validation; see validation\.csv"):
            call(xbarlab.run, tmp_path, trials=trials)


@pytest.mark.slow
def test_reweighting_recovers_a_known_misread_rate(tmp_path):
    perfect = {
        "cell__r_off": 1e15,
        "cell__thermal_noise": False,
        "tia__level": "ideal",
        "adc__level": "ideal",
    }
    keys = {"array__rows": 2, "array__flip": False, "cell__read_sigma": 0.07, "model__validation_reads": 3000}
    chain = call(xbarlab.validate, tmp_path, **perfect, **keys).validation.iloc[-1]
    # Only reads with both cells conducting matter. Each cell is ON in about 44% of reads, and active in half.
    expected = 0.22**2 * 2 * stats.norm.sf(0.5 / (0.07 * np.sqrt(2)))
    assert chain["ci_low"] / 1.3 < expected < 1.3 * chain["ci_high"] < 30 * expected
    assert expected / 1.4 < chain["misread_rate"] < 1.4 * expected
    assert chain["depth_sigma"] > 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "blocks"),
    [
        (
            {"readout__design": "sac-basic", "cell__read_sigma": 0.01, "sac__weight_sigma": 0.003},
            "column tia sac adc",
        ),
        pytest.param(
            {
                "readout__design": "sac-basic",
                "tia__level": "transistor",
                "sac__unit_resistance": 3e5,
                "adc__level": "ideal",
            },
            "column tia sac",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {
                "cell__selector": "transistor",
                "cell__nonlinearity": 2,
                "tia__level": "transistor",
                "adc__level": "ideal",
                "tia__settling_time": 8e-9,
                "array__rows_per_read": 8,
            },
            "column tia",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["sac", "transistor sac", "1T1R"],
)
def test_other_chains_pass(tmp_path, keys, blocks):
    result = call(xbarlab.validate, tmp_path, **keys)
    checked = [*blocks.split(), *(f"{block} noise" for block in blocks.split()[1:]), "chain"]
    assert verdicts(result) == dict.fromkeys(checked, True), result.validation.to_string()


@pytest.mark.slow
def test_a_transistor_adc_passes_though_a_code_is_59_millivolts(tmp_path, monkeypatch):
    monkeypatch.setattr(AdcJob, "chunks", [range(80)])
    keys = {"adc__level": "transistor", "adc__unit_capacitance": 1e-13, "array__rows_per_read": 8}
    table = call(xbarlab.validate, tmp_path, **keys, cell__read_sigma=0.1).validation
    assert table["passed"].all() and "adc" in table["block"].tolist(), table.to_string()


@pytest.mark.slow
@pytest.mark.parametrize("level", ["behavioural", "transistor"])
def test_an_integrator_and_a_flash_adc_pass(tmp_path, monkeypatch, level):
    monkeypatch.setattr(AdcJob, "chunks", [range(80)])
    keys = {"readout__sensing": "integrating", "adc__architecture": "flash", "cell__selector": "transistor"}
    keys |= {"tia__level": level, "adc__level": level, "array__rows_per_read": 8, "cell__read_sigma": 0.08}
    result = call(xbarlab.validate, tmp_path, **keys)
    assert verdicts(result) == dict.fromkeys(["column", "tia", "adc", "chain"], True), (
        result.validation.to_string()
    )
    assert "the noise of clocked amplifiers" in result.validation.iloc[-1]["not_checked"]


@pytest.mark.slow
def test_what_the_chain_leaves_out_is_named(tmp_path):
    keys = {"tia__level": "ideal", "adc__level": "ideal", "readout__calibration": "reference"}
    chain = call(xbarlab.validate, tmp_path, **keys, cell__stuck_on=0.01).validation.iloc[-1]
    assert chain["not_checked"] == "coupling between columns, stuck cells, the reference column"


def test_budget_matches_closed_forms_and_finds_the_culprit(tmp_path):
    keys = {
        "array__rows": 128,
        "array__flip": False,
        "scheme": "lightsaber",
        "model__kind": "ideal",
        "trials": 10,
    }
    budget = call(
        xbarlab.budget, tmp_path, cell__read_sigma=0.03, tia__noise_sigma=0.001, **keys
    ).budget.set_index("part")
    assert budget["error_rms"].tolist() == pytest.approx([0.03 * np.sqrt(28), 0, 0.001 * 29, 0], rel=0.06)
    assert budget["variance_share"].sum() == pytest.approx(1)
    variances = budget["error_rms"].to_numpy() ** 2
    assert budget["variance_share"].to_numpy() == pytest.approx(variances / variances.sum(), rel=1e-4)
    assert budget["failure_rate_without"].tolist() == [0, 1, 1, 1]


@pytest.mark.slow
def test_budget_of_fitted_models_finds_a_noisy_adc(tmp_path):
    result = call(xbarlab.budget, tmp_path, cell__read_sigma=0, adc__comparator_noise=0.015, trials=3)
    budget = result.budget.set_index("part")
    assert budget["failure_rate_without"].to_dict() == {"cells": 1, "wires": 1, "tia": 1, "adc": 0}
    assert budget.loc["adc", "variance_share"] > 0.9
    # 15 mV at the comparator, behind a parasitic of 5%, against a code of 59.4 mV.
    assert budget.loc["adc", "error_rms"] == pytest.approx(0.015 * 1.05 / 0.0594, rel=0.05)
