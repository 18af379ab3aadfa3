"""A folder that is used again holds what a new one would, and the user's own files in it are left alone."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import xbarlab
from error_models.exports.targets import TARGETS
from xbarlab import CampaignError

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")
FORMATS = Path(__file__).parents[1] / "formats"
IDEAL = {"model.kind": "ideal", "scheme": "lightsaber", "trials": 20, "retry.max": 1}
NOISY = IDEAL | {"cell.read_sigma": 0.02}
FITTED = NOISY | {"model.kind": "lookup", "model.samples": 200, "model.validation_reads": 40}
FITTED |= {"array.rows": 16, "array.columns": 8, "adc.level": "ideal", "trials": 4}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").touch()


def do(command, keys, out="out", **options):
    if command == "export":
        return xbarlab.export(out, **options)
    function = getattr(xbarlab, command)
    return function("mine.toml", overrides=keys, out=out, workers=1, progress=False, **options)


def held(folder):
    """Every result by its path, with the manifest and so the warnings."""
    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    results = (path for path in paths if path.parts[0] not in ("cache", "previous"))
    return {path.as_posix(): (folder / path).read_bytes() for path in results}


def import_cells(sigma):
    microsiemens = 1 + sigma * np.random.default_rng(0).standard_normal(200)
    np.savetxt("lab.txt", microsiemens)
    xbarlab.import_cells("lab.txt", unit="uS", law="normal", out="cells")


@pytest.mark.slow
def test_a_search_for_the_largest_sigma_follows_the_content_of_a_cell_model():
    scales = []
    for sigma in (0.01, 0.04):
        import_cells(sigma)
        result = do("tails", IDEAL | {"cell.model": "cells", "retry.max": 0}, max_failure=1e-6)
        scales.append(result.tolerance["largest_sigma"].iloc[0])
    assert scales[1] == pytest.approx(scales[0] / 4, rel=0.005)


@pytest.mark.parametrize(
    ("command", "table", "keys", "warning"),
    [
        ("cost", "costs.csv", {"adc.precision": "modulo-published"}, "as no SAR can"),
        ("tails", "tails.csv", {"cell.per_bit": 2, "cell.stuck_on": 1e-5}, "far too high"),
    ],
)
def test_a_warning_lives_as_long_as_its_figure(command, table, keys, warning):
    do(command, NOISY | keys)
    assert warning in str(do("run", NOISY | keys).manifest["warnings"])
    assert warning in Path("out/report.html").read_text()
    Path("out", table).unlink()
    assert warning not in str(do("run", NOISY | keys).manifest["warnings"])


@pytest.mark.slow
def test_other_trials_outdate_only_what_was_sampled():
    for command in ("characterize", "budget", "run", "tails"):
        before = do(command, FITTED)
    do("export", {}, to="c")
    after = do("run", FITTED | {"trials": 3})
    assert after.datasheet.equals(before.datasheet) and after.tails.equals(before.tails)
    assert (after.budget.empty, Path("out/export/c/xbarlab.h").exists()) == (True, True)
    earlier = xbarlab.load("out/previous/1")
    assert earlier.curves.equals(before.curves) and earlier.budget.equals(before.budget)
    assert earlier.datasheet.empty


def test_an_export_moves_with_the_results_that_it_was_made_from():
    do("run", NOISY)
    (header,) = do("export", {}, to="c")
    exported = header.read_bytes()
    do("run", NOISY | {"array.rows_per_read": 16})
    assert not Path("out/export").exists()
    assert Path("out/previous/1/export/c/xbarlab.h").read_bytes() == exported


def test_an_export_moves_with_the_cell_model_that_it_was_made_from():
    import_cells(0.01)
    xbarlab.export("cells", to="c")
    import_cells(0.01)
    assert not Path("cells/previous").exists()
    import_cells(0.02)
    assert not Path("cells/export").exists()
    assert Path("cells/previous/1/export/c/xbarlab.h").exists()


def write_own(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("mine")


def test_only_files_that_xbarlab_wrote_are_moved_or_deleted():
    do("run", NOISY, out=".")
    do("export", {}, out=".", to="c")
    own = ["models/my.lib", "cache/stage/notes", "cache/.a.partial", "budget.csv", "export/c/main.c"]
    own += ["included/x.cir", "samples/my.parquet", "datasheets/tia.png"]
    write_own(*own)
    assert do("run", NOISY | {"trials": 30, "seed": 2}, out=".").budget.empty
    assert all(Path(name).read_text() == "mine" for name in own)
    assert b"mine" not in held(Path("previous")).values()
    with pytest.raises(CampaignError, match=r"budget\.csv, which xbarlab did not write"):
        do("budget", NOISY, out=".")


def test_no_command_overwrites_a_users_file():
    do("run", NOISY)
    import_cells(0.01)
    write_own("cells.csv", "README.txt", "page.html")
    with pytest.raises(CampaignError, match="did not write"):
        xbarlab.import_cells("lab.txt", unit="uS", out=".")
    with pytest.raises(CampaignError, match="did not write"):
        xbarlab.export("out", to="csv", out=".")
    with pytest.raises(CampaignError, match="did not write"):
        xbarlab.report("out", out="page.html")
    assert {path.read_text() for path in map(Path, ("cells.csv", "README.txt", "page.html"))} == {"mine"}


@pytest.mark.parametrize("target", TARGETS)
def test_an_export_elsewhere_replaces_an_earlier_one_and_keeps_it(target):
    for sigma in (0.01, 0.02):
        import_cells(sigma)
        paths = xbarlab.export("cells", to=target, out="elsewhere")
    assert set(held(Path("elsewhere/previous/1"))) == {path.name for path in paths}


@pytest.mark.slow
def test_a_file_that_the_user_has_edited_is_kept_before_it_is_written_again():
    do("run", NOISY)
    write_own("out/curves.svg")
    do("cost", NOISY)
    assert Path("out/previous/1/curves.svg").read_text() == "mine"


def test_a_folder_without_a_record_is_recognized_by_its_names_and_kept_whole():
    folder = shutil.copytree(FORMATS / "1", Path("out"))
    before = held(folder)
    write_own("out/models/my.lib")
    do("run", NOISY)
    assert held(folder / "previous" / "1") == before
    assert (folder / "models" / "my.lib").exists()


def test_a_record_cannot_name_a_file_outside_its_folder():
    do("run", NOISY)
    entry = {"inputs": {"design": "other"}, "files": {"../mine.toml": ""}}
    Path("out/xbarlab-files.json").write_text(json.dumps({"curves": entry}))
    with pytest.raises(CampaignError, match="is damaged"):
        do("run", NOISY)
    assert Path("mine.toml").exists()


def test_names_that_the_font_lacks_cost_one_warning():
    Path("mine.toml").write_text('cell.read_sigma = ["2%", "3%"]\n[[case]]\nname = "阵列"\n')
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", DeprecationWarning)  # Python shows users none of a library's.
        do("run", IDEAL)
    assert [("font lacks" in str(warning.message)) for warning in caught] == [True]


STEPS = [
    ("run", {}),
    ("tails", {}),
    ("tails", {"max_failure": 1e-6}),
    ("tails", {"max_failure": 1e-3}),
    ("cost", {}),
    ("search", {"max_failure": 0.9}),
    ("search", {"max_failure": 1e-60}),
    ("budget", {}),
    ("export", {"to": "c"}),
]
STEPS_WITH_CIRCUITS = [("characterize", {}), ("characterize", {"block": "tia"}), ("validate", {})]
CHANGES = [{"seed": 2}, {"cell.stuck_on": 1e-7, "cell.per_bit": 2}, {"retry.policy": "rotate"}, {"name": "b"}]
SAMPLING = ("run", "search", "budget")


def random_history(rng, base, steps, length):
    """Yield a command, its options, the design's keys, the cells' sigma and the number of trials."""
    keys, sigma, trials = base, 0.01, base["trials"]
    for _ in range(length):
        change = rng.choice(["nothing", "trials", "key", "cells"], p=[0.6, 0.2, 0.1, 0.1])
        if change == "trials":
            trials = base["trials"] + int(rng.integers(3))
        elif change == "key":
            keys = base | CHANGES[rng.integers(len(CHANGES))]
        elif change == "cells":
            sigma = float(rng.choice([0.01, 0.02]))
        yield *steps[rng.integers(len(steps))], keys, sigma, trials


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "circuits"),
    [
        *((seed, False) for seed in range(2)),
        *(pytest.param(seed, False, marks=pytest.mark.slow) for seed in range(2, 6)),
        *(pytest.param(seed, True, marks=pytest.mark.slow) for seed in range(6, 8)),
    ],
)
def test_any_sequence_of_commands_and_changes_leaves_what_a_new_folder_would_hold(seed, circuits):
    rng = np.random.default_rng(seed)
    base = {key: value for key, value in (FITTED if circuits else IDEAL).items() if key != "cell.read_sigma"}
    base |= {"cell.model": "cells"}
    steps = STEPS + STEPS_WITH_CIRCUITS if circuits else STEPS
    design, counts, in_force, has_every_model = None, None, [], False
    for command, options, keys, sigma, trials in random_history(rng, base, steps, 8):
        if command == "export":
            if has_every_model:
                do(command, {}, **options)
                in_force.append((command, options, {}))
            continue
        if circuits and command == "search":
            # Its check would end at the time limit, where two runs differ. This one ends after a single wave.
            options = options | {"time_limit": 0.001}
        import_cells(sigma)
        do(command, keys | {"trials": trials}, **options)
        if design != (keys, sigma):
            design, in_force, has_every_model = (keys, sigma), [], False
        if command in SAMPLING and counts != trials:
            counts = trials
            in_force = [step for step in in_force if step[0] not in SAMPLING]
        has_every_model |= "block" not in options
        in_force.append((command, options, keys | {"trials": trials}))

    # An export needs results to be made from, and those may since have been made again.
    for command, options, keys in sorted(in_force, key=lambda step: step[0] == "export"):
        do(command, keys, out="new", **options)
    reused, new = held(Path("out")), held(Path("new"))
    assert reused.keys() == new.keys()
    assert [name for name in new if reused[name] != new[name]] == []
