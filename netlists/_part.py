"""A transistor-level subcircuit, built in or a user's own, and the values in it that vary by chance."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Self

from device_models._transistors import threshold_sigma
from netlists._deck import number, template

Transistors = Mapping[str, tuple[float, float]]
"""Every MOSFET of a loaded deck by its full name: its gate area, and its own threshold shift."""


@dataclass(frozen=True)
class Knob:
    """A value that is drawn once per chip, as ``nominal + sigma * a standard normal``."""

    target: str
    sigma: float
    nominal: float = 0.0
    is_parameter: bool = False
    """A ``.param``, which costs a re-parse, and not a device."""


def threshold_knobs(instance: str, transistors: Transistors, coefficient: float) -> list[Knob]:
    inside = sorted(name for name in transistors if coefficient and name.startswith(f"m.x{instance}."))
    return [
        Knob(f"{n} delvto", threshold_sigma(coefficient, transistors[n][0]), transistors[n][1])
        for n in inside
    ]


def statements(text: str) -> list[str]:
    """A netlist's lines, with continuations joined and comments dropped."""
    code = re.sub(r"(?m)^[ \t]*\*.*\n?|(;|[ \t]\$|//).*$", "", text)
    return [line.strip() for line in re.sub(r"\n\s*\+", " ", code).splitlines() if line.strip()]


def subcircuits(text: str) -> dict[str, dict[str, str]]:
    """The subcircuits that no other one in the text calls, each with its parameters' defaults."""
    lines = [re.sub(r"\s*=\s*", "=", line) for line in statements(text.lower())]
    called = {word for line in lines if line[0] == "x" for word in re.split(r"[\s(),]+", line)[1:]}
    headers = filter(None, (re.match(r"\.subckt\s+([^\s(]+)(.*)", line) for line in lines))
    value = r"(\w+)=(\{[^}]*\}|'[^']*'|[^\s,]+)"
    return {header[1]: dict(re.findall(value, header[2])) for header in headers if header[1] not in called}


@dataclass(frozen=True)
class Part:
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
        return cls(name, template(name))

    @property
    def defaults(self) -> dict[str, str]:
        return subcircuits(self.text)[self.name]

    @property
    def pins(self) -> list[str]:
        headers = (
            re.split(r"[\s(),]+", re.sub(r"\s*=\s*", "=", line)) for line in statements(self.text.lower())
        )
        words = next(words for words in headers if words[:2] == [".subckt", self.name])[2:]
        return [pin for pin in takewhile(lambda word: "=" not in word and ":" not in word, words) if pin]

    @property
    def is_cell(self) -> bool:
        """A whole cell, and not only its selector."""
        return "r_cell" in self.defaults

    def mentions(self, word: str) -> int:
        """How often its netlist has a name, the header included."""
        return re.findall(r"\w+", " ".join(statements(self.text.lower()))).count(word)

    @property
    def holds_its_resistor(self) -> bool:
        """Benches alter ``Rcell`` alone, so that must be all that ``r_cell`` decides."""
        body = re.search(rf"(?s)\.subckt\s+{re.escape(self.name)}\b.*?\.ends", self.text.lower())
        plain = r"rcell\s+\S+\s+\S+\s+(r\s*=\s*)?[{']?\s*r_cell\s*[}']?(\s+noisy\s*=\s*\d)?"
        lines = statements(body[0] if body else "")
        return self.mentions("r_cell") == 2 and any(re.fullmatch(plain, line) for line in lines)

    def instances(self, nodes: Mapping[str, str], **offered: float) -> list[str]:
        """Its definition, and an instance for each name. It takes the offered parameters that it declares."""
        defaults = self.defaults
        given = {key: value for key, value in offered.items() if key in defaults} | dict(self.parameters)
        lines = [self.text]
        for instance, pins in nodes.items():
            values = {key: number(value) for key, value in given.items()}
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

    def knobs(self, instance: str, transistors: Transistors, coefficient: float) -> list[Knob]:
        own = [
            Knob(f"{kind}_{instance}_{key}", sigma, is_parameter=True)
            for kind, sigmas in (("error", self.sigmas), ("shift", self.absolute_sigmas))
            for key, sigma in sigmas
        ]
        return own + threshold_knobs(instance, transistors, coefficient)
