"""The SPICE export is sampled as a whole, and each of its parts is probed with known normals."""

import numpy as np
import pytest
from scipy import stats

from .reference import CELL, COUNT, FIXED, NOISE, SIGNAL, agree, probed_cell, probed_stage

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")

NORMALS = stats.norm.ppf((np.arange(200) + 0.5) / 200)
NORMALS /= NORMALS.std()


def uncorrelated(count):
    """Return that many rows of 200 normals, each with mean 0 and sigma 1, and with no correlation at all."""
    shuffled = [np.random.default_rng(seed).permutation(NORMALS) for seed in range(count)]
    orthonormal, _ = np.linalg.qr(np.column_stack([np.ones(200), *shuffled]))
    return orthonormal.T[1:] * 200**0.5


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
