"""From files as labs save them to cell models, and from those to failure rates."""

import io
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import xbarlab
from device_models.measured_fit import fit_levels
from device_models.shapes import distribution_of
from saber_link.tails.failure_rate import failure_tail
from xbarlab._cli import app
from xbarlab._readers.measurements import ImportChoices, MeasurementReader
from xbarlab._readers.sheets import MAX_ROWS, read_sheet

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
SHARED = Path(__file__).parents[4] / "shared" / "data" / "rram" / "relaxation-tech-c.tsv"
ROWS = [("LRS", 1, 25.0), ("LRS", 2, 26.5), ("HRS", 3, 1250.0), ("HRS", 4, 987.25)]
CLEAN = "State,Cell,Resistance (kΩ)\n" + "".join(f"{s},{c},{r}\n" for s, c, r in ROWS)
SIEMENS = [1e-3 / r for *_, r in ROWS]


def read(data, **choices):
    reader = MeasurementReader(
        read_sheet(data.encode() if isinstance(data, str) else data, "f"), ImportChoices(**choices)
    )
    return reader.reads(), reader.notes


def workbook(**sheets):
    with pd.ExcelWriter(data := io.BytesIO()) as writer:
        for name, rows in sheets.items():
            pd.DataFrame(map(pd.Series, rows)).to_excel(
                writer, sheet_name=name, header=False, index=False, startcol=1
            )
    return data.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250").encode("utf-8-sig"),
        CLEAN.replace("Ω", "Ohm").replace("Cell", "Cell n°").encode("cp1252"),
        CLEAN.encode("cp1252", "replace"),
        CLEAN.upper().replace("LRS,2", "lrs,2"),
        CLEAN.replace(",", "   "),
        CLEAN.replace("1250.0", '"1,250.0"').replace("\n", ",\n"),
        "Wafer 7, 25 C\nTemperature,25,\n\n" + CLEAN.replace("\nHRS,3", "\n\n,,\nHRS,3") + "\n\n",
        *(
            CLEAN.replace("Resistance (kΩ)", name)
            for name in ("Resistance (k Ohm)", "R_k_ohm", "R (kilo-ohms)")
        ),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(" (kΩ)", "\n,,kΩ"),
        "level,addr,G_uS\n" + "".join(f"{s},{c},{1e3 / r!r}\n" for s, c, r in ROWS),
        "level,addr,r\n"
        + "".join(f"{s},{c},{r} kΩ\n" if r < 1e3 else f"{s},{c},1.25MΩ\n" for s, c, r in ROWS),
        workbook(empty=[], data=[["Run 3"], [], ["State", "Cell", "R [kohm]"], *ROWS]),
    ],
    ids=range(17),
)
def test_each_way_of_saving_gives_the_clean_files_reads(data):
    reads, _ = read(data)
    assert reads["siemens"].tolist() == pytest.approx(SIEMENS, rel=1e-12, abs=0)
    assert (reads["level"].tolist(), reads["cell"].tolist()) == (["LRS", "LRS", "HRS", "HRS"], [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("25000\n26500\n1250000\n987250", {}),
        ("25,0\n26,5\n1250\n987,25\n", {"unit": "KOHM"}),
        ("Run 5\nR (kΩ)\n25.0\n\n26.5\n1250\n987.25\n", {}),
        ("1 25\n2 26.5\n3 1250\n4 987.25\n", {"value": ["2"], "unit": "kΩ"}),
        ("a (kohm),b (kohm)\n25,987.25\n26.5,\n1250,\n", {"value": ["A", "b"]}),
        ("R (ohm)\n25,000\n26,500\n1,250,000\n987,250\n", {}),
    ],
)
def test_bare_numbers_and_a_column_for_each_level(text, choices):
    assert read(text, **choices)[0]["siemens"].tolist() == pytest.approx(SIEMENS, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("R\n25\n26\n", "give --unit"),
        ("Current (uA),cell\n25,1\n26,2\n", "with --value"),
        ("R (ohm),G (S)\n25000,4e-5\n26000,4e-5\n", "with --value"),
        ("R (ohm);cell\n25.100;1\n26.200;2\n", "'25.100' could have a decimal point or"),
        ("R (ohm)\n25,100\n26,200\n", "--decimal"),
        (CLEAN.replace("25.0", "OVLD"), "line 2: Resistance .* is 'OVLD'"),
        (CLEAN.replace("26.5", ""), "line 3"),
        (CLEAN.replace("26.5", "0"), "above 0"),
        (CLEAN + "Total,,2288.75\n", "line 6: Cell is ''"),
        (CLEAN.replace("kΩ", "S"), "check --unit"),
        ("cell,time (weeks),g\n1,1,4e-5\n2,1,4e-5\n", "none of s, ms"),
        (CLEAN.replace("kΩ", "x10^3 Ohm"), "give --unit"),
        ("R (ohm)\n900000\nOVER\n20100\n20200\n", "line 3: R .* is 'OVER'"),
        ("cell,G (uS)\n1,50\n2,52\nMean,51\n", "line 4: .* sums up"),
        ("cell,G (uS)\n1,50,25\n2,52,5\n", "unquoted decimal comma"),
        ("cell,time_years,g\n1,1,4e-5\n2,1,4e-5\n", "none of s, ms"),
        ("no numbers\nhere\n", "no table of numbers"),
        (workbook(one=[["g"], [4e-5]], two=[["g"], [5e-5]]), "--sheet: one, two"),
        (b"PK\3\4 broken", "not a workbook"),
        ("1\n" * (MAX_ROWS + 2), "at most 2,000,000 rows"),
    ],
    ids=range(20),
)
def test_what_is_ambiguous_or_unreadable_is_refused_with_its_cause(data, message):
    with pytest.raises(xbarlab.CampaignError, match=message):
        read(data)


