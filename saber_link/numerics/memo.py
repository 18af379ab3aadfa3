"""Caches the results of slow functions whose argument cannot be hashed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

Argument = TypeVar("Argument")
Returned = TypeVar("Returned")

_CACHED_RESULTS = 64


@dataclass(frozen=True)
class _ReprKey:
    """A cache key that carries a value, but is hashed and compared by the value's repr alone."""

    text: str
    value: Any = field(compare=False)


def by_repr(
    function: Callable[[Argument], Returned], results: int = _CACHED_RESULTS
) -> Callable[[Argument], Returned]:
    """Cache so many results of a function by its argument's repr, which must describe it completely."""

    @lru_cache(maxsize=results)
    def call_with_key(key: _ReprKey) -> Returned:
        return function(key.value)

    def call(argument: Argument) -> Returned:
        return call_with_key(_ReprKey(repr(argument), argument))

    return call
