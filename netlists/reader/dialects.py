"""Rewords what PSpice, LTspice and Cadence write, where ngspice would refuse it or take it otherwise."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from netlists.reader.statements import VOLTAGE_CONTROLLED, NetlistError, Statement
from netlists.reader.values import SCALE_SUFFIX

CLAMP = "xbarlab_clamp"
"""This function takes the place of other tools' ``limit(x, low, high)``."""
CLAMP_DEFINITION = f".func {CLAMP}(x, a, b) {{min(max(x, min(a, b)), max(a, b))}}"

_ANNOTATION = re.compile(
    r"""
    (?<=[\s(]) (
        (tol|pwr|mfg|pn|iave|irms|ipk|vpk|vceo|icrating) \s*=\s* ("[^"]*" | [^\s)]+)
        | type \s*=\s* ("[^"]*" | [a-z]{5,}\b)      # As in type=silicon.
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""LTspice keeps a part's ratings and its maker among its parameters."""
_SCALED_NUMBER = re.compile(rf"(?i)[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?:{SCALE_SUFFIX})?")
"""This matches a number with its scale factor, but not the unit after that."""
_CONTROLLED_SOURCES = "efgh"
_EXPRESSION_LETTERS = {"f": "G", "h": "E"}
"""Only E and G sources take an expression, so one of these letters goes before the name of an F or an H."""


def in_ngspices_words(statement: Statement) -> Statement:
    """Return a statement that means to ngspice what this one meant to the tool that wrote it."""
    text = _with_clamps(statement.text)
    text = re.sub(r"\$(?=N_\d)", "pspice_", text)  # PSpice's node $N_0001 would start a comment.
    if statement.letter in "rcl" or statement.head == ".model":
        text = re.sub(r"(?i)\snoiseless\b", " noisy=0" if statement.letter == "r" else "", text)
        text = re.sub(r"(?i)\stc\s*=\s*([^\s,]+)\s*,\s*([^\s,]+)$", r" tc1=\1 tc2=\2", text)
        text = re.sub(r"(?i)\stc\s*=\s*(?=[^\s,]+(\s+\w+\s*=|$))", " tc1=", text)
        text = _ANNOTATION.sub("", text)
    elif statement.letter in "beg":
        text = re.sub(r"(?i)\bif\s*\(", "ternary_fcn(", text)
    elif statement.letter == "x" and "/" in statement.positional:
        text = re.sub(r"\s/\s", " ", text, count=1)  # CDL puts a slash before the subcircuit's name.
    elif statement.head == ".param" and "=" not in text:
        text = re.sub(r"^(\S+\s+\w+)\s+", r"\1=", text)  # LTspice needs no equals sign.
    elif statement.head.startswith(".opt"):
        text = re.sub(r"(?i)\stemp\s*=\s*\S+", "", text)  # The process sets the temperature.
    return replace(statement, text=text)


def _with_clamps(text: str) -> str:
    """Return the text with ``CLAMP`` in place of each ``limit`` that has three arguments.

    In other tools, limit(x, low, high) clamps x. ngspice's limit is a random draw, with two arguments.
    """

    def rename(call: re.Match[str]) -> str:
        if _count_arguments(text[call.end() :]) == 3:
            return f"{CLAMP}("
        return call[0]

    return re.sub(r"(?i)(?<!\.func )\blimit\s*\(", rename, text)


def _count_arguments(text: str) -> int:
    """Return the number of a call's arguments, given the text after its opening parenthesis."""
    depth = 0
    arguments = 1
    for character in text:
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        elif character == "," and depth == 0:
            arguments += 1
        if depth < 0:
            break
    return arguments


def _words_per_input(statement: Statement) -> int:
    """Return how many words name an input of a controlled source: two nodes, or one voltage source."""
    return 2 if statement.letter in VOLTAGE_CONTROLLED else 1


def is_polynomial(statement: Statement) -> bool:
    """Return whether a statement is a controlled source with POLY, or with several coefficients."""
    if statement.letter not in _CONTROLLED_SOURCES:
        return False
    after_output = statement.positional[2:]
    if after_output and after_output[0].lower() == "poly":
        return True
    if statement.letter in VOLTAGE_CONTROLLED and len(statement.nodes) != 4:
        return False  # It has VALUE, TABLE or the like in place of its controlling nodes.
    coefficients = after_output[_words_per_input(statement) :]
    return len(coefficients) > 1 and all(_SCALED_NUMBER.match(word) for word in coefficients)


def without_polynomial(statement: Statement) -> Statement:
    """Return a POLY source as an expression. ngspice's noise analysis passes no noise through POLY.

    >>> without_polynomial(Statement(1, "E1 a 0 POLY(1) (b,c) 0 2 1mV")).text
    'E1 a 0 VALUE={(0)+(2)*v(b,c)+(1m)*v(b,c)*v(b,c)}'
    """
    if not is_polynomial(statement):
        return statement
    inputs, coefficients = _inputs_and_coefficients(statement)
    terms = []
    for coefficient, factors in zip(coefficients, _monomials(inputs), strict=False):
        number = _SCALED_NUMBER.match(coefficient)
        value = number[0] if number else coefficient.strip("{}'")
        terms.append("*".join([f"({value})", *factors]))
    expression = "+".join(terms)

    name = _EXPRESSION_LETTERS.get(statement.letter, "") + statement.words[0]
    plus, minus = statement.positional[:2]
    return replace(statement, text=f"{name} {plus} {minus} VALUE={{{expression}}}")


def _inputs_and_coefficients(statement: Statement) -> tuple[list[str], list[str]]:
    """Return a polynomial source's inputs, such as ``v(a,b)``, and its coefficients from the constant up."""
    words = statement.positional[2:]
    input_count = 1
    if words[0].lower() == "poly":
        has_count = len(words) > 1 and words[1].isdigit()
        input_count = int(words[1]) if has_count else 0
        words = words[2:]

    words_per_input = _words_per_input(statement)
    first_coefficient = words_per_input * input_count
    coefficients = words[first_coefficient:]
    if not input_count or not coefficients:
        raise NetlistError(statement, "POLY needs the number of its inputs, those inputs, and coefficients")
    if input_count == 1 and len(coefficients) == 1:  # SPICE takes a lone coefficient for the gain.
        coefficients = ["0", *coefficients]

    probe = "v" if statement.letter in VOLTAGE_CONTROLLED else "i"
    inputs = []
    for start in range(0, first_coefficient, words_per_input):
        arguments = ",".join(words[start : start + words_per_input])
        inputs.append(f"{probe}({arguments})")
    return inputs, coefficients


def _monomials(inputs: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield the factors of each term of a polynomial without end, in SPICE's order: 1, a, b, aa, ab, bb..."""
    for degree in itertools.count():
        yield from itertools.combinations_with_replacement(inputs, degree)
