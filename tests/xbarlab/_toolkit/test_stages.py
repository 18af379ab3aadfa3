"""A design's blocks, models and rates, against closed forms and against the commands."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import xbarlab
from xbarlab import CampaignError, CampaignWarning, CrossbarDesign, ErrorModel, SimulationError

SMALL = {"scheme": "lightsaber", "array": {"rows": 32, "columns": 16}, "model": {"samples": 200}}


@pytest.fixture(scope="module")
def design():
    return CrossbarDesign({"read_sigma": "4%"}, **SMALL, retry={"max": 1}, workers=1)


@pytest.fixture(scope="module")
def tia(design):
    return design.block("tia")


@pytest.mark.parametrize(
    ("block", "keys"),
    [
        ("column", {"cell": {"selector": "transistor", "nonlinearity": 1}}),
        ("tia", {"tia": {"level": "transistor"}}),
        ("tia", {"readout": {"sensing": "integrating"}}),
        ("sac", {"readout": {"design": "sac-basic"}}),
        ("adc", {}),
        ("adc", {"adc": {"architecture": "flash"}}),
    ],
)
def test_a_blocks_pyspice_circuit_simulates_as_its_own_deck_does(block, keys):
    it = CrossbarDesign(array={"rows": 8, "columns": 4}, **keys).block(block)
    own = it.transient().iloc[-1]
    assert it.transient(it.circuit()).iloc[-1][own.index].tolist() == pytest.approx(own.tolist(), abs=1e-5)


def test_a_changed_circuit_is_simulated_as_changed(tia):
    circuit = tia.circuit()
    circuit["Xtia"].parameters["r_feedback"] /= 2
    assert tia.transient(circuit)["out"].iloc[-1] == pytest.approx(
        tia.transient()["out"].iloc[-1] / 2, rel=2e-3
    )
    circuit.X("broken", "no_such_subcircuit", "out")
    with pytest.raises(SimulationError, match="no_such_subcircuit"):
        tia.transient(circuit)


def test_a_misspelt_parameter_of_a_changed_circuit_is_named(tia):
    circuit = tia.circuit()
    circuit["Xtia"].parameters["bandwith"] = 1e6
    with pytest.warns(CampaignWarning, match=r"reads Xtia\.bandwith"):
        tia.transient(circuit)


@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
@pytest.mark.parametrize("kind", ["lookup", "regression"])
@pytest.mark.parametrize("highest_signal", [16, 24])
def test_a_straight_sweep_from_zero_is_not_clipped_where_it_ends(tia, kind, highest_signal):
    rng = np.random.default_rng(1)
    signal = np.linspace(0, highest_signal, 400)
    rest = rng.normal(0, 0.05, 400)
    table = pd.DataFrame({"signal": signal, "load": rng.uniform(0, 32, 400), "rest": rest})
    table = table.assign(output=0.97 * signal + rest, noise_variance=0.0064, noise_bandwidth=5e7)
    model = tia.fit(table, kind)
    assert model.scores.loc[["output less rest", "rest"], "rms_error"].max() < 1e-3

    amplifier = model._model
    far_out = amplifier.instances_from(np.array([[-6.0], [6.0]]))
    ends = amplifier.output(np.array([0.0, 16.0]), np.array([8.0, 8.0]), far_out)
    assert ends.tolist() == pytest.approx([-0.3, 0.97 * 16 + 0.3], abs=0.04)


def test_a_model_is_scored_and_plotted_on_the_fifth_that_it_did_not_see(tia, tmp_path):
    samples = tia.sample()
    samples.loc[::5, "output"] += 0.5
    with pytest.warns(CampaignWarning) as caught:
        model = tia.fit(samples)
    assert "the tia's model misses held-out samples by 0.5" in " ".join(str(it.message) for it in caught)
    assert "imported from your table" in repr(model)
    assert model.scores.loc["output less rest", "bias"] == pytest.approx(-0.5, abs=0.02)
    (dots,) = model.plot(ax=Figure().add_subplot()).lines
    assert np.mean(dots.get_ydata()) == pytest.approx(-0.5, abs=0.02)

    model.save(tmp_path / "tia.json")
    loaded = ErrorModel.load(tmp_path / "tia.json")
    assert loaded.scores.equals(model.scores)
    with pytest.raises(CampaignError, match="not its samples"):
        loaded.plot()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
def test_a_users_own_model_is_the_one_that_decrypts_and_is_exported(design, tia, tmp_path):
    noisy = design.with_models(tia.fit(tia.sample().assign(noise_variance=0.3**2)))
    with pytest.warns(CampaignWarning, match="fitted to the samples of your table"):
        noisy.decrypt(1)
    quiet_cells = {"cell.read_sigma": 0}
    assert design.decrypt(8, quiet_cells)["failures"].tolist() == [0, 0]
    assert noisy.decrypt(8, quiet_cells)["failures"].tolist() == [8, 8]
    assert noisy.tails(overrides={"retry.max": 0})["checked_to_sigma"].item() == 0
    (file, *_) = noisy.export("json", tmp_path)
    assert "imported from your table" in file.read_text()
    with pytest.raises(CampaignError, match=r"fitted to another circuit .*tia\.gain"):
        noisy.decrypt(8, {"tia.gain": [500, 2000]})


@pytest.mark.slow
def test_the_toolkit_and_the_commands_give_the_same_numbers(design, tia, tmp_path):
    (tmp_path / "c.toml").write_text("")
    sweep = {"cell.read_sigma": [0.035, 0.04]}
    options = {"overrides": SMALL | sweep | {"retry.max": 1, "trials": 300}, "out": tmp_path / "out"}
    xbarlab.run(tmp_path / "c.toml", **options, workers=1, progress=False)
    result = xbarlab.tails(tmp_path / "c.toml", **options, workers=1, progress=False)

    assert tia.sample().equals(
        pd.read_parquet(tmp_path / "out/samples/tia.parquet").drop(columns=["campaign", "bench_id"])
    )
    tia.fit(tia.sample()).save(tmp_path / "tia.json")
    (stored,) = (tmp_path / "out/models").glob("tia-*")
    assert (tmp_path / "tia.json").read_bytes() == stored.read_bytes()

    from_files = design.with_models(*map(ErrorModel.load, (tmp_path / "out/models").iterdir()))
    for it in (design, from_files):
        curves = it.decrypt(300, sweep)
        assert 0 < curves["failures"].iloc[-1] < curves["failures"].iloc[-2] < 300
        assert curves.pop("trials_ended").tolist() == result.retries["trials"].tolist()
        assert np.allclose(curves, result.curves[curves.columns], rtol=1e-5)
    rates = design.tails(overrides=sweep)["log2_failure_rate"]
    assert rates.tolist() == pytest.approx(result.tails["log2_failure_rate"].tolist())


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_on_two_workers_and_writes_nothing(tmp_path):
    script = """
