"""Describes a transistor-level subcircuit and its mismatch. It may be built in, or come from a user."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from device_models.transistors import threshold_sigma
from netlists.deck import Deck, built_in_circuit, spice_number
from netlists.reader.ideal_sources import has_source_across
from netlists.reader.statements import Statement, read_statements, scoped
from netlists.reader.user_circuit import GROUND_PIN
from netlists.time_shift import is_clocked


class Transistor(NamedTuple):
    """A MOSFET in a loaded deck. Its sizes are in metres."""

    width: float
    """This is the width of all its fingers together."""
    length: float
    multiplier: float = 1
    fingers: float = 1
    threshold_shift: float = 0.0
    """Its netlist shifts its threshold by this many volts."""
    threshold_sigma: float | None = None
    """This is its PDK's mismatch in volts, if that takes the place of Pelgrom's law."""

    @property
    def gate_area(self) -> float:
        """Its whole gate area, in square metres."""
        return self.width * self.length * self.multiplier


Transistors = Mapping[str, Transistor]
"""These are the MOSFETs of a loaded deck, by their full names."""

_PLAIN_CELL_RESISTOR = re.compile(
    r"""
    rcell \s+ \S+ \s+ \S+ \s+       # The name and two nodes.
    (r \s* = \s*)?
    [{']? \s* r_cell \s* [}']?      # The value is r_cell alone, bare or in braces or quotes.
    (\s+ noisy \s* = \s* \d)?
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class MismatchParameter:
    """A value that is drawn once per chip, as ``nominal + sigma * a standard normal``."""

    target: str
    """The name by which ngspice alters the value."""
    sigma: float
    nominal: float = 0.0
    is_parameter: bool = False
    """Whether the target is a ``.param``, which costs a re-parse to alter, and not a device."""


def threshold_mismatch(
    instance: str, transistors: Transistors, coefficient: float
) -> list[MismatchParameter]:
    """Return the threshold shift of each transistor in an instance that has mismatch, sorted by name.

    Args:
        instance: The instance's name, without its X.
        transistors: All transistors of the loaded deck.
        coefficient: Pelgrom's coefficient, in volt metres, for transistors with no sigma from their PDK.
    """
    names = [name for name in transistors if name.startswith(f"m.x{instance}.")]
    shifts = []
    for name in sorted(names):
        transistor = transistors[name]
        sigma = transistor.threshold_sigma or threshold_sigma(coefficient, transistor.gate_area)
        if sigma:
            shifts.append(MismatchParameter(f"{name} delvto", sigma, transistor.threshold_shift))
    return shifts


def variable_name(instance: str, parameter: str) -> str:
    """Return the name of the ``.param`` that holds a parameter which a bench sets for each instance."""
    return f"value_{instance}_{parameter}"


def _relative_error_name(instance: str, parameter: str) -> str:
    """Return the name of the ``.param`` that holds the relative error of an instance's parameter."""
    return f"error_{instance}_{parameter}"


def _absolute_error_name(instance: str, parameter: str) -> str:
    """Return the name of the ``.param`` that holds the absolute error of an instance's parameter."""
    return f"shift_{instance}_{parameter}"


@dataclass(frozen=True)
class Subcircuit:
    """A ``.subckt`` with its netlist, the values of its parameters, and how those vary."""

    name: str
    text: str = field(repr=False, compare=False)
    """The netlist that defines it."""
    digest: str = ""
    """A hash of the user's file and of all that it includes. It is empty for a built-in subcircuit."""
    origin: str = field(default="", repr=False, compare=False)
    """The user's file, for messages."""
    parameters: tuple[tuple[str, float], ...] = ()
    """The name and value of each parameter that the user sets."""
    sigmas: tuple[tuple[str, float], ...] = ()
    """The name and relative sigma of each parameter that is drawn once per instance."""
    absolute_sigmas: tuple[tuple[str, float], ...] = ()
    """The same, with each sigma in its parameter's unit."""
    is_wired: bool = field(default=False, repr=False, compare=False)
    """Whether the user has named its pins, so that their order is no guess."""
    whole_text: str = field(default="", repr=False, compare=False)
    """The netlist with the files that it includes written out. It is empty if ``text`` includes none."""

    @classmethod
    def built_in(cls, name: str) -> Self:
        """Return the subcircuit of ``circuits/<name>.cir``."""
        return cls(name, built_in_circuit(name))

    @cached_property
    def statements(self) -> list[Statement]:
        """The statements of its netlist, in lower case."""
        return read_statements(self.text.lower())

    @cached_property
    def _header(self) -> Statement:
        """Its ``.subckt`` statement."""
        top_level = (statement for scope, statement in scoped(self.statements) if not scope)
        headers = (statement for statement in top_level if statement.head == ".subckt")
        return next(header for header in headers if header.name == self.name)

    @property
    def defaults(self) -> dict[str, str]:
        """The default of each parameter that it declares, as written."""
        return self._header.settings

    @property
    def pins(self) -> list[str]:
        """The names of its pins, in order."""
        return self._header.nodes

    @property
    def drawn_pins(self) -> list[str]:
        """The same as its user spelt them."""
        headers = (it for it in read_statements(self.text) if it.head == ".subckt" and it.name == self.name)
        return ["GND" if pin == GROUND_PIN else pin for pin in next(headers).nodes]

    @property
    def is_cell(self) -> bool:
        """Whether it is a whole memory cell, and not only a cell's selector."""
        return "r_cell" in self.defaults

    @property
    def uses_last_pin(self) -> bool:
        """Whether anything connects to its last pin, which is a cell's gate."""
        return bool(self.pins) and self.mentions(self.pins[-1]) > 1  # Its header has one mention.

    @cached_property
    def has_ideal_output(self) -> bool:
        """Whether a controlled voltage source holds its second pin, a TIA's output, against ground."""
        statements = read_statements(self.whole_text.lower()) or self.statements
        return has_source_across(statements, self.name, {*self.pins[1:2], "0"})

    @cached_property
    def is_clocked(self) -> bool:
        """Whether it changes with time by itself, as an integrator does that times its own reset."""
        return is_clocked(read_statements(self.whole_text) or self.statements)

    def written_out(self, deck: Deck) -> Deck:
        """Return a deck that holds this subcircuit, with the files that it includes written out."""
        whole_text = self.whole_text or self.text
        return Deck(deck.title, tuple(whole_text if it == self.text else it for it in deck.elements))

    def mentions(self, word: str) -> int:
        """Return how often a name occurs in its netlist, the header included."""
        return sum(re.findall(r"\w+", statement.text).count(word) for statement in self.statements)

    @property
    def has_plain_cell_resistor(self) -> bool:
        """Whether ``r_cell`` sets the resistor ``Rcell`` and nothing else. Benches alter only that device."""
        if self.mentions("r_cell") != 2:  # One is in the header, and one in the resistor.
            return False
        body = (statement for scope, statement in scoped(self.statements) if scope == self._header)
        return any(_PLAIN_CELL_RESISTOR.fullmatch(statement.text) for statement in body)

    def instances(
        self, nodes: Mapping[str, str], variables: Mapping[str, float] | None = None, /, **offered: float
    ) -> list[str]:
        """Return the subcircuit's definition, followed by its instances.

        Args:
            nodes: For each instance's name, the nodes that its pins connect to, parted by spaces.
            variables: The first values of parameters that a bench will set, by ``variable_name``.
            offered: Parameter values. The subcircuit takes those that it declares, unless the user set them.
        """
        defaults = self.defaults
        parameters = {key: value for key, value in offered.items() if key in defaults}
        parameters.update(self.parameters)
        lines = [self.text]
        for instance, instance_nodes in nodes.items():
            lines += self._instance(instance, instance_nodes, parameters, variables or {})
        return lines

    def _instance(
        self, instance: str, nodes: str, parameters: Mapping[str, float], variables: Mapping[str, float]
    ) -> list[str]:
        """Return one instance's line, after a ``.param`` for the error of each parameter that varies."""
        expressions = {key: spice_number(value) for key, value in parameters.items()}

        def nominal(key: str) -> str:
            return expressions.get(key, self.defaults[key]).strip("{}'")

        lines = []
        for key, value in variables.items():
            lines.append(f".param {variable_name(instance, key)}={spice_number(value)}")
            expressions[key] = f"{{{variable_name(instance, key)}}}"
        for key, _ in self.sigmas:
            error = _relative_error_name(instance, key)
            lines.append(f".param {error}=0")
            expressions[key] = f"{{({nominal(key)})*(1+{error})}}"
        for key, _ in self.absolute_sigmas:
            error = _absolute_error_name(instance, key)
            lines.append(f".param {error}=0")
            expressions[key] = f"{{({nominal(key)})+{error}}}"
        settings = [f"{key}={expression}" for key, expression in expressions.items()]
        lines.append(" ".join([f"X{instance}", nodes, self.name, *settings]))
        return lines

    def mismatch_parameters(
        self, instance: str, transistors: Transistors, coefficient: float
    ) -> list[MismatchParameter]:
        """Return what varies in one instance: the parameters with a sigma, and then the thresholds.

        The arguments are those of ``threshold_mismatch``.
        """
        relative_errors = [
            MismatchParameter(_relative_error_name(instance, key), sigma, is_parameter=True)
            for key, sigma in self.sigmas
        ]
        absolute_errors = [
            MismatchParameter(_absolute_error_name(instance, key), sigma, is_parameter=True)
            for key, sigma in self.absolute_sigmas
        ]
        return relative_errors + absolute_errors + threshold_mismatch(instance, transistors, coefficient)
