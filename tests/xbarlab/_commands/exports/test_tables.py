"""The portable tables against our engine.

The cells' errors drown the circuits' in a whole read, so each is held to the engine alone.
"""

import json

import numpy as np
import pytest
from scipy import stats

import xbarlab
from error_models.exports.portable import Portable

from .reference import COUNT, POINT, SAC_FOLDER, engines_of, reads_of, stage_at

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")


@pytest.mark.parametrize("count", [4, COUNT])
def test_the_column_stage_is_our_engine_with_perfect_cells(folder, model, count):
    levels = reads_of(folder, POINT, count, perfect_cells=True)["level"]
    mean, fixed_sigma, noise_sigma = stage_at(model, "column", count)
    assert mean == pytest.approx(levels.mean, abs=0.005)
    assert (fixed_sigma, noise_sigma) == pytest.approx((levels.fixed, levels.noise), rel=0.04)


def test_the_adc_stage_has_our_converters_threshold_errors_and_noise(folder, model):
    rng = np.random.default_rng(1)
    threshold = COUNT - 0.5
    _, fixed_sigma, noise_sigma = stage_at(model, "adc", threshold)
    sigma = np.hypot(fixed_sigma, noise_sigma)
    trips = []
    flickers = []
    for engine, _, counts in engines_of(folder, POINT, 12, rng):
        at_threshold = np.full(counts.shape, threshold)
        below, above = (
            engine.convert(engine.levels(at_threshold + shift), rng).mean() for shift in (-sigma, sigma)
        )
        trips.append(above - below)
        flickers.append(
            np.mean(
                engine.convert(engine.levels(at_threshold), rng)
                != engine.convert(engine.levels(at_threshold), rng)
            )
        )
    # Two normals with a correlation r differ in sign with a chance of arccos(r) / pi.
    assert np.mean(flickers) == pytest.approx(np.arccos((fixed_sigma / sigma) ** 2) / np.pi, rel=0.04)
    assert stats.norm.ppf(0.5 + np.mean(trips) / 2) == pytest.approx(1, rel=0.04)


def test_the_read_stage_is_our_engines_whole_read(model, ours):
    mean, fixed_sigma, noise_sigma = stage_at(model, "read", COUNT)
    _, adc_fixed_sigma, adc_noise_sigma = stage_at(model, "adc", COUNT)
    levels = ours["level"]
    assert mean == pytest.approx(levels.mean, abs=0.01)
    assert fixed_sigma == pytest.approx(np.hypot(levels.fixed, adc_fixed_sigma), rel=0.02)
    assert noise_sigma == pytest.approx(np.hypot(levels.noise, adc_noise_sigma), rel=0.02)


def test_the_levels_are_the_campaigns_cells(model):
    for level, target in zip(model.levels, (1e-8, 1e-6), strict=True):
        found = level.mean, level.programming_sigma, level.read_sigma
        assert found == pytest.approx((target, 0.12 * target, 0.08 * target), rel=1e-3, abs=0)


def test_a_stored_folder_with_sacs_exports_a_stage_for_them(tmp_path):
    model = json.loads(
        xbarlab.export(SAC_FOLDER, to="json", out=tmp_path, overrides={"cell.read_sigma": 0})[0].read_text()
    )
    assert [stage["name"] for stage in model["stages"]] == ["column", "sac1", "adc", "read"]
    assert model["stages"][1]["mean"] == pytest.approx(model["stages"][1]["inputs"], abs=0.3)


@pytest.mark.slow
def test_an_integrator_and_a_flash_adc_export_our_engines_read(tmp_path):
    keys = {
        "scheme": "lightsaber",
        "array.rows": 32,
        "array.columns": 16,
        "array.rows_per_read": 8,
        "cell.selector": "transistor",
        "cell.programming_sigma": 0.04,
        "readout.sensing": "integrating",
        "adc.architecture": "flash",
        "model.samples": 200,
    }
    (tmp_path / "mine.toml").touch()
    folder = xbarlab.characterize(
        tmp_path / "mine.toml", out=tmp_path / "run", overrides=keys, workers=1, progress=False
    ).folder
    path, _ = xbarlab.export(folder, to="json", out=tmp_path / "json")
    model = Portable.model_validate_json(path.read_text())
    assert "each really errs on its own" in str(model.limits)

    levels = reads_of(folder, {}, 2, perfect_cells=True)["level"]
    mean, fixed_sigma, noise_sigma = stage_at(model, "column", 2)
    assert mean == pytest.approx(levels.mean, abs=0.005)
    assert np.hypot(fixed_sigma, noise_sigma) == pytest.approx(levels.spread, rel=0.02)
    assert noise_sigma == pytest.approx(levels.noise, rel=0.02)
