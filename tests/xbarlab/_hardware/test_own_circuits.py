import shutil
from pathlib import Path

import numpy as np
import pytest

import xbarlab
from error_models import load_model
from netlists.subcircuit import Subcircuit
from xbarlab import CampaignError, CampaignWarning, SimulationError
from xbarlab._readers.spice_files import read_spice_file

TIA = """\
* Ω
.subckt core minus out
Egain out 0 0 minus 1e6
.ends
.SUBCKT Mine in out vdd vss params: r_feedback=1k
+ scale=1 ; a comment
Rf in out {r_feedback*scale}
Xcore in out core
.ends
.end
"""
# A source follower's offset is its threshold, so the mismatch that reaches it is known.
FOLLOWER = """\
.subckt follower in out vdd vss params: r_feedback=1k
Rf in out {r_feedback}
M1 vdd in a a square w=4u l=1u m=2
Ia a vss 1u
Vlift lifted a 0.15
Egain out 0 0 lifted 1e6
.ends
"""
# Its thresholds are known: an offset, and a top bit whose weight is off.
ADC = """\
.subckt mine in ref start code vdd vss params: top=1 offset=0.03
Blevel x 0 V=8*(v(in)+{offset})/max(v(ref),1e-3)
Bhigh high 0 V=v(x)>4*{top}
Bcode code 0 V=(v(start)>0.5)*(4*v(high)+max(0,min(3,floor(v(x)-4*{top}*v(high)))))
.ends
"""
CELL = """\
.subckt stack word bit gate params: r_cell=1e6 r_series=1e5
Rcell word inner {r_cell}
Rseries inner bit {r_series}
.ends
"""
LIBRARY = "* models\n.lib fast\n.model square nmos level=54 version=4.8 vth0=0.2\n.endl\n"
CAMPAIGN = """\
model.samples = 200
model.kind = "regression"
array.rows = 16
tia.subcircuit = "my parts/my tia.cir"
"""


@pytest.fixture
def characterize(tmp_path):
    def own(subcircuit=TIA, more="", library=LIBRARY, encoding="utf-8", block="tia"):
        (folder := tmp_path / "a project" / "my parts").mkdir(parents=True, exist_ok=True)
        (folder / "my tia.cir").write_text(subcircuit, encoding, newline="\r\n")
        (folder / "my models.lib").write_text(library)
        (folder.parent / "mine.toml").write_text(CAMPAIGN + more)
        return xbarlab.characterize(
            folder.parent / "mine.toml", block=block, out=tmp_path / "out", workers=1, progress=False
        )

    return own


def figure(result, quantity):
    return result.datasheet.loc[result.datasheet["quantity"] == quantity, "value"].tolist()


@pytest.mark.slow
def test_parameters_are_swept_and_varied_and_the_folder_reruns_without_the_original(characterize, tmp_path):
    more = "tia.parameters.Scale = [1, 0.9]\n"
    more += 'tia.parameter_sigmas.r_feedback = "2%"\ntia.feedback_resistance = "100k"'
    result = characterize(more=more, encoding="utf-16")
    assert result.fit["tia.parameters.scale"].unique().tolist() == [1, 0.9]
    assert figure(result, "transimpedance") == pytest.approx([1e5, 9e4], rel=1e-4)
    assert figure(result, "gain sigma") == pytest.approx([0.02, 0.02], rel=0.03)
    assert list(result.manifest["included_files"]) == ["included/my tia.cir"]
    assert str(tmp_path) not in "".join(path.read_text() for path in result.folder.glob("models/*"))
    shutil.rmtree(tmp_path / "a project")
    again = xbarlab.characterize(result.folder, block="tia", out=result.folder, workers=1, progress=False)
    assert again.fit.equals(result.fit)
    assert not (result.folder / "previous").exists()


@pytest.mark.slow
def test_mismatch_reaches_a_users_transistors_by_pelgroms_law(characterize):
    more = 'process.library = "my parts/my models.lib"\nprocess.corner = "fast"\n'
    more += "process.mismatch = 4e-9\nprocess.supply = 3"
    result = characterize(FOLLOWER, more)
    feedback, lsb = figure(result, "transimpedance")[0], figure(result, "LSB")[0]
    expected = 4e-9 / np.sqrt(2 * 8e-12) * (1 + feedback * 8e-6) / lsb
    assert figure(result, "offset sigma") == pytest.approx([expected], rel=0.03)
    changed = characterize(FOLLOWER, more, LIBRARY.replace("0.2", "0.21"))
    assert changed.manifest["included_files"] != result.manifest["included_files"]
    assert figure(changed, "systematic offset") != pytest.approx(figure(result, "systematic offset"), abs=0.1)


