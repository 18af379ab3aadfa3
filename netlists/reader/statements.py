"""Reads a netlist into statements: its logical lines, without comments and with continuations joined.

The comments and continuations are those of ngspice, LTspice, PSpice and Cadence's SPICE export.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

_COMMENT_OR_PATH = re.compile(
    r"""
    "[^"]*"                         # A quoted path may hold the characters that start a comment.
    | (?P<comment_start>
        ;
        | //
        | (?<=\s) \*\*FLOATING         # Magic marks some of the capacitors that it extracts.
        | (?<![^\s,]) \$ (?!N_\d)   # A dollar at the start of a word, but not PSpice's node $N_0001.
    ) .*
    """,
    re.VERBOSE,
)
_WORD = re.compile(
    r"""
    (?:
        \{[^}]*\} | '[^']*' | "[^"]*"   # An expression or a string is never parted,
        | \s*=\s*                       # and nor is a name from its value.
        | [^\s,()]
    )+
    """,
    re.VERBOSE,
)
_NODE_COUNTS = dict.fromkeys("rclvibfhdw", 2) | dict.fromkeys("qjz", 3) | dict.fromkeys("egsmto", 4)
"""An element has this many nodes, by the first letter of its name."""
VOLTAGE_CONTROLLED = "eg"
"""The names of voltage-controlled sources start with these letters."""
_SOURCE_FORMS = re.compile(r"(value|vol|cur|table|laplace|freq|poly)\b", re.IGNORECASE)
"""One of these takes the place of a controlled source's controlling nodes."""
_QUOTED_LENGTH = 100
"""A message quotes at most this many characters of a statement."""


class NetlistError(ValueError):
    """A statement cannot be simulated as its author meant it."""

    def __init__(self, statement: "Statement", problem: str) -> None:
        super().__init__(f"line {statement.line}, `{statement.text[:_QUOTED_LENGTH]}`: {problem}")
        self.statement = statement
        self.problem = problem


def _is_positional(word: str) -> bool:
    """Return whether a word is neither ``params:`` nor a ``name=value``."""
    return not re.match(r"(?i)params:|.*=", word)


@dataclass(frozen=True)
class Statement:
    """An element or a directive.

    >>> amplifier = Statement(1, "X1 (a b) amp gain = {2 * g}")
    >>> amplifier.words, amplifier.nodes, amplifier.settings
    (['X1', 'a', 'b', 'amp', 'gain={2 * g}'], ['a', 'b'], {'gain': '{2 * g}'})
    """

    line: int
    """The number of the line at which it starts in its file, counted from 1."""
    text: str
    file: str = field(default="", repr=False)
    """The path of the included file that it comes from. It is empty for the file that the user named."""

    @cached_property
    def _word_spans(self) -> list[tuple[int, int]]:
        """Where each word starts and ends. Matches are not kept, since no worker could be sent them."""
        return [match.span() for match in _WORD.finditer(self.text)]

    @cached_property
    def words(self) -> list[str]:
        """Its words, parted by spaces, commas and parentheses. A ``name=value`` or an expression is one."""
        return [re.sub(r"\s*=\s*", "=", self.text[start:end]) for start, end in self._word_spans]

    def start_of(self, word_index: int) -> int:
        """Return where a word starts in the text, or the text's length if there is no such word."""
        if word_index >= len(self._word_spans):
            return len(self.text)
        start, _ = self._word_spans[word_index]
        return start

    @cached_property
    def head(self) -> str:
        """The element's name or the directive, in lower case."""
        return self.text.split(maxsplit=1)[0].lower()

    @property
    def letter(self) -> str:
        """The letter that gives an element's type, in lower case. For a directive it is a dot."""
        return self.head[0]

    @property
    def is_element(self) -> bool:
        """Whether it is an element, and not a directive."""
        return not self.text.startswith(".")

    @property
    def is_include(self) -> bool:
        """Whether it is an ``.include``, in full or abbreviated."""
        return self.head.startswith(".inc")

    @property
    def positional(self) -> list[str]:
        """The words after the first, up to its parameters."""
        return list(takewhile(_is_positional, self.words[1:]))

    @property
    def settings(self) -> dict[str, str]:
        """The value of each ``name=value`` by its name, all in lower case."""
        settings = {}
        for word in self.words[1:]:
            name, equals_sign, value = word.lower().removeprefix("params:").partition("=")
            if equals_sign:
                settings[name] = value
        return settings

    @property
    def name(self) -> str:
        """The subcircuit or model that it defines, or the subcircuit that it calls, in lower case."""
        words = self.positional
        if not words:
            return ""
        name = words[-1] if self.is_element else words[0]
        return name.lower()

    @property
    def nodes(self) -> list[str]:
        """The nodes that an element joins, or the pins of a ``.subckt``, as they are spelt."""
        words = self.positional
        if self.head == ".subckt":
            return words[1:]
        if self.letter == "x":
            return words[:-1]
        if self.letter in VOLTAGE_CONTROLLED and len(words) > 2 and _SOURCE_FORMS.match(words[2]):
            return words[:2]
        return words[: _NODE_COUNTS.get(self.letter, 0)]


def _unless_comment(match: re.Match[str]) -> str:
    """Return nothing for a comment, and a quoted path as it is."""
    return "" if match["comment_start"] else match[0]


def _without_comment(line: str) -> str:
    """Return what is left of a line without its comment and the spaces around it."""
    if line.lstrip().startswith(("*", "#")):
        return ""
    return _COMMENT_OR_PATH.sub(_unless_comment, line).strip()


def read_statements(text: str, file: str = "") -> list[Statement]:
    r"""Return the statements of a netlist. A title line is one of them.

    A line continues the statement before it if it starts with a plus, or if it follows a backslash.

    >>> read_statements("R1 a b ; was 1M\n* note\n+ 1k \\\n noisy=0\n.ends $ done")
    [Statement(line=1, text='R1 a b 1k noisy=0'), Statement(line=5, text='.ends')]
    """
    parts_by_first_line: dict[int, list[str]] = {}
    parts: list[str] = []  # These belong to the latest statement.
    follows_backslash = False
    for number, line in enumerate(text.split("\n"), start=1):
        code = _without_comment(line)
        is_continuation = follows_backslash or code.startswith("+")
        if code and parts and is_continuation:
            parts.append(code.removeprefix("+").rstrip("\\").strip())
        elif code.strip("\\"):
            parts = [code.rstrip("\\").strip()]
            parts_by_first_line[number] = parts
        follows_backslash = code.endswith("\\")
    return [
        Statement(number, " ".join(filter(None, parts)), file)
        for number, parts in parts_by_first_line.items()
    ]


def scoped(statements: Iterable[Statement]) -> Iterator[tuple[Statement | None, Statement]]:
    """Yield ``(scope, statement)`` pairs. A scope is the enclosing ``.subckt``, or None at the top level."""
    open_scopes: list[Statement | None] = [None]
    for statement in statements:
        yield open_scopes[-1], statement
        if statement.head == ".subckt":
            open_scopes.append(statement)
        elif statement.head == ".ends" and len(open_scopes) > 1:
            open_scopes.pop()


def top_subcircuits(statements: Iterable[Statement]) -> dict[str, Statement]:
    """Return by name the ``.subckt`` of each subcircuit that no other one calls or holds."""
    headers = {}
    called_names = set()
    for scope, statement in scoped(statements):
        if scope is None and statement.head == ".subckt":
            headers[statement.name] = statement
        elif scope is not None and statement.letter == "x":
            called_names.add(statement.name)
    return {name: header for name, header in headers.items() if name not in called_names}
