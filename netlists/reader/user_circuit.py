"""Takes the subcircuits out of a file as LTspice, xschem, KiCad or Cadence saved it, worded for ngspice."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from netlists.reader.checks import check_elements
from netlists.reader.dialects import CLAMP, CLAMP_DEFINITION, in_ngspices_words, without_polynomial
from netlists.reader.files import Opener, circuit_statements, expand_include, is_as_saved
from netlists.reader.multipliers import with_multipliers_carried
from netlists.reader.passives import with_passives_reworded
from netlists.reader.statements import NetlistError, Statement, scoped, top_subcircuits
from netlists.reader.values import with_plain_values

GROUND_PIN = "gnd_pin"
"""A pin named GND gets this name, since ngspice would tie it to node 0."""
_OUR_RAILS = {"0", "gnd", "gnd!", "vdd", "vss"}
"""Our deck drives these nodes itself."""
_VOLTAGE_SOURCES = "veb"
"""Elements with these letters can set the voltage of their first node."""


@dataclass(frozen=True)
class UserCircuit:
    """A user's file as ngspice is to get it, and what was left out of it."""

    text: str
    whole_text: str
    """The same, with the files that it includes written out."""
    top_subcircuits: tuple[str, ...]
    """The names of the file's own subcircuits that no other one calls."""
    test_bench: tuple[Statement, ...]
    """The elements outside the subcircuits that are left out."""
    global_node_feeds: tuple[Statement, ...]
    """The elements outside the subcircuits that stay, since they feed a global node."""
    temperatures: tuple[Statement, ...]
    """The statements that set a temperature, which is left out."""


def read_user_circuit(text: str, open_file: Opener = lambda _: None) -> UserCircuit:
    """Read a user's subcircuit file, or raise NetlistError at a line that cannot be simulated as meant."""
    file_statements = list(circuit_statements(text))
    expansions = {statement: expand_include(statement, open_file) for statement in file_statements}
    statements = [statement for expansion in expansions.values() for statement in expansion]

    # In our deck, the top level would join whichever of our nodes have the same names.
    top_level = [statement for scope, statement in scoped(statements) if not scope]
    top_level_elements = [statement for statement in top_level if statement.is_element]
    tops = top_subcircuits(statements)
    feeding = _feeding_elements(top_level_elements, _global_nodes(statements), tops)
    test_bench = [element for element in top_level_elements if element not in feeding]
    initial_conditions = [statement for statement in top_level if statement.head in (".ic", ".nodeset")]

    reworded = _reworded(statements, left_out={*test_bench, *initial_conditions})
    kept = [reworded[statement] for statement in statements if statement in reworded]
    check_elements(statement for statement in kept if not statement.file)
    _require_driven_rails(kept)

    expanded = dict(zip(kept, _expanded(kept), strict=True))
    mended = {statement: expanded[wording] for statement, wording in reworded.items()}
    lines = _lines_for_ngspice(expansions, mended, open_file)
    all_lines = [expanded[statement].text for statement in kept]
    title_line = _title_line(text)
    return UserCircuit(
        text="\n".join(_missing_definitions(lines) + lines),
        whole_text="\n".join(_missing_definitions(all_lines) + all_lines),
        top_subcircuits=tuple(name for name, header in tops.items() if not header.file),
        test_bench=tuple(element for element in test_bench if element.file or element.line != title_line),
        global_node_feeds=tuple(feeding),
        temperatures=tuple(filter(sets_temperature, statements)),
    )


def sets_temperature(statement: Statement) -> bool:
    """Return whether a statement is ``.temp``, or ``.options`` with a temperature."""
    if statement.head.startswith(".opt"):
        return "temp" in statement.settings
    return statement.head == ".temp"


def _title_line(text: str) -> int:
    """Return the number of the first line that is not blank. SPICE takes that for a title."""
    leading_space = text[: len(text) - len(text.lstrip())]
    return 1 + leading_space.count("\n")


def _lower_case_nodes(statement: Statement) -> list[str]:
    """Return an element's nodes or a subcircuit's pins as ngspice sees them."""
    return [node.lower() for node in statement.nodes]


def _global_nodes(statements: Sequence[Statement]) -> set[str]:
    """Return the nodes that are declared ``.global``, in lower case."""
    nodes: set[str] = set()
    for statement in statements:
        if statement.head == ".global":
            nodes.update(node.lower() for node in statement.words[1:])
    return nodes


