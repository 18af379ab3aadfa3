"""Describes one crossbar's cells and circuits in the neutral form that every export is written from."""

import math
from collections.abc import Iterator

from device_models.cell import ConductanceError
from device_models.measured import DOUBTFUL
from error_models.exports.portable import NORMALS, Level, Portable
from saber_link.summaries.export_levels import export_level
from saber_link.summaries.export_tables import rounded, stage_tables
from xbarlab._base.hashing import short_name
from xbarlab._base.version import __version__
from xbarlab._hardware.blocks.job import Models
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import Point


def _has_measured_levels(crossbar: Crossbar) -> bool:
    return len(crossbar.cells.levels) > 1


def _measured_levels(crossbar: Crossbar) -> Iterator[Level]:
    """Yield each level of a cell model, for a bit's devices together."""
    keys = crossbar.settings.cell
    devices = keys.per_bit
    scale = keys.sigma_scale / math.sqrt(devices)
    for level in crossbar.cells.levels:
        try:
            state = level.at(keys.age)
        except ValueError:  # A level between the ON and OFF levels may not have been measured so long.
            continue
        programming_sigma = scale * state.between_cells.sigma / state.mean
        read_sigma = scale * state.between_reads.sigma / state.mean
        yield export_level(
            target=devices * level.nominal.mean,
            gain=state.mean / level.nominal.mean,
            programming=ConductanceError(
                state.between_cells.shape, programming_sigma, devices, tolerance=keys.verify_tolerance
            ),
            read=ConductanceError(state.between_reads.shape, read_sigma, devices),
            faults=crossbar.faults,
        )


def _off_and_on_levels(crossbar: Crossbar) -> Iterator[Level]:
    cells = crossbar.cells
    devices = crossbar.settings.cell.per_bit
    programming = crossbar.cell.programming(crossbar.programming)
    read = crossbar.cell.reading(crossbar.noise.cells)
    on_gain, off_gain = cells.gains
    off_conductance = devices / cells.r_off if crossbar.fitted else 0.0
    yield export_level(off_conductance, off_gain, programming.off, read.off, crossbar.faults)
    yield export_level(devices / cells.r_on, on_gain, programming.on, read.on, crossbar.faults)


def _limits(crossbar: Crossbar) -> Iterator[str]:
    """Yield a sentence for each thing that an export leaves out or simplifies."""
    if crossbar.fitted:
        yield (
            "Circuit errors are normal, with one draw for each instance. Their tails, and how they "
            "follow a column's place and pattern, are averaged over real keys and inputs."
        )
    else:
        yield "The circuits are ideal."
    if crossbar.design.flash_adc:
        yield "A flash converter's thresholds share that one draw, although each really errs on its own."
    if not _has_measured_levels(crossbar):
        yield "Only the ON and OFF levels are known. Between them sigmas are interpolated."
    elif not crossbar.fitted:
        yield "The stage read leaves out the OFF cells, as the ideal model does."
    if crossbar.faults.stuck_on or crossbar.faults.stuck_off:
        yield "Stuck cells are left out."
    if crossbar.design.votes > 1:
        yield "Votes are left out."
    if len(crossbar.banks) > 1:
        yield "It is of the first bank of arrays alone."
    if crossbar.fitted and (crossbar.settings.cell.nonlinearity or crossbar.has_selectors):
        yield "The cells' nonlinearity and selectors are in the stage column, at the read voltage."
    yield from (note for note in crossbar.cells.notes if DOUBTFUL in note)


def _origin(point: Point, models: Models) -> list[str]:
    """Return the lines that say where an export's numbers come from."""
    lines = [f"xbarlab {__version__}, point {point.id}"]
    cells = point.crossbar.cells
    if cells.origin:
        lines.append(f"cells at {point.settings.cell.age:g} s: {cells.origin}")
    for model in models.values():
        lines.append(f"{model.block}: {model.kind} model, {model.samples} samples, {model.origin}")
    return list(dict.fromkeys(lines))


def portable_model(name: str, point: Point, models: Models) -> Portable:
    """Return a point's cells, and the stages of its first bank, under a name for people to read."""
    crossbar = point.crossbar
    first_tile = crossbar.trial_point(models).tiles[0]
    stages, quantizer = stage_tables(first_tile)
    if _has_measured_levels(crossbar):
        levels = list(_measured_levels(crossbar))
    else:
        levels = list(_off_and_on_levels(crossbar))
    return Portable(
        id=short_name(levels, stages, quantizer),
        name=name,
        origin=_origin(point, models),
        limits=list(_limits(crossbar)),
        normals=rounded(NORMALS),
        levels=levels,
        sac_weight_sigma=crossbar.weight_sigma,
        stages=stages,
        quantizer=quantizer,
        fitted_models=[model.model_dump(mode="json") for model in models.values()],
    )