@pytest.mark.slow
def test_the_manuals_tia_fits_and_one_that_slews_gets_a_warning(characterize):
    page = (Path(__file__).parents[3] / "docs" / "own-circuits.md").read_text()
    tia = page.split("```spice\n")[1].split("```")[0]
    more = 'tia.parameter_sigmas.r_feedback = "1%"\ntia.absolute_sigmas.v_offset = "2m"'
    result = characterize(tia, more)
    assert (result.fit["rms_error"][0] < 0.01, result.manifest["warnings"]) == (True, [])
    slewing = tia.replace("{gm*(v(in)+v_offset)}", "{2u*tanh(500*(v(in)+v_offset))}")
    with pytest.warns(CampaignWarning, match="settles slowly"):
        characterize(slewing, more)


def validate_own(folder, table, text, **keys):
    (folder / "own.cir").write_text(text)
    (folder / "own.toml").write_text(f'{table}.subcircuit = "own.cir"\narray.rows = 8\narray.columns = 8')
    overrides = {"model.samples": 200, "model.validation_reads": 40, "cell.read_sigma": 0.05}
    overrides |= {key.replace("__", "."): value for key, value in keys.items()}
    return xbarlab.validate(
        folder / "own.toml", out=folder / "out", overrides=overrides, workers=1, progress=False
    )


@pytest.mark.slow
def test_a_whole_converter_is_fitted_from_its_thresholds(tmp_path):
    sigmas = {"adc__parameter_sigmas__top": 0.02, "adc__absolute_sigmas__offset": "9m"}
    keys = {"adc__bits": 3, "adc__parameters__top": 0.97, "cell__read_sigma": 0.1, "tia__level": "ideal"}
    result = validate_own(tmp_path, "adc", ADC, **keys, **sigmas)
    model = load_model(*result.folder.glob("models/adc-*"))
    lsb = model.circuit["bench"]["adc"]["lsb"]
    weights, offsets = model.draw(np.random.default_rng(1), 20_000)
    assert weights.mean(axis=0) == pytest.approx([1, 2, 3.88], abs=0.005)
    assert weights.std(axis=0) == pytest.approx([0, 0, 0.02 * 3.88], abs=0.004)
    assert [offsets.mean(), offsets.std()] == pytest.approx([0.03 / lsb, 0.009 / lsb], rel=0.03)
    assert result.validation["passed"].all() and "adc" in result.validation["block"].tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
@pytest.mark.parametrize(("calibration", "passes"), [("trim", True), ("none", False)])
def test_an_offset_that_is_not_linear_in_mismatch_matters_only_without_a_trim(tmp_path, calibration, passes):
    converter = ADC.replace("{offset})", "{offset+100*offset*offset})")
    keys = {"adc__bits": 3, "adc__parameters__offset": 0, "adc__absolute_sigmas__offset": "9m"}
    keys |= {"cell__read_sigma": 0.1, "tia__level": "ideal", "readout__calibration": calibration}
    result = validate_own(tmp_path, "adc", converter, **keys)
    assert result.fit.set_index("block").loc["adc", "rms_error"] > 0.05
    assert result.validation.set_index("block").loc["adc", "passed"] == passes


@pytest.mark.slow
def test_a_whole_cell_reads_as_its_closed_form(tmp_path):
    keys = {"array__wire_resistance": 0, "cell__parameter_sigmas__r_series": 0.1, "adc__level": "ideal"}
    result = validate_own(tmp_path, "cell", CELL, **keys)
    model = load_model(*result.folder.glob("models/column-*"))
    on, off = model.transfers(np.array([[[1.0]] * 4 + [[0.01]] * 4]), 1, [slice(None)])[0, [0, 7], 0]
    assert [on, off] == pytest.approx([1 / 1.1, 1 / 1.001], rel=0.005)
    assert model.sensitivity(np.array([2.0])) * on == pytest.approx(1 / 1.1**2, rel=0.02)
    assert result.validation["passed"].all()


@pytest.mark.parametrize(
    ("table", "text", "keys", "message"),
    [
        ("adc", ADC, {}, r"state adc\.bits"),
        ("adc", ADC.replace("(v(start)>0.5)", "0.3"), {"adc__bits": 3}, "not at a whole number"),
        ("adc", ADC.replace("(v(start)>0.5)", "0"), {"adc__bits": 3}, "to the codes 0 and 0"),
        ("cell", CELL, {"array__rows_per_read": 4}, "ignores its gate"),
        ("cell", CELL.replace("{r_cell}", "1Meg"), {}, "never uses r_cell"),
        ("cell", CELL.replace("r_cell", "r_mine"), {}, "seems to be a whole cell"),
        ("adc", ADC, {"adc__parameters__offset": 0, "adc__parameter_sigmas__offset": 0.1}, "absolute_sigmas"),
    ],
    ids=["no width", "no code", "stuck", "no gate", "unused", "undeclared", "sigma of 0"],
)
def test_whole_blocks_that_break_their_contract_are_refused(tmp_path, table, text, keys, message):
    with pytest.raises((CampaignError, SimulationError), match=message):
        validate_own(tmp_path, table, text, tia__level="ideal", **keys)


