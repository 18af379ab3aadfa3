"""A block's data sheet as plain data, which the block fills in and a view draws."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

Figures = dict[tuple[str, str], float]
"""These are a block's figures of merit, by their quantity and unit, such as ``("bandwidth", "Hz")``."""


class _Data(BaseModel):
    # A figure that does not exist, such as the bandwidth of a flat response, is NaN.
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Trace(_Data):
    """One curve, or one cloud of dots."""

    x: list[float]
    y: list[float]
    label: str = ""
    """A panel has a legend if its traces have labels."""
    shades: list[float] = []
    """In a scatter plot, these values choose each dot's colour."""

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike, label: str = "", shades: ArrayLike = ()) -> Self:
        """Return the trace of these arrays."""
        return cls(
            x=np.ravel(x).tolist(), y=np.ravel(y).tolist(), label=label, shades=np.ravel(shades).tolist()
        )


class Panel(_Data):
    """One plot on a data sheet's page."""

    x_label: str = ""
    y_label: str = ""
    traces: list[Trace] = []
    style: Literal["lines", "marked lines", "thin lines", "scatter"] = "lines"
    shade_label: str = ""
    """This is the title of a scatter plot's colour bar."""
    x_scale: Literal["linear", "log", "integer"] = "linear"
    x_range: tuple[float, float] | None = None
    has_legend: bool = True
    """Without one, the page has a legend for all of its panels."""
    y_from_zero: bool = False
    shaded_span: tuple[float, float] | None = None
    """This range of x gets a grey background."""


class Datasheet(_Data):
    """The figures of merit of one block, and its page of plots."""

    title: str
    figures: list[tuple[str, str, float]]
    """Each has a quantity, a unit and a value."""
    panels: list[Panel]
