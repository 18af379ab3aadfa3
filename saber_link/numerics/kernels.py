"""Adds to numba what the hot loops need: leaner compile modes, aligned arrays, and a bit count."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from device_models.compiled import compiled

kernel = compiled(error_model="numpy", _nrt=False)
"""This decorator compiles a loop that allocates nothing. Counting references would double the loop's time."""
fast_kernel = compiled(error_model="numpy", _nrt=False, fastmath=True)
"""This one also lets the compiler reorder arithmetic, which many loops need to be vectorized."""


CACHE_LINE_BYTES = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an empty array that starts on a cache line. Vectors that straddle two take twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    address, _ = memory.__array_interface__["data"]
    return np.ndarray(shape, dtype, memory, offset=-address % CACHE_LINE_BYTES)


@intrinsic
def _popcount(typing_context: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


popcount = cast(Callable[[Any], int], _popcount)
"""This returns the number of ones in a 64-bit word. Only compiled code can call it."""
