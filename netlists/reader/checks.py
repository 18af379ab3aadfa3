"""Values and nodes that ngspice misreads without a word. Those with one meaning are respelt for it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from netlists.reader.statements import NetlistError, Statement, scoped

_PLAIN = r"(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"
_VALUE_OR_PROBE = re.compile(
    r'"[^"]*"|\b[vViI][a-zA-Z]?\s*\([^)]*\)'
    rf"|(?<![\w.#])(?P<number>{_PLAIN})(?P<suffix>(?:[\w.%]|[^\x00-\x7f]|\?(?!.*:))*)"
)
"""What is inside quotes, v() or i() is a name. A lone question mark is a mu that an encoding lost."""
_SCALE = "meg|[tgkmunpf]"
_LOOKALIKES = str.maketrans(
    {
        "\N{MICRO SIGN}": "u",
        "\N{GREEK SMALL LETTER MU}": "u",
        "\N{GREEK CAPITAL LETTER OMEGA}": "ohm",
        "\N{OHM SIGN}": "ohm",
    }
)
_DASHES = re.compile("[\N{MINUS SIGN}\N{EN DASH}]")
_DECIMAL_COMMA = re.compile(r"(?i)(?<![^\s=])(?<!tc=)(?<!ic=)[-+]?\d+,\d+(?:e[-+]?\d+)?[a-z]*(?!\S)")
_MAY_BE_MISREAD = re.compile(r"(?i)[^\x00-\x7f]|(?<![\w.])[\d.]+(?:(?:meg|[tgkmunpfrv])\d|(?:af?|x|mils?)\b)")
"""A quick test that spares most of a large library the reading of its words."""


def _first_value(statement: Statement) -> int:
    """Return the number of the first word that is no node and no name, either of which may look like 4k7."""
    words = [word.lower() for word in statement.words]
    if statement.head in (".param", ".func"):
        return 1
    if statement.head == ".model":
        return 3
    if statement.head[0] not in "rclvibefghk":
        return 1 + len(statement.positional)
    if statement.head[0] in "eg" and words[3:4] == ["poly"] and words[4:5] and words[4].isdigit():
        return 5 + 2 * int(words[4])
    return 1 + len(statement.nodes)


def _respelt(statement: Statement, number: str, written: str) -> str:
    """Return a number with a suffix as every ngspice reads it. ``written`` is that suffix."""
    suffix = written.translate(_LOOKALIKES)
    lower = suffix.lower()
    letter = statement.head[0]

    def doubtful(problem: str) -> NetlistError:
        return NetlistError(statement, f"{number + written!r} is doubtful: {problem}")

    # Foundries and vendors write their files in upper case, and mean by M and F what every SPICE does.
    vendor_hint = "If that is meant, as in a vendor's model, .include the file from one of your own"
    is_milli = suffix.startswith("M") and not re.match(r"meg|mil|m[avswf]$", lower)
    if is_milli and (not statement.file or re.match(r"M\d", suffix)):
        raise doubtful(f"M is milli to ngspice; write Meg, m or a plain number. {vendor_hint}")
    if suffix == "F" and not statement.file:
        raise doubtful(f"F is femto to ngspice, not farads; write f or a plain number. {vendor_hint}")
    if resistor_code := re.fullmatch(rf"({_SCALE}|[rv])(\d+)[a-z]*", lower):
        if not number.isdigit():
            raise doubtful("ngspice would drop the digits after the letter; write a plain number")
        return f"{number}.{resistor_code[2]}{resistor_code[1].strip('rv')}"
    if lower == "af" or (suffix == "a" and letter == "c"):
        return repr(float(number) * 1e-18)
    if suffix == "A" and letter in "ig":
        return number
    if lower == "a":
        raise doubtful("A is atto to some ngspice versions; write a plain number")
    if lower == "x":  # This is HSPICE's mega.
        return f"{number}meg"
    if lower in ("mil", "mils"):  # It is milli inside an expression.
        return repr(float(number) * 25.4e-6)
    is_version = statement.head == ".model" and re.fullmatch(r"[a-z\d._]*", lower)  # As in 4.8.1.
    if not is_version and not re.fullmatch(r"[a-z]*|[a-z]+[23]", lower):
        raise doubtful(f"ngspice would read no further than {number}; write a plain number")
    return number + suffix


def with_plain_values(statement: Statement) -> Statement:
    """Return the statement with its values as their author meant them, or raise NetlistError.

    >>> with_plain_values(Statement(1, "R1 3V3 out 4k7 tc1=20μ")).text
    'R1 3V3 out 4.7k tc1=20u'
    """
    if statement.head.startswith((".inc", ".lib")):
        return statement
    start = statement.start_of(_first_value(statement))
    values = _DASHES.sub("-", statement.text[start:])
    if re.search(r"(?i)\b(trnoise|trrandom)\b", values):
        raise NetlistError(statement, "ngspice's random sources cannot be seeded; use parameter_sigmas")
    is_list = re.search(r"(?i)\b(pwl|table|poly)\b", statement.text)
    if not is_list and _DECIMAL_COMMA.search(re.sub(r"\([^()]*\)", "", values)):
        raise NetlistError(statement, "ngspice reads no decimal comma")

    def respelt(match: re.Match[str]) -> str:
        return _respelt(statement, match["number"], match["suffix"]) if match["suffix"] else match[0]

    return replace(statement, text=statement.text[:start] + _VALUE_OR_PROBE.sub(respelt, values))


def require_plain_values(statement: Statement) -> None:
    """Raise NetlistError if a statement, which ngspice must get as it is, would have to be respelt."""
    plain = with_plain_values(statement)
    for written, meant in zip(statement.words, plain.words, strict=True):
        if written.replace("\N{MICRO SIGN}", "u") != meant and written != meant:  # It does know this sign.
            reason = "a is atto to some ngspice versions" if re.search(r"(?i)\daf?$", written) else ""
            raise NetlistError(statement, f"{reason or f'ngspice misreads {written!r}'}; write {meant}")


def check_library(statements: Iterable[Statement]) -> None:
    """Raise NetlistError at a value of a library that ngspice alone would misread."""
    for statement in statements:
        if _MAY_BE_MISREAD.search(statement.text):
            require_plain_values(statement)


def check_elements(statements: Iterable[Statement]) -> None:
    """Raise NetlistError at a resistance that ngspice would change, or at nodes that it would join."""
    spellings: dict[tuple[Statement | None, str], str] = {}
    for scope, statement in scoped(statements):
        values = statement.positional[2:] if statement.head[0] in "rcl" else []
        numbers = [match for value in values if (match := re.match(rf"[-+]?{_PLAIN}", value))]
        if len(numbers) > 1 and numbers[1].string.isdigit() and "tc" not in statement.settings:
            raise NetlistError(statement, "it has two values; write a number without spaces")
        if statement.head[0] == "r" and numbers and float(numbers[0][0].lower().replace("d", "e")) <= 0:
            raise NetlistError(statement, "ngspice makes 0 ohms a milliohm and accepts a negative resistance")
        for node in statement.nodes if statement.is_element else ():
            other = spellings.setdefault((scope, node.lower()), node)
            if other != node and node.lower() != "gnd":
                raise NetlistError(
                    statement, f"nodes {other} and {node} differ only in case, so ngspice would join them"
                )
