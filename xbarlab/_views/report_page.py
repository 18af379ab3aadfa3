"""``report``: results as one HTML page, which has no script and loads nothing."""

import base64
import fnmatch
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from xbarlab._base.version import __version__
from xbarlab._campaign.file import FILE_NAME
from xbarlab._results.contents import Contents
from xbarlab._results.csv_files import to_csv
from xbarlab._results.overlay import folder_names, overlay
from xbarlab._results.result import Result
from xbarlab._views.answers import find_answers
from xbarlab._views.console_costs import COST_HEADERS, best_text, cost_rows
from xbarlab._views.figures.fits import fit_figure
from xbarlab._views.figures.render import costs_figure, images_of, render_figures
from xbarlab._views.labels import value_text

_MOST_ROWS, _MOST_SHEETS = 200, 24
_SECTIONS = {
    "Failure curves": (("curves", "tails", "tolerance"), "run or tails"),
    "Retries": (("retries", "summary", "spread"), "run"),
    "Error budget": (("limits", "budget"), "run or budget"),
    "Block data sheets": (("datasheet",), "characterize"),
    "Fits": (("fit",), "characterize"),
    "Validation": (("validation",), "validate"),
    "Costs": (("costs", "pareto", "confirmation"), "cost or search"),
}
"""The tables of each, and the commands that make them."""


class _Table(NamedTuple):
    name: str
    link: str
    size: int
    header: list[str]
    rows: list[list[str]]


def _link(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if "." in column:
        return value_text(column, value)
    if isinstance(value, float):
        return f"{value:.12g}" if value.is_integer() else f"{value:.4g}"
    return str(value)


def _table(name: str, table: pd.DataFrame) -> _Table:
    shown = table.drop(columns=["campaign", "point_id"], errors="ignore").head(_MOST_ROWS)
    shown = shown.dropna(axis=1, how="all")
    shown = shown[sorted(shown.columns, key=lambda column: "." in column and shown[column].isna().any())]
    rows = [[_cell(str(column), value) for column, value in row.items()] for row in shown.to_dict("records")]
    return _Table(f"{name}.csv", _link("text/csv", to_csv(table)), len(table), shown.columns.tolist(), rows)


def _stored(results: Sequence[Result], *patterns: str) -> dict[str, bytes]:
    return {
        f"{name}: " * (len(results) > 1) + Path(file).stem: (result.folder / file).read_bytes()
        for result, name in zip(results, folder_names(results), strict=True)
        for pattern in patterns
        for file in sorted(fnmatch.filter(Contents(result.folder).files, pattern))[:_MOST_SHEETS]
    }


def _images(results: Sequence[Result], whole: Result) -> dict[str, dict[str, bytes]]:
    """By section and caption. One folder has its plots already."""
    png = partial(images_of, kinds=["png"])
    if len(results) == 1:
        curves, costs = (
            _stored(results, "curves.png", "tails.png"),
            _stored(results, "pareto.png", "costs.png"),
        )
    else:
        curves, plain = (
            render_figures(whole, ["png"]),
            Result(folder=whole.folder, manifest=whole.manifest, costs=whole.costs),
        )
        costs = {} if whole.costs.empty else png("costs", partial(costs_figure, plain))
    return {
        "Failure curves": curves,
        "Block data sheets": _stored(results, "datasheets/*.png"),
        "Fits": {} if whole.fit.empty else png("fit", partial(fit_figure, whole.fit)),
        "Validation": _stored(results, "validation.png"),
        "Costs": costs,
    }


def _failures(result: Result) -> Iterator[str]:
    models = result.fit.drop_duplicates("model") if not result.fit.empty else result.fit
    for row in (row for row in models.to_dict("records") if row["failed"]):
        try:
            columns = ["bench_id", "status", "message"]
            samples = pd.read_parquet(result.folder / "samples" / f"{row['block']}.parquet", columns=columns)
            failed = samples[(samples["bench_id"] == row["bench_id"]) & (samples["status"] != "ok")]
            said = f" Most said: {failed['message'].mode().iloc[0]}"
        except (OSError, ValueError, IndexError):
            said = " The folder no longer has their messages."
        yield f"{row['failed']} of {row['samples']} simulations for {row['model']} failed.{said}"
    for row in (
        row for row in result.validation.to_dict("records") if row["block"] == "chain" and row["failed"]
    ):
        yield f"{row['failed']} of {row['reads']} chained runs failed. One said: {row['message']}"
    for row in result.datasheet.drop_duplicates().to_dict("records"):
        if row["quantity"] == "runs that failed to simulate" and row["value"]:
            yield f"{row['value']:.0f} runs for the data sheet of gate {row['bench_id']} failed."


def render_report(results: Sequence[Result], max_failure: float | None = None) -> bytes:
    whole, names = results[0] if len(results) == 1 else overlay(results), folder_names(results)
    images = _images(results, whole)
    sections = [
        {
            "title": title,
            "commands": commands,
            "images": {name: _link("image/png", data) for name, data in images.get(title, {}).items()},
            "tables": [_table(name, table) for name in tables if not (table := getattr(whole, name)).empty],
        }
        for title, (tables, commands) in _SECTIONS.items()
    ]
    folders = [
        {
            "name": name,
            "manifest": result.manifest,
            "best": best_text(result),
            "failures": list(_failures(result)),
            "campaign": (
                text := b"".join(path.read_bytes() for path in result.folder.glob(FILE_NAME))
            ).decode(errors="replace"),
            "link": _link("application/toml", text),
        }
        for result, name in zip(results, names, strict=True)
    ]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(files("xbarlab._views").joinpath("report.html.jinja").read_text("utf-8"))
    answers = list(find_answers(whole, max_failure))
    parts = {
        "title": ", ".join(names),
        "answers": answers,
        "costs": [] if answers else cost_rows(whole, whole.costs.head(_MOST_ROWS)),
        "sections": sections,
        "folders": folders,
    }
    return page.render(version=__version__, cost_headers=COST_HEADERS, **parts).encode(errors="replace")
