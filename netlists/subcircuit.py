"""A transistor-level subcircuit, built in or a user's own, and the values in it that vary by chance."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from device_models.transistors import threshold_sigma
from netlists.deck import built_in_circuit, spice_number
from netlists.reader.statements import Statement, read_statements, scoped

Transistors = Mapping[str, tuple[float, float]]
"""Every MOSFET of a loaded deck by its full name: its gate area, and its own threshold shift."""


@dataclass(frozen=True)
class MismatchParameter:
    """A value that is drawn once per chip, as ``nominal + sigma * a standard normal``."""

    target: str
    sigma: float
    nominal: float = 0.0
    is_parameter: bool = False
    """A ``.param``, which costs a re-parse, and not a device."""


def threshold_mismatch(
    instance: str, transistors: Transistors, coefficient: float
) -> list[MismatchParameter]:
    inside = sorted(name for name in transistors if coefficient and name.startswith(f"m.x{instance}."))
    return [
        MismatchParameter(f"{n} delvto", threshold_sigma(coefficient, transistors[n][0]), transistors[n][1])
        for n in inside
    ]


@dataclass(frozen=True)
class Subcircuit:
    name: str
    text: str = field(repr=False, compare=False)
    digest: str = ""
    """Of a user's file and of all that it includes."""
    origin: str = field(default="", repr=False, compare=False)
    """That file, for messages."""
    parameters: tuple[tuple[str, float], ...] = ()
    sigmas: tuple[tuple[str, float], ...] = ()
    """Relative, drawn once per instance."""
    absolute_sigmas: tuple[tuple[str, float], ...] = ()

    @classmethod
    def built_in(cls, name: str) -> Self:
        return cls(name, built_in_circuit(name))

    @cached_property
    def statements(self) -> list[Statement]:
        return read_statements(self.text.lower())

    @cached_property
    def _header(self) -> Statement:
        top_level = (statement for scope, statement in scoped(self.statements) if not scope)
        return next(line for line in top_level if line.head == ".subckt" and line.name == self.name)

    @property
    def defaults(self) -> dict[str, str]:
        return self._header.settings

    @property
    def pins(self) -> list[str]:
        return self._header.nodes

    @property
    def is_cell(self) -> bool:
        """A whole cell, and not only its selector."""
        return "r_cell" in self.defaults

    def mentions(self, word: str) -> int:
        """How often its netlist has a name, the header included."""
        return sum(re.findall(r"\w+", statement.text).count(word) for statement in self.statements)

    @property
    def holds_its_resistor(self) -> bool:
        """Benches alter ``Rcell`` alone, so that must be all that ``r_cell`` decides."""
        header = self._header
        body = (statement for scope, statement in scoped(self.statements) if scope == header)
        plain = r"rcell\s+\S+\s+\S+\s+(r\s*=\s*)?[{']?\s*r_cell\s*[}']?(\s+noisy\s*=\s*\d)?"
        return self.mentions("r_cell") == 2 and any(re.fullmatch(plain, line.text) for line in body)

    def instances(self, nodes: Mapping[str, str], **offered: float) -> list[str]:
        """Its definition, and an instance for each name. It takes the offered parameters that it declares."""
        defaults = self.defaults
        given = {key: value for key, value in offered.items() if key in defaults} | dict(self.parameters)
        lines = [self.text]
        for instance, pins in nodes.items():
            values = {key: spice_number(value) for key, value in given.items()}
            for key, _ in self.sigmas:
                nominal = values.get(key, defaults[key]).strip("{}'")
                lines.append(f".param error_{instance}_{key}=0")
                values[key] = f"{{({nominal})*(1+error_{instance}_{key})}}"
            for key, _ in self.absolute_sigmas:
                nominal = values.get(key, defaults[key]).strip("{}'")
                lines.append(f".param shift_{instance}_{key}=0")
                values[key] = f"{{({nominal})+shift_{instance}_{key}}}"
            lines.append(
                " ".join([f"X{instance}", pins, self.name, *(f"{k}={v}" for k, v in values.items())])
            )
        return lines

    def mismatch_parameters(
        self, instance: str, transistors: Transistors, coefficient: float
    ) -> list[MismatchParameter]:
        own = [
            MismatchParameter(f"{kind}_{instance}_{key}", sigma, is_parameter=True)
            for kind, sigmas in (("error", self.sigmas), ("shift", self.absolute_sigmas))
            for key, sigma in sigmas
        ]
        return own + threshold_mismatch(instance, transistors, coefficient)
