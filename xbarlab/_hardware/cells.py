"""A point's cells, from the campaign's own resistances and sigmas or from the cell model that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from device_models.cell import CellShapes, CellSigmas
from device_models.measured import DOUBTFUL, PRESETS, MeasuredCells, MeasuredLevel, Preset, RangeError
from saber_link.mapping.plan import ImpossibleDesignError
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.keys import DEFAULTS
from xbarlab._campaign.schema import Settings, Value
from xbarlab._readers.cell_model import parse_cells
from xbarlab._readers.spice_files import UserFile

_REPLACED_BY_A_MODEL = (
    "cell.programming_sigma",
    "cell.read_sigma",
    "cell.off_programming_sigma",
    "cell.off_read_sigma",
    "cell.distribution",
    "cell.drift_exponent",
    "cell.drift_sigma",
    "sac.weight_sigma",
)
_PRESET_LEVELS = 17
"""A preset is continuous, and exports tabulate it at this many conductances."""
_MICROSIEMENS = 1e-6


@dataclass(frozen=True)
class PointCells:
    """One device of a point's arrays, before ``cell.sigma_scale``. Resistances are in ohms."""

    r_on: float
    r_off: float
    programming: CellSigmas
    read: CellSigmas
    weight_sigma: float
    """This is the relative sigma of a SAC's weights."""
    shapes: CellShapes
    gains: tuple[float, float] = (1.0, 1.0)
    """These are ON and OFF cells' mean conductances at their age, over those that trims were set for."""
    origin: str = ""
    """This says where a cell model comes from."""
    levels: tuple[MeasuredLevel, ...] = ()
    """These are all the levels of a cell model, from the OFF level up to the ON level."""
    notes: tuple[str, ...] = ()
    """Each becomes a warning."""


def _names_levels(settings: Settings) -> bool:
    return settings.cell.on_level != "auto" or settings.cell.off_level != "auto"


def _preset_levels(preset: Preset, settings: Settings, given: Mapping[str, Value]) -> list[MeasuredLevel]:
    """Return evenly spaced levels of a published fit, from the OFF conductance to the ON conductance."""
    if _names_levels(settings):
        raise CampaignError(
            "a preset has no named levels; choose its conductances with cell.r_on and cell.r_off"
        )
    on_siemens = _MICROSIEMENS * preset.span[1]
    if "cell.r_on" in given:
        on_siemens = 1 / float(given["cell.r_on"])
    off_siemens = _MICROSIEMENS * preset.usual_off
    if "cell.r_off" in given:
        off_siemens = 1 / float(given["cell.r_off"])
    try:
        preset.level(on_siemens)
        preset.level(off_siemens)
    except RangeError as error:
        raise RangeError(f"{error}; change cell.r_on and cell.r_off, or leave them out") from None
    span = on_siemens - off_siemens
    return [preset.level(off_siemens + span * step / (_PRESET_LEVELS - 1)) for step in range(_PRESET_LEVELS)]


def _measured_levels(model: MeasuredCells, settings: Settings) -> list[MeasuredLevel]:
    """Return the levels of measured cells, from the chosen OFF level to the chosen ON level."""
    levels = model.common_levels
    if not levels:
        raise RangeError("none of its levels has enough cells")
    # With one level, the OFF resistance is still the campaign's to give.
    measured_keys = ["cell.r_on", "cell.r_off"] if len(levels) > 1 else ["cell.r_on"]
    for key in measured_keys:
        if settings[key] != DEFAULTS[key]:
            raise CampaignError(
                f"cell.model sets {key}; remove it, and choose by cell.on_level and cell.off_level"
            )
    keys = settings.cell
    on = levels[-1] if keys.on_level == "auto" else model.level(str(keys.on_level))
    off = levels[0] if keys.off_level == "auto" else model.level(str(keys.off_level))
    if on is off and len(levels) == 1:
        return [on]
    if on.nominal.mean <= off.nominal.mean:
        raise RangeError(
            f"its level {on.name} conducts no more than {off.name}, so it cannot be the ON level"
        )
    between = [level for level in levels if off.nominal.mean < level.nominal.mean < on.nominal.mean]
    return [off, *between, on]


def _cells_of_levels(origin: str, levels: list[MeasuredLevel], settings: Settings) -> PointCells:
    """Return the cells whose OFF and ON states are the first and the last of these levels, at their age."""
    on_level = levels[-1]
    off_level = levels[0]
    on = on_level.at(settings.cell.age)
    off = off_level.at(settings.cell.age)

    notes = []
    r_off = 1 / off_level.nominal.mean
    if len(levels) == 1:
        r_off = settings.cell.r_off
        notes.append("cell.model has one level, so OFF cells have cell.r_off and vary by the same share")
    if on.time is not None and settings.cell.verify_tolerance:
        notes.append(
            "cell.verify_tolerance cuts errors that the measured cells gain only after they are written"
        )
    if on.time is None and settings.cell.age != DEFAULTS["cell.age"]:
        notes.append("cell.model has no times, so cell.age does nothing")

    programming = CellSigmas(on.between_cells.sigma / on.mean, off.between_cells.sigma / off.mean)
    return PointCells(
        r_on=1 / on_level.nominal.mean,
        r_off=r_off,
        programming=programming,
        read=CellSigmas(on.between_reads.sigma / on.mean, off.between_reads.sigma / off.mean),
        weight_sigma=programming.on,
        shapes=CellShapes(
            programming=on.between_cells.shape,
            off_programming=off.between_cells.shape,
            read=on.between_reads.shape,
            off_read=off.between_reads.shape,
        ),
        gains=(on.mean / on_level.nominal.mean, off.mean / off_level.nominal.mean),
        origin=origin,
        levels=tuple(levels),
        notes=tuple(notes),
    )


def _cells_of_keys(settings: Settings) -> PointCells:
    if _names_levels(settings):
        raise CampaignError(
            "cell.on_level and cell.off_level choose among the levels of a cell.model; name one"
        )
    keys = settings.cell
    return PointCells(
        r_on=keys.r_on,
        r_off=keys.r_off,
        programming=CellSigmas(keys.programming_sigma, keys.off_programming_sigma),
        read=CellSigmas(keys.read_sigma, keys.off_read_sigma),
        weight_sigma=settings.sac.weight_sigma,
        shapes=CellShapes.all(keys.distribution),
    )


def _cells_of_file(file: UserFile, settings: Settings) -> PointCells:
    model = parse_cells(file.content, str(file.path))
    cells = _cells_of_levels(model.origin, _measured_levels(model, settings), settings)
    doubts = tuple(f"in cell.model, {note}" for note in model.notes if note.startswith(DOUBTFUL))
    return replace(cells, notes=cells.notes + doubts)


def cells_of(settings: Settings, given: Mapping[str, Value], files: Mapping[str, UserFile]) -> PointCells:
    """Return a point's cells. ``given`` has only the values that the campaign itself sets."""
    model_name = settings.cell.model
    if not model_name:
        return _cells_of_keys(settings)
    for key in _REPLACED_BY_A_MODEL:
        if settings[key] != DEFAULTS.get(key, 0):
            raise CampaignError(
                f"cell.model replaces {key}; remove one of them. cell.sigma_scale scales a model"
            )
    try:
        if model_name in PRESETS:
            preset = PRESETS[model_name]
            return _cells_of_levels(preset.origin, _preset_levels(preset, settings, given), settings)
        return _cells_of_file(files[model_name], settings)
    except RangeError as error:
        file_name = model_name.rpartition("/")[2]
        raise ImpossibleDesignError(f"cell.model {file_name}: {error}") from None
