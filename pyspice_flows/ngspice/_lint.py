"""Refuses decks and values that ngspice would silently misread."""

import math

from netlists.reader.checks import check_elements, require_plain_values
from netlists.reader.statements import NetlistError, read_statements, scoped
from pyspice_flows.ngspice.jobs import SpiceError


def check_deck(deck: str) -> None:
    """Raise SpiceError if ngspice would misread an element at the top level of a deck.

    Subcircuits are skipped, since a user's were checked as their file was read.
    """
    _title, _, circuit = deck.partition("\n")
    statements = scoped(read_statements(circuit))
    top_level_elements = [statement for scope, statement in statements if not scope and statement.is_element]
    try:
        for element in top_level_elements:
            require_plain_values(element)
        check_elements(top_level_elements)
    except NetlistError as error:
        raise SpiceError(f"`{error.statement.text}`: {error.problem}") from None


def check_value(device: str, value: float) -> None:
    """Raise SpiceError unless ``device``, a key of ``SpiceRun.values``, can be altered to this value."""
    if not math.isfinite(value):
        raise SpiceError(f"{device} cannot be {value}")
    # A name with a space stands for one of the device's parameters, and not for its resistance.
    is_resistance = device[0] in "rR" and " " not in device
    if is_resistance and value <= 0:
        raise SpiceError(
            f"{device} cannot be {value} ohms: ngspice makes 0 a milliohm and accepts a negative one"
        )
