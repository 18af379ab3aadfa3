"""The stock PDKs, unedited, and a process that a user describes. The slow tests install the PDKs."""

import math
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import constants, stats

import xbarlab
from pyspice_flows.benches.figures_of_merit import measure_amplifier
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator
from xbarlab import CampaignError
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand
from xbarlab._readers.pdk_description import STOCK_DESCRIPTIONS, read_description

# Its sizes are in micrometres, and two draws of 3 and 4 mV·µm make each NMOS's mismatch.
MODELS = """\
.lib typ
.param vt=0.45 vary=1
.include devices.inc
.endl
.lib slow
.param vt=0.55 vary=1
.include devices.inc
.endl
"""
DEVICES = """\
.option scale=1u
.subckt nch d g s b w=1 l=1 nf=1 ad=0 as=0 pd=0 ps=0
.param first={agauss(0,0.009,3)/sqrt(w*l)}
M0 d g s b n w={w} l={l} nf={nf} delvto={0.01+vary*(first+0.004*agauss(0,1,1)/sqrt(w*l))}
.model n nmos level=54 version=4.8 toxe=4n vth0={vt}
.ends
.model pch pmos level=54 version=4.8 toxe=4n vth0={-vt}
"""
DESCRIPTION = """\
name = "acme180"
node_nm = 180
load = ['.lib "models.lib" {corner}', ".param vary=0"]
corners = { tt = "typ", ss = "slow" }
least_width = "0.5 um"
mismatch_switch = "vary"
[defaults.process]
nmos = "nch"
pmos = "pch"
length = "0.18 um"
supply = "1.8 V"
"""
READOUT = {
    "cell.selector": "transistor",
    "tia.level": "transistor",
    "array.rows_per_read": 32,
    "array.read_time": "200 ns",
    "tia.settling_time": "100 ns",
}


@pytest.fixture(autouse=True)
def own_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PDK_ROOT", raising=False)
    for name, text in {"models.lib": MODELS, "devices.inc": DEVICES, "acme.toml": DESCRIPTION}.items():
        Path(name).write_text(text)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def crossbar_of(pdk, **keys):
    overrides = (
        READOUT | {"process.pdk": pdk} | {key.replace("__", "."): value for key, value in keys.items()}
    )
    (point,) = expand(read_campaign(None, overrides)).points
    return point.crossbar


def test_a_described_process_gives_its_sizes_its_corners_and_its_own_mismatch():
    thresholds = []
    for corner in ("tt", "slow"):
        column = (
            crossbar_of("acme.toml", process__corner=corner, process__statistics="pdk", array__rows=32)
            .blocks[0]
            .column
        )
        with Simulator(column.deck().partition(".control")[0] + ".end") as spice:
            (mismatch, *_) = column.bench.circuit.mismatch_parameters(spice.transistors)
            thresholds.append(next(iter(spice.operating_points().values()))["vth"])
        assert (mismatch.nominal, mismatch.sigma) == pytest.approx((0.01, 0.005 / math.sqrt(0.5 * 0.18)))
    assert thresholds[1] - thresholds[0] == pytest.approx(0.1, abs=0.005)


def test_a_stored_campaign_goes_on_following_its_pdk():
    Path("stored.toml").write_text(read_campaign(None, {"process.pdk": "acme.toml"}).to_toml())
    xbarlab.init("new.toml")
    for name in ("stored.toml", "new.toml"):
        point = expand(read_campaign(name, {"process.pdk": "acme.toml"})).points[0]
        assert point.settings.process.supply == 1.8


