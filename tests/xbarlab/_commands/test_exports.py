"""Each export runs in its target, against reads of real decryptions in our own engine.

CROSSSIM names a checkout of CrossSim, and AIHWKIT_PYTHON a Python that has AIHWKit. Their tests are opt-in.
"""

import ast
import csv
import functools
import importlib.util
import io
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import jsonschema
import numpy as np
import pandas as pd
import pytest
import verilogae
from scipy import stats
from typer.testing import CliRunner

import xbarlab
from error_models.exports.json_model import schema
from error_models.exports.portable import Portable
from error_models.exports.targets import TARGETS
from saber_link.chip.chip import Chip
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.chip.patterns import real_operands
from saber_link.engines.dense.matrix_read import MatrixReader
from saber_link.mapping.programming import input_bits
from xbarlab._cli import app
from xbarlab._commands.export import _chosen, _stored_models

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
NAME = '=1+1 "q" \'\'\' """ */ `x \\\n.end\n#error \u2028 {x} $y'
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
ACTIVE_ROWS = 16
INPUTS = 1.0 * (np.arange(32) < ACTIVE_ROWS)
NORMALS = stats.norm.ppf((np.arange(200) + 0.5) / 200)
NORMALS /= NORMALS.std()
CELL = 1e-6, 1e-6 * np.hypot(0.12, 0.08)
SAC_FOLDER = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    own = tmp_path_factory.mktemp("exports")
    (own / "mine.toml").touch()
    return xbarlab.run(own / "mine.toml", out=own / "run", overrides=KEYS, workers=1, progress=False).folder


@pytest.fixture
def export(folder, tmp_path):
    def files_by_name(target, keys=POINT):
        return {path.name: path for path in xbarlab.export(folder, to=target, out=tmp_path, overrides=keys)}

    return files_by_name


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    path, _ = xbarlab.export(folder, to="json", out=tmp_path_factory.mktemp("json"), overrides=POINT)
    return Portable.model_validate_json(path.read_text())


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
    _, point = _chosen(folder, keys)
    experiment = point.crossbar.experiment(_stored_models(folder, point))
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
        codes.append([engine._convert(level, rng)[counts == count] for level in twice])
    return {"level": Reads.of(*np.hstack(levels)), "code": Reads.of(*np.hstack(codes))}


@pytest.fixture(scope="module")
def ours(folder):
    return reads_of(folder, POINT)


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


# The tables. The cells' errors drown the circuits' in a whole read, so each is held to the engine alone.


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
        below, above = (engine._convert(at_threshold + shift, rng).mean() for shift in (-sigma, sigma))
        trips.append(above - below)
        flickers.append(np.mean(engine._convert(at_threshold, rng) != engine._convert(at_threshold, rng)))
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


# C, SPICE and Verilog-A. Each is sampled as a whole, and each of its parts is probed with known normals.

FIXED = 1.5
NOISE = -0.75
SIGNAL = 7.25


def probed_stage(model, name):
    mean, fixed_sigma, noise_sigma = stage_at(model, name, SIGNAL)
    return pytest.approx(mean + FIXED * fixed_sigma + NOISE * noise_sigma, abs=1e-4)


def probed_cell(model, on):
    level = model.levels[on]
    programming_error = level.programming_sigma * np.interp(FIXED, model.normals, level.programming_law)
    read_noise = level.read_sigma * np.interp(NOISE, model.normals, level.read_law)
    return pytest.approx(level.mean + programming_error + read_noise, rel=1e-4, abs=0)


C_PROGRAM = """
#include <stdio.h>
#include "xbarlab.h"
int main(void) {
    unsigned long long s = 1;
    printf("%g %g %g\\n", xbarlab_column(PROBE), xbarlab_adc(PROBE), xbarlab_read(PROBE));
    printf("%g %g 0\\n", xbarlab_cell(0, FIXED, NOISE), xbarlab_cell(1, FIXED, NOISE));
    for (int n = 0; n < 40000; n++) {
        double sum = 0, first = 0;
        for (int k = 0; k < 8; k++) sum += first = xbarlab_cell(1, xbarlab_normal(&s), xbarlab_normal(&s));
        double level = xbarlab_column(sum * 1e6, xbarlab_normal(&s), xbarlab_normal(&s));
        double code = xbarlab_quantize(xbarlab_adc(level, xbarlab_normal(&s), xbarlab_normal(&s)));
        printf("%g %g %g\\n", first, level, code);
    }
    return !isnan(xbarlab_column(17, 0, 0));
}
"""


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-xc++", "-DXBARLAB_API="]])
def test_c(export, model, ours, tmp_path, compiler):
    export("c")
    (tmp_path / "main.c").write_text(C_PROGRAM)
    probes = f"-DFIXED={FIXED}", f"-DNOISE={NOISE}", f"-DPROBE={SIGNAL},FIXED,NOISE"
    strict = "-Wall", "-Wextra", "-pedantic", "-Werror"
    subprocess.run([*compiler, *probes, *strict, "main.c", "-lm"], cwd=tmp_path, check=True)
    printed = np.loadtxt(io.BytesIO(subprocess.check_output(tmp_path / "a.out")))
    assert list(printed[0]) == [probed_stage(model, name) for name in ("column", "adc", "read")]
    assert list(printed[1, :2]) == [probed_cell(model, on) for on in (0, 1)]
    cells, levels, codes = printed[2:].T
    assert agree(cells, CELL) and agree(levels, ours["level"]) and agree(codes, ours["code"])
    assert stats.skew(cells) == pytest.approx(3 * (0.12**4 + 0.08**4) / (1e6 * CELL[1]) ** 3, abs=0.04)


