"""Remembering slow results whose argument cannot be hashed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class _Named:
    name: str
    value: Any = field(compare=False)


def by_repr(function: Callable[[A], R]) -> Callable[[A], R]:
    """For an argument whose repr is complete."""
    cached = lru_cache(maxsize=64)(lambda named: function(named.value))
    return lambda argument: cached(_Named(repr(argument), argument))
