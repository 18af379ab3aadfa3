import csv
import json
import os
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import xbarlab
from error_models import load_model
from error_models.amplifier import AmplifierInstances
from error_models.exports.portable import Portable
from pyspice_flows.ngspice.jobs import SpiceRun
from pyspice_flows.ngspice.simulator import Simulator
from xbarlab import CampaignError, CampaignWarning
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.sweep import expand
from xbarlab._results.cache import open_cache

QUICK = {"scheme": "lightsaber", "trials": 12, "model.kind": "ideal", "cell.read_sigma": [0.0, 0.025, 0.06]}
SMALL = {"array.rows": 32, "array.columns": 16, "model.samples": 200, "model.kind": "regression"}
SAMPLE = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture
def run(tmp_path):
    def quick(overrides=(), out="out", text="", command=xbarlab.run, workers=1, **options):
        (tmp_path / "mine.toml").write_text(text)
        overrides = QUICK | dict(overrides)
        return command(
            tmp_path / "mine.toml",
            out=tmp_path / out,
            overrides=overrides,
            workers=workers,
            progress=False,
            **options,
        )

    return quick


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {
        name: p.read_bytes()
        for p in paths
        if not (name := str(p.relative_to(folder))).startswith(("cache", "previous"))
    }


def test_tables_have_their_columns_and_add_up(run):
    result = run()
    head = ["campaign", "case", "point_id", "cell.read_sigma"]
    counts = [
        "retries",
        "trials",
        "failures",
        "undetected",
        "failure_rate",
        "ci_low",
        "ci_high",
        "mean_attempts",
    ]
    assert list(result.curves) == head + counts
    assert list(result.retries)[:6] == [*head, "attempts", "trials"]
    quiet, middle, loud = (rows for _, rows in result.curves.groupby("cell.read_sigma"))
    assert quiet["ci_high"].tolist() == pytest.approx([1 - 0.025 ** (1 / 12)] * 4)
    assert (loud["failures"].tolist(), loud["mean_attempts"].tolist()) == ([12] * 4, [1, 2, 3, 4])
    attempts = result.retries[result.retries["cell.read_sigma"] == 0.025]
    assert middle["failures"].tolist() == (12 - attempts["correct"].cumsum()).tolist()
    assert middle["mean_attempts"].iloc[-1] == pytest.approx(attempts["attempts"] @ attempts["trials"] / 12)
    assert result.summary["retries_needed"].iloc[[0, 2]].tolist() == [0, pd.NA]
    assert result.summary["noise_sources"].tolist() == ["none", "cell reads", "cell reads"]
    assert result.manifest["points"][0]["auto"] == {"adc.step": [1], "adc.bits": [7]}


@pytest.mark.slow
def test_one_seed_fixes_every_file_whatever_the_workers_and_a_folder_reruns_itself(
    run, tmp_path, monkeypatch
):
    first = run(SMALL | {"trials": 60, "cell.read_sigma": [0.04, 0.05]}, workers=2)
    assert 0 < first.curves["failures"].iloc[0] + first.curves["failures"].iloc[4] < 120
    assert set(first.fit["block"]) == {"column", "tia", "adc"}
    assert all(load_model(first.folder / name).kind == "regression" for name in first.fit["model"])
    samples = pd.read_parquet(first.folder / "samples" / "column.parquet")
    assert (len(samples), set(samples["status"])) == (200, {"ok"})
    assert set(samples["bench_id"]) < set(first.fit["bench_id"])
    monkeypatch.chdir(tmp_path)
    second = xbarlab.run(first.folder, workers=1, progress=False)
    assert second.folder == Path("runs/mine")
    assert files_of(second.folder) == files_of(first.folder)

    monkeypatch.setattr(CharacterizationJob, "simulate", None)  # Nothing below needs ngspice again.
    xbarlab.characterize(second.folder, block="adc", workers=1, progress=False)
    assert files_of(second.folder).items() > {
        own for own in files_of(first.folder).items() if own[0] not in ("report.html", "xbarlab-files.json")
    }
    changed = xbarlab.run(
        second.folder, overrides={"retry.policy": "rotate", "trials": 2}, workers=1, progress=False
    )
    assert changed.fit.equals(first.fit.assign(point_id=changed.fit["point_id"]))


def test_a_users_own_files_are_never_overwritten(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "campaign.toml").write_text("# precious")
    with pytest.raises(CampaignError, match=r"not a results folder but holds campaign\.toml"):
        run()
    assert files_of(tmp_path / "out") == {"campaign.toml": b"# precious"}
    with open_cache(tmp_path / "busy"), pytest.raises(CampaignError, match="another run"):
        run(out="busy")


