"""Turns a deck into a PySpice circuit that a user can change, and such a circuit back into a deck."""

import logging
import re

from PySpice.Spice.BasicElement import SubCircuitElement
from PySpice.Spice.Netlist import Circuit as Circuit

from netlists.deck import TOLERANCES, Deck
from netlists.reader.statements import Statement, read_statements, scoped

# PySpice remarks on each node whose name is a Python keyword, as our ``in`` is. ``circuit["in"]`` finds it.
logging.getLogger("PySpice.Spice.Netlist.Node").addFilter(lambda record: "Python keyword" not in record.msg)


def _number_or_text(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


def _add_element(circuit: Circuit, element: Statement) -> None:
    """Add a call, a resistor, a capacitor or a source as PySpice's own element."""
    name = element.words[0][1:]
    nodes = element.nodes
    if element.letter == "x":
        parameters = {key: _number_or_text(value) for key, value in element.settings.items()}
        circuit.X(name, element.positional[-1], *nodes, **parameters)
        return
    add = getattr(circuit, element.letter.upper())
    value_index = 1 + len(nodes)
    value = _number_or_text(element.words[value_index])
    if isinstance(value, float):
        add(name, *nodes, value, raw_spice=element.text[element.start_of(value_index + 1) :])
    else:
        add(name, *nodes, raw_spice=element.text[element.start_of(value_index) :])


def pyspice_circuit(deck: Deck) -> Circuit:
    """Return a deck as a circuit. Definitions, directives and controlled sources are its ``raw_spice``."""
    circuit = Circuit(deck.title)
    raw_lines = [TOLERANCES]
    for scope, statement in scoped(read_statements("\n".join(dict.fromkeys(deck.elements)))):
        if scope is None and statement.letter in "xrcvi":
            _add_element(circuit, statement)
        else:
            raw_lines.append(statement.text)
    circuit.raw_spice = "\n".join([*raw_lines, ""])
    return circuit


def unread_parameters(circuit: Circuit) -> list[str]:
    """Return the calls' parameters that no subcircuit names, as ``Xname.parameter``. ngspice ignores them."""
    definitions = "\n".join([circuit.raw_spice, *map(str, circuit.subcircuits)])
    known_names = {"m", *re.findall(r"\w+", definitions.lower())}  # Any call takes the multiplier m.
    calls = [element for element in circuit.elements if isinstance(element, SubCircuitElement)]
    return [
        f"{call.name}.{name}" for call in calls for name in call.parameters if name.lower() not in known_names
    ]


def deck_of(circuit: Circuit) -> Deck:
    """Return the deck of a circuit."""
    _, netlist = str(circuit).split("\n", maxsplit=1)  # Its first line is its title.
    return Deck(circuit.title, (netlist,))
