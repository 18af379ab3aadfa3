"""What the importer guesses from a lab's file, and the files that once gave a wrong result in silence."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.io
from typer.testing import CliRunner

import xbarlab
from device_models.mixtures import has_several_peaks, is_flat_and_wide
from xbarlab import CampaignError
from xbarlab._cli import app
from xbarlab._readers import unpacking
from xbarlab._readers.measurements import ImportChoices, MeasurementReader
from xbarlab._readers.sheets import read_sheet

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
CASES = Path(__file__).parents[1] / "cases" / "measurements"
REAL = Path(__file__).parents[4] / "shared" / "data" / "rram" / "relaxation-tech-c.tsv"
BASE = (CASES / "base.csv").read_bytes()


def read(data, name="f", sheet=None, **choices):
    data = data.encode() if isinstance(data, str) else data
    reader = MeasurementReader(read_sheet(data, name, sheet), ImportChoices(**choices))
    return reader.reads().reset_index(drop=True), reader


@pytest.fixture
def imported(tmp_path):
    return lambda name, **options: xbarlab.import_cells(CASES / name, out=tmp_path, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["pulse-width", "temperature-column", "clock-column", "origin-three-header-rows"]
)
def test_a_column_or_a_row_that_is_no_part_of_the_job_changes_nothing(imported, name):
    base = imported("base.csv")
    assert base["cell_sigma_siemens"].iloc[-1] == pytest.approx(2.89e-6, abs=5e-9)
    pd.testing.assert_frame_equal(imported(f"{name}.csv"), base, atol=0)


@pytest.mark.slow
def test_the_devices_on_a_die_are_not_reads_of_one_cell(imported):
    table = imported("die-column.csv")
    assert table["cell_sigma_siemens"].iloc[-1] == pytest.approx(21.3e-9, abs=0.05e-9)
    assert table.equals(imported("die-column-removed.csv"))
    assert imported("die-column.csv", cell="die")["cell_sigma_siemens"].iloc[-1] < 6e-9


@pytest.mark.parametrize(
    ("names", "role", "guessed"),
    [
        *((name, "cell", "") for name in ("Wafer,Die", "Die ID", "ChipID", "Row", "Cycle", "Device type")),
        *((name, "cell", "") for name in ("Id (A)", "WL (V),BL (V)", "Cell size (nm)", "Die row,Die col")),
        ("Device ID", "cell", "'Device ID'"),
        ("Wafer,Die X,Die Y,Device,Cycle", "cell", "'Wafer', 'Die X', 'Die Y', 'Device', 'Cycle'"),
        ("Site,WL,BL", "cell", "'Site', 'WL', 'BL'"),
        *((name, "time", "") for name in ("t_pulse (ns)", "Set time (s)", "T (K)", "T", "Rise time")),
        *((name, "time", "") for name in ("Pulse width (us)", "PW (ms)", "V_g (V)", "Time of day")),
        ("Time since write (s),Pulse time (us)", "time", "'Time since write (s)'"),
        *((name, "time", repr(name)) for name in ("Time since pulse (s)", "Time after forming (s)")),
        *((name, "time", repr(name)) for name in ("Age of cell (s)", "Post-write time (s)", "Time_hrs")),
        *((name, "time", "") for name in ("Pulse time after forming (s)", "Post-forming pulse time (s)")),
        ("Bake time (h),T (°C)", "time", "'Bake time (h)'"),
        ("State,Current range (A)", "level", "'State'"),
        ("Range (A)", "level", ""),
    ],
)
def test_what_is_guessed_from_a_name(names, role, guessed):
    row = "25000" + ",1" * len(names.split(","))
    summary = read(f"R (ohm),{names}\n{row}\n{row}\n")[1].summary
    assert f"{role} from {guessed} (guessed)" in summary if guessed else f"{role} from" not in summary


@pytest.mark.slow
def test_each_guess_is_printed_and_can_be_switched_off(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(n % 30, n // 30 % 2, n // 60 % 2 + 1, rng.normal(40, 2)) for n in range(240)]
    pd.DataFrame(rows, columns=["Cell", "Bin", "Delay (s)", "G (uS)"]).to_csv(tmp_path / "f.csv", index=False)
    command = ["import-cells", str(tmp_path / "f.csv"), "--out", str(tmp_path / "out")]
    printed = CliRunner().invoke(app, command).output
    assert "level from 'Bin' (guessed)" in printed
    assert "same 'Cell' are taken as reads of one cell" in printed
    assert "'Delay (s)' is taken as the time since programming" in printed
    switches = ["--level", "none", "--cell", "none", "--time", "none"]
    assert CliRunner().invoke(app, command + switches).exit_code == 0
    (state,) = pd.read_csv(tmp_path / "out" / "cells.csv").to_dict("records")
    assert state["cells"] == 240
    assert state["cell_sigma_siemens"] == pytest.approx(1e-6 * np.std([g for *_, g in rows], ddof=1))


@pytest.mark.parametrize("clock", ["2024-03-01 14:{:02}", "17092{:02}000", "{}.25"])
def test_a_logs_clock_is_no_age(clock):
    rows = "".join(f"{n},{clock.format(n)},{25000 + n}\n" for n in range(40))
    assert "time" not in read("Cell,Time (s),R (ohm)\n" + rows)[0]


@pytest.mark.parametrize(
    "header",
    [
        "Cell,State,Resistance\n,,Ω\n,,0.2 V\n",
        "Run 4\nUnit,ohm\n\nCell,State,R\n#,-,ohm\nindex,reset or set,conditions: dry\nmore,,notes\n",
        "Cell,State,R (ohm)\nindex,after write,at 0.2 V\n",
        "A,B,C\nCell,State,Reading\n,,ohm\n,,first run\n",
    ],
)
def test_rows_of_units_and_comments(header):
    assert read(header.encode() + BASE.partition(b"\n")[2])[0].equals(read(BASE)[0])


def test_an_empty_column_keeps_its_number(imported):
    assert imported("spacer.csv", value="3")["mean_siemens"].tolist() == pytest.approx([50.16e-6], abs=5e-9)
    with pytest.raises(CampaignError, match="hold anything: 1, 3, 4"):
        imported("spacer.csv", value="2")
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.DataFrame([[1e4, 2e4]] * 3).to_excel(writer, header=False, index=False, startcol=2)
    assert read(book.getvalue(), value=["4"])[0]["siemens"].tolist() == [5e-5] * 3


def test_an_overflow_code_stops_the_import_at_its_line(imported):
    with pytest.raises(CampaignError, match=r"line 7: .*'9.91e\+37', which is an instrument's overflow"):
        imported("overflow-991e37.csv")
    table = imported("overflow-991e37.csv", skip_unreadable=True)
    assert table["cell_sigma_siemens"].iloc[-1] == pytest.approx(2.89e-6, rel=0.01)


@pytest.mark.parametrize("name", ["R (kohm)", "G (uS)"])
@pytest.mark.parametrize("code", ["9.9E37", "-9.9e37", "199.999E+99", "1.01e-38", "3.4e38", "-999", "99999"])
def test_other_overflow_codes(name, code):
    with pytest.raises(CampaignError, match=r"line 4: .*overflow code"):
        read(f"{name}\n25\n999\n{code}\n1000\n")


def zipped(**files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    lambda data: zipped(**{"run/cells.csv": data, "__MACOSX/run/._cells.csv": b"\0"}),
]


@pytest.mark.parametrize("pack", PACKERS)
def test_a_compressed_table_opens_within_the_size_limit(pack, monkeypatch):
    assert read(pack(BASE))[0].equals(read(BASE)[0])
    with pytest.raises(CampaignError, match="an archive that opens"):
        read(pack(BASE)[:200])
    monkeypatch.setattr(unpacking, "MAX_DATA_BYTES", len(BASE) - 1)
    with pytest.raises(CampaignError, match="may unpack to at most"):
        read(pack(BASE))


def test_a_labs_compressed_file_and_an_archive_of_several(imported):
    assert imported("cells.tsv.gz")["mean_siemens"].tolist() == pytest.approx([5.03e-6, 100.03e-6], abs=5e-9)
    with pytest.raises(CampaignError, match="--sheet: a, b"):
        read(zipped(a=b"1\n", b=BASE))
    assert len(read(zipped(a=b"1\n", b=BASE), sheet="b")[0]) == 200


def test_a_format_that_is_not_read_is_named():
    scipy.io.savemat(matlab := io.BytesIO(), {"r": np.ones(50)})
    np.savez(arrays := io.BytesIO(), r=np.ones(50))
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:gz") as archive:
        archive.add(CASES / "base.csv")
    files = {"r.mat": matlab, "r.npz": arrays, "r.tar.gz": tar, "r.json": io.BytesIO(b"[1,\n2]")}
    for (name, data), kind in zip(files.items(), ["MATLAB", "NumPy", "x-tar", "JSON"], strict=True):
        with pytest.raises(CampaignError, match=f"does not read .*{kind} files"):
            read(data.getvalue(), name)
    assert len(read("25000\n26000\n", "saved as text.mat")[0]) == 2


@pytest.mark.parametrize("width", [5_000, 100_000])
@pytest.mark.parametrize("header", [False, True])
def test_a_wide_table_is_refused_in_a_few_lines_before_it_is_parsed(width, header, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", None)
    names = ",".join(f"device {n} {'x' * 50} (ohm)" for n in range(width)) + "\n"
    with pytest.raises(CampaignError) as refusal:
        read(names * header + (",".join(["25000.5"] * width) + "\n") * 5)
    assert len(str(refusal.value)) < 800


@pytest.mark.slow
def test_several_levels_are_never_fitted_as_one_in_silence(imported, tmp_path):
    assert "mixture of several levels" in str(imported("four-levels.csv").attrs["notes"])
    assert "mixture of several levels" in str(imported("base.csv", level="none").attrs["notes"])
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"State": ["on", "off"] * 200, "G (uS)": rng.normal([100, 5, 60, 5] * 100, 1)})
    table.to_csv(tmp_path / "f.csv", index=False)
    assert "of level 'on' have several peaks" in str(imported(tmp_path / "f.csv").attrs["notes"])


def looks_mixed(siemens):
    return has_several_peaks(siemens) or is_flat_and_wide(siemens)


@pytest.mark.parametrize("space", [np.linspace, np.geomspace])
@pytest.mark.parametrize("levels", [3, 4, 8, 16, 32])
def test_overlapping_levels_look_mixed(space, levels):
    rng = np.random.default_rng(levels)
    for _ in range(10):
        assert looks_mixed(rng.choice(space(25, 210, levels), 1000) * rng.normal(1, 0.08, 1000))


@pytest.mark.parametrize("cells", [100, 1000, 20_000])
def test_one_skewed_heavy_tailed_or_coarsely_read_level_does_not(cells):
    rng = np.random.default_rng(cells)
    for _ in range(5):
        singles = [
            rng.lognormal(0, 1.5, cells),
            50 + rng.standard_t(2, cells),
            1 / rng.weibull(1.5, cells),
            rng.uniform(9, 11, cells),
            np.round(rng.normal(10, 1, cells)),
            1 / np.round(1 + rng.lognormal(2, 0.5, cells)),
            np.where(rng.random(cells) < 0.03, 1, rng.normal(10, 1, cells)),
        ]
        assert [looks_mixed(siemens) for siemens in singles] == [False] * len(singles)


@pytest.mark.skipif(not REAL.exists(), reason="the measured cells are not here")
@pytest.mark.parametrize("seconds", [0.1, 1, 4, 1e5])
def test_real_levels_look_single_alone_and_mixed_together(seconds):
    reads = pd.read_csv(REAL, sep="\t").query("timept == @seconds")
    assert not any(looks_mixed(level["g"].to_numpy()) for _, level in reads.groupby("range"))
    assert looks_mixed(reads["g"].to_numpy())
    assert looks_mixed(reads.loc[reads["range"].isin([2, 12, 22, 31]), "g"].to_numpy())


LRS = [f"{ohms:.1f}" for ohms in np.random.default_rng(0).normal(10_000, 500, 60)]


def notes_on(folder, lines, **options):
    (folder / "f.csv").write_text("\n".join(lines))
    return str(xbarlab.import_cells(folder / "f.csv", out=folder / "out", **options).attrs["notes"])


@pytest.mark.parametrize("header", ["R (LRS),R (HRS)", "R,R", "0,1"])
def test_columns_of_like_names_stay_separate_levels(header):
    reads, _ = read("\n".join([header, *(f"{r},2{r}" for r in LRS)]), value=["1", "2"], unit="ohm")
    assert reads.groupby("level").size().tolist() == [60, 60]


@pytest.mark.parametrize("name", ["Mean", "SD", "Max"])
def test_a_row_of_statistics_is_no_cell(name):
    with pytest.raises(CampaignError, match=r"line 62: .* sums up"):
        read("\n".join(["No,R (ohm)", *(f"{n},{r}" for n, r in enumerate(LRS)), f"{name},500"]))


def test_a_stray_number_and_a_negative_conductance_are_named(tmp_path):
    assert "line 63 alone" in notes_on(tmp_path, ["R (ohm)", *LRS, "", "500"])
    notes = notes_on(tmp_path, ["G (nS)", "-1", *LRS])
    assert "doubtful: readings below zero are fitted as they are: 1, the first on line 2" in notes


@pytest.mark.skipif(not REAL.exists(), reason="the measured cells are not here")
def test_real_heavy_tails_do_not_make_a_fit_doubtful(tmp_path):
    notes = str(xbarlab.import_cells(REAL, out=tmp_path).attrs["notes"])
    assert "line 26203 alone" in notes
    assert "doubtful" not in notes


@pytest.mark.slow
def test_a_doubtful_fit_is_named_in_what_rests_on_it(tmp_path):
    rows = (f"{n % 30},{r}" for n, r in enumerate(LRS))
    assert "programmed again" in notes_on(tmp_path, rows, value="2", cell="1")
    (tmp_path / "mine.toml").write_text('model.kind = "ideal"\ntrials = 1\ncell.model = "out"')
    result = xbarlab.run(tmp_path / "mine.toml", out=tmp_path / "run", workers=1, progress=False)
    assert "programmed again" in str(result.manifest["warnings"])
    assert "programmed again" in xbarlab.export(tmp_path / "out", to="json")[0].read_text()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("TestParameter, Value, 0.2, 0.001\nDimension1, 60, 60\nDataName, V1, R", "DataValue, 0.2, {}"),
        ("Cell No  R (Ohm)  I (uA)", "1  {}  20"),
        ("Rload (Ohm),Rcell,G_std,Range (Ohm),Lot", "100,{},1,1e5,"),
    ],
)
def test_the_reading_is_found_in_other_layouts(header, row):
    reads, _ = read("\n".join([header, *map(row.format, LRS)]))
    assert (1 / reads["siemens"]).tolist() == pytest.approx(list(map(float, LRS)))


@pytest.mark.parametrize("name", ["R / 10^3 Ohm", "log_R_kohm"])
def test_a_factor_or_a_logarithm_in_a_name_is_refused(name):
    with pytest.raises(CampaignError, match="a factor or a logarithm"):
        read(f"{name}\n1.5\n1.6\n")


def test_names_that_may_be_shifted_are_noted():
    assert "2 names for 3 columns" in str(read('"cell" "R"\n"1" 5000 9848.0\n"2" 5001 9459.6\n')[1].notes)
