"""Fits a subcircuit as it was drawn to the pins that our decks connect.

Its header gets our order of pins, and the sources that bias its other pins go inside it. No level of
hierarchy is added, so its devices keep the names by which benches alter them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from netlists.deck import built_in_circuit
from netlists.interfaces import INVERTED_CLOCK, Interface
from netlists.reader.statements import Statement, read_statements, scoped
from netlists.reader.user_circuit import GROUND_PIN

_GROUND_NAMES = ("0", "gnd", "gnd!")


class WiringError(ValueError):
    """The pins and biases that a user has given do not fit a subcircuit."""


@dataclass(frozen=True)
class Wiring:
    """How a user's subcircuit is to be connected.

    Attributes:
        interface: The pins that our deck connects.
        pins: The subcircuit's pin for each role. A role that is missing goes to the pin of its own name.
        biases: What feeds each other pin: "vdd", "vss", "open", or a number and its unit. A current
            flows from ``vdd`` into the pin, or out of the pin to ``vss`` if it is negative. A voltage is
            counted from ``vss``, and a resistor goes to ``vss``.
        adds_selector: Whether our access transistor goes between a cell and its bit line.
    """

    interface: Interface
    pins: Mapping[str, str]
    biases: Mapping[str, str]
    adds_selector: bool = False


def _with_word(statement: Statement, index: int, word: str) -> Statement:
    """Return a statement with other text in place of one word."""
    start = statement.start_of(index)
    end = start + len(statement.words[index])
    return replace(statement, text=statement.text[:start] + word + statement.text[end:])


def _used_by(name: str, statements: Sequence[Statement]) -> list[Statement]:
    """Return the statements, without the subcircuits that one of them never calls."""
    owners = []
    owner = ""
    for scope, statement in scoped(statements):
        if scope is None:
            owner = statement.name if statement.head == ".subckt" else ""
        owners.append(owner)

    owned = list(zip(owners, statements, strict=True))
    used = {name, ""}
    while called := {it.name for owner, it in owned if owner in used and it.letter == "x"} - used:
        used |= called
    return [statement for owner, statement in owned if owner in used]


def _copied(statements: Sequence[Statement], suffix: str, rails: Sequence[str]) -> Iterator[Statement]:
    """Yield the subcircuits under new names, with some global nodes passed down as pins instead."""
    headers = {statement.name: statement for statement in statements if statement.head == ".subckt"}

    def renamed(name: str) -> tuple[list[str], str]:
        pins = [pin.lower() for pin in headers[name].nodes]
        return [rail for rail in rails if rail not in pins], name + suffix

    for statement in statements:
        if statement.head == ".global":
            if nodes := [node for node in statement.words[1:] if node.lower() not in rails]:
                yield replace(statement, text=" ".join([".global", *nodes]))
        elif statement.head == ".subckt":
            new_pins, name = renamed(statement.name)
            yield replace(statement, text=_header(name, [*statement.nodes, *new_pins], statement))
        elif statement.head == ".ends":
            yield replace(statement, text=".ends")
        elif statement.letter == "x" and statement.name in headers:
            new_nodes, name = renamed(statement.name)
            yield _with_word(statement, len(statement.positional), " ".join([*new_nodes, name]))
        else:
            yield statement


def _header(name: str, pins: Sequence[str], with_parameters_of: Statement) -> str:
    start = with_parameters_of.start_of(len(with_parameters_of.positional) + 1)
    return " ".join([".subckt", name, *pins, with_parameters_of.text[start:]]).strip()


def _bias_source(number: int, node: str, bias: str, vdd: str, vss: str) -> str:
    if bias in ("vdd", "vss"):
        return f"Vxbarlab_bias{number} {node} {vdd if bias == 'vdd' else vss} 0"
    value, unit = bias.split()
    if unit == "V":
        return f"Vxbarlab_bias{number} {node} {vss} {value}"
    if unit == "Ω":
        return f"Rxbarlab_bias{number} {node} {vss} {value}"
    if value.startswith("-"):
        return f"Ixbarlab_bias{number} {node} {vss} {value[1:]}"
    return f"Ixbarlab_bias{number} {vdd} {node} {value}"


class _Connection:
    """Works out which of a subcircuit's nodes gets which role or bias."""

    def __init__(self, statements: Sequence[Statement], name: str, wiring: Wiring) -> None:
        self._wiring = wiring
        self.header = next(it for it in statements if it.head == ".subckt" and it.name == name)
        self._pins = [pin.lower() for pin in self.header.nodes]
        declarations = (statement for statement in statements if statement.head == ".global")
        self.global_nodes = {node.lower() for it in declarations for node in it.words[1:]}
        body = (statement for scope, statement in scoped(statements) if scope == self.header)
        self._nodes = {node.lower() for it in body for node in it.nodes} | self.global_nodes | set(self._pins)

        self.by_role = self._roles()
        self.biases = {self._node(pin): bias for pin, bias in wiring.biases.items()}
        self._require_each_pin_once()

    def _node(self, name: str) -> str:
        """Return the node that a user's name stands for. It need not be a pin, since a rail seldom is."""
        name = name.lower()
        if name == "gnd" and GROUND_PIN in self._pins:
            return GROUND_PIN
        if name in _GROUND_NAMES and name not in self._pins:
            raise WiringError(f"{name} is none of its pins, and would be the arrays' ground")
        if name not in self._nodes:
            raise WiringError(f"it has no pin {name}")
        return name

    def _is_node_0(self, role: str, name: str) -> bool:
        is_pin = GROUND_PIN in self._pins or name.lower() in self._pins
        return (
            role == "vss"
            and self._wiring.interface.is_grounded
            and name.lower() in _GROUND_NAMES
            and not is_pin
        )

    def _roles(self) -> dict[str, str]:
        interface = self._wiring.interface
        known_roles = [*interface.roles, INVERTED_CLOCK] if "clock" in interface.roles else interface.roles
        by_role = {}
        for role, name in self._wiring.pins.items():
            if role not in known_roles:
                raise WiringError(f"pins takes {', '.join(known_roles)}, and not {role}")
            if not self._is_node_0(role, name):
                by_role[role] = self._node(name)
        taken = {*by_role.values(), *self._wiring.biases}
        for role in interface.roles:
            is_namesake = role in self._pins or role in self.global_nodes
            if role not in self._wiring.pins and is_namesake and role not in taken:
                by_role[role] = role
            if role not in by_role and role not in interface.optional:
                raise WiringError(f"none of its pins is named as {role}")
        return by_role

    def _require_each_pin_once(self) -> None:
        connected = [*self.by_role.values(), *self.biases]
        for node in connected:
            if connected.count(node) > 1:
                raise WiringError(f"{node} is given twice in pins and bias")
        if loose := [pin for pin in self._pins if pin not in connected]:
            names = ", ".join(loose).replace(GROUND_PIN, "gnd")
            raise WiringError(
                f'nothing feeds {names}; give each a role in pins, or a bias, which may be "open"'
            )

    def pins_and_sources(self) -> tuple[list[str], list[str]]:
        """Return its new pins, and the lines that go inside it."""
        roles = self._wiring.interface.roles
        nodes = {role: f"xbarlab_{role}" for role in roles} | self.by_role
        vdd = nodes.get("vdd", "0")
        vss = nodes.get("vss", "0")
        if "vdd" not in roles and "vdd" in self.biases.values():
            raise WiringError("a cell has no vdd; give that bias in volts")
        biased = [(node, bias) for node, bias in self.biases.items() if bias != "open"]
        sources = [_bias_source(number, node, bias, vdd, vss) for number, (node, bias) in enumerate(biased)]
        if INVERTED_CLOCK in self.by_role:
            sources.append(f"Exbarlab_clockb {nodes[INVERTED_CLOCK]} {vss} {vdd} {nodes['clock']} 1")
        if "outn" in roles and "outn" not in self.by_role:  # Its one output is held against half the supply.
            sources.append(f"Exbarlab_outn {nodes['outn']} {vss} {vdd} {vss} 0.5")
        if self._wiring.adds_selector:
            if "gate" in self.by_role:
                raise WiringError(
                    'it has a gate, so cell.selector = "transistor" would add a second selector'
                )
            sources.append(f"Xxbarlab_access {nodes['bit']} {nodes['gate']} xbarlab_bit_line 0 nfet wide=2")
            nodes["bit"] = "xbarlab_bit_line"
        return [nodes[role] for role in roles], sources


