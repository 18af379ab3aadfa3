"""Tables from another simulator, made here from closed forms or from ngspice's own."""

import numpy as np
import pandas as pd
import pytest

import xbarlab
from error_models import load_model
from error_models.amplifier import AmplifierInstances
from xbarlab._hardware.blocks.imported import ImportedTable

SMALL = {"array__rows": 32, "array__columns": 16}


def tia_table(size=400, top=17):
    rng = np.random.default_rng(1)
    signal, load, offset = rng.uniform(-1, top, size), rng.uniform(0, 32, size), rng.normal(0.1, 0.2, size)
    columns = {"Signal": signal, "Load": load, "Output": 0.97 * signal + offset, "Rest": offset}
    return pd.DataFrame(columns | {"noise_variance": 4e-4, "noise_bandwidth": 5e7})


def fitted(rig, block, path):
    jobs = rig(**SMALL, **{f"{block}__samples": path}).crossbar.jobs
    (job,) = (job for job in jobs if job.imported)
    return job.fit("lookup", job.complete_imported(ImportedTable(job, has_siblings=False)))


def test_a_tia_with_unknown_draws_keeps_its_gain_offset_spread_and_noise(rig, tmp_path):
    (table := tia_table()).to_csv(tmp_path / "tia.csv", sep=";", decimal=",", index=False)
    model, load = fitted(rig, "tia", tmp_path / "tia.csv"), np.array([16.0])
    assert model.output(np.array([10.0]), load, AmplifierInstances.nominal()) == pytest.approx(9.8, abs=0.04)
    assert model.offset_sigma(16) == pytest.approx(table["Rest"].std(), rel=0.03)
    assert model.noise_variance(load) == pytest.approx(4e-4, rel=1e-3)


def test_an_adcs_thresholds_give_its_offset_and_its_mismatch_apart(rig, tmp_path):
    rng, codes = np.random.default_rng(2), np.arange(1, 32)
    offsets, tops = rng.normal(0, 0.3, (2, 60, 1)) * [[[1]], [[0.2]]]
    thresholds = codes + offsets + tops * (codes >= 16)
    columns = {
        "converter": np.repeat(range(60), 31),
        "output": np.tile(codes, 60),
        "threshold": thresholds.ravel(),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "adc.csv", index=False)
    weights, drawn = fitted(rig, "adc", tmp_path / "adc.csv").draw(rng, 20_000)
    assert (drawn.std(), weights[:, 4].std()) == pytest.approx((offsets.std(), tops.std()), rel=0.03)
    assert weights[:, :4].std(axis=0).max() < 0.003


@pytest.mark.parametrize("block", ["column", "tia", "adc"])
def test_ngspices_own_samples_give_the_same_model_as_text(rig, tmp_path, block):
    made = rig(**SMALL)
    job = getattr(made.blocks, block)
    table = made.samples(job).map(
        lambda own: " ".join(map(str, own.tolist())) if isinstance(own, np.ndarray) else own
    )
    table.to_csv(tmp_path / "own.csv", index=False)
    found, expected = (
        model.scores[0].rms_error for model in (fitted(rig, block, tmp_path / "own.csv"), made.model(job))
    )
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (tia_table().drop(columns="Rest"), "no column rest"),
        (tia_table(top=6), "does not extrapolate"),
        (tia_table(30), "a fit needs 100"),
        (
            tia_table().assign(Output=lambda own: own["Output"].mask(own.index == 3)),
            "row 5: output is not a number",
        ),
    ],
)
def test_a_table_that_will_not_do_is_refused(rig, tmp_path, table, message):
    table.to_csv(tmp_path / "tia.csv", index=False)
    with pytest.raises(xbarlab.CampaignError, match=message):
        fitted(rig, "tia", tmp_path / "tia.csv")


@pytest.mark.slow
def test_results_say_that_a_block_was_imported_and_keep_its_file(tmp_path):
    table = (
        tia_table()
        .rename(columns=str.lower)
        .assign(status=lambda own: np.where(own.index < 3, "diverged", "ok"))
    )
    table.to_parquet(tmp_path / "spectre.parquet")
    (tmp_path / "mine.toml").write_text(
        'tia.samples = "spectre.parquet"\nadc.level = "ideal"\narray = { rows = 32, columns = 16 }'
    )
    with pytest.warns(
        xbarlab.CampaignWarning, match="spectre.parquet and not to ngspice|3 of 400 simulations failed"
    ):
        keys = {"trials": 1, "model.samples": 200, "cell.distribution": "lognormal", "cell.read_sigma": 1e-3}
        result = xbarlab.run(
            tmp_path / "mine.toml", out=tmp_path / "out", overrides=keys, workers=1, progress=False
        )
    assert dict(result.fit[["block", "origin"]].values) == {
        "column": "ngspice",
        "tia": "imported from spectre.parquet",
    }
    assert load_model(next(result.folder.glob("models/tia*"))).failed_samples == 3
    assert "imported TIA" in xbarlab.plot(result).get_legend().get_texts()[0].get_text()
    assert (result.folder / "included" / "spectre.parquet").exists()