import xbarlab
print("start")
design = xbarlab.CrossbarDesign(model={"samples": 600}, workers=2)
print(len(design.block("tia").sample()))
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["start", "600"], done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_users_text_stays_text_in_a_notebook(tmp_path):
    (tmp_path / "<b>.cir").write_text(".subckt mine cell bit gate\nM1 cell gate bit 0 nfet\n.ends\n")
    html = CrossbarDesign({"subcircuit": tmp_path / "<b>.cir"}, model={"kind": "ideal"})._repr_html_()
    assert "&lt;b&gt;.cir" in html and "<b>" not in html


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda _: CrossbarDesign(tia={"gian": 5}), "Did you mean tia.gain?"),
        (lambda _: CrossbarDesign(rows=64), "Did you mean array.rows?"),
        (lambda _: CrossbarDesign(array={"rows": [32, 64]}), "array.rows must be one value"),
        (lambda _: CrossbarDesign(array={"rows": 8, "rows_per_read": 16}), "cannot read 16 at once"),
        (lambda _: CrossbarDesign(architecture="digital"), "takes only crossbars"),
        (lambda _: CrossbarDesign(0.02), "must be an RramCell"),
        (lambda _: CrossbarDesign(readout={"design": "sac-all"}).block("sac"), "sac must be 0 or 1"),
        (lambda it: it.block("sac"), "simulates no sac"),
        (lambda it: it.block("opamp"), "the block 'opamp'"),
        (lambda it: it.block("tia").sample(10), "model.samples = 10"),
        (lambda it: it.block("tia").transient("* a deck"), "must be a PySpice Circuit"),
        (lambda it: it.block("tia").fit({"signal": []}), "must be a pandas DataFrame"),
        (lambda it: it.block("tia").fit(pd.DataFrame({"x": range(200)})), "your table has no column"),
        (lambda it: it.block("tia").fit(pd.DataFrame(), kind="ideal"), "the kind 'ideal'"),
        (lambda it: it.with_models("tia.json"), "must be one ErrorModel"),
        (lambda it: it.decrypt(0), "trials = 0"),
        (lambda it: it.tails("importance", overrides={"operation": "encrypt"}), "does not cover"),
        (lambda it: it.export("matlab", "out"), "the target 'matlab'"),
        (lambda _: ErrorModel.load("no such model.json"), "no such model.json"),
    ],
)
def test_a_bad_argument_is_named(design, call, complaint):
    with pytest.raises(CampaignError, match=re.escape(complaint)):
        call(design)
