"""Netlists as they were drawn: pins by name, biases, bare op-amps, and what is said when they cannot work."""

import math
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import xbarlab
from pyspice_flows.benches.figures_of_merit import measure_adc, measure_amplifier
from pyspice_flows.ngspice.jobs import SpiceError
from xbarlab import CampaignError, SimulationError
from xbarlab._campaign.file import read_campaign
from xbarlab._cli import app
from xbarlab._hardware.sweep import expand

# Its gain is its bias current in nanoamperes, and it has one pole at 1 MHz. It draws 1 mA besides that bias.
OP_AMP = """\
.subckt stage p n out
Ggain 0 out VALUE={v(p,n)*v(IB)*1e-3}
Rgain out GND 1Meg noisy=0
Cgain out GND 159.155f
Ridle VDD GND 1k noisy=0
.ends
.subckt ota VOUT IB in- in+ params: offset=0
Rbias IB GND 1Meg noisy=0
Voffset shifted in+ {offset}
X1 shifted in- inner stage
Eout VOUT GND VALUE={v(inner)+v(VDD)/2}
.ends
.subckt unused a b
R1 a b 1k
.ends
.GLOBAL VDD GND IB
"""
KEYS = """
[tia]
opamp = "ota.spice"
subcircuit_name = "OTA"
pins = { inp = "in+", inn = "in-", out = "VOUT", vdd = "VDD", vss = "GND" }
bias = { IB = "0.5 uA" }
"""
# It decides while its clock is low, and has one output.
COMPARATOR = """\
.subckt latch q vss vdd ckb a b trip
Bq q vss V=v(vdd,vss)*(v(ckb,vss)<0.5)*(v(a,b)>v(trip,vss))
.ends
"""
COMPARATOR_KEYS = """
[adc]
subcircuit = "latch.cir"
pins = { inp = "a", inn = "b", clockb = "ckb", outp = "q" }
bias = { trip = "vss" }
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ota.spice").write_text(OP_AMP)
    Path("latch.cir").write_text(COMPARATOR)


def campaign(text=KEYS):
    Path("mine.toml").write_text(text)
    return "mine.toml"


def tia_bench(**keys):
    overrides = {key.replace("__", "."): value for key, value in keys.items()}
    (point,) = expand(read_campaign(campaign(), overrides)).points
    return point.crossbar.blocks[0].tia.bench


def test_a_bare_op_amp_has_the_gain_the_margin_and_the_energy_of_its_closed_form():
    bench = tia_bench(tia__parameters__c_feedback="10f", array__wire_capacitance="1f")
    figures = {quantity: value for (quantity, _), value in measure_amplifier(bench, 60).figures.items()}

    r_feedback = bench.drive.tia.feedback_resistance
    frequency = np.logspace(4, 11, 20_000)
    gain = 500 / (1 + 1j * frequency / 1e6)
    feedback = 1 / r_feedback + 2j * math.pi * frequency * 10e-15
    source = 64e-6 + 2j * math.pi * frequency * 128e-15
    loop = gain * feedback / (feedback + source)
    assert figures["transimpedance"] == pytest.approx(abs(loop / (1 + loop) / feedback)[0], rel=1e-4)
    crossover = np.argmax(abs(loop) < 1)
    assert figures["phase margin"] == pytest.approx(180 + np.degrees(np.angle(loop[crossover])), abs=0.2)
    assert figures["loop gain"] == pytest.approx(20 * math.log10(abs(loop[0])), abs=0.01)
    assert figures["crossover frequency"] == pytest.approx(frequency[crossover], rel=0.005)
    assert figures["energy per read"] == pytest.approx((1e-3 + 0.5e-6) * 11e-9, rel=1e-3)


def test_an_op_amps_own_parameters_vary():
    table = tia_bench(tia__absolute_sigmas__offset="1m").sample(3, np.random.default_rng(0), 60)
    drive = tia_bench().drive
    noise_gain = 1 + drive.tia.feedback_resistance * table["load"] / 1e6
    offsets = -table["rest"] * drive.volts_per_unit * (1 / noise_gain + 1 / 500)
    assert offsets.tolist() == pytest.approx([1e-3 * normal for (normal,) in table["variation"]], rel=1e-3)


@pytest.mark.parametrize(
    ("bias", "volts"), [("0.25 uA", 0.25), ("0.3 V", 0.3), ("vdd", 1.0), ("-0.2uA", -0.2)]
)
def test_a_bias_is_a_current_into_its_pin_or_a_voltage_above_vss(bias, volts):
    probe = xbarlab.probe("tia", campaign(), nodes=["ib"], overrides={"tia.bias.IB": bias})
    assert probe.waveforms.iloc[0, -1] == pytest.approx(volts)


def test_a_stored_campaign_keeps_its_pins_and_biases():
    text = KEYS + '[[case]]\nname = "low"\ntia.bias."ib" = ["0.1 uA", "0.2 uA"]\ntia.bias."x<0>" = "open"'
    first = read_campaign(campaign(text))
    Path("included").mkdir()
    Path("included/ota.spice").write_text(OP_AMP)
    again = read_campaign(campaign(first.to_toml()))
    assert again.cases == first.cases
    assert again.base["tia.pins.inp"] == "in+"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('bias = { IB = "0.5 uA" }', "", "has the pins `VOUT IB in- in\\+`, but nothing feeds ib"),
        ('"VOUT"', '"VOT"', "it has no pin vot"),
        ('"in-"', '"in+"', "in\\+ is given twice"),
        ("inp =", "plus =", "pins takes inp, inn, out, vdd, vss, and not plus"),
        ("0.5 uA", "0.5u", "with its unit"),
        ('"OTA"', '"otta"', "Did you mean ota"),
        ('subcircuit_name = "OTA"', "", "has: ota, unused.*tia.subcircuit_name"),
        ('"VOUT"', '"VOUT\\n.control"', "must be the name of a pin"),
    ],
)
def test_pins_that_do_not_fit_are_refused(old, new, message):
    with pytest.raises(CampaignError, match=message):
        xbarlab.netlist("tia", campaign(KEYS.replace(old, new)))


def test_the_error_prints_lines_that_work_once_the_bias_is_filled_in():
    heading = KEYS[: KEYS.index("pins")]
    with pytest.raises(CampaignError) as caught:
        xbarlab.netlist("tia", campaign(heading))
    lines = str(caught.value).partition("[tia]\n")[2]
    assert tomllib.loads(lines)["bias"] == {"IB": "? uA"}
    assert xbarlab.probe("tia", campaign(heading + lines.replace("?", "1"))).errors == []


def test_a_comparator_with_the_wrong_number_of_pins_is_told_how_to_name_them():
    with pytest.raises(SimulationError, match=r'(?s)pins `a b q`.*\[adc\]\npins = \{ inp = "\?".*outp = "q"'):
        Path("latch.cir").write_text(".subckt latch a b q\nBq q 0 V=v(a,b)>0\n.ends")
        xbarlab.probe("adc", campaign('adc.subcircuit = "latch.cir"'))


@pytest.mark.parametrize(
    ("block", "old", "new", "diagnosis"),
    [
        ("tia", 'inp = "in+", inn = "in-"', 'inp = "in-", inn = "in+"', "feedback is positive"),
        ("tia", "[tia]", "[tia]\nparameters.offset = 0.3", "sits at the upper rail"),
        ("adc", 'inp = "a", inn = "b"', 'inp = "b", inn = "a"', "wrong way round"),
        ("adc", '"vss"', '"vdd"', "never decides"),
    ],
)
def test_a_circuit_that_cannot_work_is_stopped_before_it_is_sampled(block, old, new, diagnosis):
    text = (KEYS if block == "tia" else COMPARATOR_KEYS).replace(old, new)
    with pytest.raises(SimulationError, match=diagnosis):
        xbarlab.characterize(campaign(text), block=block, workers=1, progress=False)


def test_a_comparator_that_never_decides_is_stopped():
    Path("latch.cir").write_text(
        ".subckt latch inp inn clock outp outn vdd vss\nR1 outp vdd 1k\nR2 outn vdd 1k\n.ends"
    )
    (error,) = xbarlab.probe("adc", campaign('adc.subcircuit = "latch.cir"')).errors
    assert "never decides" in error


SLOW_COMPARATOR = """\
.subckt slow inp inn clock outp outn vdd vss
Bwanted wanted 0 V=(v(clock)>0.5)*sgn(v(inp,inn))
Rdelay wanted outp {20k*(v(clock)>0.5)+1}
Cdelay outp 0 1p
Voutn outn 0 0
.ends
"""


def test_a_slow_comparator_is_timed_by_its_closed_form_and_takes_longer_steps():
    """Its output reaches a tenth of the supply 20 ns · ln(1 / 0.9) after the middle of the clock's edge."""
    Path("latch.cir").write_text(SLOW_COMPARATOR)
    (error,) = xbarlab.probe("adc", campaign('adc.subcircuit = "latch.cir"')).errors
    assert "too slow for adc.bit_time, and keeps up with 8 ns" in error

    (point,) = expand(read_campaign("mine.toml", {"adc.bit_time": "8 ns"})).points
    bench = point.crossbar.blocks[0].adc.bench
    seconds = 20e-9 * math.log(1 / 0.9) + 0.015 * 8e-9
    assert measure_adc(bench, 60).figures["decision time", "s"] == pytest.approx(seconds, rel=0.03)
    assert bench.max_step == pytest.approx(seconds / 20, rel=0.03)


