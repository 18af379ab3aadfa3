"""Takes the subcircuits out of a file as LTspice, xschem, KiCad or Cadence saved it, worded for ngspice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from netlists._misread import check_elements, with_plain_values
from netlists._statements import NetlistError, Statement, read_statements, scoped, top_subcircuits

_NOT_CIRCUIT = re.compile(
    r"\.(title|end|backanno|(un)?prot(ect)?|op|dc|ac|tran|noise|tf|four|sens|pz|disto|step|meas(ure)?"
    r"|print|plot|probe|save|width|wave)"
)
"""Directives that only tell the tool what to run and show. Our benches do that."""
_ANNOTATION = re.compile(
    r'(?i)(?<=[\s(])((tol|pwr|mfg|pn|iave|irms|ipk|vpk|vceo|icrating)\s*=\s*("[^"]*"|[^\s)]+)'
    r'|type\s*=\s*("[^"]*"|[a-z]{5,}\b))'
)
"""LTspice keeps a part's ratings and its maker among its parameters."""
_TEMPERATURE = re.compile(r"(?i)\stemp\s*=\s*\S+")
_GROUND = {"0", "gnd"}
_RAILS = {"vdd", "vss"}


@dataclass(frozen=True)
class Drawn:
    """A user's file as ngspice is to get it."""

    statements: tuple[Statement, ...]
    test_bench: tuple[Statement, ...]
    """The elements outside its subcircuits, which are left out."""
    temperatures: tuple[Statement, ...]
    """The statements that set one, which is left out."""

    @property
    def text(self) -> str:
        return "\n".join(statement.text for statement in self.statements)


def sets_temperature(statement: Statement) -> bool:
    return statement.head == ".temp" or (statement.head.startswith(".opt") and "temp" in statement.settings)


def _with_xschem_top(text: str) -> str:
    """xschem comments out the top schematic's ``.subckt`` and ``.ends``. One without pins is a test bench."""
    header = re.search(r"(?im)^\*\*\.subckt[ \t]+\S+[ \t]+\S.*(\n\*\+.*)*", text)
    if not header:
        return text
    rest = re.sub(r"(?im)^\*\*(\.ends)", r"\1", text[header.end() :], count=1)
    return text[: header.start()] + re.sub(r"(?m)^\*+", "", header[0]) + rest


def _circuit_only(statements: Sequence[Statement]) -> Iterator[Statement]:
    in_control = False
    spectre = False
    for statement in statements:
        if statement.head == "simulator" and "lang" in statement.settings:
            spectre = statement.settings["lang"] != "spice"
        elif spectre or (statement.head == "subckt" and statement is not statements[0]):
            raise NetlistError(statement, "this is Spectre's language; export the netlist as SPICE")
        elif statement.head in (".control", ".endc"):
            in_control = statement.head == ".control"
        elif (
            not in_control
            and not _NOT_CIRCUIT.fullmatch(statement.head)
            and statement.text.lower() != ".param"
        ):
            yield statement


def _in_ngspices_words(statement: Statement) -> Statement:
    text = statement.text
    if statement.head[0] in "rcl" or statement.head == ".model":
        text = re.sub(r"(?i)\snoiseless\b", " noisy=0" if statement.head[0] == "r" else "", text)
        text = re.sub(r"(?i)\stc\s*=\s*([^\s,]+)\s*,\s*([^\s,]+)$", r" tc1=\1 tc2=\2", text)
        text = _ANNOTATION.sub("", text)
    elif statement.head[0] == "x" and "/" in statement.positional:  # CDL puts it before the subcircuit.
        text = re.sub(r"\s/\s", " ", text, count=1)
    elif statement.head == ".param" and "=" not in text:  # LTspice needs no equals sign.
        text = re.sub(r"^(\S+\s+\w+)\s+", r"\1=", text)
    elif statement.head.startswith(".opt"):
        text = _TEMPERATURE.sub("", text)
    return with_plain_values(replace(statement, text=text))


def _test_bench(statements: Sequence[Statement]) -> list[Statement]:
    """Return the top-level elements, but for those that feed a global node, such as a bias.

    In our deck, they would join whichever of our nodes have the same names.
    """
    outside = [statement for scope, statement in scoped(statements) if not scope and statement.is_element]
    tops = top_subcircuits(statements)
    declared = (statement.words[1:] for statement in statements if statement.head == ".global")
    fed = {node.lower() for nodes in declared for node in nodes} - _GROUND - _RAILS
    feeding: list[Statement] = []
    for _ in outside:
        feeding = [
            element
            for element in outside
            if fed.intersection(map(str.lower, element.nodes)) and element.name not in tops
        ]
        reached = {node.lower() for element in feeding for node in element.nodes} - _GROUND - _RAILS
        if reached <= fed:
            break
        fed |= reached
    return [element for element in outside if element not in feeding]


def read_drawn(text: str) -> Drawn:
    """Read a user's subcircuit file, or raise NetlistError at a line that cannot be simulated as meant."""
    text = _with_xschem_top(text)
    statements = list(_circuit_only(read_statements(text)))
    test_bench = _test_bench(statements)
    left_out = set(test_bench)
    kept = [
        _in_ngspices_words(statement)
        for scope, statement in scoped(statements)
        if statement not in left_out
        and statement.head != ".temp"
        and (scope or statement.head not in (".ic", ".nodeset"))
    ]
    check_elements(kept)
    title_line = 1 + text[: len(text) - len(text.lstrip())].count("\n")
    return Drawn(
        statements=tuple(kept),
        test_bench=tuple(element for element in test_bench if element.line != title_line),
        temperatures=tuple(filter(sets_temperature, statements)),
    )