def uncorrelated(count):
    return (
        np.linalg.qr(
            np.column_stack(
                [np.ones(200), *(np.random.default_rng(n).permutation(NORMALS) for n in range(count))]
            )
        )[0].T[1:]
        * 200**0.5
    )


def operating_point(plain_ngspice, lines, outputs):
    prints = [f"print {output}" for output in outputs]
    deck = ["* test", ".include xbarlab.cir", *lines, ".control", "op", *prints, "quit", ".endc", ".end"]
    printed = plain_ngspice("\n".join(deck))
    return [float(printed[output]) for output in outputs]


def test_spice(export, ours, plain_ngspice):
    export("spice")
    lines = ["Vword word 0 1"]
    for n, (cell_fixed, cell_noise, column_fixed, column_noise) in enumerate(uncorrelated(4).T):
        lines += [
            f"Va{n} a{n} 0 {cell_noise}",
            f"Vb{n} b{n} 0 {column_noise}",
            f"Vs{n} s{n} 0 0",
            f"Xc{n} word s{n} a{n} xbarlab_cell_on fixed={cell_fixed}",
            f"Vi{n} i{n} 0 {COUNT + COUNT**0.5 * 1e6 * CELL[1] * cell_fixed}",
            f"Xk{n} i{n} b{n} o{n} xbarlab_column fixed={column_fixed}",
        ]
    outputs = [output for n in range(200) for output in (f"i(vs{n})", f"v(o{n})")]
    printed = operating_point(plain_ngspice, lines, outputs)
    assert agree(printed[::2], CELL)
    assert agree(printed[1::2], ours["level"])


def test_each_part_in_spice(export, model, plain_ngspice):
    export("spice")
    lines = ["Vword word 0 1", f"Vin in 0 {SIGNAL}", f"Vnoise noise 0 {NOISE}"]
    lines += [f"X{name} in noise {name} xbarlab_{name} fixed={FIXED}" for name in ("column", "adc", "read")]
    for name in ("off", "on"):
        lines += [f"V{name} s{name} 0 0", f"X{name} word s{name} noise xbarlab_cell_{name} fixed={FIXED}"]
    lines += ["Vhigh high 0 7.8", "Xhigh high 0 code xbarlab_adc"]
    expected = {
        "v(column)": probed_stage(model, "column"),
        "v(xadc.level)": probed_stage(model, "adc"),
        "v(read)": probed_stage(model, "read"),
        "i(voff)": probed_cell(model, 0),
        "i(von)": probed_cell(model, 1),
        "v(adc)": 7,
        "v(code)": 8,
    }
    assert operating_point(plain_ngspice, lines, expected) == list(expected.values())


def test_verilog_a(export, model, ours):
    modules = export("verilog-a")
    rng = np.random.default_rng(1)

    def output(name, fixed, noise, signal=None):
        functions = verilogae.load(str(modules[f"xbarlab_{name}.va"])).functions
        if signal is None:
            return functions["conductance"].eval(temperature=300.0, voltages={"br_noise": noise}, fixed=fixed)
        voltages = {"br_noise": noise, "br_in": signal}
        return functions["result"].eval(temperature=300.0, voltages=voltages, fixed=fixed)

    cells = output("cell_on", *rng.standard_normal((2, 50_000)))
    levels = output("column", *rng.standard_normal((2, 50_000)), COUNT + COUNT**0.5 * (1e6 * cells - 1))
    codes = output("adc", *rng.standard_normal((2, 50_000)), levels)
    assert agree(cells, CELL) and agree(levels, ours["level"]) and agree(codes, ours["code"])

    assert output("cell_off", FIXED, NOISE) == probed_cell(model, 0)
    assert output("cell_on", FIXED, NOISE) == probed_cell(model, 1)
    for name in ("column", "read"):
        assert output(name, FIXED, NOISE, SIGNAL) == probed_stage(model, name)
    # The ADC shows only its code, so probe it just below and just above the threshold that its errors move.
    mean, fixed_sigma, noise_sigma = stage_at(model, "adc", 7.5)
    threshold = 7.5 - (mean - 7.5 + FIXED * fixed_sigma + NOISE * noise_sigma)
    assert [output("adc", FIXED, NOISE, threshold + shift) for shift in (-3e-4, 3e-4)] == [7, 8]


# NeuroSim, by the rules of V1.5's source, since it needs a GPU.


def neurosim_table(path):
    """Return a table's header, means and sigmas. NeuroSim takes a row's position as its state or sum."""
    header, *rows = csv.reader(io.StringIO(path.read_text("ascii")))
    positions, means, sigmas = np.array(rows, dtype=float).T
    assert list(positions) == list(range(len(rows)))
    return header, means, sigmas