def test_values_of_another_process_are_refused_or_named():
    with pytest.raises(CampaignError, match=r"shortest gate of acme180 is 1\.8e-07 m"):
        crossbar_of("acme.toml", process__length="32 nm")
    with pytest.raises(CampaignError, match="no corner 'ff'; choose from tt, ss"):
        crossbar_of("acme.toml", process__corner="ff")
    with pytest.raises(CampaignError, match=r"no process\.pdk is set"):
        crossbar_of("", process__statistics="pdk")
    crossbar = crossbar_of("acme.toml", process__supply=1.0)
    assert "acme180 is for 1.8 V" in " ".join(crossbar.warnings())
    assert "are for 32 nm, and the circuits are in acme180 at 180 nm" in " ".join(crossbar.cost_warnings({}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("node_nm", "node", "node_nm: Field required"),
        ("models.lib", "absent.lib", r"absent\.lib must lie beside it"),
        ('"slow"', '"slw"', "has no section slw"),
        ('supply = "1.8 V"', 'corner = "ss"', "defaults takes one value for each of"),
        ("name =", "name", "not valid TOML"),
    ],
)
def test_a_faulty_description_is_refused(old, new, message):
    Path("acme.toml").write_text(DESCRIPTION.replace(old, new))
    with pytest.raises(CampaignError, match=message):
        crossbar_of("acme.toml", process__corner="ss")


def test_a_schematics_own_line_that_loads_the_pdk_gives_way():
    Path("tia.spice").write_text(
        ".lib /home/someone/pdks/sky130A/libs.tech/ngspice/sky130.lib.spice tt\n"
        ".subckt t in out vdd vss params: r_feedback=1k\nR1 in out {r_feedback}\nE1 out 0 0 in 1e4\n.ends"
    )
    assert "someone" not in xbarlab.netlist(
        "tia", overrides={"tia.subcircuit": "tia.spice", "process.pdk": "acme.toml"}
    )
    with pytest.raises(CampaignError, match=r"process\.pdk can take its place"):
        xbarlab.netlist("tia", overrides={"tia.subcircuit": "tia.spice"})


@pytest.mark.usefixtures("empty_cache")
def test_pdk_root_comes_first_and_a_missing_pdk_says_how_to_get_it(tmp_path, monkeypatch):
    with pytest.raises(CampaignError, match="run `xbarlab pdk install sky130`, or set PDK_ROOT"):
        crossbar_of("Sky130")
    folder = tmp_path / "pdks" / "sky130A" / "libs.tech" / "combined"
    folder.mkdir(parents=True)
    (folder / "sky130.lib.spice").touch()
    monkeypatch.setenv("PDK_ROOT", str(tmp_path / "pdks"))
    assert xbarlab.install_pdk("sky130") == folder


