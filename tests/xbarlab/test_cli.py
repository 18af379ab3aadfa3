import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from xbarlab._cli import app

ROOT = Path(__file__).parents[2]


@pytest.fixture
def xbarlab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        app, arguments, catch_exceptions=False, env={"COLUMNS": "120"}
    )


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "xbarlab", "--help"], capture_output=True, text=True
    )
    assert "characterize" in done.stdout
    assert not re.search(r"\| +(numpy|pandas|scipy|numba|matplotlib|pydantic|PySpice)$", done.stderr, re.M)


@pytest.mark.slow
def test_a_short_ideal_run_starts_no_worker_and_imports_no_library_for_fits_or_tails(tmp_path, monkeypatch):
    (tmp_path / "short.toml").write_text('model.kind = "ideal"\ntrials = 40\ncell.read_sigma = 0.02\n')
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    command = [sys.executable, "-m", "xbarlab", "run", "short.toml", "--workers", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "runs" / "short" / "report.html").exists()
    # A worker would inherit the variable, and list its own imports.
    assert len(re.findall(r"\| +numba$", done.stderr, re.M)) == 1
    assert not re.search(r"\| +(sklearn|scipy\.stats)\.", done.stderr)


@pytest.mark.slow
def test_init_then_run_ends_with_its_answer_and_a_next_command_that_works(xbarlab):
    assert xbarlab("init", "--set", "model.kind=ideal", "--set", "cell.read_sigma=[0, 5%]").exit_code == 0
    done = xbarlab("run", "campaign.toml", "--set", "trials=4", "--workers", "1")
    assert done.exit_code == 0
    printed = " ".join(done.stdout.split())
    assert (
        "With 3 retries, it tolerates a read variation of 0%. At 0%, none of 4 failed. At 5%, 4 of 4"
        in printed
    )
    assert printed.endswith("xbarlab tails runs/campaign")
    assert xbarlab("tails", "runs/campaign", "--workers", "1").stdout.endswith("xbarlab cost runs/campaign\n")
    assert Path("runs/campaign/curves.csv").exists() and not Path("runs/campaign/previous").exists()
    assert Path("runs/campaign/curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "absent.toml: no such file"),
        (["run", "."], "has no campaign.toml"),
        (["run", "demo", "--set", "cell.r_on=1M"], "mega to people"),
        (["netlist", "tia", "--set", "model.kind=ideal", "--set", "array.read_time=1ns"], "settling_time"),
        (["netlist", "dac"], 'choose from "column"'),
        (["characterize", "demo", "--set", "model.kind=ideal"], "model.kind"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(xbarlab, arguments, message):
    done = xbarlab(*arguments)
    assert (done.exit_code, message in done.stderr, list(Path().iterdir())) == (2, True, [])


def test_doctor_passes_and_without_ngspice_says_how_to_get_it(xbarlab, monkeypatch):
    done = xbarlab("doctor")
    assert (done.exit_code, done.stdout.count("closed form")) == (0, 4)
    monkeypatch.setenv("NGSPICE_LIBRARY_PATH", "absent.so")
    for done in (xbarlab("doctor"), xbarlab("run", "demo")):
        assert (done.exit_code, "Install it with" in done.output) == (1, True)


def test_column_deck_runs_in_plain_ngspice(xbarlab, plain_ngspice):
    deck = xbarlab("netlist", "column").stdout
    active = set(re.findall(r"^V(\d+) \S+ 0 0\.2$", deck, re.M))
    ideal = sum(
        1e6 / float(r) for row, r in re.findall(r"^Xcell(\d+) .* r_cell=(\S+)", deck, re.M) if row in active
    )
    assert 0.99 * ideal < float(plain_ngspice(deck)["cells"]) < ideal


def test_tia_and_adc_decks_run_in_plain_ngspice(xbarlab, plain_ngspice):
    assert float(plain_ngspice(xbarlab("netlist", "tia").stdout)["cells"]) == pytest.approx(32.32, rel=0.005)
    assert float(plain_ngspice(xbarlab("netlist", "adc", "demo").stdout)["result"]) == 128 // 3


@pytest.mark.parametrize("design", ["column", "sac-all"])
def test_sac_decks_run_in_plain_ngspice(xbarlab, plain_ngspice, design):
    deck = xbarlab("netlist", "sac", "--set", f"readout.design={design}", "--set", "tia.gain=1e5").stdout
    exact = int(re.search(r"perfect circuit would print cells = (-?\d+)", deck)[1])
    assert deck.count(" behavioural_tia r_") == (1 if design == "column" else 60 + 2 + 1)
    assert float(plain_ngspice(deck)["cells"]) == pytest.approx(exact, rel=5e-4)


@pytest.mark.slow
def test_the_wheel_has_every_file_and_runs_from_an_unguarded_script_in_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    for package in (path for path in (tmp_path / "site").iterdir() if (path / "__init__.py").exists()):
        sources = (path for path in (ROOT / package.name).rglob("*.*") if "__pycache__" not in path.parts)
        assert all((tmp_path / "site" / source.relative_to(ROOT)).exists() for source in sources)
    work = tmp_path / "work"
    work.mkdir()
    (work / "script.py").write_text(
        "import netlists, xbarlab\n"
        "small = {'model.samples': 200}\n"
        "result = xbarlab.characterize('demo', block='adc', overrides=small, workers=2)\n"
        "print(netlists.__file__, set(result.fit.block), (result.folder / 'report.html').exists())\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=work, env=environment, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(tmp_path / "site")), done.stderr
    assert done.stdout.endswith("{'adc'} True\n")