def neurosim_levels(means, sigmas, count, rng):
    """Return the levels, in LSB, of columns on many chips, with and without the reference's own error."""
    states = (np.arange(ACTIVE_ROWS) < count).astype(int)
    shape = 100_000, ACTIVE_ROWS
    columns = rng.normal(means[states], sigmas[states], shape).sum(axis=1)
    references = rng.normal(means[0], sigmas[0], shape).sum(axis=1)
    step = means[1] - means[0]
    return (columns - references) / step, (columns - references.mean()) / step


def test_neurosims_output_noise_gives_our_codes(export, ours):
    files = export("neurosim")
    header, means, sigmas = neurosim_table(files["output_noise.csv"])
    assert (header, len(means)) == (["output", "mean", "std"], 2**4 + 1)
    levels = np.random.default_rng(1).normal(means[COUNT], sigmas[COUNT], 100_000)
    assert agree(np.clip(np.rint(levels), 0, 2**4), ours["code"])
    commands = [line for line in files["README.txt"].read_text().splitlines() if line.startswith("--")]
    assert len(commands) == 2
    assert all("--dac_precision 1 --adc_precision 4 --parallel_read 16 " in line for line in commands)


def test_neurosims_memory_states_give_our_cells(export):
    header, means, sigmas = neurosim_table(export("neurosim")["mem_states.csv"])
    assert (header, len(means)) == (["states", "mean", "std"], 2)
    levels, _ = neurosim_levels(means, sigmas, COUNT, np.random.default_rng(1))
    assert agree(levels, (COUNT, COUNT**0.5 * 1e6 * CELL[1] / 0.99))


def test_neurosims_readme_gives_the_size_of_its_reference_error_and_of_the_drift_that_it_erases(model):
    off, on = model.levels
    leaky = off.model_copy(
        update={"target": 2e-7, "mean": 2e-7, "programming_sigma": 6e-8, "read_sigma": 4e-8}
    )
    aged = on.model_copy(update={"mean": 9e-7})
    files = TARGETS["neurosim"](model.model_copy(update={"levels": [leaky, aged]}))
    readme = " ".join(files["README.txt"].split())
    means, sigmas = files["mem_states.csv"][["mean", "std"]].to_numpy().T
    levels, with_exact_reference = neurosim_levels(means, sigmas, COUNT, np.random.default_rng(1))

    stated_sigma = float(re.search(r"reference column .*? sigma of (\S+) LSB", readme)[1])
    assert stated_sigma == pytest.approx(np.std(levels - with_exact_reference), rel=0.02)
    assert levels.mean() == pytest.approx(COUNT, abs=0.02)
    assert "erases their drift, here -12.50% of every sum" in readme


# CrossSim.

UNHONOURED_IN_CROSSSIM = [
    {"core.style": "BITSLICED"},
    {"core.balanced.style": "TWO_SIDED"},
    {"core.balanced.subtract_current_in_xbar": False},
    {"core.style": "OFFSET", "core.offset.style": "UNIT_COLUMN_SUBTRACTION"},
    {"core.style": "OFFSET", "xbar.device.cell_bits": 2},
    {"core.mapping.weights.percentile": 0.9},
    {"core.mapping.weights.percentile": None, "core.mapping.weights.max": 1, "core.mapping.weights.min": 0},
    {"core.mapping.inputs.mvm.percentile": 1.0},
    {"core.mapping.inputs.mvm.min": 0},
    {"xbar.dac.mvm.signed": False},
    {"xbar.dac.mvm.input_bitslicing": True, "xbar.dac.mvm.slice_size": 2},
    {"xbar.array.parasitics.enable": True},
    {"xbar.array.Icol_max": 4},
    {"xbar.device.nonlinear_IV.enable": True},
    {"xbar.device.clip_conductance": True},
    {"xbar.device.time": 10},
    {"simulation.convolution.x_par": 2},
]
"""Settings that must be refused. The last of each is the one that the message names."""
REPLACED_IN_CROSSSIM = [
    {"xbar.device.Rmin": 2e6},
    {"xbar.device.Rmax": 1e7},
    {"xbar.device.infinite_on_off_ratio": True},
    {"xbar.device.programming_error.enable": False},
    {"xbar.device.read_noise.model": "IdealDevice"},
    {"xbar.adc.mvm.model": "IdealADC"},
    {"xbar.adc.vmm.bits": 3},
    {"xbar.adc.mvm.adc_range_option": "CALIBRATED"},
    {"xbar.adc.mvm.stochastic_rounding": True},
    {"xbar.adc.mvm.adc_per_ibit": True},
    {"xbar.dac.mvm.model": "IdealDAC"},
    {"core.mapping.weights.clipping": True},
]
"""Settings that configure() replaces, and that must be refused afterwards."""


def last_name(settings):
    return list(settings)[-1].rpartition(".")[2]


def assign(params, settings):
    for dotted_name, value in settings.items():
        *groups, name = dotted_name.split(".")
        setattr(functools.reduce(getattr, groups, params), name, value)
    return params


