"""Draws the waveforms of ``probe``, one below the other."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from xbarlab._views.figures.render import image_of
from xbarlab._views.figures.style import add_grid
from xbarlab._views.labels import BLUE, printable

_WIDTH_INCHES = 8
_ROW_HEIGHT_INCHES = 1.6


def waveform_image(waveforms: pd.DataFrame, title: str) -> bytes:
    """Return a PNG file with a strip for each column of a table but the first, which is the time."""
    time, *names = waveforms.columns
    figure = Figure(figsize=(_WIDTH_INCHES, 0.9 + _ROW_HEIGHT_INCHES * len(names)), layout="constrained")
    strips = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(strips, names, strict=True):
        axes.plot(waveforms[time], waveforms[name], color=BLUE, linewidth=1.2)
        axes.set_title(name, loc="left", fontsize="small", parse_math=False)
        is_current = name.endswith("#branch") or name == "current"
        axes.yaxis.set_major_formatter(EngFormatter("A" if is_current else "V"))
        add_grid(axes)
    strips[-1].xaxis.set_major_formatter(EngFormatter("s"))
    strips[-1].set_xlabel("Time")
    figure.suptitle(printable(title), fontsize="medium", parse_math=False)
    return image_of(figure, dpi=110)
