"""Runs what the README, the tutorial and the guides tell a reader to run, with fewer samples and trials.

Each test first makes the files that its page takes the reader to have.
"""

import ast
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import xbarlab
from xbarlab._campaign.file import read_campaign
from xbarlab._cli import app
from xbarlab._hardware.sweep import expand

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")]

ROOT = Path(__file__).parents[2]
SMALLER = ["trials=8", "model.samples=200", "model.validation_reads=40", "array.rows=32", "array.columns=16"]
USE_WORKERS = ("run", "tails", "cost", "characterize", "validate", "budget", "check", "size")
RUN_BY_CI = (["make", "test"], [".", ".venv/bin/activate"])

OP_AMP = """\
.subckt ota VINP VINN VOUT VDD GND IBIAS
Rbias IBIAS GND 50k
Gamp first GND VINN VINP 1m
Ramp first GND 2Meg
Camp first GND 80f
Eout VOUT GND first GND 1
.ends
"""
GAP_CELL = """\
.subckt rram TE BE params: gap=1
Bcell TE BE I=61.4u*exp(-gap/0.275)*sinh(v(TE,BE)/0.43)
.ends
"""
# Only the TIA's noise is left free, so that each round of sizing is short.
HELD_VALUES = {
    "array.read_voltage": 0.3,
    "array.read_time": 11e-9,
    "tia.settling_time": 2e-9,
    "tia.feedback_resistance": 1e5,
    "adc.comparator_noise": 2e-4,
    "tia.bandwidth": 2e9,
    "tia.offset_sigma": 5e-4,
    "adc.bit_time": 1e-9,
    "adc.mismatch_sigma": 0.005,
    "adc.offset_sigma": 1e-3,
    "adc.unit_capacitance": 5e-15,
}


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")


def blocks_of(page):
    """Yield each fenced block's language, its code, and the text of the page before it."""
    text = (ROOT / page).read_text()
    for block in re.finditer(r"(?ms)^ *```(\w*)\n(.*?)^ *```", text):
        yield block[1], textwrap.dedent(block[2]), text[: block.start()]


def code_of(page, language):
    return [code for block_language, code, _ in blocks_of(page) if block_language == language]


def commands_of(page):
    return "".join(code_of(page, "sh")).splitlines()


def run_line(line, keys=SMALLER):
    """Run a line of the shell, with these keys if it simulates a campaign, and return what it prints."""
    command, _, target = line.partition(" > ")
    words = shlex.split(command, comments=True)
    if not words or words in RUN_BY_CI:
        return ""
    if words[0] == "make":
        recipe = re.search(rf"(?m)^{words[1]}:.*\n\t(.*)", (ROOT / "Makefile").read_text())[1]
        words = shlex.split(recipe.replace("$(BIN)/", ""))
    assert words[0] == "xbarlab", line
    if words[1] in USE_WORKERS:
        words += [word for key in keys for word in ("--set", key)]
        if words[2] == "demo":
            words += ["--set", "array.rows_per_read=32"]
        if "--scheduler" not in words:
            words += ["--workers", "1"]
    done = CliRunner().invoke(app, words[1:], env={"COLUMNS": "160"}, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    if target:
        Path(shlex.split(target, comments=True)[0]).write_text(done.stdout)
    return done.stdout


def points_of(campaign_text):
    Path("mine.toml").write_text(campaign_text)
    return expand(read_campaign("mine.toml")).points


def save_measurements(path):
    """Save two levels of cells with heavy tails, each read at two times, as a lab would."""
    rng = np.random.default_rng(1)
    tables = []
    for level, microsiemens in {"off": 0.4, "on": 40}.items():
        programmed = microsiemens * (1 + 0.01 * rng.standard_t(4, 400))
        for seconds in (1, 10_000):
            relaxed = programmed * rng.normal(1, 0.002, 400)
            cells = [f"{level}{number}" for number in range(400)]
            tables.append(
                pd.DataFrame({"cell": cells, "level": level, "time (s)": seconds, "G (uS)": relaxed})
            )
    table = pd.concat(tables)
    if path.endswith(".xlsx"):
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, sep="\t", index=False)


def test_every_guide_that_the_readme_lists_has_a_test_here():
    guide_table = (ROOT / "README.md").read_text().split("| Guide |")[1].split("\n\n")[0]
    for page in re.findall(r"\((docs/[\w-]+\.md)\)", guide_table):
        assert f'"{page}"' in Path(__file__).read_text(), page


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/python.md"])
def test_a_page_that_needs_no_files_runs_from_top_to_bottom(page):
    variables = {}
    for language, code, text_before in blocks_of(page):
        if language == "sh":
            for line in code.splitlines():
                run_line(line)
        elif language == "python":
            exec(code, variables)
        elif language == "toml":
            Path(re.findall(r"`(\w+\.toml)`", text_before)[-1]).write_text(code)
        else:
            assert language == "text"
    assert list(Path().glob("runs/*/report.html")) or "design" in variables


def test_own_circuits():
    page = "docs/own-circuits.md"
    Path("my tia.cir").write_text(*code_of(page, "spice"))
    Path("ota.spice").write_text(OP_AMP)
    Path("rram.cir").write_text(GAP_CELL)
    whole_tia, bare_op_amp, compact_cell = code_of(page, "toml")

    assert len(points_of(whole_tia)) == 2
    assert "out" in xbarlab.probe("tia", "mine.toml").waveforms

    points_of(bare_op_amp)
    run_line(*commands_of(page))
    assert any("first" in name for name in pd.read_csv("runs/mine/waveforms.csv"))

    points_of(compact_cell)
    assert not xbarlab.probe("column", "mine.toml").waveforms.empty