def imported(path):
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def bit_matrix(outputs, count=COUNT):
    return np.tile(1.0 * (np.arange(32) < count), (outputs, 1))


def seed_crosssim():
    np.random.seed(1)  # noqa: NPY002 - CrossSim draws from numpy's global generator.


class Settings(SimpleNamespace):
    """Stands in for CrossSim's parameters. A group appears when it is first named."""

    def __getattr__(self, name):
        setattr(self, name, Settings())
        return getattr(self, name)

    def __setattr__(self, name, value):
        super().__setattr__(name, SimpleNamespace(name=value) if name == "style" else value)


def stand_in_params():
    """Return the defaults of the settings that the export reads."""
    params = Settings()
    defaults = {
        "core.root": params,
        "core.style": "BALANCED",
        "core.balanced.style": "ONE_SIDED",
        "core.balanced.subtract_current_in_xbar": True,
        "core.offset.style": "DIGITAL_OFFSET",
        "core.mapping.weights.percentile": 1.0,
        "xbar.device.root": params,
        "xbar.device.cell_bits": 0,
        "xbar.device.time": 0,
        "xbar.device.clip_conductance": False,
        "xbar.device.nonlinear_IV.enable": False,
        "xbar.array.Icol_max": 0,
        "xbar.array.parasitics.enable": False,
        "simulation.convolution.x_par": 1,
        "simulation.convolution.y_par": 1,
    }
    for direction in ("mvm", "vmm"):
        defaults[f"core.mapping.inputs.{direction}"] = Settings(min=-1, max=1, percentile=None)
        defaults[f"xbar.dac.{direction}"] = Settings(model="IdealDAC", signed=True, input_bitslicing=False)
    return assign(params, defaults)


@pytest.fixture(scope="module")
def without_crosssim(folder, tmp_path_factory):
    """The export, imported beside empty stand-ins for CrossSim's classes."""

    class Part:
        signed = True

        def __init__(self, *parameters):
            pass

        def convert(self, vector):
            return vector

    classes = "IADC", "EmptyDevice", "IdealDAC", "QuantizerDAC", "SignMagnitudeDAC"
    stand_in = SimpleNamespace(ComputeBackend=lambda: np, ADCRangeLimits=SimpleNamespace(MAX=2))
    assign(stand_in, {name: type(name, (Part,), {}) for name in classes})
    (path,) = xbarlab.export(folder, to="crosssim", out=tmp_path_factory.mktemp("alone"), overrides=POINT)
    with pytest.MonkeyPatch.context() as patch:
        for name in re.findall(r"(?m)^from (simulator\S+)", path.read_text()):
            patch.setitem(sys.modules, name, stand_in)
        return imported(path)


@pytest.mark.parametrize("settings", UNHONOURED_IN_CROSSSIM, ids=str)
def test_configure_refuses_what_crosssim_would_get_wrong(without_crosssim, settings):
    with pytest.raises(ValueError, match=last_name(settings)):
        without_crosssim.configure(assign(stand_in_params(), settings))


@pytest.mark.parametrize("settings", UNHONOURED_IN_CROSSSIM + REPLACED_IN_CROSSSIM, ids=str)
def test_the_crosssim_device_refuses_a_later_setting(without_crosssim, settings):
    params = without_crosssim.configure(stand_in_params())
    device_class = getattr(without_crosssim, params.xbar.device.read_noise.model)
    with pytest.raises(ValueError, match=last_name(settings)):
        device_class(assign(params, settings).xbar.device, None)


def test_the_crosssim_device_and_adc_give_our_codes(without_crosssim, ours):
    seed_crosssim()
    params = without_crosssim.configure(assign(stand_in_params(), {"core.style": "OFFSET"}))
    assert params.simulation.disable_fast_matmul
    device = getattr(without_crosssim, params.xbar.device.read_noise.model)(params.xbar.device, None)
    adc_class = getattr(without_crosssim, params.xbar.adc.mvm.model)
    adc = adc_class(params.xbar.adc.mvm, None, params.core, None, 0)
    bits = bit_matrix(30_000)
    adc.set_limits(2 * bits - 1)
    cells = device.programming_error(0.01 + 0.99 * bits)

    def read():
        voltages = without_crosssim._DACS["IdealDAC"]().convert(INPUTS)
        return (adc.convert(device.read_noise(cells) @ voltages) - 0.01 * ACTIVE_ROWS) / 0.99

    Reads.of(read(), read()).assert_like(ours["code"])


def test_the_crosssim_devices_read_noise_does_not_follow_its_programming_error(without_crosssim):
    seed_crosssim()
    params = without_crosssim.configure(stand_in_params())
    device = getattr(without_crosssim, params.xbar.device.read_noise.model)(params.xbar.device, None)
    for held, sigma in [(0.012, 0.0008), (0.8, 0.08), (1.2, 0.08)]:
        assert agree(device.read_noise(np.full(50_000, held)), (held, sigma))


