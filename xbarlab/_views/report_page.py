"""Renders results as one HTML page, which has no script and loads nothing.

This module gathers what the page shows, and ``report.html.jinja`` lays it out.
"""

import base64
import fnmatch
import re
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from xbarlab._base.version import __version__
from xbarlab._campaign.file import FILE_NAME
from xbarlab._results.contents import Contents
from xbarlab._results.csv_files import to_csv
from xbarlab._results.overlay import folder_names, overlay
from xbarlab._results.result import Result
from xbarlab._views.answers import comparisons, find_answers
from xbarlab._views.circuit_names import circuit_names, worded_warnings
from xbarlab._views.cost_text import COST_HEADERS, best_design_text, cost_notes, cost_rows, sized_design_text
from xbarlab._views.designs import Designs, describe_designs
from xbarlab._views.figures.fits import fit_figure
from xbarlab._views.figures.render import costs_figure, images_of, render_figures
from xbarlab._views.figures.shares import budget_figure, has_retried_trials, retry_figure
from xbarlab._views.labels import are_approximate, is_approximate, retry_limit_text, value_text
from xbarlab._views.subject import subject_text
from xbarlab._views.verdict import HEADERS as SPEC_HEADERS
from xbarlab._views.verdict import spec_lines, verdict_text

_MAX_SHOWN_ROWS = 200
"""A longer table is cut short on the page. Its download has every row."""
_EVIDENCE_COLUMNS = ("method", "extrapolated", "depth_sigma", "checked_to_sigma", "tail_law", "approximate")
_RATE_WITH_MINUS = re.compile(r"\d[\d.]*[e^]-\d+(\.\d+)?")
_MAX_IMAGES_PER_PATTERN = 24
"""A large sweep has hundreds of data sheets, and each image is embedded in the page."""


class _SectionPlan(NamedTuple):
    """What belongs in a section of the page."""

    title: str
    table_names: tuple[str, ...]
    commands: str
    """The commands that make those tables."""
    introduction: str


_SECTION_PLANS = (
    _SectionPlan("Specs", ("specs",), "check", "This is each spec's value at each corner."),
    _SectionPlan(
        "Failure rates",
        ("curves", "tails", "causes", "tolerance"),
        "run or tails",
        "An operation fails if its result is still wrong after its last retry. Rates in curves.csv are "
        "counted in trials, and those in tails.csv are computed, and so reach far lower.",
    ),
    _SectionPlan(
        "Retries",
        ("retries", "summary", "spread"),
        "run",
        "When the result fails its check, such as a CRC, the chip tries again. Each bar is a setting at "
        "which that happened, with the mean number of attempts at its right. In summary.csv, retries_needed "
        "is only the fewest retries with which none of these trials failed.",
    ),
    _SectionPlan(
        "Error budget",
        ("limits", "budget"),
        "run or budget",
        "Each bar shows where a design's analog error comes from near where it starts to fail, with the "
        "whole error at its right. The cells' share includes their thermal noise. One LSB is the current of "
        "one ON cell, and an error of half an LSB is a misread.",
    ),
    _SectionPlan(
        "Block data sheets",
        ("ranges", "datasheet"),
        "characterize",
        "Waveforms are of one circuit without variation, and spreads are over its Monte Carlo samples.",
    ),
    _SectionPlan(
        "Fits",
        ("fit",),
        "characterize",
        "Each model is compared with samples that it was not fitted to. An rms error is good if it is "
        "below 0.02 LSB, or far below the block's own noise.",
    ),
    _SectionPlan(
        "Validation",
        ("validation",),
        "validate",
        "The blocks are chained in one ngspice circuit, and compared with their models on new reads.",
    ),
    _SectionPlan(
        "Costs",
        ("costs", "pareto", "candidates", "confirmation"),
        "cost or search",
        "These are the energy, the time and the area of one operation, with its expected retries.",
    ),
    _SectionPlan(
        "Sizing",
        ("sizes", "allocation", "certificate"),
        "size",
        "These are the values that were found, the errors that each block may have, and the final check.",
    ),
)
_LEAD_PLOTS = {"Failure rates": ("tails", "curves"), "Costs": ("pareto", "costs")}
"""The first of these plots that a page has goes to its top."""


class _PageTable(NamedTuple):
    """A table as the page shows it, with a link that downloads the whole of it."""

    name: str
    link: str
    row_count: int
    header: list[str]
    rows: list[list[str]]
    has_marks: bool


