"""A fitted function of up to two features, which is an interpolated table or a polynomial."""

from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from device_models.array_types import Floats
from device_models.compiled import compiled
from device_models.stored import FrozenModel
from error_models.model import ModelError

_ROUNDING_SLACK = 1e-5
"""A value may lie outside an axis by this share of its width, as float32 rounding can put it."""
_CHUNK = 512
"""A polynomial is evaluated at this many points at a time, which stay in the cache through Horner's rule."""


class Axis(FrozenModel):
    """The range of a feature that was simulated."""

    name: str
    low: float
    high: float

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        if self.high <= self.low:
            raise ValueError(f"the range of {self.name} is empty")
        return self

    def check(self, values: Floats) -> None:
        """Raise ``ModelError`` if any value is outside the range, or is NaN."""
        slack = _ROUNDING_SLACK * (self.high - self.low)
        for extreme in (np.minimum.reduce(values, None), np.maximum.reduce(values, None)):
            if not self.low - slack <= extreme <= self.high + slack:
                raise ModelError(
                    f"{self.name} = {extreme:.4g} is outside the range that was simulated, "
                    f"{self.low:.4g} to {self.high:.4g}, and the model does not extrapolate"
                )


class Surface(FrozenModel):
    """A function of up to two features, x and y.

    In a table, ``coefficients[i][j]`` is the value at evenly spaced knots, between which it is bilinear. In
    a polynomial it multiplies ``x**i * y**j``, with each feature scaled to -1..1. With fewer than two axes,
    the missing features sit at the low end of their range.
    """

    form: Literal["table", "polynomial"]
    axes: tuple[Axis, ...]
    coefficients: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        widths = {len(row) for row in self.coefficients}
        least = 2 if self.form == "table" else 1
        if len(self.axes) > 2 or len(widths) != 1 or min(*widths, len(self.coefficients)) < least:
            raise ValueError(
                f"needs at most two axes, and a rectangle of coefficients at least {least} each way"
            )
        return self

    def __add__(self, bilinear: Self) -> Self:
        """Return the sum with a surface of the same form and axes that has 2 by 2 coefficients."""
        coefficients = np.array(self.coefficients)
        added = np.array(bilinear.coefficients)
        if self.form == "table":
            # These interpolate the other table's four corners to this table's knots.
            x_weights = np.linspace([1, 0], [0, 1], coefficients.shape[0])
            y_weights = np.linspace([1, 0], [0, 1], coefficients.shape[1])
            coefficients += x_weights @ added @ y_weights.T
        else:
            coefficients[:2, :2] += added
        return self.model_copy(update={"coefficients": tuple(map(tuple, coefficients.tolist()))})

    def __call__(self, *features: Floats) -> Floats:
        """Return the value at features that broadcast together. Raise ``ModelError`` outside an axis."""
        dtype = np.result_type(np.float32, *features)
        shape = np.broadcast(0, *features).shape
        for axis, values in zip(self.axes, features, strict=True):
            axis.check(values)
        x, y = (*features, np.zeros(()), np.zeros(()))[:2]

        kernel = _evaluate_table if self.form == "table" else _evaluate_polynomial
        coefficients, scaling = _kernel_arrays(self)
        out = np.empty(shape, dtype)
        kernel(coefficients, scaling, _flat(x, shape, dtype), _flat(y, shape, dtype), out.reshape(-1))
        return out


def _flat(values: Floats, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Floats:
    """Return a feature as a flat, writeable array of one dtype, so that numba compiles few variants."""
    if values.shape == shape and values.dtype == dtype and values.flags.writeable:
        return values.ravel()
    return np.full(shape, values, dtype).ravel()


@lru_cache(maxsize=256)
def _kernel_arrays(surface: Surface) -> tuple[Floats, Floats]:
    """Return the coefficients, and the scaling: x's low end, 1 / x's width, and the same two for y."""
    scaling = np.zeros(4)
    for index, axis in enumerate(surface.axes):
        scaling[2 * index] = axis.low
        scaling[2 * index + 1] = 1 / (axis.high - axis.low)
    return np.array(surface.coefficients), scaling


@compiled(fastmath=True)
def _evaluate_table(table: Floats, scaling: Floats, xs: Floats, ys: Floats, out: Floats) -> None:
    """Fill ``out`` by bilinear interpolation."""
    rows, columns = table.shape
    x_low = scaling[0]
    x_scale = scaling[1] * (rows - 1)
    y_low = scaling[2]
    y_scale = scaling[3] * (columns - 1)
    for n in range(out.size):
        # The point is at (x, y), counted in knots, and (i, j) is the knot below it.
        x = (xs[n] - x_low) * x_scale
        y = (ys[n] - y_low) * y_scale
        i = np.uint32(max(0, min(int(x), rows - 2)))
        j = np.uint32(max(0, min(int(y), columns - 2)))
        at_lower_x = table[i, j] + (y - j) * (table[i, j + 1] - table[i, j])
        at_upper_x = table[i + 1, j] + (y - j) * (table[i + 1, j + 1] - table[i + 1, j])
        out[n] = at_lower_x + (x - i) * (at_upper_x - at_lower_x)


@compiled(fastmath=True)
def _evaluate_polynomial(coefficients: Floats, scaling: Floats, xs: Floats, ys: Floats, out: Floats) -> None:
    """Fill ``out`` by Horner's rule, in y within each row of coefficients and then in x across the rows."""
    for start in range(0, out.size, _CHUNK):
        x = 2 * (xs[start : start + _CHUNK] - scaling[0]) * scaling[1] - 1
        y = 2 * (ys[start : start + _CHUNK] - scaling[2]) * scaling[3] - 1
        total = np.zeros(x.size)
        row_value = np.empty(x.size)
        for row in coefficients[::-1]:
            row_value[:] = 0
            for coefficient in row[::-1]:
                for n in range(x.size):
                    row_value[n] = row_value[n] * y[n] + coefficient
            for n in range(x.size):
                total[n] = total[n] * x[n] + row_value[n]
        out[start : start + _CHUNK] = total