class CrossSim:
    """A real CrossSim with one export loaded."""

    def __init__(self, simulator, path):
        self.simulator = simulator
        self.export = imported(path)

    def params(self, before=None, after=None):
        params = assign(self.simulator.CrossSimParameters(), before or {})
        return assign(self.export.configure(params), after or {})

    def core(self, weights, before=None, after=None):
        return self.simulator.AnalogCore(weights, self.params(before, after))

    def counts(self, bits, inputs, side, style="BALANCED", before=None, after=None):
        """Return the counts for a batch of inputs, with shape (inputs, outputs)."""
        weights = 2 * bits - 1 if style == "OFFSET" else bits
        before = {"core.style": style} | (before or {})
        if side == "core @ x":
            sums = (self.core(weights, before, after) @ inputs.T).T
        else:
            sums = inputs @ self.core(weights.T, before, after)
        return (sums + inputs.sum(axis=-1, keepdims=True)) / 2 if style == "OFFSET" else sums


@pytest.fixture(scope="module")
def load_in_crosssim(tmp_path_factory):
    if "CROSSSIM" not in os.environ:
        pytest.skip("CROSSSIM names no checkout")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(os.environ["CROSSSIM"])
        simulator = importlib.import_module("simulator")

    @functools.cache
    def load(folder, *keys):
        out = tmp_path_factory.mktemp("crosssim")
        return CrossSim(simulator, *xbarlab.export(folder, to="crosssim", out=out, overrides=dict(keys)))

    return load


@pytest.fixture
def crosssim(load_in_crosssim, folder):
    seed_crosssim()
    return load_in_crosssim(folder, *POINT.items())


@pytest.fixture
def exact_crosssim(crosssim, monkeypatch):
    """The same, with every error taken out of its tables."""
    tables = crosssim.export.MODEL
    for level in tables["levels"]:
        monkeypatch.setitem(level, "programming_sigma", 0)
        monkeypatch.setitem(level, "read_sigma", 0)
    for stage in tables["stages"].values():
        monkeypatch.setitem(stage, "mean", stage["inputs"])
        monkeypatch.setitem(stage, "fixed_sigma", [0] * len(stage["inputs"]))
        monkeypatch.setitem(stage, "noise_sigma", [0] * len(stage["inputs"]))
    return crosssim


either_side = pytest.mark.parametrize("side", ["core @ x", "x @ core"])
either_core = pytest.mark.parametrize("style", ["BALANCED", "OFFSET"])


@either_side
@either_core
def test_crosssim_gives_our_codes(crosssim, ours, side, style):
    first, second = crosssim.counts(bit_matrix(30_000), np.tile(INPUTS, (2, 1)), side, style)
    Reads.of(first, second).assert_like(ours["code"])


def test_crosssim_keeps_the_drift_and_the_off_current_of_aged_leaky_cells(load_in_crosssim, tmp_path):
    aged = {"cell.r_off": 1e7, "cell.age": 1e6, "cell.drift_exponent": 0.005, "cell.drift_sigma": 0.002}
    (tmp_path / "aged.toml").touch()
    keys = KEYS | TRIMMED | aged
    run = xbarlab.run(tmp_path / "aged.toml", out=tmp_path / "run", overrides=keys, workers=1, progress=False)
    seed_crosssim()
    crosssim = load_in_crosssim(run.folder)
    first, second = crosssim.counts(bit_matrix(30_000), np.tile(INPUTS, (2, 1)), "x @ core", "OFFSET")
    Reads.of(first, second).assert_like(reads_of(run.folder, {})["code"])


def test_crosssim_honours_an_offset_core_that_is_set_afterwards(crosssim, ours):
    core = crosssim.core(2 * bit_matrix(30_000) - 1, after={"core.style": "OFFSET"})
    first, second = ((core @ INPUTS + ACTIVE_ROWS) / 2 for _ in range(2))
    Reads.of(first, second).assert_like(ours["code"])


@either_side
@either_core
@pytest.mark.parametrize(("outputs", "rows", "batch"), [(16, 16, 16), (16, 16, 3), (5, 12, 5), (12, 5, 1)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"core.rows_max": 4, "core.cols_max": 3},
        {"core.balanced.interleaved_posneg": True},
        {
            "core.mapping.weights.percentile": None,
            "core.mapping.weights.min": -1,
            "core.mapping.weights.max": 1,
        },
    ],
    ids=["plain", "tiled", "interleaved", "fixed range"],
)
def test_crosssim_without_errors_is_exact(exact_crosssim, side, style, outputs, rows, batch, settings):
    rng = np.random.default_rng(1)
    bits = 1.0 * rng.integers(2, size=(outputs, rows))
    inputs = 1.0 * rng.integers(-1, 2, size=(batch, rows))
    for when in ("before", "after"):
        counts = exact_crosssim.counts(bits, inputs, side, style, **{when: settings})
        assert counts == pytest.approx(inputs @ bits.T, abs=1e-4)


