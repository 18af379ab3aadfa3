"""One point's cells: from the campaign's own resistances and sigmas, or from the model that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from device_models.cell import CellShapes, CellSigmas
from device_models.measured import (
    DOUBTFUL,
    PRESETS,
    LevelState,
    MeasuredCells,
    MeasuredLevel,
    Preset,
    RangeError,
)
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.keys import DEFAULTS, RESISTANCES
from xbarlab._campaign.schema import Settings, Value
from xbarlab._readers.cell_model import parse_cells
from xbarlab._readers.spice_files import UserFile

_REPLACED = (
    *(f"cell.{state}{kind}_sigma" for state in ("", "off_") for kind in ("programming", "read")),
    *("cell.distribution", "cell.drift_exponent", "cell.drift_sigma", "sac.weight_sigma"),
)
_LEVELS = ("cell.on_level", "cell.off_level")
_PRESET_LEVELS = 17


@dataclass(frozen=True)
class Cells:
    """Of one device, before ``cell.sigma_scale``."""

    r_on: float
    r_off: float
    programming: CellSigmas
    read: CellSigmas
    weight_sigma: float
    shapes: CellShapes
    gains: tuple[float, float] = (1.0, 1.0)
    """ON and OFF cells' mean conductance at their age, over the one that the circuits are trimmed for."""
    origin: str = ""
    """Of a model."""
    levels: tuple[MeasuredLevel, ...] = ()
    """All that it has from its OFF level to its ON level."""
    notes: tuple[str, ...] = ()


def _of_preset(preset: Preset, settings: Settings, values: Mapping[str, Value]) -> list[MeasuredLevel]:
    if any(settings[key] != "auto" for key in _LEVELS):
        raise CampaignError(
            "a preset has no named levels; choose its conductances with cell.r_on and cell.r_off"
        )
    usual = 1e-6 * preset.span[1], 1e-6 * preset.usual_off
    on, off = (
        1 / float(values[key]) if key in values else own for key, own in zip(RESISTANCES, usual, strict=True)
    )
    try:
        preset.level(on), preset.level(off)
    except RangeError as error:
        raise RangeError(f"{error}; change cell.r_on and cell.r_off, or leave them out") from None
    return [preset.level(off + (on - off) * step / (_PRESET_LEVELS - 1)) for step in range(_PRESET_LEVELS)]


def _of_measurements(model: MeasuredCells, settings: Settings) -> list[MeasuredLevel]:
    common = model.common_levels
    if not common:
        raise RangeError("none of its levels has enough cells")
    for key in RESISTANCES[: 1 + (len(common) > 1)]:
        if settings[key] != DEFAULTS[key]:
            raise CampaignError(
                f"cell.model sets {key}; remove it, and choose by cell.on_level and cell.off_level"
            )
    on, off = (
        usual if settings[key] == "auto" else model.level(str(settings[key]))
        for key, usual in zip(_LEVELS, (common[-1], common[0]), strict=True)
    )
    if on is off and len(common) == 1:
        return [on]
    if on.nominal.mean <= off.nominal.mean:
        raise RangeError(
            f"its level {on.name} conducts no more than {off.name}, so it cannot be the ON level"
        )
    return [off, *(own for own in common if off.nominal.mean < own.nominal.mean < on.nominal.mean), on]


def _of_levels(origin: str, levels: list[MeasuredLevel], settings: Settings) -> Cells:
    (on, off), notes = (level.at(settings.cell.age) for level in (levels[-1], levels[0])), []
    r_on, r_off = 1 / levels[-1].nominal.mean, 1 / levels[0].nominal.mean
    gains = on.mean / levels[-1].nominal.mean, off.mean / levels[0].nominal.mean
    if len(levels) == 1:
        r_off = settings.cell.r_off
        notes.append("cell.model has one level, so OFF cells have cell.r_off and vary by the same share")
    if on.time is not None and settings.cell.verify_tolerance:
        notes.append(
            "cell.verify_tolerance cuts errors that the measured cells gain only after they are written"
        )
    if on.time is None and settings.cell.age != DEFAULTS["cell.age"]:
        notes.append("cell.model has no times, so cell.age does nothing")

    def spread(kind: str) -> CellSigmas:
        return CellSigmas(*(getattr(state, kind).sigma / state.mean for state in (on, off)))

    states: tuple[LevelState, LevelState] = on, off
    shapes = CellShapes(
        *(getattr(state, kind).shape for kind in ("between_cells", "between_reads") for state in states)
    )
    fixed = spread("between_cells")
    return Cells(
        r_on,
        r_off,
        fixed,
        spread("between_reads"),
        fixed.on,
        shapes,
        gains,
        origin,
        tuple(levels),
        tuple(notes),
    )


def cells_of(settings: Settings, values: Mapping[str, Value], files: Mapping[str, UserFile]) -> Cells:
    """``values`` are those that the campaign gives."""
    cell = settings.cell
    if not cell.model:
        if any(settings[key] != "auto" for key in _LEVELS):
            raise CampaignError(
                "cell.on_level and cell.off_level choose among the levels of a cell.model; name one"
            )
        fixed, fresh = (
            CellSigmas(cell.programming_sigma, cell.off_programming_sigma),
            CellSigmas(cell.read_sigma, cell.off_read_sigma),
        )
        return Cells(
            cell.r_on, cell.r_off, fixed, fresh, settings.sac.weight_sigma, CellShapes.all(cell.distribution)
        )
    for key in _REPLACED:
        if settings[key] != DEFAULTS.get(key, 0):
            raise CampaignError(
                f"cell.model replaces {key}; remove one of them. cell.sigma_scale scales a model"
            )
    try:
        if preset := PRESETS.get(cell.model):
            return _of_levels(preset.origin, _of_preset(preset, settings, values), settings)
        model = parse_cells(files[cell.model].content, str(files[cell.model].path))
        cells = _of_levels(model.origin, _of_measurements(model, settings), settings)
        doubts = tuple(f"in cell.model, {note}" for note in model.notes if note.startswith(DOUBTFUL))
        return replace(cells, notes=cells.notes + doubts)
    except RangeError as error:
        raise ImpossibleDesignError(f"cell.model {cell.model.rpartition('/')[2]}: {error}") from None
