"""Respells the values that ngspice would misread without a word, such as ``4k7`` or ``20μ``.

A value with one meaning is rewritten so that every ngspice reads it alike. One with two is refused.
"""

import re
from dataclasses import replace
from decimal import Decimal

from netlists.reader.statements import VOLTAGE_CONTROLLED, NetlistError, Statement

PLAIN_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"
"""This pattern matches a number without a sign or a suffix."""
SCALE_SUFFIX = "meg|[tgkmunpf]"
"""This pattern matches the scale factors that every ngspice reads alike."""

_VALUE_OR_NAME = re.compile(
    rf"""
    "[^"]*"                             # What is inside quotes is a name,
    | \b[vViI][a-zA-Z]? \s* \([^)]*\)   # and so is what is inside v() or i().
    | (?<![\w.#]) (?P<number>{PLAIN_NUMBER})
      (?P<suffix>(?:
        [\w.%]
        | [^\x00-\x7f]
        | \?(?!.*:)                     # A question mark with no colon after it is a mu lost in encoding.
      )*)
    """,
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(
    r"""
    (?<![^\s=])                         # It starts a word or a value,
    (?<!tc=) (?<!ic=)                   # but not one that is a list.
    [-+]? \d+,\d+ (?:e[-+]?\d+)? [a-z]* (?!\S)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RESISTOR_CODE = re.compile(rf"(?P<letter>{SCALE_SUFFIX}|[rv])(?P<decimals>\d+)[a-z]*")
"""This matches a suffix whose letter stands for the decimal point, as in 4k7, 4R7 and 3V3."""
_SYMBOLS_IN_ASCII = str.maketrans(
    {
        "\N{MICRO SIGN}": "u",
        "\N{GREEK SMALL LETTER MU}": "u",
        "\N{GREEK CAPITAL LETTER OMEGA}": "ohm",
        "\N{OHM SIGN}": "ohm",
    }
)
_DASHES = re.compile("[\N{MINUS SIGN}\N{EN DASH}]")
_SCALE_EXPONENTS = {"t": 12, "g": 9, "meg": 6, "k": 3, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15}
_ATTO = 1e-18
_METRES_PER_MIL = 25.4e-6
_VALUES_AFTER_NODES = "rclvibefghk"
"""The values of elements with these letters follow their nodes, with no model's name between."""
_VENDOR_HINT = "If that is meant, as in a vendor's model, .include the file from one of your own"


def with_plain_values(statement: Statement) -> Statement:
    """Return the statement with its values as their author meant them, or raise NetlistError.

    >>> with_plain_values(Statement(1, "R1 3V3 out 4k7 tc1=20μ")).text
    'R1 3V3 out 4.7k tc1=20u'
    """
    if statement.is_include or statement.head.startswith((".lib", ".osdi")):
        return statement
    start = statement.start_of(_first_value_index(statement))
    names = statement.text[:start]
    values = _DASHES.sub("-", statement.text[start:])

    if re.search(r"(?i)\b(trnoise|trrandom)\b", values):
        raise NetlistError(statement, "ngspice's random sources cannot be seeded; use parameter_sigmas")
    if _has_decimal_comma(statement, values):
        raise NetlistError(statement, "ngspice reads no decimal comma")

    def respell(match: re.Match[str]) -> str:
        if not match["suffix"]:
            return match[0]
        return _respelt(statement, match["number"], match["suffix"])

    return replace(statement, text=names + _VALUE_OR_NAME.sub(respell, values))


def _first_value_index(statement: Statement) -> int:
    """Return the index of the first word that is no node and no name, either of which may look like 4k7."""
    if statement.head in (".param", ".func"):
        return 1
    if statement.head == ".model":  # Its name and its type come first.
        return 3
    if statement.letter not in _VALUES_AFTER_NODES:
        return 1 + len(statement.positional)
    if statement.letter in VOLTAGE_CONTROLLED and len(statement.words) > 4:
        # In `E1 plus minus POLY(n) ...`, n pairs of controlling nodes follow the first five words.
        form, input_count = statement.words[3:5]
        if form.lower() == "poly" and input_count.isdigit():
            return 5 + 2 * int(input_count)
    return 1 + len(statement.nodes)


def _has_decimal_comma(statement: Statement, values: str) -> bool:
    """Return whether a value looks like 4,7k. In a list or inside parentheses, a comma parts two values."""
    is_list = re.search(r"(?i)\b(pwl|table|poly)\b", statement.text)
    if is_list:
        return False
    outside_parentheses = re.sub(r"\([^()]*\)", "", values)
    return bool(_DECIMAL_COMMA.search(outside_parentheses))


def _respelt(statement: Statement, number: str, written_suffix: str) -> str:
    """Return a number and its suffix as every ngspice reads them, or raise NetlistError."""
    suffix = written_suffix.translate(_SYMBOLS_IN_ASCII)
    lower_suffix = suffix.lower()

    def doubtful(problem: str) -> NetlistError:
        return NetlistError(statement, f"{number + written_suffix!r} is doubtful: {problem}")

    # Foundries and vendors write their files in upper case, and mean by M and F what every SPICE does.
    is_included = bool(statement.file)
    if _may_mean_mega(suffix, is_included):
        raise doubtful(f"M is milli to ngspice; write Meg, m or a plain number. {_VENDOR_HINT}")
    if suffix == "F" and not is_included:
        raise doubtful(f"F is femto to ngspice, not farads; write f or a plain number. {_VENDOR_HINT}")

    resistor_code = _RESISTOR_CODE.fullmatch(lower_suffix)
    if resistor_code:
        if not number.isdigit():
            raise doubtful("ngspice would drop the digits after the letter; write a plain number")
        scale = resistor_code["letter"].strip("rv")  # R and V only mark the decimal point.
        return f"{number}.{resistor_code['decimals']}{scale}"

    if lower_suffix == "af" or (suffix == "a" and statement.letter == "c"):
        return repr(float(number) * _ATTO)
    if suffix == "A" and statement.letter in "ig":  # These are amperes.
        return number
    if lower_suffix == "a":
        raise doubtful("A is atto to some ngspice versions; write a plain number")

    if lower_suffix == "x":  # This is HSPICE's mega.
        return f"{number}meg"
    if lower_suffix in ("mil", "mils"):  # Inside an expression, ngspice reads this as milli.
        return repr(float(number) * _METRES_PER_MIL)

    is_version = statement.head == ".model" and re.fullmatch(r"[a-z\d._]*", lower_suffix)  # As in 4.8.1.
    is_scale_or_unit = re.fullmatch(r"[a-z]*|[a-z]+[23]", lower_suffix)  # As in 1kohm or 4um2.
    if not is_version and not is_scale_or_unit:
        raise doubtful(f"ngspice would read no further than {number}; write a plain number")
    return number + suffix


def _may_mean_mega(suffix: str, is_included: bool) -> bool:
    """Return whether a suffix starts with an M that ngspice takes for milli, but its author may not."""
    if not suffix.startswith("M"):
        return False
    if re.match(r"meg|mil|m[avswf]$", suffix.lower()):  # MA, MV and the like are milliamperes and millivolts.
        return False
    is_resistor_code = bool(re.match(r"M\d", suffix))
    return is_resistor_code or not is_included


def number_of(text: str) -> float | None:
    """Return the value of a plain number with any scale factor, or None for an expression.

    >>> number_of("0.36u"), number_of("1Meg"), number_of("{2*w}")
    (3.6e-07, 1000000.0, None)
    """
    match = re.fullmatch(rf"([-+]?{PLAIN_NUMBER})({SCALE_SUFFIX})?[a-z]*", text.lower())
    if not match:
        return None
    return float(Decimal(match[1].replace("d", "e")).scaleb(_SCALE_EXPONENTS.get(match[2], 0)))


def in_parentheses(value: str) -> str:
    """Return a value or an expression in a form that can stand inside another expression.

    >>> in_parentheses("{2*w}"), in_parentheses("'w+1'")
    ('((2*w))', '(w+1)')
    """
    return "(" + value.strip("'").replace("{", "(").replace("}", ")") + ")"
