"""Takes the statements that describe a circuit out of a saved file, and follows its ``.include`` lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from netlists.deck import OSDI_DIRECTIVE
from netlists.reader.statements import NetlistError, Statement, read_statements

Opener = Callable[[str], str | None]
"""An opener returns the text of an included file by its path, or None if that is left for ngspice to open."""

_NOT_CIRCUIT = re.compile(
    r"\.(title|end|backanno|(un)?prot(ect)?|op|dc|ac|tran|noise|tf|four|sens|pz|disto|step|meas(ure)?"
    r"|print|plot|probe|save|width|wave)"
)
"""These directives only tell the tool what to run and show. Our benches do that."""
_COMMENTED_HEADER = re.compile(
    r"""
    ^\*\*\.subckt [ \t]+ \S+    # The name,
    [ \t]+ \S.*                 # at least one pin,
    (\n\*\+.*)*                 # and any continuations.
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_FLOATING_MARK = "**FLOATING"
"""Magic puts this after the capacitor of a node that may have no DC path. A leak gives it one."""


def circuit_statements(text: str, file: str = "") -> Iterator[Statement]:
    """Yield a file's statements, without its analyses, output directives and control sections.

    Raises:
        NetlistError: If the file is in Spectre's own language.
    """
    statements = read_statements(_uncommented(text), file)
    lines = text.split("\n")
    in_control = False
    in_spectre = False
    for index, statement in enumerate(statements):
        # The first line may be a title that starts with the same word.
        is_spectre_header = statement.head == "subckt" and index > 0
        if statement.head == "simulator" and "lang" in statement.settings:
            in_spectre = statement.settings["lang"] != "spice"
        elif in_spectre or is_spectre_header:
            raise NetlistError(statement, "this is Spectre's language; export the netlist as SPICE")
        elif statement.head in (".control", ".endc"):
            in_control = statement.head == ".control"
        elif in_control and statement.head in ("osdi", "pre_osdi"):
            yield replace(statement, text=f"{OSDI_DIRECTIVE} {statement.words[-1]}")
        elif not in_control and _describes_circuit(statement):
            yield statement
            if _FLOATING_MARK in lines[statement.line - 1] and statement.letter == "c":
                leak = f"R{statement.words[0]}_leak {statement.words[1]} 0 1e15 noisy=0"
                yield replace(statement, text=leak)


def _describes_circuit(statement: Statement) -> bool:
    """Return whether a statement says anything about the circuit."""
    is_empty_param = statement.text.lower() == ".param"
    if is_empty_param or _NOT_CIRCUIT.fullmatch(statement.head):
        return False
    return bool(re.search(r"\w", statement.text))  # Old files have stray brackets, and end in a Ctrl-Z.


def _uncommented(text: str) -> str:
    """Restore CDL's ``*.GLOBAL``, and the ``**.subckt`` and ``**.ends`` of xschem's top schematic.

    A top schematic without pins is a test bench, and stays as it is.
    """
    text = re.sub(r"(?im)^\*(\.global\b)", r"\1", text)
    commented_header = _COMMENTED_HEADER.search(text)
    if not commented_header:
        return text
    before = text[: commented_header.start()]
    header = re.sub(r"(?m)^\*+", "", commented_header[0])
    after = re.sub(r"(?im)^\*\*(\.ends)", r"\1", text[commented_header.end() :], count=1)
    return before + header + after


def expand_include(
    statement: Statement, open_file: Opener, including_paths: tuple[str, ...] = ()
) -> list[Statement]:
    """Return the statements that an ``.include`` stands for. Any other statement stands for itself.

    Args:
        statement: The statement to expand.
        open_file: What reads an included file.
        including_paths: The files whose includes led here, by which a cycle is noticed.
    """
    if not statement.is_include:
        return [statement]
    path = statement.words[-1].strip('"')
    text = open_file(path) if path else None
    if text is None:
        return [statement]
    if path in including_paths:
        raise NetlistError(statement, "this file includes itself")
    statements = []
    for included in circuit_statements(text, path):
        statements += expand_include(included, open_file, (*including_paths, path))
    return statements


def is_as_saved(statements: Sequence[Statement], open_file: Opener) -> bool:
    """Return whether these statements are just what their files hold, so ngspice may open those itself."""
    saved_texts = set()
    for path in {statement.file for statement in statements}:
        for saved in read_statements(open_file(path) or ""):
            if not saved.is_include and saved.head != ".end":
                saved_texts.add(saved.text)
    return saved_texts == {statement.text for statement in statements}
