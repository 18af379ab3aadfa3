"""The images of a results folder: a panel for each swept axis, and more where one would be crowded."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from xbarlab._results.result import Result
from xbarlab._views.figures.comparison import comparison_figure
from xbarlab._views.figures.curves import Series, add_legend, cases_of, draw, natural_x, series_of
from xbarlab._views.figures.efficiency import efficiency_figure
from xbarlab._views.labels import architectures, computed_text, printable

_MAX_PANELS = 12
_METADATA = {"png": {"Software": None}, "svg": {"Date": None, "Creator": None}}


def _note(result: Result, hidden: int) -> str:
    parts = []
    if not result.curves.empty:
        trials = sorted(result.curves["trials"].unique())
        count = f"{trials[0]:,}" + (f" to {trials[-1]:,}" if len(trials) > 1 else "")
        parts.append(
            f"{count} trials a point. Bands are 95% intervals; a dash is an upper bound where nothing failed."
        )
    if not result.tails.empty:
        parts.append("Lines only join the computed rates, and between distant ones can lie far too low.")
    if not result.tolerance.empty:
        parts.append(
            f"The level line is the target, {computed_text(result.tolerance['log2_target'].iloc[0])}."
        )
    return "\n".join(
        textwrap.fill(part, 120) for part in parts + [f"{hidden} more panels are not drawn."] * bool(hidden)
    )


def _figure(result: Result, y: str) -> Figure:
    by_axis: dict[str, list[Series]] = {}
    for rows in cases_of(result):
        by_axis.setdefault(x := natural_x(result, rows), []).extend(series_of(result, rows, x))
    panels = [
        (x, series[start : start + 6]) for x, series in by_axis.items() for start in range(0, len(series), 6)
    ]
    hidden, panels = len(panels[_MAX_PANELS:]), panels[:_MAX_PANELS]
    columns, retried = min(len(panels), 2), y == "failure_rate" and result.curves["retries"].max() > 0
    rows_of_panels = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(7.2 * columns, (5.8 if retried else 4.8) * rows_of_panels), layout="constrained")
    grid = figure.add_gridspec(rows_of_panels, columns)
    for index, (x, series) in enumerate(panels):
        cell = grid[divmod(index, columns)]
        if retried:
            halves = cell.subgridspec(2, 1, height_ratios=(3, 1.1))
            top = figure.add_subplot(halves[0])
            top.tick_params(labelbottom=False)
            draw(figure.add_subplot(halves[1], sharex=top), series, x, "mean_attempts")
        else:
            top = figure.add_subplot(cell)
        add_legend(
            top, draw(top, series, x, y), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False
        )
        for target in result.tolerance["log2_target"].unique() if len(result.tolerance) else ():
            top.axhline(
                target if y == "log2_failure_rate" else 2**target, color="0.3", linewidth=0.7, dashes=(8, 4)
            )
        top.set_xlabel("" if retried else top.get_xlabel())
    figure.supxlabel(_note(result, hidden), fontsize="small", color="0.35")
    return figure


def costs_figure(result: Result) -> Figure:
    crossbars = set(architectures(result.manifest).values()) == {"crossbar"}
    return efficiency_figure(result) if crossbars else comparison_figure(result)


@contextmanager
def _without_glyph_warnings() -> Iterator[None]:
    """matplotlib warns of each missing character each time. ``font_warnings`` says it once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support", UserWarning)
        yield


def font_warnings(names: Iterable[str]) -> list[str]:
    """Return a warning if plots cannot draw some characters of these names."""
    properties = (FontProperties(family=[family]) for family in matplotlib.rcParams["font.family"])
    drawable = {chr(code) for font in properties for code in get_font(findfont(font)).get_charmap()}
    missing = [name for name in names if not drawable.issuperset(printable(name))]
    if not missing:
        return []
    return [
        f"the plots' font lacks characters of {missing[0]!r}, which are drawn as boxes; "
        "add a font that has them to font.family in your matplotlibrc"
    ]


def image_of(figure: Figure, dpi: int, kind: str = "png") -> bytes:
    """Return a figure's file, which is the same on every run."""
    image = io.BytesIO()
    with _without_glyph_warnings():
        figure.savefig(image, format=kind, dpi=dpi, metadata=_METADATA[kind])
    return image.getvalue()


def images_of(name: str, draw: Callable[[], Figure], kinds: Iterable[str] = _METADATA) -> dict[str, bytes]:
    """Draw a figure, and return its images by their file names."""
    with matplotlib.rc_context({"svg.hashsalt": "xbarlab", "font.size": 9.5}), _without_glyph_warnings():
        figure = draw()
        return {f"{name}.{kind}": image_of(figure, 200, kind) for kind in kinds}


def render_figures(result: Result, kinds: Iterable[str] = _METADATA) -> dict[str, bytes]:
    """``curves`` and ``tails``, as far as it has them."""
    images: dict[str, bytes] = {}
    for name, y in (("curves", "failure_rate"), ("tails", "log2_failure_rate")):
        if not getattr(result, name).empty:
            images |= images_of(name, partial(_figure, result, y), kinds)
    return images
