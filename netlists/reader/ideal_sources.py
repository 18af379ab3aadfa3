"""Finds the ideal voltage source that holds a node of a subcircuit, however deeply it is nested."""

from collections.abc import Sequence

from netlists.reader.statements import Statement, scoped


def _is_controlled_voltage_source(statement: Statement) -> bool:
    return statement.letter in "eh" or (statement.letter == "b" and "v" in statement.settings)


def has_source_across(
    statements: Sequence[Statement], name: str, nodes: set[str], callers: tuple[str, ...] = ()
) -> bool:
    """Return whether a controlled voltage source joins two nodes of a subcircuit.

    Args:
        statements: A whole netlist, in lower case.
        name: The subcircuit. The source may lie in one that it calls.
        nodes: The two nodes, as that subcircuit names them.
        callers: The subcircuits through which it was reached. None of them is entered again.
    """
    entered = (*callers, name)
    pins = {it.name: it.nodes for it in statements if it.head == ".subckt" and it.name not in entered}
    body = (statement for scope, statement in scoped(statements) if scope and scope.name == name)
    for statement in body:
        if _is_controlled_voltage_source(statement) and set(statement.nodes[:2]) == nodes:
            return True
        if statement.letter != "x" or statement.name not in pins:
            continue
        pin_of_node = {"0": "0"} | dict(zip(statement.nodes, pins[statement.name], strict=False))
        inner_nodes = {pin_of_node.get(node, "") for node in nodes}
        if "" not in inner_nodes and has_source_across(statements, statement.name, inner_nodes, entered):
            return True
    return False