@either_side
@either_core
@pytest.mark.parametrize(("dac", "lowest", "dac_bits"), [("QuantizerDAC", 0, 3), ("SignMagnitudeDAC", -7, 4)])
def test_crosssim_converts_each_input_bit(exact_crosssim, side, style, dac, lowest, dac_bits):
    slicing = {
        "core.mapping.inputs.mvm.min": lowest,
        "core.mapping.inputs.mvm.max": 7,
        "xbar.dac.mvm.model": dac,
        "xbar.dac.mvm.bits": dac_bits,
        "xbar.dac.mvm.signed": lowest < 0,
        "xbar.dac.mvm.input_bitslicing": True,
    }
    rng = np.random.default_rng(1)
    bits = 1.0 * rng.integers(2, size=(9, 16))
    inputs = 1.0 * rng.integers(lowest, 8, size=(4, 16))
    counts = exact_crosssim.counts(bits, inputs, side, style, slicing)
    assert counts == pytest.approx(inputs @ bits.T, abs=1e-4)


@either_side
@either_core
@pytest.mark.parametrize("stage", ["column", "adc"])
@pytest.mark.parametrize("curve", ["fixed_sigma", "noise_sigma"])
def test_a_circuits_fixed_error_stays_with_its_column_and_its_noise_does_not(
    exact_crosssim, side, style, stage, curve
):
    table = exact_crosssim.export.MODEL["stages"][stage]
    table[curve] = [2] * len(table["inputs"])
    square = exact_crosssim.counts(bit_matrix(32), np.tile(INPUTS, (32, 1)), side, style)
    assert np.allclose(square, square[0]) == (curve == "fixed_sigma")
    counts = exact_crosssim.counts(bit_matrix(10_000), INPUTS[None], side, style)
    assert counts.std() == pytest.approx(np.sqrt(2**2 + 1 / 12), rel=0.03)


def test_programming_a_crosssim_core_again_keeps_its_circuits(exact_crosssim):
    table = exact_crosssim.export.MODEL["stages"]["adc"]
    table["fixed_sigma"] = [2] * len(table["inputs"])
    core = exact_crosssim.core(bit_matrix(50))
    before = core @ INPUTS
    core.set_matrix(bit_matrix(50))
    assert core @ INPUTS == pytest.approx(before)


def test_crosssims_fast_matmul_is_right_or_refused(exact_crosssim):
    rng = np.random.default_rng(1)
    bits = 1.0 * rng.integers(2, size=(16, 16))
    stack = 1.0 * rng.integers(2, size=(3, 16, 16))
    fast = exact_crosssim.core(bits, after={"simulation.disable_fast_matmul": False})
    assert fast @ stack[0] == pytest.approx(bits @ stack[0], abs=1e-4)
    assert fast @ stack == pytest.approx(bits @ stack, abs=1e-4)
    assert stack @ fast == pytest.approx(stack @ bits, abs=1e-4)
    with pytest.raises(ValueError, match="disable_fast_matmul"):
        stack[0] @ fast
    with pytest.raises(ValueError, match="disable_fast_matmul"):
        exact_crosssim.core(bits).rmatmat(stack[0])


@pytest.mark.parametrize("settings", UNHONOURED_IN_CROSSSIM + REPLACED_IN_CROSSSIM, ids=str)
def test_crosssim_refuses_a_setting_whenever_it_is_made(crosssim, settings):
    refusal = functools.partial(pytest.raises, ValueError, match=last_name(settings))
    if settings in UNHONOURED_IN_CROSSSIM:
        with refusal():
            crosssim.params(before=settings)
    with refusal():
        crosssim.core(bit_matrix(4), after=settings)


def test_crosssim_refuses_a_setting_made_after_the_core(crosssim):
    params = crosssim.params({"core.style": "OFFSET"})
    core = crosssim.simulator.AnalogCore(2 * bit_matrix(4) - 1, params)
    params.xbar.device.read_noise.enable = False
    with pytest.raises(ValueError, match="read_noise"):
        core @ INPUTS


def test_crosssim_refuses_weights_and_inputs_beyond_the_model(crosssim):
    with pytest.raises(ValueError, match="half-on cell"):
        crosssim.core(bit_matrix(4), {"core.style": "OFFSET"})
    with pytest.raises(ValueError, match="whole matrices"):
        crosssim.core(bit_matrix(40))[0, 0] = 0
    with pytest.raises(ValueError, match="an input lies beyond"):
        crosssim.core(bit_matrix(4)) @ (2 * INPUTS)
    with pytest.warns(UserWarning, match="fraction of the read voltage"):
        crosssim.core(bit_matrix(4)) @ (INPUTS / 2)


@either_side
@either_core
def test_crosssim_reads_the_largest_count_and_refuses_one_more(crosssim, side, style):
    assert crosssim.counts(bit_matrix(5000, 16), np.ones((1, 32)), side, style).max() > 16.5
    with pytest.raises(ValueError, match="sums to 17 cells"):
        crosssim.counts(bit_matrix(4, 17), np.ones((1, 32)), side, style)


# AIHWKit.

