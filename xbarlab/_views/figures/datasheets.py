"""Draws the page of plots of an analog block's data sheet."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xbarlab._base.datasheet import Datasheet, Panel
from xbarlab._views.figures.render import image_of
from xbarlab._views.labels import COLOURS, printable

_DASHES = ("-", "--", "-.", ":", (0, (6, 2, 1, 2, 1, 2)))
_LEGEND_COLUMNS = 5
_PANEL_WIDTH_INCHES = 4
_PANEL_HEIGHT_INCHES = 3.6


def _draw_traces(axes: Axes, panel: Panel) -> None:
    for number, trace in enumerate(panel.traces):
        colour = COLOURS[number % len(COLOURS)]
        # Corners often lie on one another, so each has its own dashes. Others' change as colours repeat.
        dash_number = number // len(COLOURS) if panel.has_legend else number
        dashes = _DASHES[dash_number % len(_DASHES)]
        if panel.style == "scatter":
            dots = axes.scatter(trace.x, trace.y, c=trace.shades or colour, s=5, label=trace.label)
            if trace.shades:
                axes.figure.colorbar(dots, ax=axes, label=panel.shade_label)
        elif panel.style == "thin lines":
            axes.plot(trace.x, trace.y, color=colour, linestyle=dashes, linewidth=0.8, label=trace.label)
        elif panel.style == "marked lines":
            axes.plot(trace.x, trace.y, "o", color=colour, linestyle=dashes, label=trace.label)
        else:
            axes.plot(trace.x, trace.y, color=colour, linestyle=dashes, label=trace.label)


def _draw_panel(axes: Axes, panel: Panel) -> None:
    if panel.x_scale == "log":
        axes.set_xscale("log")
    if panel.x_scale == "integer":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _draw_traces(axes, panel)
    if panel.shaded_span:
        axes.axvspan(*panel.shaded_span, color="0.92", zorder=0)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.x_range:
        axes.set_xlim(panel.x_range)
    if panel.y_from_zero:
        axes.set_ylim(bottom=0)
    if panel.has_legend and any(trace.label for trace in panel.traces):
        axes.legend(frameon=False)


def datasheet_image(sheet: Datasheet, title: str) -> bytes:
    """Return a PNG file with a data sheet's panels side by side."""
    count = len(sheet.panels)
    figure = Figure(figsize=(_PANEL_WIDTH_INCHES * count, _PANEL_HEIGHT_INCHES), layout="constrained")
    row = [figure.add_subplot(1, count, place + 1) for place in range(count)]
    for axes, panel in zip(row, sheet.panels, strict=True):
        _draw_panel(axes, panel)
    shared = [(axes, panel) for axes, panel in zip(row, sheet.panels, strict=True) if not panel.has_legend]
    if shared:
        axes, panel = shared[-1]
        # matplotlib takes a leading _ or a $ for markup, so the names go in after the legend is made.
        legend = figure.legend(
            axes.lines,
            ["."] * len(axes.lines),
            loc="outside lower center",
            ncols=_LEGEND_COLUMNS,
            frameon=False,
        )
        for text, trace in zip(legend.get_texts(), panel.traces, strict=True):
            text.set(text=printable(trace.label), parse_math=False)
    figure.suptitle(title, fontsize="medium", parse_math=False)
    return image_of(figure, dpi=110)
