"""Stopping, resuming and clusters: whatever happens to a run, curves.csv comes out the same."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import xbarlab
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally
from xbarlab import CampaignError, SimulationError
from xbarlab._campaign.file import read_campaign
from xbarlab._cli import app
from xbarlab._hardware import experiments
from xbarlab._hardware.sweep import expand
from xbarlab._parallel import cluster as _cluster
from xbarlab._readers.spice_files import Bundle
from xbarlab._results.contents import RECORD, Contents, Delivery

CAMPAIGN = """\
scheme = "lightsaber"
trials = 3000
model.kind = "ideal"
cell.read_sigma = [0.02, 0.022, 0.025]
max_failures = 150
"""


def run(folder, out="out", workers=1, scheduler=None, **keys):
    if not (folder / "mine.toml").exists():
        (folder / "mine.toml").write_text(CAMPAIGN)
    overrides = {key.replace("__", "."): value for key, value in keys.items()}
    return xbarlab.run(
        folder / "mine.toml",
        out=folder / out,
        overrides=overrides,
        workers=workers,
        scheduler=scheduler,
        progress=False,
    )


def curves(result):
    return (result.folder / "curves.csv").read_bytes()


def pieces(folder):
    return sorted((folder / "cache").glob("[0-9a-f]*"))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return run(tmp_path_factory.mktemp("plain"))


@pytest.fixture
def batches(monkeypatch):
    calls, real = [], experiments.run_trials
    monkeypatch.setattr(experiments, "run_trials", lambda p, t, e: calls.append((t, len(p))) or real(p, t, e))
    return calls


def test_a_point_stops_on_the_very_trial_that_makes_max_failures(plain, tmp_path):
    last = plain.curves.query("retries == 3")
    assert (last["trials"].tolist()[:2], last["failures"].iloc[2]) == ([3000, 3000], 150)
    stop, loud = int(last["trials"].iloc[2]), {"max_failures": 0, "cell__read_sigma": 0.025}
    assert [run(tmp_path, trials=n, **loud).curves["failures"].iloc[3] for n in (stop - 1, stop)] == [
        149,
        150,
    ]
    assert run(tmp_path, decryptions_per_chip=50, max_failures=3).curves["trials"].iloc[-1] == 50


@pytest.mark.parametrize(("rate", "most"), [(0.3, 1), (0.3, 5), (0.05, 3), (0.6, 30)])
def test_intervals_cover_after_stopping(rate, most):
    rng, covered = np.random.default_rng(1), []
    for attempts in rng.geometric(1 - rate, (600, 400)):
        outcomes = np.where(attempts > 2, 0, 2 * attempts)
        tally = Tally.of(outcomes[: np.searchsorted(np.cumsum(outcomes == 0), most) + 1], 1, 1)
        covered.append([low <= rate ** (r + 1) <= high for r in (0, 1) for low, high in [tally.interval(r)]])
    assert (np.mean(covered, axis=0) > 0.94).all()


def test_a_rerun_does_only_what_is_missing(tmp_path, batches):
    before = curves(run(tmp_path, trials=128, max_failures=0))
    assert batches == [(range(64), 3), (range(64, 128), 3)]
    run(tmp_path, trials=140, max_failures=0, cell__read_sigma=[0.02, 0.021])
    assert batches[2:] == [(range(64), 1), (range(64, 128), 1), (range(128, 140), 2)]
    assert (tmp_path / "out" / "previous" / "1" / "curves.csv").read_bytes() == before


def test_damaged_batches_are_named_and_done_again(plain, tmp_path, batches):
    folder = shutil.copytree(plain.folder, tmp_path / "copy")
    # Only batches are compressed. The order of the names changes with the code.
    first, second, third, *_ = (p for p in pieces(folder) if p.read_bytes()[32:34] == zlib.compress(b"")[:2])
    first.write_bytes(first.read_bytes()[:-1])
    second.write_bytes(third.read_bytes())
    done = CliRunner().invoke(app, ["run", str(folder), "--out", str(folder), "--workers", "1"])
    assert (done.exit_code, "were done again: 2" in done.stderr) == (0, True)
    assert (sum(points for _, points in batches), curves(xbarlab.load(folder))) == (2, curves(plain))


@pytest.mark.parametrize("room", [2, 7, 14])
def test_a_full_disk_loses_nothing(plain, tmp_path, monkeypatch, room):
    """It fills among the batches, the new files, and the copies of the old."""
    folder, real, left = (
        shutil.copytree(plain.folder, tmp_path / "copy"),
        Path.write_bytes,
        iter(range(room, -99, -1)),
    )

    def filling(path, data):
        if next(left) <= 0:
            real(path, data[:9])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return real(path, data)

    arguments = ["run", str(folder), "--out", str(folder), "--workers", "1", "--set", "trials=70"]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        done = CliRunner().invoke(app, arguments)
    assert (done.exit_code, "the disk is full" in done.stderr) == (1, True)
    assert (curves(xbarlab.load(folder)), list(folder.rglob("*.partial"))) == (curves(plain), [])
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert (folder / "previous" / "1" / "curves.csv").read_bytes() == curves(plain)


def mortal(method, left):
    return lambda *arguments: method(*arguments) if next(left) > 0 else sys.exit()


def test_a_death_at_any_step_of_publishing_leaves_a_folder_that_reruns_itself(tmp_path, monkeypatch):
    def publish(folder, age, names):
        inputs = {"design": age}
        Contents(folder).publish({"all": Delivery(dict.fromkeys(names, age.encode()), inputs)}, inputs)

    names = ["campaign.toml", "curves.csv", "manifest.json"]
    for step in range(8):
        folder = tmp_path / str(step)
        publish(folder, "old", [*names, "budget.csv"])
        left = iter(range(step, -99, -1))
        with monkeypatch.context() as patch:
            for name in ("replace", "rename"):
                patch.setattr(Path, name, mortal(getattr(Path, name), left))
            try:
                publish(folder, "new", [*names, "tails.csv"])
            except SystemExit:
                assert step < 7
        if (folder / "manifest.json").exists():
            assert len({path.read_bytes() for path in folder.glob("*.*") if path.name != RECORD}) == 1
        assert (folder / "campaign.toml").exists()
        publish(folder, "new", names)
        assert {path.name for path in folder.glob("*.*")} == {*names, RECORD}
        assert b"old" in [path.read_bytes() for path in folder.rglob("budget.csv")]


@pytest.mark.parametrize(("per_chip", "chips_per_key"), [(20, 200), (1500, 1), (7, 30)])
def test_batches_are_short_however_many_trials_share_a_chip_or_a_key(
    tmp_path, batches, per_chip, chips_per_key
):
    keys = {"decryptions_per_chip": per_chip, "chips_per_key": chips_per_key, "cell__read_sigma": 0.022}
    result = run(tmp_path, trials=4000, max_failures=0, **keys)
    assert len(batches[0][0]) <= 64
    assert max(len(trials) for trials, _ in batches) <= 1400
    (point,) = expand(read_campaign(result.folder)).points
    (at_once,) = run_trials([point.crossbar.trial_point({})], range(4000))
    tally = Tally.of(at_once, per_chip, 3, chips_per_key)
    assert result.curves["failures"].tolist() == [tally.failures(retries) for retries in range(4)]
    assert result.curves["ci_high"].tolist() == pytest.approx([tally.interval(n)[1] for n in range(4)])


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def in_the_foreground(command, folder):
    """Hears Ctrl-C even if pytest is a background job, which a shell starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
    finally:
        signal.signal(signal.SIGINT, before)
    with process:
        try:
            yield process
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.slow
def test_ctrl_c_a_kill_and_a_second_run_in_the_folder_lose_nothing(plain, tmp_path):
    (tmp_path / "mine.toml").write_text(CAMPAIGN)
    command = [sys.executable, "-m", "xbarlab", "run", "mine.toml", "--out", "out", "--workers", "2"]
    for send, number, code in ((os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)):
        had = len(pieces(tmp_path / "out"))
        with in_the_foreground([*command, "--set", "trials=1e7"], tmp_path) as process:
            wait_for(lambda had=had: len(pieces(tmp_path / "out")) > had + 3)
            with pytest.raises(CampaignError, match="another run is using"):
                run(tmp_path)
            send(process.pid, number)
            errors = process.communicate(timeout=60)[1]  # The pipe closes only when the workers are gone too.
        assert (process.returncode, "Traceback" in errors) == (code, False)
        assert ("Finished work is kept" in errors) == (code == 130)
    assert curves(run(tmp_path, workers=2)) == curves(plain)


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**options, silence_logs=50, scheduler_kwargs={"dashboard": False}) as own,
        Client(own, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(plain, cluster, tmp_path):
    victim = next(iter(cluster.run(os.getpid).values()))

    def kill():
        wait_for(lambda: pieces(tmp_path / "out"))
        os.kill(victim, signal.SIGKILL)

    (killer := threading.Thread(target=kill)).start()
    result = run(tmp_path, workers=None, scheduler=cluster.scheduler.address)
    killer.join()
    assert victim not in cluster.run(os.getpid).values()
    assert curves(result) == curves(plain)


@pytest.mark.slow
def test_workers_simulate_a_library_that_they_cannot_see(cluster, tmp_path, monkeypatch):
    (private := tmp_path / "my models").mkdir()
    (private / "all.lib").write_text("* corners\n.lib usual\n.include 'card.inc'\n.endl\n")
    (private / "card.inc").write_text(".model mine nmos level=54 version=4.8 vth0=0.3\n")
    (tmp_path / "switch.cir").write_text(".subckt switch a b gate\nM1 a gate b 0 mine w=1u l=0.1u\n.ends\n")
    keys = {
        "cell__subcircuit": tmp_path / "switch.cir",
        "process__library": private / "all.lib",
        "process__corner": "usual",
    }
    keys |= {"model__kind": "lookup", "model__samples": 200, "tia__level": "ideal", "adc__level": "ideal"}
    keys |= {"array__rows": 16, "array__columns": 8, "trials": 20, "cell__read_sigma": 0.05}
    local, real = run(tmp_path, "local", **keys), Bundle.of
    monkeypatch.setattr(Bundle, "of", lambda files: (real(files), shutil.rmtree(private))[0])
    remote = run(tmp_path, workers=None, scheduler=cluster.scheduler.address, **keys)
    assert remote.fit.equals(local.fit)
    assert curves(remote) == curves(local)


def test_cluster_mistakes_are_named(cluster, tmp_path, monkeypatch):
    with pytest.raises(CampaignError, match="either workers or a scheduler"):
        run(tmp_path, scheduler=cluster.scheduler.address)
    with pytest.raises(CampaignError, match="no Dask scheduler answers"):
        run(tmp_path, workers=None, scheduler="nonsense://")
    monkeypatch.setattr(_cluster, "code_digest", lambda: "other")
    with pytest.raises(SimulationError, match="other versions of xbarlab"):
        run(tmp_path, workers=None, scheduler=cluster.scheduler.address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(CampaignError, match="needs Dask"):
        run(tmp_path, workers=None, scheduler=cluster.scheduler.address)
