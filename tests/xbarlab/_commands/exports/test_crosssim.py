"""The CrossSim export, beside stand-ins for CrossSim's classes and in CrossSim itself.

The latter tests are opt-in: CROSSSIM names a checkout of CrossSim.
"""

import functools
import importlib.util
import os
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import xbarlab

from .reference import ACTIVE_ROWS, COUNT, INPUTS, KEYS, POINT, TRIMMED, Reads, agree, reads_of

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")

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


@pytest.mark.slow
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