def test_processes():
    page = "docs/processes.md"
    run_line(*commands_of(page))
    campaign, description = code_of(page, "toml")
    (point,) = points_of(campaign)
    assert point.settings.process.supply == 1.8

    Path("acme180.toml").write_text(description)
    models = ".model nch nmos level=54 version=4.8\n.model pch pmos level=54 version=4.8"
    Path("models.lib").write_text(f".lib typical\n{models}\n.endl\n")
    (point,) = points_of('process.pdk = "acme180.toml"\ncell.selector = "transistor"')
    assert point.settings.process.length == pytest.approx(0.18e-6)


def test_sign_off_prints_the_guides_figures_at_its_slow_corner():
    page = "docs/sign-off.md"
    corner = "ss, 1.62 V, 125 C"
    *_, verdict = (run_line(line, ["model.samples=200", f"corner={corner}"]) for line in commands_of(page))
    (shown,) = code_of(page, "text")
    (settling,) = (line for line in shown.splitlines() if line.startswith("tia.settling_time"))
    assert settling.split() in [line.split() for line in verdict.splitlines()]

    (excerpt,) = code_of(page, "toml")
    assert set(excerpt.splitlines()) <= set(Path("examples/sky130/campaign.toml").read_text().splitlines())


def test_measured_cells():
    save_measurements("wafer3.xlsx")
    save_measurements("tech-c.tsv")
    for line in commands_of("docs/measured-cells.md"):
        run_line(line, [*SMALLER, "cell.sigma_scale=1"])
    assert not xbarlab.load("runs/mine").curves.empty
    best_fit, normal = xbarlab.load("runs/measured-cells").tails["log2_failure_rate"]
    assert best_fit > normal


@pytest.fixture
def exported():
    """Run the commands of the guide to exports, and return its code for CrossSim and for AIHWKit."""
    save_measurements("wafer3.xlsx")
    run_line("xbarlab import-cells wafer3.xlsx")
    Path("mine.toml").write_text('cell.read_sigma = ["1%", "2%"]\ntrials = 8\nmodel.samples = 200')
    run_line("xbarlab run mine.toml", keys=[])
    for line in commands_of("docs/exports.md"):
        run_line(line)
    return code_of("docs/exports.md", "python")


def printed_numbers(python, code, *module_folders):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(module_folders)}
    printed = subprocess.check_output([python, "-c", code], env=environment, text=True)
    return [float(number) for number in re.findall(r"\d+\.\d*", printed)]


def test_exports(exported):
    """The other simulators are opt-in, by CROSSSIM and AIHWKIT_PYTHON. Without them, the code is parsed."""
    in_crosssim, in_aihwkit = exported
    for code, module in [(in_crosssim, "mine/export/crosssim"), (in_aihwkit, "wafer3/export/aihwkit")]:
        *_, last_import = (line for line in ast.parse(code).body if isinstance(line, ast.ImportFrom))
        assert "def configure(" in Path("runs", module, f"{last_import.module}.py").read_text()

    # Half of each column's 64 cells are ON.
    if checkout := os.environ.get("CROSSSIM"):
        sums = printed_numbers(sys.executable, in_crosssim, checkout, "runs/mine/export/crosssim")
        assert np.mean(sums) == pytest.approx(32, abs=4)
    if python := os.environ.get("AIHWKIT_PYTHON"):
        sums = printed_numbers(python, in_aihwkit, "runs/wafer3/export/aihwkit")
        assert np.mean(sums) == pytest.approx(32, abs=4)


def test_sizing():
    page = "docs/sizing.md"
    (bounds,) = code_of(page, "toml")
    Path("mine.toml").write_text(bounds)
    assert len(read_campaign("mine.toml").bounds) == 3

    held = [f'"{key}" = {{ min = {value}, max = {value} }}' for key, value in HELD_VALUES.items()]
    Path("mine.toml").write_text("\n".join(['scheme = "lightsaber"', "retry.max = 0", "[bounds]", *held]))
    for line in commands_of(page):
        run_line(line)
    assert Path("runs/mine/certificate.csv").exists()
    assert not xbarlab.load("runs/mine-sized").curves["failures"].any()


def test_clusters():
    page = "docs/clusters.md"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = str(unused.getsockname()[1])
    scheduler, worker, run = (line.replace("8786", port).removesuffix(" &") for line in commands_of(page))
    scheduler += f" --port {port} --no-dashboard --dashboard-address 127.0.0.1:0"
    worker += " --host 127.0.0.1 --no-dashboard"
    Path("mine.toml").write_text('model.kind = "ideal"\ncell.read_sigma = "20%"')

    services = [subprocess.Popen([sys.executable, "-m", *line.split()]) for line in (scheduler, worker)]
    try:
        run_line(run)
    finally:
        for service in reversed(services):
            service.terminate()
            service.wait()
    assert xbarlab.load("runs/mine").curves["failures"].eq(8).all()
    compile(*code_of(page, "python"), page, "exec")  # It needs SLURM to run.