class _PageSection(NamedTuple):
    """A section's plots and tables. With no tables, the page only names the commands that make them."""

    title: str
    commands: str
    introduction: str
    image_links: dict[str, str]
    """These are keyed by their captions."""
    tables: list[_PageTable]


class _PageFolder(NamedTuple):
    """What the page says of each results folder on its own."""

    name: str
    manifest: dict[str, Any]
    subject: str
    designs: Designs | None
    best_design: str
    warnings: list[str]
    failures: list[str]
    campaign: str
    campaign_link: str


def _data_link(media_type: str, data: bytes) -> str:
    """Return a link that holds its own content."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _is_campaign_key(column: str) -> bool:
    return "." in column


def _entry_text(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if _is_campaign_key(column):
        return value_text(column, value)
    if isinstance(value, float):
        return f"{value:.12g}" if value.is_integer() else f"{value:.4g}"
    return str(value)


def _is_secondary(table: pd.DataFrame, column: str) -> bool:
    """Return whether a column goes last, where it does not push the figures out of sight."""
    return column in _EVIDENCE_COLUMNS or (_is_campaign_key(column) and bool(table[column].isna().any()))


def _page_table(name: str, table: pd.DataFrame) -> _PageTable:
    shown = table.drop(columns=["campaign", "point_id"], errors="ignore").head(_MAX_SHOWN_ROWS)
    shown = shown.dropna(axis=1, how="all")
    header = sorted(shown.columns, key=lambda column: _is_secondary(shown, column))
    rows = []
    for record in shown.to_dict("records"):
        entries = {column: _entry_text(column, record[column]) for column in header}
        if "log2_failure_rate" in entries and is_approximate(record):
            entries["log2_failure_rate"] += " ?"
        rows.append(list(entries.values()))
    has_marks = "log2_failure_rate" in header and bool(are_approximate(shown).any())
    return _PageTable(
        f"{name}.csv", _data_link("text/csv", to_csv(table)), len(table), header, rows, has_marks
    )


def _stored_images(results: Sequence[Result], *patterns: str) -> dict[str, bytes]:
    """Return, by caption, the folders' images whose names match a pattern."""
    images = {}
    for result, folder_name in zip(results, folder_names(results), strict=True):
        prefix = f"{folder_name}: " if len(results) > 1 else ""
        stored_files = Contents(result.folder).files
        for pattern in patterns:
            for file in sorted(fnmatch.filter(stored_files, pattern))[:_MAX_IMAGES_PER_PATTERN]:
                images[prefix + Path(file).stem] = (result.folder / file).read_bytes()
    return images


def _overlaid_cost_images(combined: Result) -> dict[str, bytes]:
    if combined.costs.empty:
        return {}
    # A Pareto front holds only within its own folder.
    costs_only = Result(folder=combined.folder, manifest=combined.manifest, costs=combined.costs)
    return images_of("costs", partial(costs_figure, costs_only), ["png"])


def _images_by_section(results: Sequence[Result], combined: Result) -> dict[str, dict[str, bytes]]:
    """Return PNG files by section and caption. One folder has its plots already; several need new ones."""
    images = {
        "Block data sheets": _stored_images(results, "datasheets/*.png"),
        "Validation": _stored_images(results, "validation.png"),
    }
    if len(results) == 1:
        images["Failure rates"] = _stored_images(results, "curves.png", "tails.png")
        images["Costs"] = _stored_images(results, "pareto.png", "costs.png")
    else:
        images["Failure rates"] = render_figures(combined, ["png"])
        images["Costs"] = _overlaid_cost_images(combined)
    if not combined.fit.empty:
        images["Fits"] = images_of("fit", partial(fit_figure, combined.fit, circuit_names(combined)), ["png"])
    if not (combined.limits.empty and combined.budget.empty):
        images["Error budget"] = images_of("error budget", partial(budget_figure, combined), ["png"])
    if has_retried_trials(combined):
        images["Retries"] = images_of("retries", partial(retry_figure, combined), ["png"])
    return images


def _take_lead_image(images_by_section: dict[str, dict[str, bytes]]) -> str:
    """Take the main plot out of its section, and return a link that holds it, or nothing if there is none."""
    for section, names in _LEAD_PLOTS.items():
        images = images_by_section[section]
        for name in names:
            for caption in images.keys() & {name, f"{name}.png"}:
                return _data_link("image/png", images.pop(caption))
    return ""