def wired(text: str, name: str, wiring: Wiring, suffix: str) -> str:
    """Return a netlist in which the subcircuit ``<name><suffix>`` has our pins, or raise WiringError.

    All its subcircuits get the suffix, so that two blocks can come from one file.
    """
    statements = _used_by(name, read_statements(text))
    connection = _Connection(statements, name, wiring)
    pins, sources = connection.pins_and_sources()
    rails = sorted(connection.global_nodes & {*connection.by_role.values(), *connection.biases})
    lines = []
    for statement in _copied(statements, suffix, rails):
        if statement.head == ".subckt" and statement.name == name + suffix:
            lines += [_header(name + suffix, pins, statement), *sources]
        else:
            lines.append(statement.text)
    return "\n".join(lines)


def around_op_amp(circuit: str, name: str, op_amp: str, op_amp_defaults: Mapping[str, str]) -> str:
    """Return one of our circuits under a new name, around a wired op-amp whose parameters it passes on."""
    template = built_in_circuit(circuit)
    header = next(it for it in read_statements(template) if it.head == ".subckt")
    passed = {key: value for key, value in op_amp_defaults.items() if key not in header.settings}
    declared = "".join(f" {key}={value}" for key, value in passed.items())
    handed_on = "".join(f" {key}={{{key}}}" for key in passed)
    template = template.replace(header.text, header.text.replace(circuit, name) + declared)
    return template.replace("your_op_amp", op_amp + handed_on)