@pytest.mark.usefixtures("empty_cache")
def test_a_download_that_is_not_the_pinned_file_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    with zipfile.ZipFile("gf180mcu-1.0.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "gf180mcu-1.0.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: gf180mcu\nVersion: 1.0.0"
        )
        wheel.writestr("gf180mcu-1.0.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(OSError, match="SHA-256 differs"):
        xbarlab.install_pdk("gf180", progress=False)
    assert not read_description(STOCK_DESCRIPTIONS["gf180"]).cache_folder.exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
@pytest.mark.parametrize("pdk", STOCK_DESCRIPTIONS)
def test_a_1t1r_readout_never_fails_at_zero_variance(pdk):
    xbarlab.install_pdk(pdk, progress=False)
    Path("mine.toml").write_text(f'process.pdk = "{pdk}"\nmodel.samples = 200\ntrials = 50\nretry.max = 0')
    options = {"overrides": READOUT, "workers": 1, "progress": False}
    sheet = xbarlab.characterize("mine.toml", **options).datasheet.set_index(["block", "quantity"])["value"]
    assert sheet["tia", "phase margin"] >= 60
    result = xbarlab.run("mine.toml", **options)
    assert not result.curves["failures"].any()
    assert not result.fit["failed"].any()


@pytest.mark.slow
@pytest.mark.parametrize("pdk", STOCK_DESCRIPTIONS)
def test_the_built_in_sar_converts_with_no_device_under_the_least_size(pdk):
    xbarlab.install_pdk(pdk, progress=False)
    job = crossbar_of(pdk, adc__level="transistor", tia__sized_for="read", process__mismatch=0).blocks[0].adc
    table = job.simulate(range(4), 60)
    assert (table["output"] + 0.5 - table["input"]).abs().max() < 2
    with Simulator(job.bench.adc.deck(0).text()) as spice:
        least_width = min(transistor.width / transistor.fingers for transistor in spice.transistors.values())
    assert least_width >= read_description(STOCK_DESCRIPTIONS[pdk]).least_width * (1 - 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pdk", "switch", "chips", "loads"),
    [("sky130", "mc_mm_switch", 40, 3), ("gf180", "sw_stat_mismatch", 150, 2)],
)
def test_the_tias_offset_sigma_is_that_of_the_pdks_own_monte_carlo(plain_ngspice, pdk, switch, chips, loads):
    """Plain ngspice loads the whole library, and draws the mismatch of many TIAs in one deck."""
    xbarlab.install_pdk(pdk, progress=False)
    job = crossbar_of(pdk, process__statistics="pdk", cell__selector="none", model__samples=200).blocks[0].tia
    table = job.simulate(range(60), 60)
    normals = np.array(table["variation"].tolist())
    noise_gain = 1 + job.bench.drive.tia.feedback_resistance * table["load"] / 1e6
    input_offsets = table["rest"] * job.bench.drive.volts_per_unit / noise_gain
    weights, *_ = np.linalg.lstsq(np.column_stack([normals, np.ones(len(table))]), input_offsets)

    lines = [
        re.sub(
            r"(?m)^Xtia .* vdd vss (.*)",
            lambda call: "\n".join(f"X{n} i{n} o{n} vdd vss {call[1]}" for n in range(chips)),
            job.deck(),
        )
    ]
    circuit = lines[0].partition(".control")[0].replace(f"{switch}=0", f"{switch}=1").replace(".nodeset", "*")
    commands = "\n".join(f"print o{n}" for n in range(chips))
    offsets = []
    for seed in range(1, loads + 1):
        printed = plain_ngspice(
            f"{circuit}Rraw tia_raw 0 1\n.option seed={seed}\n.control\nop\n{commands}\nquit\n.endc\n.end"
        )
        offsets += [float(printed[f"o{n}"]) for n in range(chips)]
    freedom = len(offsets) - 1
    statistic = freedom * np.var(offsets, ddof=1) / (weights[:-1] @ weights[:-1])
    assert 0.001 < stats.chi2.cdf(statistic, freedom) < 0.999


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pdk", "devices", "ohms"),
    [
        # These are the PDKs' stated sheet resistances times the number of squares.
        (
            "gf180",
            "XR in out vss ppolyf_u_2k r_width=2u r_length=40u\n"
            "XC in out cap_mim_2f0_m4m5_noshield c_width=6u c_length=6u",
            2000 * 20,
        ),
        ("sky130", "XR in out vss sky130_fd_pr__res_xhigh_po w=2 l=40\nC1 in out 70f", 2000 * 20),
        ("sky130", "R0 in out sky130_fd_pr__res_generic_po w=2 l=1660\nC1 in out 70f", 48.2 * 830),
    ],
    ids=["gf180", "sky130", "as Magic writes it"],
)
def test_a_pdks_feedback_resistor_has_its_value_and_its_thermal_noise(pdk, devices, ohms):
    xbarlab.install_pdk(pdk, progress=False)
    Path("tia.spice").write_text(f".subckt t in out vdd vss\n{devices}\nE1 out 0 0 in 1e4\n.ends")
    keys = {"tia__subcircuit": "tia.spice", "tia__feedback_resistance": ohms, "cell__selector": "none"}
    bench = crossbar_of(pdk, **keys).blocks[0].tia.bench
    figures = measure_amplifier(bench, 60).figures
    assert figures["transimpedance", "Ω"] == pytest.approx(ohms, rel=0.1)
    with Simulator(bench.deck().text()) as spice:
        (noise,) = spice.run(
            SpiceRun((Analysis("noise v(out) iprobe lin 1 1Meg 1Meg", ("onoise_spectrum",)),))
        )
    thermal_noise = math.sqrt(4 * constants.Boltzmann * 300.15 * figures["transimpedance", "Ω"])
    assert noise["onoise_spectrum"][0] == pytest.approx(thermal_noise, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("example", ["gf180", "sky130"])
def test_the_examples_tias_work(example):
    xbarlab.install_pdk(example, progress=False)
    probe = xbarlab.probe("tia", Path(__file__).parents[3] / "examples" / example)
    assert (probe.errors, probe.warnings) == ([], [])