@pytest.mark.parametrize(
    "header",
    [
        ".subckt\tamp a b r=1k s={2*r}",
        ".SUBCKT Amp(a b) params: r = 1k, s={2*r} $t=3",
        ".subckt amp a b\n* c\n+ r=1k\n+ s={2*r}",
    ],
)
def test_headers_as_people_write_them(header):
    part = Subcircuit("amp", header + "\n.ends")
    assert (part.pins, part.defaults) == (["a", "b"], {"r": "1k", "s": "{2*r}"})


def test_the_digest_follows_which_file_a_section_includes_but_not_where_they_lie(tmp_path):
    digests = []
    for place, used in (("a", "tt"), ("b", "tt"), ("c", "ff")):
        (folder := tmp_path / place).mkdir()
        for name in ("tt", "ff"):
            (folder / name).write_text(f"* {name}")
        (folder / "lib").write_text(f".include tt\n.include ff\n.lib mine\n.include '{folder / used}'\n.endl")
        digests.append(read_spice_file(folder / "lib", is_library=True).digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
def test_samples_with_no_spread_draw_a_warning(characterize):
    with pytest.warns(CampaignWarning, match="samples of mine show no spread"):
        characterize()


@pytest.mark.parametrize(
    ("subcircuit", "complaint"),
    [
        (TIA.replace("in out vdd vss", "in out"), "It has the pins `in out`"),
        (TIA.replace("in out vdd vss", "out in vdd vss"), "gain is .* times the intended"),
        (FOLLOWER, "square"),
        (TIA.replace("Xcore", "Va a 0 1\nVb a 0 2\nXcore"), "singular"),
        (TIA.replace("*scale", "*agauss(1,0.1,1)"), "random values of their own"),
        (".option seed=7\n" + TIA.replace("*scale", "*agauss(1,0.1,1)"), "random values of their own"),
    ],
    ids=["pin count", "pin order", "no model", "no convergence", "own draws", "own seed"],
)
def test_a_failure_names_the_block_the_file_and_the_complaint(characterize, tmp_path, subcircuit, complaint):
    with pytest.raises(
        SimulationError, match=rf"(?s)tia block from .*my tia\.cir.*{complaint}.*in out vdd vss.*ngspice -b"
    ):
        characterize(subcircuit)
    assert ".subckt" in (tmp_path / "out" / "failed" / "tia.cir").read_text()


def test_a_library_device_that_ignores_the_multiplier_is_refused(characterize):
    library = LIBRARY.replace(
        ".endl", ".subckt dev d g s b w=1 l=1 m=1\nM0 d g s b square w=w l=l\n.ends\n.endl"
    )
    more = 'process = {library = "my parts/my models.lib", corner = "fast", nmos = "dev", pmos = "dev"}\n'
    more += 'adc.level = "transistor"'
    with pytest.raises(SimulationError, match="ignores the multiplier"):
        characterize(more=more, library=library, block="adc")


@pytest.mark.parametrize(
    ("subcircuit", "more", "message"),
    [
        (TIA, "tia.parameters.scal = 2", "no parameter 'scal'. Did you mean scale"),
        (TIA.replace("r_feedback", "rf"), "", r"state its transimpedance in tia\.feedback_resistance"),
        (TIA.replace("Xcore in out core", ""), "", "has: core, mine"),
        (TIA.replace("{r_feedback*scale}", "1M"), "", r"my tia\.cir, line 7, .*milli"),
        (TIA + ".include absent.lib", "", "line 11: there is no file absent.lib"),
        (TIA, 'process.library = "my parts/my models.lib"\ncell.selector = "transistor"', r"process\.nmos"),
    ],
    ids=["parameter", "no feedback", "two subcircuits", "1M", "no file", "no device names"],
)
def test_bad_files_are_refused_before_any_simulation(characterize, subcircuit, more, message):
    with pytest.raises(CampaignError, match=message):
        characterize(subcircuit, more)


@pytest.mark.parametrize("block", ["column", "tia", "sac", "adc"])
def test_transistor_decks_run_in_plain_ngspice(plain_ngspice, block):
    levels = {"cell.selector": "transistor", "tia.level": "transistor", "adc.level": "transistor"}
    deck = xbarlab.netlist(block, overrides=levels | {"sac.unit_resistance": "300k"})
    value, plain = (
        float(out.get("cells", out.get("result")))
        for out in map(plain_ngspice, (deck, xbarlab.netlist(block)))
    )
    assert "level=54" in deck
    assert value == pytest.approx(plain, rel=0.02, abs=4 if block in ("sac", "adc") else 0)
