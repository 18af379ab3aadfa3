"""Finds the expressions that change while a circuit is simulated, if only through a parameter."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

from netlists.reader.statements import Statement, scoped

_RUN_TIME_QUANTITY = re.compile(r"(?i)\b[vi]\s*\(|\b(temper|time)\b")
_NAME = re.compile(r"\b[a-z_]\w*")

Definitions = Mapping[str, str]
"""These are the expressions of parameters and functions by their names, all in lower case."""


def with_definitions(statements: Sequence[Statement]) -> Iterator[tuple[Statement, Definitions]]:
    """Yield each statement with the definitions that hold in its subcircuit, wherever they stand there."""
    by_scope: dict[Statement | None, ChainMap[str, str]] = {None: ChainMap()}
    scoped_statements = list(scoped(statements))
    for scope, statement in scoped_statements:
        if statement.head == ".subckt":
            # A subcircuit's own parameters come from its caller, and hide any of the same name outside.
            by_scope[statement] = by_scope[scope].new_child(dict.fromkeys(statement.settings, ""))
        elif statement.head == ".param":
            by_scope[scope].update(statement.settings)
        elif statement.head == ".func" and len(statement.words) > 1:
            by_scope[scope][statement.words[1].lower()] = statement.text[statement.start_of(2) :].lower()
    for scope, statement in scoped_statements:
        yield statement, by_scope[scope]


def varies(expression: str, definitions: Definitions) -> bool:
    """Return whether an expression follows a voltage, a current, the temperature or the time.

    >>> varies("2*Warm", {"warm": "1+rise", "rise": "(temper-27)/100"}), varies("2*w", {"w": "w+1"})
    (True, False)
    """
    unread = [expression.lower()]
    seen_names: set[str] = set()
    while unread:
        text = unread.pop()
        if _RUN_TIME_QUANTITY.search(text):
            return True
        new_names = set(_NAME.findall(text)) - seen_names
        seen_names |= new_names
        unread += [definitions[name] for name in new_names if name in definitions]
    return False
