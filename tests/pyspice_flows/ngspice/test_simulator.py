"""Each way in which ngspice or PySpice gives a wrong answer, a false alarm or a hang."""

import os
import platform
import signal
import time

import numpy as np
import pytest

from pyspice_flows.ngspice import library
from pyspice_flows.ngspice._messages import is_complaint
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun
from pyspice_flows.ngspice.library import NgspiceMissingError
from pyspice_flows.ngspice.simulator import Simulator

DIVIDER = "V1 a 0 1\nR1 a b 1000\nR2 b 0 3000"
OP = Analysis("op", ("b",))


def deck(body):
    return f"* test\n{body}\n.end\n"


def solve(body, analysis=OP, values=None):
    with Simulator(deck(body)) as spice:
        return spice.run(SpiceRun((analysis,), values or {}))[0]


def test_is_quiet_and_gives_plain_arrays(capfd):
    result = solve(DIVIDER)["b"]
    assert type(result) is np.ndarray
    assert result.tolist() == [0.75]
    assert capfd.readouterr() == ("", "")


def test_a_node_may_be_named_error():
    body = "V1 error 0 pwl(0 1 1 1)\nR1 error 0 1"
    assert solve(body, Analysis("tran 0.1 1", ("time", "error"), 1.0))["error"][-1] == 1


def test_successful_gmin_stepping_is_no_fault():
    body = ".options noopiter\nV1 a 0 5\nR1 a b 1000\nD1 b 0 diode\n.model diode d is=1e-14"
    volts = solve(body)["b"][0]
    assert (5 - volts) / 1000 == pytest.approx(1e-14 * np.exp(volts / 0.025865), rel=0.01)


ONLY_TRANSIENT_OP = ".options noopiter gminsteps=0 srcsteps=0"


@pytest.mark.parametrize(
    "body",
    [
        f"{ONLY_TRANSIENT_OP}\n{DIVIDER}\nC1 b 0 1e-12",
        f".option seed=7\n.option seed=8\n{DIVIDER}",
        ".param ohms=3000\nV1 a 0 1\nR1 a b 1000\nR2 b 0 ohms",
    ],
)
def test_harmless_messages_fail_no_job(body):
    with Simulator(deck(body)) as spice:
        assert [spice.run(SpiceRun((OP,)))[0]["b"][0] for _ in range(2)] == pytest.approx([0.75, 0.75])


def test_judges_lines_of_other_versions():
    assert not is_complaint("stderr", "Using SPARSE 1.3 as Direct Linear Solver")
    assert is_complaint("stderr", "Warning: something that nobody has seen before")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{DIVIDER}\nV2 a 0 2", "singular"),
        ("V1 a 0 1\nC1 a b 1e-12\nC2 b 0 1e-12", "singular"),
        (f"{ONLY_TRANSIENT_OP}\nV1 a 0 1\nC1 a b 1e-12\nC2 b 0 1e-12", "singular"),
        (".options noopiter\nV1 a 0 1\nC1 a b 1e-12\nC2 b 0 1e-12", "singular"),
        (f"{ONLY_TRANSIENT_OP}\nV1 a 0 1\nR1 a b 1e6\nC1 b 0 1e-6", "had not settled: node b"),
        (f"{DIVIDER}\nR3 b 0 1000 nomodel", "nomodel"),
        (f"{DIVIDER}\nD1 b 0 nowhere", "nowhere"),
        (f"{DIVIDER}\nX1 b 0 nothing", "subckt"),
        (f'{DIVIDER}\n.include "absent.cir"', "absent.cir"),
        (f"{DIVIDER}\nR3 b 0 {{unset}}", "unset"),
        (f"{DIVIDER}\nD1 0 b diode\n.model diode d iss=1e-14", "iss"),
        ("V1 a 0 1\nR1 a 0 1", "no vector 'b'"),
    ],
)
def test_a_fault_raises_and_spoils_no_later_deck(body, cause):
    with pytest.raises(SpiceError, match=cause):
        solve(body)
    assert solve(DIVIDER)["b"][0] == 0.75


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("I1 0 b 0.001A", "atto"),
        ("R3 b 0 1M", "milli"),
        ("R3 b 0 1MOhm", "milli"),
        ("C1 b 0 1F", "femto"),
        ("R3 b 0 1,5k", "comma"),
        ("R3 b 0 0", "milliohm"),
        ("R3 b 0 -5", "negative"),
        ("R3 B 0 1000", "differ only in case"),
        ("V2 c 0 trnoise(1e-3 1e-9 0 0)", "seeded"),
    ],
)
def test_text_that_ngspice_would_misread_is_refused(line, cause):
    with pytest.raises(SpiceError, match=cause):
        Simulator(deck(f"{DIVIDER}\n{line}"))


