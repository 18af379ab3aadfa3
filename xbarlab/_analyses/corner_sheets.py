"""Lays the data sheets of a design's corners over one another, and finds the range of each figure."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from xbarlab._base.datasheet import Datasheet, Panel
from xbarlab._hardware.architecture import Columns
from xbarlab._hardware.blocks.job import CharacterizationJob
from xbarlab._hardware.sweep import Point, Sweep

Sheets = Mapping[CharacterizationJob, Datasheet]
_AtCorners = list[tuple[Point, CharacterizationJob]]


def _blocks_at_corners(sweep: Sweep, sheets: Sheets) -> list[_AtCorners]:
    """Return each block of each design, as its point and its job at every corner."""
    blocks: dict[tuple[str, int], _AtCorners] = defaultdict(list)
    for point in sweep.points:
        for place, job in enumerate(point.architecture.own_jobs):
            if job in sheets:
                blocks[point.design, place].append((point, job))
    return list(blocks.values())


def _overlaid_panel(panels: Mapping[str, Panel]) -> Panel:
    """Return one plot with the first trace of each corner's."""
    first = next(iter(panels.values()))
    if not first.traces:
        return first
    traces = [
        panel.traces[0].model_copy(update={"label": corner, "shades": []}) for corner, panel in panels.items()
    ]
    y_label = "\n".join(
        filter(None, [first.y_label.replace("five converters", "one converter"), first.traces[0].label])
    )
    return first.model_copy(update={"traces": traces, "y_label": y_label, "has_legend": False})


def overlaid_sheets(sweep: Sweep, sheets: Sheets) -> dict[CharacterizationJob, Datasheet]:
    """Return a sheet for each block of each design with all of its corners, by its first corner's job."""
    overlaid = {}
    for at_corners in _blocks_at_corners(sweep, sheets):
        _, first_job = at_corners[0]
        sheet = sheets[first_job]
        if len({job for _, job in at_corners}) > 1:
            panels = [
                _overlaid_panel({point.corner: sheets[job].panels[index] for point, job in at_corners})
                for index in range(len(sheet.panels))
            ]
            sheet = sheet.model_copy(update={"panels": panels, "title": f"{sheet.title}, at each corner"})
        overlaid[first_job] = sheet
    return overlaid


def range_table(sweep: Sweep, sheets: Sheets) -> pd.DataFrame:
    """Return ranges.csv, with the least, the typical and the greatest value of each figure of each design.

    The typical value is that at the campaign's own settings, and is missing if no corner has those.
    """
    rows: list[Columns] = []
    for at_corners in _blocks_at_corners(sweep, sheets):
        first_point, first_job = at_corners[0]
        label = {key: value for key, value in sweep.label(first_point).items() if key != "corner"}
        typical_corner = next((point.corner for point, _ in at_corners if point.is_typical), None)
        values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for point, job in at_corners:
            for quantity, unit, value in sheets[job].figures:
                values[quantity, unit][point.corner] = value
        for (quantity, unit), by_corner in values.items():
            known = pd.Series(by_corner).dropna()
            if known.empty:
                continue
            rows.append(
                {
                    **label,
                    "block": first_job.block,
                    "quantity": quantity,
                    "least": known.min(),
                    "typical": known.get(typical_corner),
                    "greatest": known.max(),
                    "unit": unit,
                    "least_at": known.idxmin(),
                    "greatest_at": known.idxmax(),
                }
            )
    return pd.DataFrame(rows)