def _feeding_elements(
    elements: Sequence[Statement], global_nodes: set[str], tops: Mapping[str, Statement]
) -> list[Statement]:
    """Return the top-level elements that feed a global node, such as a bias, directly or through each other.

    A call of one of the ``tops`` is the device under test, and feeds nothing.
    """
    candidates = [element for element in elements if not (element.letter == "x" and element.name in tops)]
    fed_nodes = global_nodes - _OUR_RAILS
    while True:
        feeding = [element for element in candidates if fed_nodes.intersection(_lower_case_nodes(element))]
        reached_nodes = {node for element in feeding for node in _lower_case_nodes(element)}
        new_nodes = reached_nodes - fed_nodes - _OUR_RAILS
        if not new_nodes:
            return feeding
        fed_nodes |= new_nodes


def _reworded(statements: Sequence[Statement], left_out: set[Statement]) -> dict[Statement, Statement]:
    """Return ngspice's wording of each statement, but for those left out and any ``.temp``."""
    reworded = {}
    for scope, statement in scoped(statements):
        if statement in left_out or statement.head == ".temp":
            continue
        grounded = _grounded(_with_ground_pin_renamed(statement, scope), scope)
        reworded[statement] = with_plain_values(in_ngspices_words(grounded))
    return reworded


def _expanded(statements: Sequence[Statement]) -> list[Statement]:
    """Return the statements, with other wording for each element that ngspice would get wrong."""
    without_polynomials = [without_polynomial(statement) for statement in statements]
    return with_passives_reworded(with_multipliers_carried(without_polynomials))


def _with_ground_pin_renamed(statement: Statement, scope: Statement | None) -> Statement:
    """Return a statement of a subcircuit that has a pin named GND, with another name for that pin."""
    header = statement if statement.head == ".subckt" else scope
    if not header or "gnd" not in _lower_case_nodes(header):
        return statement
    return replace(statement, text=re.sub(r"(?i)(?<=[\s(,])gnd(?=[\s),]|$)", GROUND_PIN, statement.text))


def _grounded(statement: Statement, scope: Statement | None) -> Statement:
    """Return an element with node 0 for Cadence's ``gnd!``, unless that is a pin of its subcircuit."""
    if not statement.is_element:
        return statement
    if scope and "gnd!" in _lower_case_nodes(scope):
        return statement
    return replace(statement, text=re.sub(r"(?i)(?<=[\s(,])gnd!", "0", statement.text))


def _require_driven_rails(statements: Sequence[Statement]) -> None:
    """Raise NetlistError at one of Cadence's global rails, such as ``vdd!``, that would float in our deck."""
    driven_nodes = set()
    for statement in statements:
        if statement.letter in _VOLTAGE_SOURCES:
            driven_nodes.update(_lower_case_nodes(statement)[:1])

    for scope, statement in scoped(statements):
        if not scope or not statement.is_element or statement.file:
            continue
        for node in _lower_case_nodes(statement):
            if node.endswith("!") and node not in driven_nodes and node not in _lower_case_nodes(scope):
                raise NetlistError(statement, f"nothing drives {node}; make it a pin of {scope.name}")


def _lines_for_ngspice(
    expansions: Mapping[Statement, Sequence[Statement]],
    reworded: Mapping[Statement, Statement],
    open_file: Opener,
) -> list[str]:
    """Return the lines of the mended file. An included file is written out only if it needed mending.

    Args:
        expansions: For each statement of the user's file, the statements that it stands for.
        reworded: ngspice's wording of each statement that is kept.
        open_file: What reads an included file.
    """
    lines = []
    for file_statement, expansion in expansions.items():
        mended = [reworded[statement] for statement in expansion if statement in reworded]
        is_included = bool(mended and mended[0].file)
        if is_included and is_as_saved(mended, open_file):
            lines.append(file_statement.text)
        else:
            lines += [statement.text for statement in mended]
    return lines


def _missing_definitions(lines: Sequence[str]) -> list[str]:
    """Return definitions of what other tools have built in, as far as these lines use it."""
    text = "\n".join(lines).lower()
    definitions = []
    if CLAMP in text:
        definitions.append(CLAMP_DEFINITION)
    uses_pi = re.search(r"[{=*/(]\s*pi\b", text)
    if uses_pi and not re.search(r"\bpi\s*=", text):
        definitions.append(f".param pi={math.pi!r}")
    return definitions
