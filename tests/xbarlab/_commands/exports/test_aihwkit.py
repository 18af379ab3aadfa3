"""The AIHWKit export.

The tests that run it are opt-in: AIHWKIT_PYTHON names a Python that has AIHWKit.
"""

import ast
import json
import os
import subprocess
import textwrap

import numpy as np
import pytest

from .reference import (
    COUNT,
    TRIMMED,
    Reads,
    reads_of,
    stage_at,
)

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")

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
