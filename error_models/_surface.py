"""A fitted function of up to two features: an interpolated table, or a polynomial."""

from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from device_models.array_types import Floats
from device_models.compiled import compiled
from device_models.stored import FrozenModel
from error_models.model import ModelError


class Axis(FrozenModel):
    name: str
    low: float
    high: float

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        if self.high <= self.low:
            raise ValueError(f"the range of {self.name} is empty")
        return self

    def check(self, values: Floats) -> None:
        slack = 1e-5 * (self.high - self.low)
        for value in (np.minimum.reduce(values, None), np.maximum.reduce(values, None)):
            if not self.low - slack <= value <= self.high + slack:
                raise ModelError(
                    f"{self.name} = {value:.4g} is outside the range that was simulated, "
                    f"{self.low:.4g} to {self.high:.4g}, and the model does not extrapolate"
                )


@compiled(fastmath=True)
def _interpolate(table: Floats, frame: Floats, xs: Floats, ys: Floats, out: Floats) -> None:
    rows, columns = table.shape
    x_low, x_scale, y_low, y_scale = frame[0], frame[1] * (rows - 1), frame[2], frame[3] * (columns - 1)
    for n in range(out.size):
        x, y = (xs[n] - x_low) * x_scale, (ys[n] - y_low) * y_scale
        i, j = np.uint32(max(0, min(int(x), rows - 2))), np.uint32(max(0, min(int(y), columns - 2)))
        near = table[i, j] + (y - j) * (table[i, j + 1] - table[i, j])
        far = table[i + 1, j] + (y - j) * (table[i + 1, j + 1] - table[i + 1, j])
        out[n] = near + (x - i) * (far - near)


@compiled(fastmath=True)
def _polynomial(table: Floats, frame: Floats, xs: Floats, ys: Floats, out: Floats) -> None:
    for start in range(0, out.size, 512):  # Pieces that stay in the cache through Horner's rule.
        x = 2 * (xs[start : start + 512] - frame[0]) * frame[1] - 1
        y = 2 * (ys[start : start + 512] - frame[2]) * frame[3] - 1
        total, inner = np.zeros(x.size), np.empty(x.size)
        for row in table[::-1]:
            inner[:] = 0
            for coefficient in row[::-1]:
                for n in range(x.size):
                    inner[n] = inner[n] * y[n] + coefficient
            for n in range(x.size):
                total[n] = total[n] * x[n] + inner[n]
        out[start : start + 512] = total


class Surface(FrozenModel):
    """``coefficients[i][j]`` is the value at evenly spaced knots, or multiplies ``x**i * y**j``.

    For a polynomial, x and y are the features scaled to -1..1. With fewer than two axes, the missing
    features sit at the low end of their range.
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

    def __add__(self, bit_slice: Self) -> Self:
        """The sum with a surface of the same form and axes that is linear in each feature."""
        table, other = np.array(self.coefficients), np.array(bit_slice.coefficients)
        if self.form == "table":
            first, second = (np.linspace([1, 0], [0, 1], size) for size in table.shape)
            table += first @ other @ second.T
        else:
            table[:2, :2] += other
        return self.model_copy(update={"coefficients": tuple(map(tuple, table.tolist()))})

    def __call__(self, *features: Floats) -> Floats:
        """Its value at features that broadcast together. Refuses any outside an axis."""
        dtype, shape = np.result_type(np.float32, *features), np.broadcast(0, *features).shape
        for axis, values in zip(self.axes, features, strict=True):
            axis.check(values)
        xs, ys = (_flat(values, shape, dtype) for values in (*features, np.zeros(()), np.zeros(()))[:2])
        out, kernel = np.empty(shape, dtype), _interpolate if self.form == "table" else _polynomial
        table, frame = _arrays(self)
        kernel(table, frame, xs, ys, out.reshape(-1))
        return out


def _flat(values: Floats, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Floats:
    whole = values.shape == shape and values.dtype == dtype and values.flags.writeable
    return (values if whole else np.full(shape, values, dtype)).ravel()


@lru_cache(maxsize=256)
def _arrays(surface: Surface) -> tuple[Floats, Floats]:
    frame = [part for axis in surface.axes for part in (axis.low, 1 / (axis.high - axis.low))]
    return np.array(surface.coefficients), np.array([*frame, 0.0, 0.0, 0.0, 0.0])
