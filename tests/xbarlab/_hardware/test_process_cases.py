"""Inputs that a designer with a real process brings, each of which once failed or misled."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import xbarlab
from pyspice_flows.benches.figures_of_merit import measure_amplifier
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.libraries import split_deck
from pyspice_flows.ngspice.model_checks import check_models
from pyspice_flows.ngspice.simulator import Simulator, has_osdi
from xbarlab import CampaignError, SimulationError
from xbarlab._analyses.caveats import campaign_warnings
from xbarlab._analyses.characterization import Characterization
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.sweep import expand


@pytest.fixture(autouse=True)
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "cases" / "process", tmp_path / "process"))


def sweep_of(case, **keys):
    return expand(read_campaign(f"{case}/c.toml", {key.replace("__", "."): it for key, it in keys.items()}))


def warnings_of(sweep):
    return "\n".join(campaign_warnings(sweep, Characterization(None, {}, {}), []))


def tia_figures(point):
    measured = measure_amplifier(point.crossbar.blocks[0].tia.bench, 60)
    return {quantity: value for (quantity, _), value in measured.figures.items()}


def test_a_model_card_of_over_4096_characters_loads():
    probe = xbarlab.probe("tia", "long-model/c.toml")
    assert probe.errors == []
    assert len(probe.operating_points) == 8


def test_a_random_draw_at_the_end_of_such_a_card_is_still_noticed():
    library = Path("long-model/long.lib")
    first_card_end = library.read_text().index(".model p1")
    text = library.read_text()
    library.write_text(text[:first_card_end] + "+ rdsw={agauss(200,10,1)}\n" + text[first_card_end:])
    deck = xbarlab.netlist("tia", "long-model/c.toml")
    with pytest.raises(SpiceError, match="random values of their own"):
        check_models(deck)


@pytest.mark.parametrize("block", ["adc", "column"])
def test_no_built_in_transistor_is_narrower_than_the_narrowest_bin(block):
    probe = xbarlab.probe(block, "min-width/c.toml", overrides={"cell.selector": "transistor"})
    assert probe.errors == []
    assert probe.operating_points["width_m"].min() >= 0.36e-6 * (1 - 1e-9)


def test_a_rail_named_gnd_is_a_rail_like_any_other():
    with_vss, with_gnd = map(tia_figures, sweep_of("gnd-pin").points)
    assert with_gnd == with_vss


def test_a_whole_cell_is_not_taken_for_a_selector():
    with pytest.raises(CampaignError, match=r"seems to be a whole cell.*cell\.state"):
        sweep_of("compact-cell")


def test_a_cell_whose_compiled_model_is_missing_says_so():
    with pytest.raises(CampaignError, match=r"line 6: there is no file my_rram\.osdi"):
        sweep_of("compact-cell", cell__subcircuit="compact-cell/osdi.cir")


def test_a_compiled_model_is_looked_for_beside_the_file_that_names_it():
    Path("osdi/sel.osdi").write_bytes(b"\x7fELF\x00\xff")
    keys = {"tia.subcircuit": "osdi/tia.cir", "process.library": "osdi/rel.lib"}
    parts = split_deck(xbarlab.netlist("tia", overrides=keys))
    assert str(Path("osdi/sel.osdi").resolve()) in parts.text(it.text for it in parts.library)
    with pytest.raises(
        SimulationError, match="couldn't be loaded" if has_osdi() else "need an ngspice with OSDI"
    ):
        xbarlab.probe("tia", overrides=keys)


@pytest.mark.skipif("XBARLAB_OPENVAF" not in os.environ, reason="XBARLAB_OPENVAF names no Verilog-A compiler")
def test_a_compiled_model_conducts_as_its_source_says():
    """This needs an ngspice with OSDI too. The model's 100 Ω lowers the loop gain."""
    folder = Path("osdi").rename("with space")
    subprocess.run([os.environ["XBARLAB_OPENVAF"], "sel.va"], cwd=folder, check=True)
    (folder / "tia.cir").write_text((folder / "tia.cir").read_text().replace("ohms=1e7", "ohms=100"))
    keys = {"tia.subcircuit": folder / "tia.cir", "process.library": folder / "rel.lib"}
    (point,) = expand(read_campaign(None, keys | {"tia.feedback_resistance": "20k"})).points
    noise_gain = 1 + 20e3 * (64e-6 + 1 / 100)
    assert tia_figures(point)["transimpedance"] == pytest.approx(20e3 / (1 + noise_gain / 2000), rel=1e-3)


def test_the_holds_capacitor_loads_the_tia_as_a_real_one_does():
    no_load, hold, real, _ = sweep_of("loading", adc__level="ideal").points
    assert tia_figures(no_load)["phase margin"] == pytest.approx(70.7, abs=0.2)
    assert tia_figures(real)["phase margin"] == pytest.approx(30.6, abs=0.2)
    outside_the_subcircuit = {"total capacitance": 0}
    assert tia_figures(hold) | outside_the_subcircuit == pytest.approx(
        tia_figures(real) | outside_the_subcircuit, rel=1e-3
    )