IN_AIHWKIT = """
import functools, json, warnings
import torch
from aihwkit.nn import AnalogLinear
from aihwkit.simulator.configs import *
from aihwkit.simulator.parameters.enums import *
from xbarlab_aihwkit import configure

torch.manual_seed(1)
warnings.simplefilter("error", UserWarning)
INPUTS = (torch.arange(32) < 16).float()[None]

def bit_matrix(outputs, count=8):
    return (torch.arange(32) < count).float().repeat(outputs, 1)

def assign(config, settings):
    for dotted_name, value in settings.items():
        *groups, name = dotted_name.split(".")
        setattr(functools.reduce(getattr, groups, config), name, value)
    return config

def programmed(weights, config=None):
    layer = AnalogLinear(32, len(weights), bias=False, rpu_config=config or configure())
    layer.set_weights(weights)
    layer.eval()
    layer.program_analog_weights()
    return layer

def complaint(action):
    try:
        action()
    except (ValueError, UserWarning) as error:
        return str(error)
    return "none"

found = {}
"""


@pytest.fixture
def in_aihwkit(export, tmp_path):
    """Run a script in AIHWKit's own Python, and return what it put into ``found``."""
    if "AIHWKIT_PYTHON" not in os.environ:
        pytest.skip("AIHWKIT_PYTHON names no Python")
    export("aihwkit", TRIMMED)  # It cannot express the bias of an uncalibrated column.

    def run(script):
        program = f"{IN_AIHWKIT}{textwrap.dedent(script)}\nprint(json.dumps(found))"
        return json.loads(
            subprocess.check_output([os.environ["AIHWKIT_PYTHON"], "-c", program], cwd=tmp_path)
        )

    return run


def test_aihwkit_gives_our_codes_in_steps_of_the_largest_weight(in_aihwkit, folder):
    found = in_aihwkit("""
        def counts(layer, largest):
            return (layer(INPUTS.repeat(2, 1)) / largest).tolist()

        for largest in (1, 0.05, 30):
            found[largest] = counts(programmed(largest * bit_matrix(40_000)), largest)
        found["tiled"] = counts(programmed(bit_matrix(40_000), configure(InferenceRPUConfig())), 1)

        trained = programmed(bit_matrix(40_000))
        trained.set_weights(0.5 * bit_matrix(40_000), apply_weight_scaling=False)
        trained.drift_analog_weights(0)
        found["not scaled when set"] = counts(trained, 0.5)
    """)
    expected = reads_of(folder, TRIMMED)["code"]
    for counts in map(np.array, found.values()):
        assert counts == pytest.approx(np.rint(counts), abs=1e-3)
        Reads.of(*counts).assert_like(expected)


def test_aihwkit_clips_nothing_in_silence(in_aihwkit):
    found = in_aihwkit("""
        ones = torch.ones(1, 32)
        found["largest"] = programmed(bit_matrix(5000, 16))(ones).mean().item()
        tiled = assign(configure(), {"mapping.max_input_size": 16})
        found["tiled"] = programmed(bit_matrix(5000, 32), tiled)(ones).mean().item()
        found["empty tile"] = programmed(0.01 * bit_matrix(5000), tiled)(ones).std().item()
        found["sum"] = complaint(lambda: programmed(bit_matrix(4, 17))(ones))
        found["negative sum"] = complaint(lambda: programmed(-bit_matrix(4, 17))(ones))
        found["input"] = complaint(lambda: programmed(bit_matrix(4))(2 * ones))
        found["fraction"] = complaint(lambda: programmed(bit_matrix(4))(ones / 2))
    """)
    assert (found["largest"], found["tiled"]) == pytest.approx((16, 32), abs=0.05)
    assert found["empty tile"] < 0.01
    assert "sums to 17 cells" in found["sum"]
    assert "sums to 17 cells" in found["negative sum"]
    assert "an input lies beyond 1" in found["input"]
    assert "fraction of the read voltage" in found["fraction"]


def test_aihwkit_refuses_a_setting_whenever_it_is_made(in_aihwkit):
    """Each complaint is stored under a word that it must hold, and then the case's name."""
    found = in_aihwkit("""
        unhonoured = {
            "forward.is_perfect": True,
            "forward.inp_bound": 0.5,
            "forward.inp_noise": 0.1,
            "forward.out_scale": 2,
            "forward.out_noise_std": 0.1,
            "forward.out_sto_round": True,
            "forward.ir_drop": 1,
            "mapping.weight_scaling_columnwise": True,
            "pre_post.input_range.enable": True,
            "runtime.data_type": RPUDataType.HALF,
            "simulator_tile_class": object,
        }
        default = TorchInferenceRPUConfig()
        replaced = {
            "forward.out_bound": 12,
            "forward.out_res": -1,
            "forward.out_noise": 0,
            "forward.noise_management": NoiseManagementType.ABS_MAX,
            "forward.bound_management": BoundManagementType.ITERATIVE,
            "mapping.weight_scaling_omega": 0,
            "drift_compensation": default.drift_compensation,
            "noise_model": default.noise_model,
            "noise_model.g_converter": default.noise_model.g_converter,
        }
        weights = bit_matrix(4)
        for name, value in unhonoured.items():
            config = assign(TorchInferenceRPUConfig(), {name: value})
            found[f"{name} before"] = complaint(lambda: configure(config))
        for name, value in (unhonoured | replaced).items():
            config = assign(configure(), {name: value})
            found[f"{name} after"] = complaint(lambda: programmed(weights, config))
            layer = programmed(weights)
            assign(next(layer.analog_tiles()).rpu_config, {name: value})
            found[f"{name} in the layer"] = complaint(lambda: layer(INPUTS))

        found["IRDropT"] = complaint(lambda: configure(TorchInferenceRPUConfigIRDropT()))
        found["t_inference"] = complaint(lambda: programmed(weights).drift_analog_weights(3600))
        config = assign(configure(), {"tile_class": default.tile_class})
        found["tile_class"] = complaint(lambda: programmed(weights, config))
        layer = programmed(weights, assign(default, {"mapping": configure().mapping}))
        layer.replace_rpu_config(configure())
        found["anew"] = complaint(layer.program_analog_weights)
        layer = programmed(weights)
        layer.set_weights(weights)
        found["program_analog_weights"] = complaint(lambda: layer(INPUTS))
    """)
    assert {case: text for case, text in found.items() if case.split()[0] not in text} == {}


