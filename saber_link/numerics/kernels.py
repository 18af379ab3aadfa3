"""What compiled loops need beyond plain numba."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic

from device_models.compiled import compiled

kernel = compiled(error_model="numpy", _nrt=False)
"""Compiles a loop that allocates nothing. It counts no references, which would double its time."""


@intrinsic
def _popcount(context: Any, value: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


popcount = cast(Callable[[Any], int], _popcount)