def test_clear_suffixes_pass():
    assert solve("V1 a 0 1\nR1 a b 1Meg\nR2 b 0 3000k")["b"][0] == pytest.approx(0.75)


@pytest.mark.parametrize("values", [{"r9": 5.0}, {"r2": float("nan")}, {"r2": 0.0}, {"r2": -1.0}])
def test_a_bad_change_never_returns_the_previous_result(values):
    with Simulator(deck(DIVIDER)) as spice:
        assert spice.run(SpiceRun((OP,)))[0]["b"][0] == 0.75
        with pytest.raises(SpiceError, match=next(iter(values))):
            spice.run(SpiceRun((OP,), values))
        assert spice.run(SpiceRun((OP,), {"r2": 1000.0}))[0]["b"][0] == 0.5


def test_a_run_that_stops_early_raises():
    runaway = "V1 a 0 pwl(0 0 1 1)\nB1 b 0 V=v(a)>0.5 ? (v(b)>0.5 ? 0 : 1) : 0\nR1 b 0 1"
    with pytest.raises(SpiceError, match=r"(?i)timestep too small"):
        solve(runaway, Analysis("tran 0.01 1", ("time", "b"), 1.0))
    with pytest.raises(SpiceError, match=r"stopped at 0\.9"):
        solve(DIVIDER, Analysis("dc v1 0 1 0.3", ("v-sweep", "b"), 1.0))
    with pytest.raises(ValueError, match="where it ends"):
        Analysis("tran 0.01 1", ("b",))


def test_the_users_spiceinit_is_ignored(tmp_path, monkeypatch):
    (tmp_path / ".spiceinit").write_text("option temp=127\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SPICE_USERINIT_DIR", str(tmp_path))
    assert solve(f"{DIVIDER} tc1=0.01")["b"][0] == pytest.approx(0.75)


@pytest.mark.parametrize("name", ["parts.lib", "my parts.lib"])
def test_library_paths_may_hold_spaces(tmp_path, name):
    (folder := tmp_path / "my models").mkdir()
    (folder / name).write_text("* parts\n.lib slow\n.param ohms=3000\n.endl\n")
    assert solve(f'.lib "{folder / name}" slow\nV1 a 0 1\nR1 a b 1000\nR2 b 0 {{ohms}}')["b"][0] == 0.75


def test_a_hang_and_a_crash_each_cost_one_job():
    endless = SpiceRun((Analysis("tran 1e-12 1 0.9999999 1e-12", ("time",), 1.0),))
    with Simulator(deck(DIVIDER), timeout=2) as spice:
        hung = spice.pid
        with pytest.raises(SpiceError) as error:
            spice.run(endless)
        assert error.value.status == "timeout"
        with pytest.raises(ProcessLookupError):
            os.kill(hung, 0)
        assert spice.run(SpiceRun((OP,)))[0]["b"][0] == 0.75
        os.kill(spice.pid, signal.SIGKILL)
        time.sleep(0.1)
        with pytest.raises(SpiceError) as error:
            spice.run(SpiceRun((OP,)))
        assert error.value.status == "crash"
        assert spice.run(SpiceRun((OP,)))[0]["b"][0] == 0.75


def test_two_simulators_live_side_by_side():
    with Simulator(deck(DIVIDER)) as first, Simulator(deck(DIVIDER)) as second:
        assert first.run(SpiceRun((OP,), {"r2": 1000.0}))[0]["b"][0] == 0.5
        assert second.run(SpiceRun((OP,)))[0]["b"][0] == 0.75


@pytest.mark.parametrize("content", [None, "not a library"])
def test_a_missing_or_broken_library_says_how_to_install_it(tmp_path, monkeypatch, content):
    if content:
        (tmp_path / "libngspice.so").write_text(content)
    monkeypatch.setenv("NGSPICE_LIBRARY_PATH", str(tmp_path / "libngspice.so"))
    with pytest.raises(NgspiceMissingError, match="Install it with"):
        solve(DIVIDER)


@pytest.mark.parametrize(
    ("system", "release", "command"),
    [
        ("Linux", {"ID": "ubuntu", "ID_LIKE": "debian"}, "apt-get install ngspice libngspice0"),
        ("Linux", {"ID": "fedora"}, "dnf install"),
        ("Linux", {"ID": "other"}, "conda install"),
        ("Darwin", {}, "brew install"),
    ],
)
def test_the_install_command_suits_the_system(monkeypatch, system, release, command):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    assert command in library.install_advice()
