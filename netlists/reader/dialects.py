"""Rewords what PSpice, LTspice and Cadence write, where ngspice would refuse it or take it otherwise."""

import itertools
import re
from dataclasses import replace

from netlists.reader.statements import NetlistError, Statement

_ANNOTATION = re.compile(
    r'(?i)(?<=[\s(])((tol|pwr|mfg|pn|iave|irms|ipk|vpk|vceo|icrating)\s*=\s*("[^"]*"|[^\s)]+)'
    r'|type\s*=\s*("[^"]*"|[a-z]{5,}\b))'
)
"""LTspice keeps a part's ratings and its maker among its parameters."""
_SCALED_NUMBER = re.compile(r"(?i)[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?:meg|[tgkmunpf])?")
CLAMP = "xbarlab_clamp"
CLAMP_DEFINITION = f".func {CLAMP}(x, a, b) {{min(max(x, min(a, b)), max(a, b))}}"


def is_polynomial(statement: Statement) -> bool:
    """Whether it is a controlled source with POLY, or with the several coefficients that imply it."""
    if statement.head[0] not in "efgh":
        return False
    words = statement.positional
    values = words[4 if statement.head[0] in "eg" else 3 :]
    implied = len(values) > 1 and len(statement.nodes) == (4 if statement.head[0] in "eg" else 2)
    return "poly" in map(str.lower, words[2:3]) or (implied and all(map(_SCALED_NUMBER.match, values)))


def without_polynomial(statement: Statement) -> Statement:
    """Return a POLY source as an expression. ngspice's noise analysis passes no noise through POLY.

    >>> without_polynomial(Statement(1, "E1 a 0 POLY(1) (b,c) 0 2 1mV")).text
    'E1 a 0 VALUE={(0)+(2)*v(b,c)+(1m)*v(b,c)*v(b,c)}'
    """
    if not is_polynomial(statement):
        return statement
    letter = statement.head[0]
    plus, minus, *rest = statement.positional
    count = 1
    if rest[0].lower() == "poly":
        count = int(rest[1]) if rest[1:] and rest[1].isdigit() else 0
        rest = rest[2:]
    per_input = 2 if letter in "eg" else 1
    coefficients = rest[per_input * count :]
    if not count or not coefficients:
        raise NetlistError(statement, "POLY needs the number of its inputs, those inputs, and coefficients")
    probe = "v" if letter in "eg" else "i"
    inputs = [f"{probe}({','.join(rest[n * per_input : (n + 1) * per_input])})" for n in range(count)]
    if count == 1 and len(coefficients) == 1:  # SPICE takes a lone coefficient for the gain.
        coefficients = ["0", *coefficients]
    products = (
        factors
        for degree in itertools.count()
        for factors in itertools.combinations_with_replacement(inputs, degree)
    )
    terms = []
    for coefficient, factors in zip(coefficients, products, strict=False):
        number = _SCALED_NUMBER.match(coefficient)
        value = number[0] if number else coefficient.strip("{}'")
        terms.append("*".join([f"({value})", *factors]))
    name = {"f": "G", "h": "E"}.get(letter, "") + statement.words[0]
    return replace(statement, text=f"{name} {plus} {minus} VALUE={{{'+'.join(terms)}}}")


def _with_clamps(text: str) -> str:
    """In other tools limit(x, low, high) clamps x. ngspice's limit is a random draw, with two arguments."""

    def renamed(call: re.Match[str]) -> str:
        depth = 0
        commas = 0
        for character in text[call.end() :]:
            depth += (character == "(") - (character == ")")
            commas += character == "," and depth == 0
            if depth < 0:
                break
        return f"{CLAMP}(" if commas == 2 else call[0]

    return re.sub(r"(?i)(?<!\.func )\blimit\s*\(", renamed, text)


def in_ngspices_words(statement: Statement) -> Statement:
    """Return a statement that means to ngspice what this one meant to the tool that wrote it."""
    text = re.sub(r"\$(?=N_\d)", "pspice_", _with_clamps(statement.text))
    letter = statement.head[0]
    if letter in "rcl" or statement.head == ".model":
        text = re.sub(r"(?i)\snoiseless\b", " noisy=0" if letter == "r" else "", text)
        text = re.sub(r"(?i)\stc\s*=\s*([^\s,]+)\s*,\s*([^\s,]+)$", r" tc1=\1 tc2=\2", text)
        text = _ANNOTATION.sub("", text)
    elif letter in "beg":
        text = re.sub(r"(?i)\bif\s*\(", "ternary_fcn(", text)
    elif letter == "x" and "/" in statement.positional:  # CDL puts it before the subcircuit's name.
        text = re.sub(r"\s/\s", " ", text, count=1)
    elif statement.head == ".param" and "=" not in text:  # LTspice needs no equals sign.
        text = re.sub(r"^(\S+\s+\w+)\s+", r"\1=", text)
    elif statement.head.startswith(".opt"):
        text = re.sub(r"(?i)\stemp\s*=\s*\S+", "", text)
    return replace(statement, text=text)
