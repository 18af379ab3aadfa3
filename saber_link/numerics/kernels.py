"""Adds to numba what the hot loops need: a leaner compile mode, and a bit-counting instruction."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic

from device_models.compiled import compiled

kernel = compiled(error_model="numpy", _nrt=False)
"""This decorator compiles a loop that allocates nothing. Counting references would double the loop's time."""


@intrinsic
def _popcount(typing_context: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


popcount = cast(Callable[[Any], int], _popcount)
"""This returns the number of ones in a 64-bit word. Only compiled code can call it."""
