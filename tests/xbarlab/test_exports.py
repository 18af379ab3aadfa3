"""Each export runs in its target, against reads of real decryptions in our own engine.

CROSSSIM names a checkout of CrossSim, and AIHWKIT_PYTHON a Python that has AIHWKit. Their tests are opt-in.
"""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import verilogae
from scipy import stats
from typer.testing import CliRunner

import xbarlab
from error_models._exports import TARGETS, schema
from saber_link._array_engine import ArrayEngine
from saber_link._chip import Chip
from saber_link._circuits import Circuits, ReadNoise
from saber_link._programming import input_bits, real_operands
from xbarlab._cli import app
from xbarlab._export import _chosen, _stored_models

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
NAME = '=1+1 "q" \'\'\' """ */ `x \\\n.end\n#error \u2028 {x} $y'
KEYS = {
    "scheme": "lightsaber",
    "array.rows": 32,
    "array.columns": 16,
    "array.wire_resistance": 30,
    "trials": 1,
}
KEYS |= {"model.samples": 200, "cell.distribution": "lognormal", "cell.programming_sigma": 0.12}
KEYS |= {
    "cell.read_sigma": [0.08, 0.09],
    "tia.noise_sigma": 0.01,
    "readout.calibration": ["none", "trim"],
    "name": NAME,
}
POINT, COUNT = {"cell.read_sigma": "8%", "readout.calibration": "none"}, 8
NORMALS = stats.norm.ppf((np.arange(200) + 0.5) / 200)
NORMALS /= NORMALS.std()
CELL = 1e-6, 1e-6 * np.hypot(0.12, 0.08)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    own = tmp_path_factory.mktemp("exports")
    (own / "mine.toml").touch()
    return xbarlab.run(own / "mine.toml", out=own / "run", overrides=KEYS, workers=1, progress=False).folder


def reads_of(folder, keys):
    """The mean and spread of the level and of the code, in reads of that count."""
    point, rng, levels, codes = _chosen(folder, keys)[1], np.random.default_rng(1), [], []
    experiment = point.crossbar.experiment(_stored_models(folder, point))
    (bank,), (circuits,) = experiment.banks, experiment.circuits
    for _ in range(6):
        key, (operand,) = real_operands(experiment.scheme, rng)
        real, ideal = (
            ArrayEngine(Chip(bank, c, key, rng), input_bits(bank, operand), rng)
            for c in (circuits, Circuits())
        )
        level, chosen = real.analog(point.crossbar.noise, rng), ideal.analog(ReadNoise(), rng) == COUNT
        levels.append(level[chosen])
        codes.append(real._convert(level, rng)[chosen])
    return {
        name: (np.hstack(own).mean(), np.hstack(own).std())
        for name, own in (("level", levels), ("code", codes))
    }


@pytest.fixture(scope="module")
def ours(folder):
    return reads_of(folder, POINT)


@pytest.fixture
def export(folder, tmp_path):
    return lambda target: {
        path.name: path for path in xbarlab.export(folder, to=target, out=tmp_path, overrides=POINT)
    }


def agree(found, expected):
    mean, spread = (np.mean(found), np.std(found)) if len(found) > 2 else found
    return (mean, spread) == pytest.approx(expected, rel=0.02, abs=0)


def rounded_as_in(read):
    """The code's mean and spread, if a normal with these is rounded."""
    codes = np.arange(3 * COUNT)
    chances = np.diff(stats.norm.cdf(np.append(codes, len(codes)) - 0.5, *read))
    return (mean := chances @ codes), np.sqrt(chances @ (codes - mean) ** 2)