def test_cells_are_names_and_not_numbers_and_an_overridden_unit_is_noted():
    reads, notes = read("cell,G (mS)\n3.1,40\n3.10,41\n03,42\n3.0,43\n", unit="uS")
    assert (reads["cell"].tolist(), notes[0]) == ([0, 1, 2, 2], "--unit replaces the unit in 'G (mS)'")


def test_rows_are_left_out_only_on_request_and_never_silently():
    reads, notes = read(CLEAN.replace("26.5", "n/a"), skip_unreadable=True)
    assert (len(reads), "1 unreadable rows are left out (line 3)" in notes[0]) == (3, True)


def test_cell_to_cell_is_told_from_read_to_read_and_each_has_its_law():
    rng = np.random.default_rng(1)
    cells, noise = (
        1 + 0.05 * rng.standard_normal((3000, 1)),
        0.02 * stats.t(4).rvs((3000, 8), random_state=rng),
    )
    reads = pd.DataFrame(
        {"level": "a", "cell": np.repeat(np.arange(3000), 8), "siemens": (cells + noise).ravel()}
    )
    ((state,),) = (level.states for level in fit_levels(reads, None))
    assert (state.between_cells.sigma, state.between_reads.sigma) == pytest.approx(
        (cells.std(), noise.std()), rel=0.01
    )
    assert (state.between_cells.shape.family, state.between_reads.shape.family) == ("normal", "johnson-su")


@pytest.mark.parametrize(
    "law", [stats.johnsonsu(-1, 1.3), stats.lognorm(0.7), stats.laplace(), stats.truncnorm(-2, 2)]
)
def test_the_chosen_law_has_the_true_ones_tails(law):
    values = 100 + law.rvs(40_000, random_state=np.random.default_rng(2))
    (level,) = fit_levels(
        pd.DataFrame({"level": "a", "cell": np.arange(len(values)), "siemens": values}), None
    )
    normals = np.array([-2.0, 1, 2.5, 3])
    fitted = distribution_of(level.states[0].between_cells.shape).from_normal(normals, np.array(law.std()))
    assert fitted == pytest.approx(law.ppf(stats.norm.cdf(normals)) - law.mean(), rel=0.13)


