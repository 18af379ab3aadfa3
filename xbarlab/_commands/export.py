"""``export``: one point's models for another simulator."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from device_models.cell import ConductanceError, OnOffErrors
from device_models.measured import DOUBTFUL
from error_models.exports.portable import NORMALS, Level, Portable
from error_models.exports.targets import TARGETS
from error_models.model import ModelError
from error_models.storage import Model, load_model
from saber_link.chip.experiment import TrialPoint
from saber_link.summaries.export_tables import distribution_table, rounded, stage_tables
from xbarlab._base.errors import CampaignError, CampaignWarning
from xbarlab._base.hashing import short_name
from xbarlab._base.values import choice
from xbarlab._base.version import __version__
from xbarlab._campaign.file import FILE_NAME, read_campaign
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point, describe, expand, require_crossbars
from xbarlab._readers.cell_model import CELLS_FILE
from xbarlab._results.contents import Contents, Delivery, content_digest
from xbarlab._results.csv_files import to_csv
from xbarlab._results.loose_files import write_keeping_earlier
from xbarlab._results.registry import CELLS, DESIGN, EXPORT, MANIFEST, MODELS
from xbarlab._results.result import load


def _chosen(folder: Path, wanted: Mapping[str, object]) -> tuple[str, Point]:
    """The one point of a results folder that has these values."""
    wanted = dict(wanted)
    case, sweep = wanted.pop("case", None), expand(read_campaign(folder))
    values = read_campaign(None, wanted).base
    points = [
        point
        for point in sweep.points
        if case in (None, point.case) and all(point.settings[key] == value for key, value in values.items())
    ]
    if len(points) != 1:
        listed = "\n  ".join(describe(own.case, own.swept) for own in (points or sweep.points)[:12])
        problem = f"{len(points)} points" if points else "no point with those values"
        raise CampaignError(
            f"{folder} has {problem}; choose one with --set key=value or --set case=NAME:\n  {listed}"
        )
    require_crossbars(replace(sweep, points=points), "export")
    return f"{sweep.campaign.name}, {describe(points[0].case, points[0].swept)}", points[0]


def _stored_models(folder: Path, point: Point) -> dict[CharacterizationJob, Model]:
    result, jobs = load(folder), point.crossbar.jobs
    points = result.manifest["points"]
    fit, ids = (
        result.fit,
        [own["point_id"] for own in points if (own["case"], own["swept"]) == (point.case, point.swept)],
    )
    names = [] if fit.empty else fit.loc[fit["point_id"].isin(ids), "model"].unique().tolist()
    try:
        models = [load_model(folder / "models" / Path(name).name) for name in names]
    except (OSError, ModelError) as error:
        raise CampaignError(f"{error}; `xbarlab characterize` fits it again") from None
    if [model.block for model in models] != [job.block for job in jobs]:
        raise CampaignError(f"{folder} lacks some of that point's models; run `xbarlab characterize` into it")
    return dict(zip(jobs, models, strict=True))


def _level(
    target: float, gain: float, fixed: ConductanceError, fresh: ConductanceError, crossbar: Crossbar
) -> Level:
    faults = crossbar.faults
    drift = faults.age ** -(faults.drift_exponent + faults.drift_sigma * NORMALS) if faults.age > 1 else None
    (shift, sigma, law), (_, read_sigma, read_law) = (
        distribution_table(fixed, drift),
        distribution_table(fresh),
    )
    sizes = rounded(target * np.array([1, gain * (1 + shift), gain * sigma, read_sigma]))
    named = dict(zip(("target", "mean", "programming_sigma", "read_sigma"), sizes, strict=True))
    return Level(**named, programming_law=law, read_law=read_law)


def _levels(crossbar: Crossbar) -> Iterator[Level]:
    cells, settings = crossbar.cells, crossbar.settings.cell
    each, scale = settings.per_bit, settings.sigma_scale / math.sqrt(settings.per_bit)
    if len(cells.levels) > 1:
        for level in cells.levels:
            try:
                state, target = level.at(settings.age), level.nominal.mean
            except ValueError:  # One between the ON and OFF levels that was not measured so long.
                continue
            fixed, fresh = (
                ConductanceError(own.shape, scale * own.sigma / state.mean, each)
                for own in (state.between_cells, state.between_reads)
            )
            yield _level(
                each * target,
                state.mean / target,
                replace(fixed, tolerance=settings.verify_tolerance),
                fresh,
                crossbar,
            )
        return
    kinds: tuple[OnOffErrors, OnOffErrors] = (
        crossbar.cell.programming(crossbar.programming),
        crossbar.cell.reading(crossbar.noise.cells),
    )
    yield _level(each / cells.r_off * crossbar.fitted, cells.gains[1], kinds[0].off, kinds[1].off, crossbar)
    yield _level(each / cells.r_on, cells.gains[0], kinds[0].on, kinds[1].on, crossbar)


def _limits(crossbar: Crossbar) -> list[str]:
    faults, has_model = crossbar.faults, len(crossbar.cells.levels) > 1
    limits = {
        "Circuit errors are normal, with one draw for each instance. Their tails, and how they "
        "follow a column's "
        "place and pattern, are averaged over real keys and inputs.": crossbar.fitted,
        "The circuits are ideal.": not crossbar.fitted,
        "The stage read leaves out the OFF cells, as the ideal model does.": has_model
        and not crossbar.fitted,
        "Only the ON and OFF levels are known. Between them sigmas are interpolated.": not has_model,
        "Stuck cells are left out.": faults.stuck_on or faults.stuck_off,
        "Votes are left out.": crossbar.design.votes > 1,
        "It is of the first bank of arrays alone.": len(crossbar.banks) > 1,
        "The cells' nonlinearity and selectors are in the stage column, at the read voltage.": crossbar.fitted
        and bool(crossbar.settings.cell.nonlinearity or crossbar.blocks[0].column.part),
    }
    doubts = [note for note in crossbar.cells.notes if DOUBTFUL in note]
    return [text for text, holds in limits.items() if holds] + doubts


def _portable(name: str, point: Point, models: Mapping[CharacterizationJob, Model]) -> Portable:
    crossbar = point.crossbar
    stages, quantizer = stage_tables(TrialPoint(crossbar.experiment(models), crossbar.noise).tiles[0])
    levels = list(_levels(crossbar))
    origin = [f"xbarlab {__version__}, point {point.id}"]
    origin += [f"cells at {crossbar.settings.cell.age:g} s: {crossbar.cells.origin}"] * bool(
        crossbar.cells.origin
    )
    origin += dict.fromkeys(
        f"{own.block}: {own.kind} model, {own.samples} samples, {own.origin}" for own in models.values()
    )
    return Portable(
        id=short_name(levels, stages, quantizer),
        name=name,
        origin=origin,
        limits=_limits(crossbar),
        normals=rounded(NORMALS),
        levels=levels,
        sac_weight_sigma=crossbar.weight_sigma,
        stages=stages,
        quantizer=quantizer,
        fitted_models=[model.model_dump(mode="json") for model in models.values()],
    )


def _is_results_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / FILE_NAME).is_file()


def _write(source: Path, place: Path, target: str, files: Mapping[str, bytes]) -> Path | None:
    """An export inside its source folder is recorded there, so that it leaves with what it was made from."""
    if not place.resolve().is_relative_to(source.resolve()):
        return write_keeping_earlier(place, files)
    contents = Contents(source)
    if _is_results_folder(source):
        models = (name for name in sorted(contents.files) if name.startswith(MODELS))
        inputs = {name: content_digest((source / name).read_bytes()) for name in models}
        inputs[DESIGN] = contents.inputs[DESIGN]
    else:
        inputs = {CELLS: content_digest((source / CELLS_FILE).read_bytes())}
    inside = place.resolve().relative_to(source.resolve())
    name = f"{EXPORT.name} to {target} in {inside.as_posix()}"
    chosen = {name: content_digest(b"".join(files.values()))}  # An export of another point outdates it.
    placed = {(inside / file).as_posix(): data for file, data in files.items()}
    return contents.publish({name: Delivery(placed, inputs | chosen)}, chosen)


def export(
    folder: str | os.PathLike[str],
    *,
    to: str,
    out: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
) -> list[Path]:
    """Write one point's models for another simulator, and return the files.

    Args:
        folder: A results folder. Or one from ``import_cells``, whose cells then get ideal circuits.
        to: ``crosssim``, ``aihwkit``, ``neurosim``, ``spice``, ``verilog-a``, ``c``, ``json`` or ``csv``.
        out: Where to write; ``<folder>/export/<to>`` by default.
        overrides: Values by dotted key, and ``case``, which choose the point; or keys for imported cells.
    """
    try:
        target, source = choice(to, TARGETS), Path(folder).expanduser()
    except ValueError as error:
        raise CampaignError(f"the target {to!r} {error}") from None
    if _is_results_folder(source):
        name, point = _chosen(source, overrides or {})
    elif (source / CELLS_FILE).is_file():
        keys = {
            **(overrides or {}),
            "cell.model": source / CELLS_FILE,
            "model.kind": "ideal",
            "architecture": "crossbar",
        }
        name, (point, *others) = source.resolve().name, expand(read_campaign(None, keys)).points
        if others:
            raise CampaignError("an export is of one point; give each key one value")
    else:
        raise CampaignError(f"{folder} is not a folder that `run`, `characterize` or `import-cells` wrote")
    try:
        model = _portable(name, point, _stored_models(source, point) if point.crossbar.fitted else {})
    except ModelError as error:
        raise CampaignError(f"{folder}: {error}") from None
    files = {
        n: own.encode() if isinstance(own, str) else to_csv(own) for n, own in TARGETS[target](model).items()
    }
    place = source / "export" / target if out is None else Path(out).expanduser()
    if archive := _write(source, place, target, files):
        warnings.warn(f"the earlier export is now in {archive}", CampaignWarning, stacklevel=2)
    return [place / name for name in files]