def _page_sections(images_by_section: dict[str, dict[str, bytes]], combined: Result) -> list[_PageSection]:
    sections = []
    for plan in _SECTION_PLANS:
        images = images_by_section.get(plan.title, {})
        image_links = {caption: _data_link("image/png", png) for caption, png in images.items()}
        tables = {name: getattr(combined, name) for name in plan.table_names}
        page_tables = [_page_table(name, table) for name, table in tables.items() if not table.empty]
        sections.append(_PageSection(plan.title, plan.commands, plan.introduction, image_links, page_tables))
    return sections


def _commonest_message_text(folder: Path, block: str, bench_id: str) -> str:
    """Return a sentence with what most of a bench's failed simulations said."""
    try:
        path = folder / "samples" / f"{block}.parquet"
        samples = pd.read_parquet(path, columns=["bench_id", "status", "message"])
        failed = samples[(samples["bench_id"] == bench_id) & (samples["status"] != "ok")]
        return f"Most said: {failed['message'].mode().iloc[0]}"
    except (OSError, ValueError, IndexError):
        return "The folder no longer has their messages."


def _failed_simulations(result: Result) -> Iterator[str]:
    """Yield a line for each fit, validation and gate data sheet that had failed simulations."""
    models = [] if result.fit.empty else result.fit.drop_duplicates("model").to_dict("records")
    for row in models:
        if row["failed"]:
            message = _commonest_message_text(result.folder, row["block"], row["bench_id"])
            name = circuit_names(result)[row["bench_id"]]
            yield f"{row['failed']} of {row['samples']} simulations of the {name} failed. {message}"
    for row in result.validation.to_dict("records"):
        if row["block"] == "chain" and row["failed"]:
            yield f"{row['failed']} of {row['reads']} chained runs failed. One said: {row['message']}"
    for row in result.datasheet.drop_duplicates().to_dict("records"):
        if row["quantity"] == "runs that failed to simulate" and row["value"]:
            yield f"{row['value']:.0f} runs for the data sheet of gate {row['bench_id']} failed."


def _page_folder(result: Result, name: str) -> _PageFolder:
    campaign_path = result.folder / FILE_NAME
    campaign = campaign_path.read_bytes() if campaign_path.exists() else b""
    return _PageFolder(
        name=name,
        manifest=result.manifest,
        subject=subject_text(result),
        designs=describe_designs(result),
        warnings=worded_warnings(result),
        best_design=best_design_text(result) or sized_design_text(result),
        failures=list(_failed_simulations(result)),
        campaign=campaign.decode(errors="replace"),
        campaign_link=_data_link("application/toml", campaign),
    )


def _unbroken_rates(text: str) -> Markup:
    """Return text as HTML in which no line can break at the minus of a rate, such as 4e-07 or 2^-128."""
    return Markup(_RATE_WITH_MINUS.sub(r'<span class="rate">\g<0></span>', str(escape(text))))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["unbroken_rates"] = _unbroken_rates
    return environment.from_string(files("xbarlab._views").joinpath("report.html.jinja").read_text("utf-8"))


def render_report(results: Sequence[Result], max_failure: float | None = None) -> bytes:
    """Return the HTML file of one result, or of several laid over one another.

    Args:
        results: The folders to show.
        max_failure: The rate that the answers hold computed tails to, as in ``find_answers``.
    """
    combined = results[0] if len(results) == 1 else overlay(results)
    names = folder_names(results)
    answers = list(find_answers(combined, max_failure))
    images_by_section = _images_by_section(results, combined)
    lead_image = _take_lead_image(images_by_section)
    page = _template().render(
        title=", ".join(names),
        verdict="" if combined.specs.empty else verdict_text(combined),
        spec_lines=[] if combined.specs.empty else spec_lines(combined),
        spec_headers=SPEC_HEADERS,
        answers=answers,
        has_retries=any(verdict.retries for answer in answers for verdict in answer.verdicts),
        comparisons=list(comparisons(answers)),
        notes=list(dict.fromkeys(note for answer in answers for note in answer.notes)),
        retry_limit_text=retry_limit_text,
        costs=cost_rows(combined, combined.costs.head(_MAX_SHOWN_ROWS)),
        cost_headers=COST_HEADERS,
        cost_notes=cost_notes(combined.costs),
        lead_image=lead_image,
        sections=_page_sections(images_by_section, combined),
        folders=[_page_folder(result, name) for result, name in zip(results, names, strict=True)],
        version=__version__,
    )
    return page.encode(errors="replace")
