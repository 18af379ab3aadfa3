"""Lists the pins that each kind of block has, and guesses which of a drawn subcircuit's pins they are."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Interface(NamedTuple):
    """The pins by which our decks connect one kind of subcircuit."""

    roles: tuple[str, ...]
    """These are our names for them, in order."""
    optional: tuple[str, ...] = ()
    is_grounded: bool = False
    """This says whether its ``vss`` is node 0, so that the subcircuit may call it ``0`` or ``GND``."""


TIA = Interface(("in", "out", "vdd", "vss"), optional=("vdd", "vss"))
INTEGRATOR = Interface(("in", "out", "reset", "vdd", "vss"), optional=("vdd", "vss"))
OP_AMP = Interface(("inp", "inn", "out", "vdd", "vss"), optional=("vdd", "vss"), is_grounded=True)
COMPARATOR = Interface(
    ("inp", "inn", "clock", "outp", "outn", "vdd", "vss"),
    optional=("clock", "outn", "vdd", "vss"),
    is_grounded=True,
)
WHOLE_ADC = Interface(("in", "ref", "start", "code", "vdd", "vss"), optional=("vdd", "vss"), is_grounded=True)
SELECTOR = Interface(("cell", "bit", "gate"), optional=("gate",))
WHOLE_CELL = Interface(("word", "bit", "gate"), optional=("gate",))

INVERTED_CLOCK = "clockb"
"""A comparator may have this pin too, which is low while ``clock`` is high."""

_USUAL_NAMES = {
    "vdd": r"[ad]?v_?(dd|cc|pwr|pos|\+).*",
    "vss": r"[ad]?(v_?(ss|ee|gnd|neg|-)|gnd|ground).*",
    "inp": r"v?_?(in?|input)?_?(p|pos|plus|\+)|\+in|noninv.*",
    "inn": r"v?_?(in?|input)?_?(n|m|neg|minus|-)|-in|inv.*",
    "outp": r"(v?_?o(ut)?|q|d)_?(p|\+)?",
    "outn": r"(v?_?o(ut)?|q|d)_?(n|m|b|-)",
    "out": r"v?_?o(ut)?.*",
    "in": r"[vi]?_?in.*|sum",
    "clock": r"(clk|clock|ck|phi|latch)",
    "ref": r"v?ref.*",
    "reset": r"(v|phi)?_?(rst|res|reset|clr|clear)",
    "word": r"te|top|wl|p|plus",
    "cell": r"d|drain",
    "bit": r"be|bot.*|bl|sl|n|minus|s|source",
    "gate": r"g|sel.*|en",
}


def guess_pins(interface: Interface, pins: Sequence[str]) -> dict[str, str]:
    """Return the pin that seems to have each role, by its name. A role with no such pin is left out.

    >>> guess_pins(OP_AMP, ["VDD", "GND", "VINN", "VINP", "IBIAS", "VOUT"])
    {'inp': 'VINP', 'inn': 'VINN', 'out': 'VOUT', 'vdd': 'VDD', 'vss': 'GND'}
    """
    guesses: dict[str, str] = {}
    for role in interface.roles:
        pattern = f"{role}|{_USUAL_NAMES.get(role, role)}"
        free_pins = (pin for pin in pins if pin not in guesses.values())
        if pin := next((pin for pin in free_pins if re.fullmatch(pattern, pin, re.IGNORECASE)), None):
            guesses[role] = pin
    return guesses


def lines_to_start_from(table: str, interface: Interface, pins: Sequence[str]) -> str:
    """Return a campaign's ``pins`` and ``bias`` lines for a subcircuit, as far as its pins' names tell."""
    guesses = guess_pins(interface, pins)
    roles = [role for role in interface.roles if role in guesses or role not in interface.optional]
    assignments = ", ".join(f'{role} = "{guesses.get(role, "?")}"' for role in roles)
    lines = [f"[{table}]", f"pins = {{ {assignments} }}"]
    other_pins = [pin for pin in pins if pin not in guesses.values()]
    if other_pins and len(roles) == len(guesses):
        biases = ", ".join(f'"{pin}" = "{_guess_bias(pin)}"' for pin in other_pins)
        lines.append(f"bias = {{ {biases} }}")
    return "\n".join(lines)


def _guess_bias(pin: str) -> str:
    return "? uA" if pin.lower().startswith("i") else "? V"
