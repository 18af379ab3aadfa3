import fcntl
import math
import os
import pickle
import subprocess

import matplotlib
import pandas as pd
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from pyspice_flows.ngspice._messages import is_complaint
from pyspice_flows.ngspice.library import find_program
from saber_link.trials.run import run_trials
from saber_link.trials.tally import Tally
from xbarlab._base.hashing import digest
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
matplotlib.use("agg")
threadpool_limits(1)


class Rig:
    """One point's hardware, from campaign keys with __ for the dot. Each bench runs once for all tests."""

    folder = None

    def __init__(self, **keys):
        overrides = {"model.samples": 300} | {key.replace("__", "."): value for key, value in keys.items()}
        (point,) = expand(read_campaign(None, overrides)).points
        self.architecture = self.crossbar = point.architecture
        self.kind = point.settings.model.kind

    @property
    def blocks(self):
        return self.crossbar.blocks[0]

    def _once(self, make, *key):
        with (self.folder / digest(*key)).open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if not (data := file.read()):
                file.write(data := pickle.dumps(make()))
        return pickle.loads(data)

    def samples(self, job):
        chunks = (job.simulate(chunk, timeout=60) for chunk in job.chunks)
        return self._once(lambda: pd.concat(chunks, ignore_index=True), job)

    def model(self, job):
        return self._once(lambda: job.fit(self.kind, self.samples(job)), job, self.kind)

    def experiment(self):
        return self.point().experiment

    def point(self):
        return self.crossbar.trial_point({job: self.model(job) for job in self.crossbar.jobs})

    def run(self, trials, engine=None):
        experiment, _ = point = self.point()
        (outcomes,) = run_trials([point], range(trials), engine)
        return Tally.of(outcomes, experiment.decryptions_per_chip, experiment.max_retries)


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    Rig.folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return Rig


@pytest.fixture(scope="session")
def agrees():
    def within_four_standard_errors(failures, trials, rate, reference_trials=15_000):
        error = math.sqrt(rate * (1 - rate) * (1 / trials + 1 / reference_trials))
        return abs(failures / trials - rate) <= 4 * error + 0.5 / trials

    return within_four_standard_errors


@pytest.fixture
def plain_ngspice(tmp_path):
    def run(deck):
        program = find_program()
        assert program, "the ngspice command is not installed"
        (tmp_path / "deck.cir").write_text(deck)
        done = subprocess.run([program, "-b", "deck.cir"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "error" not in done.stdout.lower()
        assert not [line for line in done.stderr.splitlines() if is_complaint("stderr", line)]
        pairs = (line.split("=") for line in done.stdout.splitlines() if line.count("=") == 1)
        return {name.strip(): value.strip() for name, value in pairs}

    return run
