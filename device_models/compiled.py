"""The decorator with which every package compiles its hot loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like ``numba.njit``, which keeps the machine code on disk if it can."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the source's folder nor the home folder can be written to.
            return cast(Function, njit(**options)(function))

    return decorate