def test_the_converters_dac_loads_the_last_amplifier_alone():
    column, *_ = sweep_of("loading", hold__capacitance="100f").points
    with_sacs, *_ = sweep_of("loading", hold__capacitance="100f", readout__design="sac-basic").points
    blocks = with_sacs.crossbar.blocks[0]
    jobs = (column.crossbar.blocks[0].tia, blocks.tia, blocks.sacs[0])
    loads = [1e15 * job.bench.drive.tia.amplifier.load_capacitance for job in jobs]
    assert loads == pytest.approx([100 + 5 * 2**7, 100, 100 + 5 * 2**blocks.adc.bench.adc.bits])


def test_an_unstable_tia_is_an_error_and_a_low_margin_a_warning():
    with pytest.raises(SimulationError, match=r"unstable: its phase margin is -3\.7°"):
        xbarlab.characterize("loading/unstable.toml", block="tia", workers=1, progress=False)
    keys = {"hold.capacitance": "2p", "adc.level": "ideal"}
    (warning,) = xbarlab.probe("tia", "loading/c.toml", overrides=keys).warnings
    assert "phase margin is only 30.6°" in warning


def test_an_unstable_tia_is_noticed_without_a_loop_probe():
    circuit = Path("loading/loaded.cir")
    circuit.write_text(circuit.read_text().replace("Vloop", "Vshort"))
    (error,) = xbarlab.probe("tia", "loading/unstable.toml").errors
    assert "a resonance grows" in error


def test_a_sweep_of_the_supply_says_that_it_compares_different_chips():
    assert re.search(
        r"process\.supply is a chip that is sized.*\[\[corner\]\]", warnings_of(sweep_of("supply-sweep"))
    )
    held = sweep_of("supply-sweep", process__design_supply=1.0)
    assert "corner" not in warnings_of(held)
    assert (
        len({point.crossbar.blocks[0].tia.bench.drive.tia.feedback_resistance for point in held.points}) == 1
    )


def test_switches_that_stay_on_the_built_in_card_are_named_and_steps_follow_the_bit_time():
    sweep = sweep_of("comparator")
    assert "the DAC's switches are on the built-in 32 nm card" in warnings_of(sweep)
    assert sweep.points[0].crossbar.blocks[0].adc.bench.max_step == pytest.approx(2e-9)
    assert xbarlab.probe("adc", "comparator/c.toml").waveforms["code"].iloc[-1] == pytest.approx(42, abs=3)


def test_a_tia_can_be_sized_for_the_rows_that_are_read():
    auto, stated = sweep_of("feedback-resistor").points
    assert 'tia.sized_for = "read"' in " ".join(auto.crossbar.warnings())
    assert not list(stated.crossbar.warnings())
    (sized, _) = sweep_of("feedback-resistor", tia__sized_for="read").points
    # Eight ON cells and eight OFF ones, at 0.2 µA and 2 nA, fill 80% of 0.6 V.
    assert sized.crossbar.blocks[0].tia.bench.drive.tia.feedback_resistance == pytest.approx(0.48 / 1.616e-6)


def fitted_tia(kind="lookup", **keys):
    job = sweep_of("read-schemes", **keys).points[0].crossbar.blocks[0].tia
    return job.fit(kind, job.simulate(range(200), timeout=60))


@pytest.mark.parametrize("kind", ["lookup", "regression"])
def test_a_voltage_mode_read_has_the_gain_of_its_divider(kind):
    model = fitted_tia(kind)
    load = np.linspace(0, 128, 50)
    assert model.gain(np.full(50, 8.0), load) == pytest.approx(1 / (1 + load / 100), rel=1e-3)
    assert model.scores[0].rms_error < 0.005


def test_an_integrator_that_times_its_own_reset_has_the_noise_worked_out_by_hand():
    thermal_energy = 1.380649e-23 * 300.15
    amplifier_density = 4 * thermal_energy * 1e3
    reset = thermal_energy / 162.5e-15
    # The op-amp's noise is averaged over 9 ns, and is frozen on the bit line's 25.6 fF as the reset ends.
    averaged = amplifier_density / 18e-9 * (1 + 25.6 / 162.5) ** 2
    frozen = amplifier_density / (4 * 100 * 162.5e-15) * (25.6 / 162.5) ** 2
    model = fitted_tia(tia__subcircuit="read-schemes/integ.cir")
    assert model.noise_variance(np.zeros(1))[0] ** 0.5 == pytest.approx(
        (reset + averaged + frozen) ** 0.5 / 8e-3, rel=0.03
    )


def test_a_large_library_gives_the_same_currents_cut_down_as_whole(plain_ngspice):
    bins = "\n".join(
        f".model n{device}.{index} nmos level=54 vth0={{base+{index}*step}} "
        f"lmin=0.1u lmax=9u wmin={2**index}u wmax={2 ** (index + 1)}u"
        for device in range(300)
        for index in range(6)
    )
    Path("big.lib").write_text(
        f".lib slow\n.param base={{2*half}} step=0.01\n.param half=0.3\n{bins}\n.endl\n"
    )
    deck = f'cut\n.lib "{Path("big.lib").resolve()}" slow\nV1 d 0 1\nM1 d d 0 0 n17 w=20u l=1u\n'
    whole = plain_ngspice(deck + ".control\nset numdgt=9\nop\nprint i(v1)\nquit\n.endc\n.end\n")
    assert len(split_deck(deck).library) == 2 + 6
    with Simulator(deck + ".end") as spice:
        (point,) = spice.operating_points().values()
    assert point["id"] == pytest.approx(-float(whole["i(v1)"]), rel=1e-4)