@pytest.mark.slow
def test_characterize_runs_no_trials_and_reports_failed_simulations(run, monkeypatch):
    real, count = Simulator.run, iter(range(10_000))

    def sometimes_broken(self, job):
        return real(self, SpiceRun(job.analyses, {"nothing": 1.0}) if next(count) in (3, 50) else job)

    monkeypatch.setattr(Simulator, "run", sometimes_broken)
    with pytest.warns(CampaignWarning, match="2 of 200 simulations failed"):
        result = run(SMALL, command=xbarlab.characterize, block="TIA")
    assert result.curves.empty
    assert {"bandwidth", "phase margin", "integrated noise"} < set(result.datasheet["quantity"])
    assert (set(result.fit["block"]), set(result.fit["failed"])) == ({"tia"}, {2})
    assert pd.read_parquet(result.folder / "samples" / "tia.parquet")["status"].value_counts()["error"] == 2
    with pytest.warns(CampaignWarning):
        more = run(SMALL, command=xbarlab.characterize, block="column")
    assert set(more.fit["block"]) == {"column", "tia"}
    assert not (more.folder / "previous").exists()
    with pytest.raises(CampaignError, match="no curves"):
        xbarlab.plot(result)
    with pytest.raises(CampaignError, match=r"no point has a sac.*readout\.design"):
        run(SMALL, command=xbarlab.characterize, block="sac")


@pytest.mark.slow
def test_a_crashed_simulation_is_tried_again_by_the_next_run(run, monkeypatch):
    real, count = Simulator.run, iter(range(1000))

    def killed_once(self, job):
        if next(count) == 7:
            os.kill(self.pid, signal.SIGKILL)
        return real(self, job)

    monkeypatch.setattr(Simulator, "run", killed_once)
    with pytest.warns(CampaignWarning, match="1 of 200 simulations failed"):
        run(SMALL, command=xbarlab.characterize, block="tia")
    assert set(run(SMALL, command=xbarlab.characterize, block="tia").fit["failed"]) == {0}


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"readout.design": "sac-all"}, "22-bit ADC"),
        ({"array.wire_resistance": [1, 2]}, r"sweeping array\.wire_resistance changes nothing"),
        ({"array.rows_per_read": [64, 256]}, "skipped case 'default'.*256"),
        ({"adc.mismatch_sigma": [0.01, 0.02]}, "changes nothing"),
        ({"readout.votes": 3, "readout.heavy_weight": 600}, "none is voted on"),
        ({"model.kind": "conjecture"}, "no circuit can do it"),
        (
            {"process.corner": "ff", "cell.drift_exponent": 0.05},
            r"no effect.*: .*cell\.drift_exponent, process\.corner$",
        ),
        ({"adc.bits": 5}, "holds 0 to 31 and clips"),
        pytest.param(
            {"adc.bits": 10, "tia.level": "ideal", **SMALL}, r"reference of 30\.4 V", marks=pytest.mark.slow
        ),
        ({"cell.read_sigma": 0.4}, "negative conductances"),
        pytest.param(
            {
                "cell.r_on": "1k",
                "cell.r_off": "100k",
                "model.kind": "lookup",
                "model.samples": 400,
                "tia.level": "ideal",
                "adc.level": "ideal",
            },
            "misses .* IR drop along 128 Ω of bit line.*more model.samples",
            marks=pytest.mark.slow,
        ),
        ({"array.rows_per_read": [1, 16]}, "set array.flip = false"),
    ],
)
def test_warnings(run, overrides, warning):
    with pytest.warns(CampaignWarning, match=warning):
        assert run(overrides | {"trials": 1, "scheme": "saber"}).manifest["warnings"]


def test_chips_that_share_a_key_are_counted_by_chip_and_by_key(run):
    sizes = {"trials": 50, "decryptions_per_chip": 4, "chips_per_key": 3, "retry.max": 0}
    assert run(sizes | {"decryptions_per_chip": 1, "chips_per_key": 1}).spread.empty
    spread = run(sizes | {"cell.read_sigma": [0, 0.06]}).spread
    rows = spread[["of", "count", "trials_each", "share_meeting"]].values.tolist()
    assert rows == [["chips", 12, 4, 1], ["keys", 4, 12, 1], ["chips", 12, 4, 0], ["keys", 4, 12, 0]]


def test_names_stay_text(run, tmp_path, monkeypatch):
    names = ["=1+1", "'=x", "_$\\oops$ <b>&", "NA", "007", 'a,"b"\nc\rd']
    text = "".join(f"[[case]]\nname = {json.dumps(name)}\n" for name in names)
    result = run({"trials": 1, "name": "@../../up"}, text=text)
    assert (list(result.summary["case"].unique()), set(result.curves["campaign"])) == (names, {"@../../up"})
    with (result.folder / "curves.csv").open(newline="") as file:
        assert not any(cell.startswith(("=", "@")) for row in csv.reader(file) for cell in row)
    assert ElementTree.parse(result.folder / "curves.svg").getroot().tag.endswith("svg")
    assert names[2] + " (ideal model)" in [
        text.get_text() for text in xbarlab.plot(result).get_legend().get_texts()
    ]
    monkeypatch.chdir(tmp_path)
    assert xbarlab.run(result.folder, workers=1, progress=False).folder == Path("runs/up")