@pytest.mark.skipif(not SHARED.exists(), reason="the measured cells are not here")
def test_real_measurements_import_to_their_listed_values(tmp_path):
    table = (
        xbarlab.import_cells(SHARED, out=tmp_path)
        .query("time_s == 1")
        .set_index("level")
        .loc[["0", "8", "16", "31"]]
    )
    assert table["cells"].tolist() == [503, 484, 512, 376]
    assert (1e6 * table["mean_siemens"]).round(2).tolist() == [0.99, 10.59, 20.09, 38.85]
    assert (1e6 * table["cell_sigma_siemens"]).round(2).tolist() == [0.93, 2.33, 2.45, 1.46]
    assert table["excess_kurtosis"].tolist() == pytest.approx([31.5, 3.6, 5.2, 1.8], abs=0.06)
    assert "normal" not in set(table["law"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """ON cells of 1 µS with a long lower tail, which lose 2% and spread by 100 s."""
    rng, folder = np.random.default_rng(3), tmp_path_factory.mktemp("cells")
    errors = stats.zscore(stats.johnsonsu(0.5, 1.4).rvs(2000, random_state=rng), ddof=1)
    levels = {
        ("=on", 1): 1 + 0.02 * errors,
        ("=on", 100): 0.98 + 0.04 * errors,
        ("off", 1): 0.01 - 0.001 * errors,
    }
    levels["off", 100] = levels["off", 1]
    rows = [(name, time, cell, g) for (name, time), own in levels.items() for cell, g in enumerate(own)]
    pd.DataFrame(rows, columns=["Level", "Time [s]", "Device", "G (µS)"]).to_csv(
        folder / "lab.csv", index=False
    )
    done = CliRunner().invoke(
        app, ["import-cells", str(folder / "lab.csv"), "--out", str(folder)], env={"COLUMNS": "120"}
    )
    assert (done.exit_code, "2,000" in done.stdout, "'=on" in (folder / "cells.csv").read_text()) == (
        0,
        True,
        True,
    )
    return folder / "cells.json"


def test_a_model_sets_levels_sigmas_and_drift(rig, model):
    hardware = rig(
        cell__model=model, cell__age=10, cell__sigma_scale=0.5, readout__design="sac-basic"
    ).crossbar
    assert (hardware.cell.r_on, hardware.cell.r_off, hardware.faults.gains[0]) == pytest.approx(
        (1e6, 1e8, 0.99), rel=1e-5
    )
    assert (hardware.programming.on, hardware.programming.off) == pytest.approx(
        (0.015 / 0.99, 0.05), rel=1e-4
    )
    assert hardware.weight_sigma == hardware.programming.on
    assert hardware.blocks[0].column.bench.cell.shapes == hardware.cell.shapes
    assert hardware.blocks[0].sacs[0].bench.shape.family == "johnson-su"


@pytest.mark.slow
def test_trials_and_tails_agree_on_measured_cells_and_a_normal_law_would_mislead(rig, agrees, model):
    keys = {"model__kind": "ideal", "scheme": "lightsaber", "retry__max": 0, "array__rows_per_read": 32}
    made = rig(cell__model=model, cell__sigma_scale=1.3, **keys)
    (rate,), (normal,) = (
        failure_tail(own.point()).rates for own in (made, rig(cell__programming_sigma=0.026, **keys))
    )
    assert 0.1 < rate < 0.9
    assert agrees(made.run(150).failures(0), 150, rate, math.inf)
    assert normal < 1e-3 * rate


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cell__read_sigma": 0.01}, "replaces cell.read_sigma"),
        ({"cell__r_on": 5e4}, "sets cell.r_on"),
        ({"cell__age": 1000}, "measured from 1 to 100 s"),
        ({"cell__on_level": "high"}, "choose from off, =on"),
        ({"cell__on_level": "OFF", "cell__off_level": "=on"}, "conducts no more"),
        ({"cell__model": "milo", "cell__r_on": 1e6}, "from 50 to 225 µS, and not at 1 µS"),
        ({"cell__model": "Wan", "cell__r_on": "20k"}, "to 39.26 µS, and not at 50"),
        ({"cell__model": "nobody"}, "presets are milo and wan"),
        ({"cell__model": __file__}, "is not a cell model"),
    ],
)
def test_what_a_model_does_not_cover_is_refused(rig, model, keys, message):
    with pytest.raises(xbarlab.CampaignError, match=message):
        rig(**{"cell__model": model} | keys)


def test_presets_give_their_published_sigmas_and_a_folder_reruns(rig, tmp_path):
    assert rig(cell__model="milo", cell__r_on="10k").crossbar.programming.on == pytest.approx(
        3.8716 / 100, rel=1e-4
    )
    assert 39 * rig(cell__model="wan", cell__r_on=1e6 / 39).crossbar.programming.on == pytest.approx(
        1.67, abs=0.005
    )
    keys = {"cell.model": "milo", "model.kind": "ideal", "trials": 1, "retry.max": 0}
    first = xbarlab.run(
        xbarlab.init(tmp_path / "a.toml", overrides=keys), out=tmp_path / "a", workers=1, progress=False
    )
    assert xbarlab.run(first.folder, out=first.folder, workers=1, progress=False).curves.equals(first.curves)


def test_two_levels_in_one_bare_column_are_refused_and_an_earlier_import_is_kept(tmp_path):
    values = np.random.default_rng(4).normal(25_000, 1000, 100)
    for more in (0, 1):
        np.savetxt(tmp_path / "r.txt", values + more)
        xbarlab.import_cells(tmp_path / "r.txt", out=tmp_path)
    assert (tmp_path / "previous" / "1" / "cells.json").exists()
    np.savetxt(tmp_path / "r.txt", np.append(values, 40 * values))
    with pytest.raises(xbarlab.CampaignError, match="separate groups"):
        xbarlab.import_cells(tmp_path / "r.txt", out=tmp_path)


def test_a_misspelt_level_is_named_and_long_addresses_stay_apart(tmp_path):
    rows = [f"{'LRS.' if n == 3 else 'LRS'},{10**16 + n},{40 + n % 7}\n" for n in range(40)]
    (tmp_path / "f.csv").write_text("level,cell,G (uS)\n" + "".join(rows))
    table = xbarlab.import_cells(tmp_path / "f.csv", out=tmp_path / "out")
    assert (table["cells"].tolist(), "misspelt: 'LRS.'" in table.attrs["notes"][0]) == ([39, 1], True)
