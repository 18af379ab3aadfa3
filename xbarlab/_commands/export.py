"""The ``export`` command writes one point's models for another simulator."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from error_models.exports.targets import TARGETS
from error_models.model import ModelError
from error_models.storage import load_model
from xbarlab._analyses.portable_model import portable_model
from xbarlab._base.arguments import PathLike, read_choice
from xbarlab._base.errors import CampaignError, CampaignWarning
from xbarlab._campaign.file import FILE_NAME, read_campaign
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.sweep import Point, describe, expand, require_crossbars
from xbarlab._readers.cell_model import CELLS_FILE
from xbarlab._results.contents import Contents, Delivery, content_digest
from xbarlab._results.loose_files import export_files, write_keeping_earlier
from xbarlab._results.registry import CELLS, DESIGN, EXPORT, MANIFEST, MODELS
from xbarlab._results.result import load

_MAX_LISTED_POINTS = 12


def _is_results_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / FILE_NAME).is_file()


def chosen_point(folder: Path, overrides: Mapping[str, object]) -> tuple[str, Point]:
    """Return the one point of a results folder that has these values, after a name for it."""
    sweep = expand(read_campaign(folder))
    wanted_keys = dict(overrides)
    case = wanted_keys.pop("case", None)
    corner = wanted_keys.pop("corner", None)
    values = read_campaign(None, wanted_keys).base
    points = [
        point
        for point in sweep.points
        if case in (None, point.case)
        and corner in (None, point.corner)
        and all(point.settings[key] == value for key, value in values.items())
    ]
    if len(points) != 1:
        candidates = (points or sweep.points)[:_MAX_LISTED_POINTS]
        listed = "\n  ".join(describe(point.case, point.swept) for point in candidates)
        problem = f"{len(points)} points" if points else "no point with those values"
        raise CampaignError(
            f"{folder} has {problem}; choose one with --set key=value or --set case=NAME:\n  {listed}"
        )
    require_crossbars(replace(sweep, points=points), "export")
    (point,) = points
    return f"{sweep.campaign.name}, {describe(point.case, point.swept)}", point


def _point_of_cells(folder: Path, overrides: Mapping[str, object]) -> tuple[str, Point]:
    """Return an ideal crossbar made of the cells that ``import-cells`` wrote, after a name for it."""
    keys = {**overrides, "cell.model": folder / CELLS_FILE, "model.kind": "ideal", "architecture": "crossbar"}
    points = expand(read_campaign(None, keys)).points
    if len(points) > 1:
        raise CampaignError("an export is of one point; give each key one value")
    return folder.resolve().name, points[0]


def stored_models(folder: Path, point: Point) -> Models:
    """Return a point's models as a results folder holds them, with any edits of its user's."""
    jobs = point.architecture.jobs
    if not jobs:
        return {}
    result = load(folder)
    # The manifest gives the id under which the folder's own tables list the point.
    point_ids = [
        entry["point_id"]
        for entry in result.manifest["points"]
        if entry["case"] == point.case and entry["swept"] == point.swept
    ]
    files = []
    if not result.fit.empty:
        files = result.fit.loc[result.fit["point_id"].isin(point_ids), "model"].unique().tolist()
    try:
        models = [load_model(folder / "models" / Path(file).name) for file in files]
    except (OSError, ModelError) as error:
        raise CampaignError(f"{error}; `xbarlab characterize` fits it again") from None
    if [model.block for model in models] != [job.block for job in jobs]:
        raise CampaignError(f"{folder} lacks some of that point's models; run `xbarlab characterize` into it")
    return dict(zip(jobs, models, strict=True))


def _source_inputs(contents: Contents) -> dict[str, str]:
    """Return what an export is made from in its source folder. A change to any of it outdates the export."""
    folder = contents.folder
    if not _is_results_folder(folder):
        return {CELLS: content_digest((folder / CELLS_FILE).read_bytes())}
    model_files = [name for name in sorted(contents.files) if name.startswith(MODELS)]
    inputs = {name: content_digest((folder / name).read_bytes()) for name in model_files}
    return inputs | {DESIGN: contents.inputs[DESIGN]}


def _write(source: Path, destination: Path, target: str, files: Mapping[str, bytes]) -> Path | None:
    """Write an export, and return where an earlier one has moved to, if there was one.

    An export inside its source folder is recorded there, so that it leaves with what it was made from.
    """
    if not destination.resolve().is_relative_to(source.resolve()):
        return write_keeping_earlier(destination, files)
    contents = Contents(source)
    subfolder = destination.resolve().relative_to(source.resolve())
    entry_name = f"{EXPORT.name} to {target} in {subfolder.as_posix()}"
    # Its own content counts as an input, so that an export of another point outdates it.
    content_input = {entry_name: content_digest(b"".join(files.values()))}
    files_by_path = {(subfolder / name).as_posix(): data for name, data in files.items()}
    delivery = Delivery(files_by_path, _source_inputs(contents) | content_input)
    return contents.publish({entry_name: delivery}, content_input)


def export(
    folder: PathLike,
    *,
    to: str,
    out: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
) -> list[Path]:
    """Write one point's models for another simulator, and return the files.

    Args:
        folder: A results folder. Or one from ``import_cells``, whose cells then get ideal circuits.
        to: ``crosssim``, ``aihwkit``, ``neurosim``, ``spice``, ``verilog-a``, ``c``, ``json`` or ``csv``.
        out: Where to write; ``<folder>/export/<to>`` by default.
        overrides: Values by dotted key, and ``case``, which choose the point; or keys for imported cells.
    """
    target = read_choice("the target", to, TARGETS)
    source = Path(folder).expanduser()
    if _is_results_folder(source):
        name, point = chosen_point(source, overrides or {})
    elif (source / CELLS_FILE).is_file():
        name, point = _point_of_cells(source, overrides or {})
    else:
        raise CampaignError(f"{folder} is not a folder that `run`, `characterize` or `import-cells` wrote")
    try:
        files = export_files(portable_model(name, point, stored_models(source, point)), target)
    except ModelError as error:
        raise CampaignError(f"{folder}: {error}") from None

    destination = source / "export" / target if out is None else Path(out).expanduser()
    archive = _write(source, destination, target, files)
    if archive:
        warnings.warn(f"the earlier export is now in {archive}", CampaignWarning, stacklevel=2)
    return [destination / file_name for file_name in files]
