"""One TIA, saved in the ways that other tools and people save it."""

from pathlib import Path

import pytest

import xbarlab

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
CASES = Path(__file__).parents[1] / "cases" / "netlists"
PLAIN = CASES / "greek-mu-reference.cir"


def figures(folder, file, **keys):
    (folder / "empty.toml").touch()
    overrides = {"model.samples": 200, "tia.subcircuit": file, **keys}
    result = xbarlab.characterize(
        folder / "empty.toml", block="tia", overrides=overrides, out=folder / "out", workers=1, progress=False
    )
    assert not result.fit["failed"].any()
    return result.datasheet.set_index("quantity")["value"], result.manifest["warnings"]


def cells_read(plain_ngspice, file, **keys):
    return float(plain_ngspice(xbarlab.netlist("tia", overrides={"tia.subcircuit": file, **keys}))["cells"])


@pytest.mark.parametrize(
    "name",
    [
        *("cadence-backslash", "comment-1M", "comment-fig3a", "end-comment", "greek-mu"),
        *("ltspice-backanno", "seed", "simlang", "title-line", "transient-op"),
    ],
)
def test_each_gives_the_plain_files_reading_in_plain_ngspice(plain_ngspice, name):
    assert cells_read(plain_ngspice, CASES / f"{name}.cir") == pytest.approx(32.2815, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["greek-mu", "seed", "transient-op"])
def test_each_is_sampled_and_has_the_plain_files_bandwidth(tmp_path, name):
    sheet, _ = figures(tmp_path, CASES / f"{name}.cir", **{"tia.parameter_sigmas.r_feedback": 0.01})
    assert sheet["bandwidth"] == pytest.approx(541e6, rel=0.002)
    assert sheet["gain sigma"] == pytest.approx(0.01, rel=0.05)


@pytest.mark.slow
def test_4k7_is_4700_ohms(tmp_path):
    sheet, _ = figures(tmp_path, CASES / "rkm-4k7.cir", **{"tia.feedback_resistance": "4.7k"})
    assert sheet["transimpedance"] == pytest.approx(4700, rel=1e-3)


@pytest.mark.slow
def test_a_test_bench_and_a_temperature_are_left_out_with_a_warning(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "amp.sub").write_text(".subckt buffer a b\nE1 b 0 a 0 1\n.ends\n")
    text = PLAIN.read_text().replace("Eout out 0 inner 0 1", "Xout inner out buffer")
    text += "X1 in out 0 0 mine\nRload in 0 100\n.temp 125\n.lib parts\\amp.sub\n"
    text += ".lib C:\\Users\\me\\AppData\\Local\\LTspice\\lib\\cmp\\standard.dio\n"
    (tmp_path / "bench.net").write_text(text, "utf-16-le", newline="\r\n")
    sheet, warnings = figures(tmp_path, tmp_path / "bench.net")
    assert sheet.to_dict() == pytest.approx(figures(tmp_path, PLAIN)[0].to_dict())
    assert "X1, Rload lie outside" in warnings[0]
    assert "line 12: its temperature" in warnings[1]


@pytest.mark.parametrize(
    ("line", "cause"), [("R1 a b 4k7", "write 4.7k"), (".temp 85", "process.temperature")]
)
def test_a_fault_in_a_library_is_named_with_its_line(tmp_path, line, cause):
    (tmp_path / "parts.lib").write_text(f"* parts\n{line}\n")
    keys = {"tia.subcircuit": PLAIN, "process.library": tmp_path / "parts.lib"}
    with pytest.raises(xbarlab.CampaignError, match=rf"parts\.lib, line 2, .*{cause}"):
        xbarlab.netlist("tia", overrides=keys)


@pytest.mark.slow
def test_noise_passes_through_a_vendors_polynomial_source(tmp_path):
    vendor = "* BUFFER MACROMODEL\n" * 5
    vendor += ".SUBCKT BUFFER 1 2\nE1 2 0 POLY(1) 1 0 0 1000M\nR1 2 0 -1E12\n.ENDS\n\x1a"
    (tmp_path / "vendor.mod").write_text(vendor)
    text = PLAIN.read_text().replace("Eout out 0 inner 0 1", "Xout inner out buffer")
    (tmp_path / "tia.cir").write_text(text + ".include vendor.mod\n")
    noises = [figures(tmp_path, file)[0]["integrated noise"] for file in (PLAIN, tmp_path / "tia.cir")]
    assert noises[1] == pytest.approx(noises[0], rel=1e-3)
    assert noises[0] > 0.01