C_PROGRAM = """
#include <stdio.h>
#include "xbarlab.h"
int main(void) {
    unsigned long long s = 1;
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
def test_c(export, ours, tmp_path, compiler):
    export("c")
    (tmp_path / "main.c").write_text(C_PROGRAM)
    subprocess.run(
        [*compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c", "-lm"], cwd=tmp_path, check=True
    )
    cells, levels, codes = np.loadtxt(io.BytesIO(subprocess.check_output(tmp_path / "a.out"))).T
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


def test_spice(export, ours, plain_ngspice, tmp_path):
    export("spice")
    lines, wanted = ["* test", ".include xbarlab.cir", "Vword word 0 1"], []
    for n, (a, b, c, d) in enumerate(uncorrelated(4).T):
        lines += [
            f"Va{n} a{n} 0 {b}",
            f"Vb{n} b{n} 0 {d}",
            f"Vs{n} s{n} 0 0",
            f"Xc{n} word s{n} a{n} xbarlab_cell_on fixed={a}",
        ]
        lines += [
            f"Vi{n} i{n} 0 {COUNT + COUNT**0.5 * 1e6 * CELL[1] * a}",
            f"Xk{n} i{n} b{n} o{n} xbarlab_column fixed={c}",
        ]
        wanted += [f"print i(vs{n}) v(o{n})"]
    lines += [
        "Vq q 0 7.8",
        "Xq q 0 code xbarlab_adc",
        ".control",
        "op",
        *wanted,
        "print v(code)",
        "quit",
        ".endc",
        ".end",
    ]
    printed = {name: float(value) for name, value in plain_ngspice("\n".join(lines)).items()}
    assert agree([printed[f"i(vs{n})"] for n in range(200)], CELL)
    assert agree([printed[f"v(o{n})"] for n in range(200)], ours["level"])
    assert printed["v(code)"] == 8


def test_verilog_a(export, ours):
    modules, normals = export("verilog-a"), iter(np.random.default_rng(1).standard_normal((6, 50_000)))

    def output(name, result, **voltages):
        function = verilogae.load(str(modules[f"xbarlab_{name}.va"])).functions[result]
        return function.eval(
            temperature=300.0, voltages=voltages | {"br_noise": next(normals)}, fixed=next(normals)
        )

    cells = output("cell_on", "conductance")
    levels = output("column", "result", br_in=COUNT + COUNT**0.5 * (1e6 * cells - 1))
    assert (
        agree(cells, CELL)
        and agree(levels, ours["level"])
        and agree(output("adc", "result", br_in=levels), ours["code"])
    )


def test_neurosim_by_its_readers_rules(export, ours):
    files = export("neurosim")
    states, outputs = (
        list(csv.reader(io.StringIO(files[n].read_text("ascii"))))
        for n in ("mem_states.csv", "output_noise.csv")
    )
    assert (states[0], outputs[0], len(states) - 1, len(outputs) - 1) == (
        ["states", "mean", "std"],
        ["output", "mean", "std"],
        2,
        2**4 + 1,
    )
    assert "--adc_precision 4 " in files["README.txt"].read_text()
    assert [float(row[0]) for row in outputs[1:]] == list(range(17))
    assert agree(list(map(float, states[2][1:])), CELL)
    assert agree(rounded_as_in(list(map(float, outputs[1 + COUNT][1:]))), ours["code"])


def test_json_follows_the_published_schema_and_csv_has_the_same_tables(export):
    model = json.loads(export("json")["model.json"].read_text())
    published = (Path(__file__).parents[2] / "docs" / "export.schema.json").read_text()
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


IN_CROSSSIM = """
import numpy as np
from simulator import AnalogCore, CrossSimParameters
from xbarlab_crosssim import configure
np.random.seed(1)
weights = np.tile(np.arange(32) < 8, (4000, 1)).astype(float)
inputs = np.tile(np.arange(32) < 16, (3, 1)).T.astype(float)
cores = [AnalogCore(weights, configure(CrossSimParameters())) for _ in range(4)]
codes = np.hstack([[core @ inputs[:, 0], *(core @ inputs).T] for core in cores])
print(codes.mean(), codes.std())
"""
IN_AIHWKIT = """
import torch
from aihwkit.nn import AnalogLinear
from xbarlab_aihwkit import configure
torch.manual_seed(1)
config = configure()
config.mapping.max_output_size = 0
layer = AnalogLinear(32, 40000, bias=False, rpu_config=config)
layer.set_weights((torch.arange(32) < 8).float().repeat(40000, 1))
layer.eval()
layer.program_analog_weights()
codes = layer((torch.arange(32) < 16).float()[None]).detach()
print(codes.mean().item(), codes.std().item())
"""


def printed_by(python, script, *paths):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    return list(
        map(float, subprocess.check_output([python, "-c", script], env=environment, cwd=paths[0]).split())
    )


@pytest.mark.skipif("CROSSSIM" not in os.environ, reason="CROSSSIM names no checkout")
def test_crosssim(export, ours, tmp_path):
    export("crosssim")
    assert agree(printed_by(sys.executable, IN_CROSSSIM, tmp_path, os.environ["CROSSSIM"]), ours["code"])


@pytest.mark.skipif("AIHWKIT_PYTHON" not in os.environ, reason="AIHWKIT_PYTHON names no Python")
def test_aihwkit(folder, tmp_path):
    trimmed = POINT | {"readout.calibration": "trim"}  # It cannot express the bias of an uncalibrated column.
    xbarlab.export(folder, to="aihwkit", out=tmp_path, overrides=trimmed)
    found = printed_by(os.environ["AIHWKIT_PYTHON"], IN_AIHWKIT, tmp_path)
    assert agree(found, reads_of(folder, trimmed)["code"])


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
    sample = Path(__file__).parent / "formats" / "1"
    model = json.loads(
        xbarlab.export(sample, to="json", out=tmp_path, overrides={"cell.read_sigma": 0})[0].read_text()
    )
    assert [stage["name"] for stage in model["stages"]] == ["column", "sac1", "adc", "read"]
    assert model["stages"][1]["mean"] == pytest.approx(model["stages"][1]["inputs"], abs=0.3)