def test_aihwkits_output_noise_is_our_engines_at_half_of_the_range(export, model, ours):
    module = ast.parse(export("aihwkit")["xbarlab_aihwkit.py"].read_text())
    (function,) = (node for node in module.body if getattr(node, "name", "") == "output_noise")
    _, column_fixed_sigma, _ = stage_at(model, "column", COUNT)
    _, *adc_sigmas = stage_at(model, "adc", COUNT)
    expected = np.linalg.norm([ours["level"].noise, column_fixed_sigma, *adc_sigmas])
    assert ast.literal_eval(function.body[-1].value) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("target", ["crosssim", "aihwkit"])
def test_the_ideal_adc_that_replaces_sacs_does_not_clip_noise_on_the_largest_count(tmp_path, target):
    (path,) = xbarlab.export(SAC_FOLDER, to=target, out=tmp_path, overrides={"cell.read_sigma": 0})
    tables = ast.literal_eval(re.search(r"(?ms)^MODEL = (.*?)\n(?=\S)", path.read_text())[1])
    assert tables["quantizer"]["highest"] >= 1.5 * tables["stages"]["column"]["inputs"][-1]


@pytest.mark.parametrize("target", ["crosssim", "aihwkit", "neurosim"])
def test_an_adc_that_clips_by_design_is_stated(model, target):
    short = model.model_copy(update={"quantizer": model.quantizer.model_copy(update={"highest": 7.0})})
    assert any("own ADC clips at 7," in str(text) for text in TARGETS[target](short).values())


@pytest.mark.parametrize("target", ["crosssim", "aihwkit"])
def test_the_spread_that_a_pair_of_cells_adds_is_stated(model, target):
    _, on = model.levels
    as_noisy_as_on = on.model_copy(update={"target": 2e-7, "mean": 2e-7})
    (module,) = TARGETS[target](model.model_copy(update={"levels": [as_noisy_as_on, on]})).values()
    text = " ".join(module.replace("#", " ").split())
    assert "widens the cells' spread by 41.4%" in text
    assert "they come out 25.0% too large" in text


# All targets.


def test_json_follows_the_published_schema_and_csv_has_the_same_tables(export):
    model = json.loads(export("json")["model.json"].read_text())
    published = (Path(__file__).parents[3] / "docs" / "export.schema.json").read_text()
    assert published == schema()
    jsonschema.validate(model, json.loads(published))
    assert model["name"].startswith(NAME) and len(model["fitted_models"]) == 3
    files = export("csv")
    stages = pd.read_csv(files["stages.csv"]).query("stage == 'column'")
    assert stages["noise_sigma"].tolist() == model["stages"][0]["noise_sigma"]
    assert set(pd.read_csv(files["levels.csv"])["name"]) == {"'" + model["name"]}


@pytest.mark.parametrize("target", TARGETS)
def test_each_states_its_units_range_and_origin_and_a_name_stays_text(export, target):
    texts = {name: path.read_text() for name, path in export(target).items() if not name.endswith(".csv")}
    for name, text in texts.items():
        if not name.endswith(".json"):
            assert all(word in text for word in ("Units:", "Range:", "Origin:", "Limit:")) and text.isascii()
            assert not [
                line
                for line in text.splitlines()
                if line.startswith((".end\n", "#error", "=")) or line == ".end"
            ]
        if name.endswith(".py"):
            compile(text, name, "exec")
            assert "import xbarlab" not in text and "from xbarlab" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "c"], "has 4 points; choose one"),
        (["--to", "c", "--set", "cell.read_sigma=7%"], "no point with those values"),
        (["--to", "matlab"], 'choose from "crosssim"'),
    ],
)
def test_bad_input(folder, arguments, message):
    done = CliRunner().invoke(app, ["export", str(folder), *arguments], catch_exceptions=False)
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_a_stored_folder_with_sacs_exports_a_stage_for_them(tmp_path):
    model = json.loads(
        xbarlab.export(SAC_FOLDER, to="json", out=tmp_path, overrides={"cell.read_sigma": 0})[0].read_text()
    )
    assert [stage["name"] for stage in model["stages"]] == ["column", "sac1", "adc", "read"]
    assert model["stages"][1]["mean"] == pytest.approx(model["stages"][1]["inputs"], abs=0.3)
