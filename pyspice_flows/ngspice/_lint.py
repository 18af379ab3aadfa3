"""Refuses decks and values that ngspice would misread without a word."""

from netlists.reader.checks import check_elements, require_plain_values
from netlists.reader.statements import NetlistError, read_statements, scoped
from pyspice_flows.ngspice.jobs import SpiceError


def check_deck(deck: str) -> None:
    _title, _, circuit = deck.partition("\n")
    # A user's subcircuits were checked as their file was read.
    statements = [line for scope, line in scoped(read_statements(circuit)) if not scope and line.is_element]
    try:
        for statement in statements:
            require_plain_values(statement)
        check_elements(statements)
    except NetlistError as error:
        raise SpiceError(f"`{error.statement.text}`: {error.problem}") from None


def check_value(device: str, value: float) -> None:
    if not abs(value) < float("inf"):
        raise SpiceError(f"{device} cannot be {value}")
    if device[0] in "rR" and " " not in device and value <= 0:
        raise SpiceError(
            f"{device} cannot be {value} ohms: ngspice makes 0 a milliohm and accepts a negative one"
        )
