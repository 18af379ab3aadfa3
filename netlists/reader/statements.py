"""Reads a netlist into statements: its logical lines, without comments and with continuations joined.

The comments and continuations are those of ngspice, LTspice, PSpice and Cadence's SPICE export.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

_COMMENT_OR_PATH = re.compile(r'"[^"]*"|(;|//|(?<![^\s,])\$(?!N_\d)).*')
"""PSpice names its nodes like $N_0001."""
_WORD = re.compile(r"""(?:\{[^}]*\}|'[^']*'|"[^"]*"|\s*=\s*|[^\s,()])+""")
_NODE_COUNTS = dict.fromkeys("rclvibfhdw", 2) | dict.fromkeys("qjz", 3) | dict.fromkeys("egsmto", 4)
_SOURCE_FORMS = re.compile(r"(value|vol|cur|table|laplace|freq|poly)\b", re.IGNORECASE)
"""One of these takes the place of a controlled source's controlling nodes."""


class NetlistError(ValueError):
    """A statement cannot be simulated as its author meant it."""

    def __init__(self, statement: "Statement", problem: str) -> None:
        super().__init__(f"line {statement.line}, `{statement.text[:100]}`: {problem}")
        self.statement = statement
        self.problem = problem


@dataclass(frozen=True)
class Statement:
    """An element or a directive.

    >>> amplifier = Statement(1, "X1 (a b) amp gain = {2 * g}")
    >>> amplifier.words, amplifier.nodes, amplifier.settings
    (['X1', 'a', 'b', 'amp', 'gain={2 * g}'], ['a', 'b'], {'gain': '{2 * g}'})
    """

    line: int
    """Where it starts in its file, from 1."""
    text: str
    file: str = field(default="", repr=False)
    """The path of the included file that it comes from, if it does."""

    @cached_property
    def _matches(self) -> list[re.Match[str]]:
        return list(_WORD.finditer(self.text))

    @cached_property
    def words(self) -> list[str]:
        """Spaces, commas and parentheses part them. A ``name=value`` is one, and so is an expression."""
        return [re.sub(r"\s*=\s*", "=", match[0]) for match in self._matches]

    def start_of(self, word: int) -> int:
        """Return where the word of this number starts in the text, or else the text's length."""
        return self._matches[word].start() if word < len(self._matches) else len(self.text)

    @cached_property
    def head(self) -> str:
        """The element's name or the directive, in lower case."""
        return self.text.split(None, 1)[0].lower()

    @property
    def is_element(self) -> bool:
        return not self.text.startswith(".")

    @property
    def positional(self) -> list[str]:
        """The words after the first, up to its parameters."""
        return list(takewhile(lambda word: not re.match(r"(?i)params:|.*=", word), self.words[1:]))

    @property
    def settings(self) -> dict[str, str]:
        """Each ``name=value``, in lower case."""
        pairs = (word.lower().removeprefix("params:").partition("=") for word in self.words[1:])
        return {name: value for name, equals, value in pairs if equals}

    @property
    def name(self) -> str:
        """The subcircuit or model that it defines, or the subcircuit that it calls, in lower case."""
        words = self.positional or [""]
        return words[-1 if self.is_element else 0].lower()

    @property
    def nodes(self) -> list[str]:
        """Those that an element joins, or a subcircuit's pins, as they are spelt."""
        words = self.positional
        letter = self.head[0]
        if self.head == ".subckt":
            return words[1:]
        if letter == "x":
            return words[:-1]
        if letter in "eg" and len(words) > 2 and _SOURCE_FORMS.match(words[2]):
            return words[:2]
        return words[: _NODE_COUNTS.get(letter, 0)]


def _code_of(line: str) -> str:
    if line.lstrip().startswith(("*", "#")):
        return ""
    return _COMMENT_OR_PATH.sub(lambda match: "" if match[1] else match[0], line).strip()


def read_statements(text: str, file: str = "") -> list[Statement]:
    r"""Return the statements of a netlist. A title line is one of them.

    >>> read_statements("R1 a b ; was 1M\n* note\n+ 1k \\\n noisy=0\n.ends $ done")
    [Statement(line=1, text='R1 a b 1k noisy=0'), Statement(line=5, text='.ends')]
    """
    pieces: list[tuple[int, list[str]]] = []
    goes_on = False
    for number, line in enumerate(text.split("\n"), start=1):
        code = _code_of(line)
        if code and pieces and (goes_on or code.startswith("+")):
            pieces[-1][1].append(code.removeprefix("+").rstrip("\\").strip())
        elif code.strip("\\"):
            pieces.append((number, [code.rstrip("\\").strip()]))
        goes_on = code.endswith("\\")
    return [Statement(number, " ".join(filter(None, parts)), file) for number, parts in pieces]


def scoped(statements: Iterable[Statement]) -> Iterator[tuple[Statement | None, Statement]]:
    """Yield each statement after the ``.subckt`` that it lies in, which is None at the top level."""
    headers: list[Statement | None] = [None]
    for statement in statements:
        yield headers[-1], statement
        if statement.head == ".subckt":
            headers.append(statement)
        elif statement.head == ".ends" and len(headers) > 1:
            headers.pop()


def top_subcircuits(statements: Iterable[Statement]) -> dict[str, Statement]:
    """Return by name the ``.subckt`` of each subcircuit that no other one calls or holds."""
    headers = {}
    called = set()
    for scope, statement in scoped(statements):
        if scope is None and statement.head == ".subckt":
            headers[statement.name] = statement
        elif scope is not None and statement.head.startswith("x"):
            called.add(statement.name)
    return {name: header for name, header in headers.items() if name not in called}
