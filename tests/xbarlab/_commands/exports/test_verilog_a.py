"""The Verilog-A export is sampled as a whole, and each of its parts is probed with known normals."""

import numpy as np
import pytest
import verilogae

from .reference import CELL, COUNT, FIXED, NOISE, SIGNAL, agree, probed_cell, probed_stage, stage_at

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")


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
