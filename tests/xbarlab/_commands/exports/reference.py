"""The campaign that is exported, and what our own engine says that each export should give."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.patterns import real_operands
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.programming import input_bits
from xbarlab._commands.export import chosen_point, stored_models

NAME = '=1+1 "q" \'\'\' """ */ `x \\\n.end\n#error \u2028 {x} $y'
"""This campaign name would break out of a comment, a string or a spreadsheet's cell if it were not quoted."""
KEYS = {
    "name": NAME,
    "scheme": "lightsaber",
    "trials": 1,
    "model.samples": 200,
    "array.rows": 32,
    "array.columns": 16,
    "array.wire_resistance": 30,
    "cell.distribution": "lognormal",
    "cell.programming_sigma": 0.12,
    "cell.read_sigma": [0.08, 0.09],
    "tia.noise_sigma": 0.01,
    "readout.calibration": ["none", "trim"],
}
POINT = {"cell.read_sigma": "8%", "readout.calibration": "none"}
TRIMMED = POINT | {"readout.calibration": "trim"}
COUNT = 8
"""Exports are compared with our engine in reads of this many conducting cells."""
ACTIVE_ROWS = 16
INPUTS = 1.0 * (np.arange(32) < ACTIVE_ROWS)
CELL = 1e-6, 1e-6 * np.hypot(0.12, 0.08)
"""These are an ON cell's mean and sigma, in siemens."""
SAC_FOLDER = Path(__file__).parents[2] / "formats" / "1"

# A part is probed with these two standard normals, at this input.
FIXED = 1.5
NOISE = -0.75
SIGNAL = 7.25


class Reads(NamedTuple):
    """The mean and spread of some reads, and the part of that spread which each read draws afresh."""

    mean: float
    spread: float
    noise: float

    @classmethod
    def of(cls, first, second):
        """Summarise two reads of the same columns."""
        return cls(np.mean([first, second]), np.std([first, second]), np.std(first - second) / np.sqrt(2))

    @property
    def fixed(self):
        return np.sqrt(self.spread**2 - self.noise**2)

    def assert_like(self, expected):
        """Allow 0.02 of a cell in the mean, and 2% in the spread and the noise."""
        assert self.mean == pytest.approx(expected.mean, abs=0.02)
        assert (self.spread, self.noise) == pytest.approx((expected.spread, expected.noise), rel=0.02)


def engines_of(folder, keys, chips, rng, perfect_cells=False):
    """Yield chips that hold a real key and input, each with its noise and the true count of every read."""
    _, point = chosen_point(folder, keys)
    experiment = point.crossbar.trial_point(stored_models(folder, point)).experiment
    (bank,) = experiment.banks
    (circuits,) = experiment.circuits
    noise = point.crossbar.noise
    if perfect_cells:
        circuits = circuits.without_cell_errors()
        noise = ReadNoise(tia=noise.tia)
    for _ in range(chips):
        key, (operand,) = real_operands(experiment.scheme, rng)
        bits = input_bits(bank, operand)
        ideal = MatrixReader(Chip(bank, Circuits(), key, rng), bits, rng)
        yield MatrixReader(Chip(bank, circuits, key, rng), bits, rng), noise, ideal.analog(ReadNoise(), rng)


def reads_of(folder, keys, count=COUNT, perfect_cells=False):
    """Return our engine's analog levels and its codes, in the reads of that count."""
    rng = np.random.default_rng(1)
    levels = []
    codes = []
    for engine, noise, counts in engines_of(folder, keys, 6, rng, perfect_cells):
        twice = [engine.analog(noise, rng) for _ in range(2)]
        levels.append([level[counts == count] for level in twice])
        codes.append([engine.convert(engine.levels(level), rng)[counts == count] for level in twice])
    return {"level": Reads.of(*np.hstack(levels)), "code": Reads.of(*np.hstack(codes))}


def agree(samples, expected):
    """Say whether samples have the expected mean to 0.25%, and the expected spread to 2%."""
    mean, spread, *_ = expected
    same_mean = np.mean(samples) == pytest.approx(mean, rel=0.0025, abs=0)
    return same_mean and np.std(samples) == pytest.approx(spread, rel=0.02, abs=0)


def stage_at(model, name, signal):
    """Return a stage's mean, fixed sigma and noise sigma at one input."""
    stage = model.stage(name)
    curves = stage.mean, stage.fixed_sigma, stage.noise_sigma
    return [float(np.interp(signal, stage.inputs, curve)) for curve in curves]


def probed_stage(model, name):
    mean, fixed_sigma, noise_sigma = stage_at(model, name, SIGNAL)
    return pytest.approx(mean + FIXED * fixed_sigma + NOISE * noise_sigma, abs=1e-4)


def probed_cell(model, on):
    level = model.levels[on]
    programming_error = level.programming_sigma * np.interp(FIXED, model.normals, level.programming_law)
    read_noise = level.read_sigma * np.interp(NOISE, model.normals, level.read_law)
    return pytest.approx(level.mean + programming_error + read_noise, rel=1e-4, abs=0)
