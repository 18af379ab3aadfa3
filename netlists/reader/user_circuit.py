"""Takes the subcircuits out of a file as LTspice, xschem, KiCad or Cadence saved it, worded for ngspice."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from netlists.reader.checks import check_elements, with_plain_values
from netlists.reader.dialects import CLAMP, CLAMP_DEFINITION, in_ngspices_words, without_polynomial
from netlists.reader.statements import NetlistError, Statement, read_statements, scoped, top_subcircuits

_NOT_CIRCUIT = re.compile(
    r"\.(title|end|backanno|(un)?prot(ect)?|op|dc|ac|tran|noise|tf|four|sens|pz|disto|step|meas(ure)?"
    r"|print|plot|probe|save|width|wave)"
)
"""Directives that only tell the tool what to run and show. Our benches do that."""
_SHARED_WITH_OUR_DECK = {"0", "gnd", "gnd!", "vdd", "vss"}

Opener = Callable[[str], str | None]
"""Gives the text of an included file by its path, or None if it is left for ngspice to open."""


@dataclass(frozen=True)
class UserCircuit:
    """A user's file as ngspice is to get it."""

    text: str
    tops: tuple[str, ...]
    """The file's own subcircuits that no other one calls."""
    test_bench: tuple[Statement, ...]
    """The elements outside the subcircuits that are left out."""
    feeding: tuple[Statement, ...]
    """Those that stay, since they feed a global node."""
    temperatures: tuple[Statement, ...]
    """The statements that set one, which is left out."""


def sets_temperature(statement: Statement) -> bool:
    return statement.head == ".temp" or (statement.head.startswith(".opt") and "temp" in statement.settings)


def _uncommented(text: str) -> str:
    """Restore CDL's ``*.GLOBAL``, and the ``**.subckt`` and ``**.ends`` of xschem's top schematic.

    A top schematic without pins is a test bench, and stays as it is.
    """
    text = re.sub(r"(?im)^\*(\.global\b)", r"\1", text)
    header = re.search(r"(?im)^\*\*\.subckt[ \t]+\S+[ \t]+\S.*(\n\*\+.*)*", text)
    if not header:
        return text
    rest = re.sub(r"(?im)^\*\*(\.ends)", r"\1", text[header.end() :], count=1)
    return text[: header.start()] + re.sub(r"(?m)^\*+", "", header[0]) + rest


def _circuit_only(statements: Sequence[Statement]) -> Iterator[Statement]:
    in_control = False
    in_spectre = False
    for statement in statements:
        if statement.head == "simulator" and "lang" in statement.settings:
            in_spectre = statement.settings["lang"] != "spice"
        elif in_spectre or (statement.head == "subckt" and statement is not statements[0]):
            raise NetlistError(statement, "this is Spectre's language; export the netlist as SPICE")
        elif statement.head in (".control", ".endc"):
            in_control = statement.head == ".control"
        elif in_control or _NOT_CIRCUIT.fullmatch(statement.head) or statement.text.lower() == ".param":
            continue
        elif re.search(r"\w", statement.text):  # Old files have stray brackets, and end in a Ctrl-Z.
            yield statement


def _included(statement: Statement, open_file: Opener, within: tuple[str, ...] = ()) -> list[Statement]:
    """Return the statements that an ``.include`` stands for. Any other stands for itself."""
    path = statement.words[-1].strip('"') if statement.head.startswith(".inc") else ""
    text = open_file(path) if path else None
    if text is None:
        return [statement]
    if path in within:
        raise NetlistError(statement, "this file includes itself")
    inner = _circuit_only(read_statements(_uncommented(text), path))
    return [each for line in inner for each in _included(line, open_file, (*within, path))]


def _is_as_saved(statements: Sequence[Statement], open_file: Opener) -> bool:
    """Whether these statements are all that their files hold, so that ngspice may open those itself."""
    saved = {
        statement.text
        for path in {statement.file for statement in statements}
        for statement in read_statements(open_file(path) or "")
        if not statement.head.startswith(".inc") and statement.head != ".end"
    }
    return saved == {statement.text for statement in statements}


