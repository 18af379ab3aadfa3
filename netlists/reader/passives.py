"""Rewords resistors and capacitors whose values follow a voltage, as many of a PDK's do.

ngspice's own handling of them has four faults. It takes the first expression on the line for the value, even
if that is a length. Such a resistor has no noise, or with ``enable_noisy_r`` that of one device whatever its
multiplier. Such a capacitor is built around one of 1 F, whose rounding errors stall a transient.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from netlists.reader.statements import Statement
from netlists.reader.values import in_parentheses
from netlists.reader.varying_values import Definitions, varies, with_definitions

_KNOWN_SETTINGS = {"m", "tc1", "tc2", "dtemp", "l", "w", "noisy", "noise"}
"""An element with any other is not reworded. The size has no effect once an expression gives the value."""
_NOMINAL_CELSIUS = 27
"""ngspice refers the temperature coefficients of such elements to this, whatever ``tnom`` is."""


def _with_value_first(statement: Statement) -> Statement:
    """Return an element whose ``r=``, ``c=`` or ``l=`` comes before its other settings."""
    first_setting = 1 + len(statement.positional)
    for index, word in enumerate(statement.words):
        if index > first_setting and re.match(rf"(?i){statement.letter}=['{{]", word):
            text = statement.text
            start = statement.start_of(first_setting)
            earlier_settings = text[start : statement.start_of(index)]
            later_settings = text[statement.start_of(index + 1) :]
            return replace(statement, text=f"{text[:start]}{word} {earlier_settings}{later_settings}".strip())
    return statement


def _varying_value(statement: Statement, definitions: Definitions) -> str | None:
    """Return the expression for an element's value, if that changes while it is simulated."""
    value = statement.settings.get(statement.letter) or "".join(statement.positional[2:][-1:])
    if value[:1] + value[-1:] not in ("{}", "''") or not varies(value, definitions):
        return None
    return in_parentheses(value)


def _at_temperature(value: str, settings: Mapping[str, str]) -> str:
    """Return the expression for a value with the element's temperature coefficients applied."""
    if "tc1" not in settings and "tc2" not in settings:
        return value
    linear, quadratic, offset = (in_parentheses(settings.get(name, "0")) for name in ("tc1", "tc2", "dtemp"))
    rise = f"(temper+{offset}-{_NOMINAL_CELSIUS})"
    return f"({value}*(1+{linear}*{rise}+{quadratic}*{rise}*{rise}))"


def with_passives_reworded(statements: Sequence[Statement]) -> list[Statement]:
    """Return the statements, with resistors and capacitors in forms that ngspice gets right.

    Such a form may have several lines. Its helper elements are of kinds that a subcircuit's multiplier ``m``
    scales in every version of ngspice.

    >>> print(with_passives_reworded([Statement(1, "R1 a b poly w={2*u} r='1k+v(a)'")])[0].text)
    GR1 a b VALUE={v(a,b)/(1k+v(a))+v(R1_noise)/sqrt(abs((1k+v(a))))}
    R1_noise R1_noise 0 1
    """
    return [_reworded(statement, definitions) for statement, definitions in with_definitions(statements)]


def _reworded(statement: Statement, definitions: Definitions) -> Statement:
    if statement.letter not in "rcl" or len(statement.nodes) < 2:
        return statement
    value = _varying_value(statement, definitions)
    settings = statement.settings
    has_other_settings = set(settings) - {statement.letter, *_KNOWN_SETTINGS}
    if value is None or has_other_settings or statement.letter == "l":
        return _with_value_first(statement)

    name = statement.words[0]
    plus, minus = statement.nodes
    value = _at_temperature(value, settings)
    if "m" in settings:
        operator = "/" if statement.letter == "r" else "*"
        value = f"({value}{operator}{in_parentheses(settings['m'])})"
    if statement.letter == "c":
        # The inductor's voltage is the rate of the capacitor's, in volts a picosecond.
        lines = [
            f"G{name} {plus} {minus} VALUE={{1e12*v({name}_rate)*{value}}}",
            f"G{name}_rate 0 {name}_rate {plus} {minus} 1e-6",
            f"L{name}_rate {name}_rate 0 1e-6",
        ]
    elif "0" in (settings.get("noisy"), settings.get("noise")):
        return _with_value_first(statement)
    else:
        # The noise voltage of 1 Ω, over the root of a resistance, is that resistance's noise current.
        current = f"v({plus},{minus})/{value}+v({name}_noise)/sqrt(abs({value}))"
        lines = [f"G{name} {plus} {minus} VALUE={{{current}}}", f"{name}_noise {name}_noise 0 1"]
    return replace(statement, text="\n".join(lines))