def test_a_comparator_that_answers_one_decision_late_is_not_called_inverted():
    Path("latch.cir").write_text(
        ".subckt late inp inn clock outp outn vdd vss\nBsign sign 0 V=tanh(1e4*v(inp,inn))\n"
        "Tdelay sign 0 outp 0 z0=50 td=1.2n\nRend outp 0 50\nVoutn outn 0 0\n.ends"
    )
    (error,) = xbarlab.probe("adc", campaign('adc.subcircuit = "latch.cir"')).errors
    assert "keeps up with 2 ns" in error


def test_a_converter_whose_codes_are_far_off_draws_a_warning():
    probe = xbarlab.probe("adc", campaign(COMPARATOR_KEYS.replace('"vss"', '"40 mV"')))
    assert probe.errors == []
    assert "Its comparator works on its own. It may have an offset" in " ".join(probe.warnings)


def test_a_floating_node_that_magic_has_marked_gets_a_dc_path():
    Path("ota.spice").write_text(OP_AMP.replace("Rbias", "C8 fill VOUT 1f\nC9 fill GND 1f **FLOATING\nRbias"))
    assert xbarlab.probe("tia", campaign()).errors == []


def test_a_comparator_with_one_output_and_an_inverted_clock_converts():
    probe = xbarlab.probe("adc", campaign(COMPARATOR_KEYS))
    assert probe.errors == []
    assert probe.waveforms["code"].iloc[-1] == pytest.approx(2**7 // 3, abs=3)


def test_probe_writes_waveforms_operating_points_a_plot_and_a_raw_file(plain_ngspice):
    arguments = [
        "probe",
        "tia",
        "--set",
        "tia.level=transistor",
        "--node",
        "first",
        "--node",
        "I(Vdd)",
        "--out",
        "o",
    ]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (done.exit_code, "xtia.xdrive" in done.stdout) == (0, True)
    probe = xbarlab.probe("tia", nodes=["first", "i(vdd)"], out="o", overrides={"tia.level": "transistor"})
    assert Path("o/probe.png").read_bytes().startswith(b"\x89PNG")
    assert Path("o/waveforms.csv").read_text().startswith("time_s,sum,tia_raw,out,xtia.first,vdd#branch\n")

    points = probe.operating_points.set_index("transistor")
    assert points.loc["m.xtia.xbias.m1", "id_a"] == pytest.approx(20e-6, rel=1e-3)
    assert points.loc["m.xtia.xdrive.m1", "region"] == "saturation"
    loaded = plain_ngspice(
        "raw\n.control\nload o/probe.raw\nlet last = out[length(out)-1]\nprint last\nquit\n.endc\n.end"
    )
    assert float(loaded["last"]) == pytest.approx(probe.waveforms["out"].iloc[-1], rel=1e-5)

    with pytest.raises(CampaignError, match=r"no node xtia\.frist\. Did you mean xtia\.first"):
        xbarlab.probe("tia", nodes=["xtia.frist"], out="o", overrides={"tia.level": "transistor"})


def test_probe_shows_a_circuit_that_cannot_work_and_exits_with_1():
    arguments = ["probe", "tia", campaign(), "--set", "tia.parameters.offset=0.3"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (done.exit_code, "sits at the upper rail" in done.stderr) == (1, True)
    assert Path("runs/mine/probe.png").exists()


def test_probe_gives_the_figures_of_an_amplifier_that_works_and_refuses_one_without_gain():
    figures = xbarlab.probe("tia", campaign()).figures.set_index("quantity")["value"]
    assert figures["energy per read"] == pytest.approx((1e-3 + 0.5e-6) * 11e-9, rel=1e-3)
    dead = xbarlab.probe("tia", campaign(), overrides={"tia.bias.IB": "0.5 nA"})
    assert (dead.figures.empty, "loop gain is below 1" in dead.errors[0]) == (True, True)


@pytest.mark.parametrize(("percent", "has_settling_time"), [(75, True), (20, False)])
def test_an_op_amp_that_cannot_give_the_largest_read_gets_a_warning(percent, has_settling_time):
    assert xbarlab.probe("tia", campaign()).warnings == []
    full_scale_volts = 64 * tia_bench().drive.volts_per_unit
    rail_volts = -percent / 100 * full_scale_volts
    Path("ota.spice").write_text(OP_AMP.replace("v(inner)+", f"max(v(inner),{rail_volts})+"))
    probe = xbarlab.probe("tia", campaign())
    assert f"It clips: the largest read, of 12.9 µA, gives {percent}%" in probe.warnings[0]
    settling_time = probe.figures.set_index("quantity").loc["settling time to 0.5%", "value"]
    assert (settling_time > 0) == has_settling_time


@pytest.mark.parametrize(
    ("transistor", "hint"),
    [
        ("M1 inner in- GND GND nch W=1u L=1u", "the only transistor models are built_in_n and built_in_p"),
        ("M1 inner in- GND GND old W=1u L=1u\n.model old nmos level=1", "too old to take a threshold shift"),
    ],
)
def test_a_transistor_that_ngspice_refuses_gets_the_hint_for_its_fault(transistor, hint):
    Path("ota.spice").write_text(OP_AMP.replace("Eout", f"{transistor}\nEout"))
    with pytest.raises(SimulationError) as failure:
        xbarlab.characterize(campaign(), block="tia", workers=1, progress=False)
    assert hint in str(failure.value)
    assert ("too old" in str(failure.value)) == ("old" in transistor)


def samples_with_trip(millivolts):
    """Return the same twelve conversions by a 3-bit converter whose comparator flips at this input."""
    keys = COMPARATOR_KEYS.replace('trip = "vss"', f'trip = "{millivolts} mV"')
    (point,) = expand(read_campaign(campaign(keys + "bits = 3\n"))).points
    bench = point.crossbar.blocks[0].adc.bench
    return bench.sample(12, np.random.default_rng(1), 60), bench.adc.lsb


@pytest.mark.parametrize(("millivolts", "clips"), [(1.234, False), (22.2, True), (-22.2, True)])
def test_the_search_finds_a_known_threshold_whether_or_not_the_converter_clips(millivolts, clips):
    plain, lsb = samples_with_trip(0)
    shifted, _ = samples_with_trip(millivolts)
    assert (shifted["output"].isin([0, 7]).mean() > 0.3) == clips
    # The top bit's trial is the same in both, so its residue moves by just the threshold.
    found_volts = (plain["residue"].str[-1] - shifted["residue"].str[-1]) * lsb
    assert found_volts.to_numpy() == pytest.approx(1e-3 * millivolts, abs=0.01 * lsb)


def test_a_threshold_beyond_the_search_fails_its_samples():
    with pytest.raises(SpiceError, match=r"does not flip within \d+ mV"):
        samples_with_trip(150)
