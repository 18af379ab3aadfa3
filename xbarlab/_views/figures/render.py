"""Turns figures into the image files of a results folder, which are the same on every run."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from xbarlab._results.result import Result
from xbarlab._views.figures.comparison import comparison_figure
from xbarlab._views.figures.efficiency import efficiency_figure
from xbarlab._views.figures.overview import overview_figure
from xbarlab._views.labels import point_architectures, printable

_FILE_KINDS = ("png", "svg")
_DPI = 200
_METADATA = {"png": {"Software": None}, "svg": {"Date": None, "Creator": None}}
"""These entries are blanked, since they would make a file differ with the date or matplotlib's version."""


@contextmanager
def _without_glyph_warnings() -> Iterator[None]:
    """Silence matplotlib, which warns of each missing character each time. ``font_warnings`` says it once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support", UserWarning)
        yield


def _drawable_characters() -> set[str]:
    characters: set[str] = set()
    for family in matplotlib.rcParams["font.family"]:
        font = get_font(findfont(FontProperties(family=[family])))
        characters.update(map(chr, font.get_charmap()))
    return characters


def font_warnings(names: Iterable[str]) -> list[str]:
    """Return a warning if plots cannot draw some characters of these names."""
    drawable = _drawable_characters()
    undrawable_names = [name for name in names if not drawable.issuperset(printable(name))]
    if not undrawable_names:
        return []
    return [
        f"the plots' font lacks characters of {undrawable_names[0]!r}, which are drawn as boxes; "
        "add a font that has them to font.family in your matplotlibrc"
    ]


def image_of(figure: Figure, dpi: int, kind: str = "png") -> bytes:
    """Return a figure's PNG or SVG file."""
    image = io.BytesIO()
    with _without_glyph_warnings():
        if layout := figure.get_layout_engine():
            # Left to itself, savefig lays a figure out anew for each file, and draws it twice to do so.
            figure.set_dpi(dpi)
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(image, format=kind, dpi=dpi, metadata=_METADATA[kind])
    return image.getvalue()


def images_of(name: str, draw: Callable[[], Figure], kinds: Iterable[str] = _FILE_KINDS) -> dict[str, bytes]:
    """Draw a figure in the project's font size, and return its images by their file names."""
    # Without a fixed salt, the ids in an SVG file are random.
    with matplotlib.rc_context({"svg.hashsalt": "xbarlab", "font.size": 9.5}), _without_glyph_warnings():
        figure = draw()
        return {f"{name}.{kind}": image_of(figure, _DPI, kind) for kind in kinds}


def render_figures(result: Result, kinds: Iterable[str] = _FILE_KINDS) -> dict[str, bytes]:
    """Return the images of a result's sampled curves and of its computed tails, as far as it has them."""
    images: dict[str, bytes] = {}
    if not result.curves.empty:
        images |= images_of("curves", partial(overview_figure, result, "failure_rate"), kinds)
    if not result.tails.empty:
        images |= images_of("tails", partial(overview_figure, result, "log2_failure_rate"), kinds)
    return images


def costs_figure(result: Result) -> Figure:
    """Return the chart of costs that suits a result's architectures."""
    if set(point_architectures(result.manifest).values()) == {"crossbar"}:
        return efficiency_figure(result)
    return comparison_figure(result)
