"""Carries the multiplier ``m`` of a subcircuit's call to the elements for which ngspice would lose it.

A resistor with ``m=2`` in a subcircuit that is called with ``m=3`` should count six times, but ngspice counts
it three times. Some versions also leave behavioural current sources unscaled. ngspice scales nothing in a
subcircuit that declares ``m`` as a parameter, so this module declares it and scales each element itself.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from netlists.reader.statements import Statement, scoped
from netlists.reader.values import in_parentheses

_SCALED_LETTERS = "rcldqjzmxigf"
"""Elements with these letters take an ``m``, as does a behavioural source of current."""


def _is_behavioural_current(element: Statement) -> bool:
    return element.letter == "b" and "i" in element.settings


def _multiplied_subcircuits(elements_by_header: Mapping[Statement, Sequence[Statement]]) -> set[Statement]:
    """Return the subcircuits that ngspice would scale itself, since they get an ``m`` and declare none."""
    headers = {header.name: header for header in elements_by_header if "m" not in header.settings}
    elements = [element for body in elements_by_header.values() for element in body]
    unread = [element for element in elements if "m" in element.settings]
    multiplied = set()
    while unread:
        element = unread.pop()
        called = headers.get(element.name) if element.letter == "x" else None
        if called and called not in multiplied:
            multiplied.add(called)
            unread += elements_by_header[called]
    return multiplied


def _scaled(element: Statement) -> Statement:
    """Return an element whose multiplier includes that of its subcircuit."""
    if element.letter not in _SCALED_LETTERS and not _is_behavioural_current(element):
        return element
    own_multiplier = element.settings.get("m")
    if own_multiplier is None:
        return replace(element, text=f"{element.text} m={{m}}")
    if re.search(r"\bm\b", own_multiplier):
        return element
    index = [word.lower() for word in element.words].index(f"m={own_multiplier}")
    before = element.text[: element.start_of(index)]
    after = element.text[element.start_of(index + 1) :]
    return replace(element, text=f"{before}m={{m*{in_parentheses(own_multiplier)}}} {after}".strip())


def with_multipliers_carried(statements: Sequence[Statement]) -> list[Statement]:
    """Return the statements, with explicit multipliers in subcircuits that ngspice would scale wrongly."""
    elements_by_header: dict[Statement, list[Statement]] = defaultdict(list)
    for scope, statement in scoped(statements):
        if scope and statement.is_element:
            elements_by_header[scope].append(statement)

    mended = {}
    for header in _multiplied_subcircuits(elements_by_header):
        elements = elements_by_header[header]
        if any("m" in element.settings or _is_behavioural_current(element) for element in elements):
            mended[header] = replace(header, text=f"{header.text} m=1")
            mended |= {element: _scaled(element) for element in elements}
    return [mended.get(statement, statement) for statement in statements]