def test_plot_draws_a_band_and_no_point_where_nothing_failed(run):
    result, (_, ax) = run({"array.flip": [True, False]}), plt.subplots()
    assert xbarlab.plot(result, ax=ax) is ax
    assert (ax.get_yscale(), len(ax.lines)) == ("log", 8)
    band = ax.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 0, 1].max() == result.curves["ci_high"].iloc[0]
    assert ax.lines[0].get_xdata().tolist() == [0, 0.025, 0.06]
    assert np.isnan(ax.lines[0].get_ydata()[0])
    assert ax.lines[0].get_ydata()[2] == 1
    assert [label.get_text() for label in xbarlab.plot(result, x="array.flip").get_xticklabels()] == [
        "true",
        "false",
    ]
    red = xbarlab.plot(result, cases="default", colors=["red"])
    assert {line.get_color() for line in [*red.lines, *red.get_legend().get_lines()[:2]]} == {"red"}
    with pytest.raises(CampaignError, match=r"choose from \['default'\]"):
        xbarlab.plot(result, cases=["other"])
    with pytest.raises(CampaignError, match=r"choose from cell\.read_sigma"):
        xbarlab.plot(result, x="sigma")


def test_a_stored_folder_of_format_1_opens_and_reruns(tmp_path):
    result = xbarlab.load(SAMPLE)
    assert (len(result.curves), len(result.retries), len(result.summary)) == (8, 8, 2)
    assert result.curves["failures"].tolist() == [0] * 4 + [4] * 4
    assert result.validation["passed"].all()
    assert (len(result.tails), result.tolerance["key"].tolist()) == (8, ["cell.read_sigma"] * 4)
    assert (len(result.budget), set(result.datasheet["block"])) == (10, {"column", "tia", "sac", "adc"})
    assert (len(result.limits), len(result.spread), bool(xbarlab.plot(result).lines)) == (5, 8, True)
    models = {model.block: model for model in map(load_model, (SAMPLE / "models").iterdir())}
    assert set(models) == {"column", "tia", "sac", "adc"}
    assert models["tia"].output(
        np.array([8.0]), np.array([14.0]), AmplifierInstances.nominal()
    ) == pytest.approx(8, abs=0.1)
    with pytest.warns(CampaignWarning, match="no effect"):
        again = xbarlab.run(
            SAMPLE, out=tmp_path, overrides={"model.kind": "ideal"}, workers=1, progress=False
        )
    assert again.curves["failures"].tolist() == result.curves["failures"].tolist()


def test_a_stored_sized_design_opens_with_its_flash_converter_and_its_integrator(tmp_path):
    sized = xbarlab.load(SAMPLE.with_name("1-sizing"))
    assert (len(sized.sizes), len(sized.allocation), sized.certificate["confirmed"].item()) == (9, 12, True)
    (point,) = expand(read_campaign(sized.folder / "sized.toml")).points
    assert point.id == sized.manifest["points"][0]["point_id"]
    assert {job.id for job in point.architecture.jobs} == set(sized.fit["bench_id"])
    (flash,) = map(load_model, sized.folder.glob("models/adc-*"))
    assert flash.top_code == 8
    assert "The sized design takes 45.2 nJ" in xbarlab.report(sized.folder, out=tmp_path).read_text("utf-8")


def test_the_other_stored_samples_of_format_1_open(tmp_path):
    searched, mixed = (xbarlab.load(SAMPLE.with_name(name)) for name in ("1-search", "1-architectures"))
    assert (len(searched.costs), searched.pareto["best"].sum(), searched.confirmation["confirmed"].all()) == (
        2,
        1,
        True,
    )
    assert mixed.costs["cycles"].tolist() == [22 * 1643, 256]
    (gate,) = map(load_model, (mixed.folder / "models").iterdir())
    assert gate.edges[0].constant == pytest.approx(0.13, abs=0.02)
    for result in (searched, mixed, xbarlab.load(SAMPLE)):  # Their campaigns still mean the same points.
        points = expand(read_campaign(result.folder)).points
        assert [point.id for point in points] == [point["point_id"] for point in result.manifest["points"]]
        assert b"</html>" in xbarlab.report(result.folder, out=tmp_path).read_bytes()
    assert len(expand(read_campaign(searched.folder / "best.toml")).points) == 1
    cells = SAMPLE.with_name("1-cells")
    path, _ = xbarlab.export(cells, to="json", out=tmp_path)
    old, new = (Portable.model_validate_json(own.read_bytes()) for own in (cells / "model.json", path))
    assert (
        [level.mean for level in new.levels]
        == [level.mean for level in old.levels]
        == pytest.approx([1e-6, 4e-5], rel=0.05)
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"format_version": 9}', "format_version 9"),
        ("manifest.json", "{", "damaged"),
        ("manifest.json", '{"format_version": 1}', "damaged"),
        ("curves.csv", "", "damaged"),
        ("curves.csv", "a;b\n1;2\n", "no column campaign"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, name, content, message):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    (folder / name).write_text(content)
    with pytest.raises(CampaignError, match=message):
        xbarlab.load(folder)