def _feeding(statements: Sequence[Statement], outside: Sequence[Statement]) -> list[Statement]:
    """Return those of the top-level elements that feed a global node, such as a bias."""
    tops = top_subcircuits(statements)
    declared = (statement.words[1:] for statement in statements if statement.head == ".global")
    fed = {node.lower() for nodes in declared for node in nodes} - _SHARED_WITH_OUR_DECK
    candidates = [element for element in outside if not (element.head[0] == "x" and element.name in tops)]
    while True:
        feeding = [element for element in candidates if fed.intersection(map(str.lower, element.nodes))]
        reached = {node.lower() for element in feeding for node in element.nodes} - _SHARED_WITH_OUR_DECK
        if reached <= fed:
            return feeding
        fed |= reached


def _grounded(statement: Statement, scope: Statement | None) -> Statement:
    """In Cadence's netlists gnd! is node 0, unless it is a pin."""
    if not statement.is_element or (scope and "gnd!" in map(str.lower, scope.nodes)):
        return statement
    return replace(statement, text=re.sub(r"(?i)(?<=[\s(,])gnd!", "0", statement.text))


def _require_driven_rails(statements: Sequence[Statement]) -> None:
    """Cadence's global rails, such as vdd!, would float in our deck."""
    sources = (statement for statement in statements if statement.head[0] in "veb")
    driven = {node.lower() for source in sources for node in source.nodes[:1]}
    for scope, statement in scoped(statements):
        if scope and statement.is_element and not statement.file:
            for node in map(str.lower, statement.nodes):
                if node.endswith("!") and node not in driven and node not in map(str.lower, scope.nodes):
                    raise NetlistError(statement, f"nothing drives {node}; make it a pin of {scope.name}")


def _definitions_for(lines: Sequence[str]) -> Iterator[str]:
    """Yield what other tools have built in, as far as these lines use it."""
    text = "\n".join(lines).lower()
    if CLAMP in text:
        yield CLAMP_DEFINITION
    if re.search(r"[{=*/(]\s*pi\b", text) and not re.search(r"\bpi\s*=", text):
        yield f".param pi={math.pi!r}"


def read_user_circuit(text: str, open_file: Opener = lambda _: None) -> UserCircuit:
    """Read a user's subcircuit file, or raise NetlistError at a line that cannot be simulated as meant."""
    own = list(_circuit_only(read_statements(_uncommented(text))))
    expanded = {statement: _included(statement, open_file) for statement in own}
    statements = [statement for group in expanded.values() for statement in group]

    # In our deck, the top level would join whichever of our nodes have the same names.
    top_level = [statement for scope, statement in scoped(statements) if not scope]
    outside = [statement for statement in top_level if statement.is_element]
    feeding = _feeding(statements, outside)
    test_bench = [element for element in outside if element not in feeding]
    left_out = {*test_bench, *(line for line in top_level if line.head in (".ic", ".nodeset"))}
    reworded = {
        statement: with_plain_values(in_ngspices_words(_grounded(statement, scope)))
        for scope, statement in scoped(statements)
        if statement not in left_out and statement.head != ".temp"
    }
    kept = [reworded[statement] for statement in statements if statement in reworded]
    check_elements(statement for statement in kept if not statement.file)
    _require_driven_rails(kept)

    lines = []
    for statement, group in expanded.items():
        mended = [without_polynomial(reworded[each]) for each in group if each in reworded]
        stays_in_its_file = mended and mended[0].file and _is_as_saved(mended, open_file)
        lines += [statement.text] if stays_in_its_file else [each.text for each in mended]
    title_line = 1 + text[: len(text) - len(text.lstrip())].count("\n")
    return UserCircuit(
        text="\n".join([*_definitions_for(lines), *lines]),
        tops=tuple(name for name, header in top_subcircuits(statements).items() if not header.file),
        test_bench=tuple(element for element in test_bench if element.line != title_line),
        feeding=tuple(feeding),
        temperatures=tuple(filter(sets_temperature, statements)),
    )
