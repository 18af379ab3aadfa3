"""Refuses the values and nodes that ngspice would misread without a word."""

import re
from collections.abc import Iterable

from netlists.reader.statements import NetlistError, Statement, scoped
from netlists.reader.values import PLAIN_NUMBER, SCALE_SUFFIX, with_plain_values

_MAY_BE_MISREAD = re.compile(
    rf"""
    [^\x00-\x7f]                            # Anything but ASCII,
    | (?<![\w.]) [\d.]+ (?:
        (?:{SCALE_SUFFIX}|[rv]) \d          # a resistor code such as 4k7,
        | (?:af?|x|mils?) \b                # or a suffix on which simulators disagree.
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""This quick test spares most statements of a large library the reading of their words."""
_SIGNED_NUMBER = re.compile(rf"[-+]?{PLAIN_NUMBER}")


def require_plain_values(statement: Statement) -> None:
    """Raise NetlistError if a statement, which ngspice must get as it is, would have to be respelt."""
    plain_statement = with_plain_values(statement)
    for written, meant in zip(statement.words, plain_statement.words, strict=True):
        # ngspice does know the micro sign, though not the Greek letter.
        if written == meant or written.replace("\N{MICRO SIGN}", "u") == meant:
            continue
        if re.search(r"(?i)\daf?$", written):
            raise NetlistError(statement, f"a is atto to some ngspice versions; write {meant}")
        raise NetlistError(statement, f"ngspice misreads {written!r}; write {meant}")


def check_library(statements: Iterable[Statement]) -> None:
    """Raise NetlistError at a value of a library that ngspice alone would misread."""
    for statement in statements:
        if _MAY_BE_MISREAD.search(statement.text):
            require_plain_values(statement)


def check_elements(statements: Iterable[Statement]) -> None:
    """Raise NetlistError at a value that ngspice would change, or at nodes that it would join."""
    first_spellings: dict[tuple[Statement | None, str], str] = {}
    for scope, statement in scoped(statements):
        if not statement.is_element:
            continue
        if statement.letter in "rcl":
            _check_passive_value(statement)
        for node in statement.nodes:
            first_spelling = first_spellings.setdefault((scope, node.lower()), node)
            if node != first_spelling and node.lower() != "gnd":
                problem = f"nodes {first_spelling} and {node} differ only in case, so ngspice would join them"
                raise NetlistError(statement, problem)


def _check_passive_value(statement: Statement) -> None:
    """Raise NetlistError if an R, C or L has a space in its value, or if a resistance is not positive."""
    numbers = [word for word in statement.positional[2:] if _SIGNED_NUMBER.match(word)]
    if not numbers:
        return
    if len(numbers) > 1 and numbers[1].isdigit() and "tc" not in statement.settings:
        raise NetlistError(statement, "it has two values; write a number without spaces")
    if statement.letter == "r" and _without_suffix(numbers[0]) <= 0:
        raise NetlistError(statement, "ngspice makes 0 ohms a milliohm and accepts a negative resistance")


def _without_suffix(value: str) -> float:
    """Return the number that a value starts with. Its exponent may be written with a D, as in Fortran."""
    number = _SIGNED_NUMBER.match(value)
    assert number
    return float(number[0].lower().replace("d", "e"))
