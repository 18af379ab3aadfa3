"""Delays everything in a netlist that depends on time, by the value of one ``.param``.

A positive delay gives a clocked circuit a past, in which it rests as it does at time 0. A negative one makes
an operating point see the sources as they are at some later time.
"""

import re
from collections.abc import Iterable

from netlists.deck import Deck
from netlists.reader.statements import NetlistError, Statement, read_statements

DELAY = "xbarlab_delay"
"""This parameter holds the delay, in seconds."""

_WAVEFORMS = ("pwl", "pulse", "sin", "exp", "sffm", "am")
_PLACES_OF_DELAYS = {"pulse": (2,), "sin": (3,), "exp": (2, 4)}
"""These of each waveform's arguments are counted from time 0."""
_TIME = re.compile(r"(?i)(?<![\w.])time(?![\w.])")


def _waveform_place(source: Statement) -> int | None:
    """Return which word of an independent source names its waveform, or None if it has none."""
    if source.letter not in "vi":
        return None
    places = (place for place, word in enumerate(source.words) if place > 2 and word.lower() in _WAVEFORMS)
    return next(places, None)


def _reads_time(statement: Statement) -> bool:
    return statement.letter in "begrc" and bool(_TIME.search(statement.text))


def is_clocked(statements: Iterable[Statement]) -> bool:
    """Return whether any of these statements changes with time by itself."""
    return any(_waveform_place(statement) or _reads_time(statement) for statement in statements)


def _delayed_source(source: Statement, place: int) -> str:
    """Return a source with its waveform delayed. It loses any DC value, which would hide the waveform's."""
    waveform, *arguments = source.words[place:]
    waveform = waveform.lower()
    if waveform == "pwl":
        delays: Iterable[int] = range(0, len(arguments), 2)
    else:
        delays = _PLACES_OF_DELAYS.get(waveform, ())
    has_options = any("=" in word or word.lower() in ("dc", "ac") for word in arguments)
    if not delays or max(delays) >= len(arguments) or has_options:
        raise NetlistError(
            source,
            "to find a clocked circuit's noise, write it as pwl, or as pulse, sin or exp with its delay",
        )
    for index in delays:
        time = arguments[index].strip("{}'")
        arguments[index] = f"{{({time})+{DELAY}}}"
    return f"{' '.join(source.words[:3])} {waveform}({' '.join(arguments)})"


def _delayed(statement: Statement) -> str:
    """
    >>> _delayed(Statement(1, "V1 a 0 dc 1 pwl(0 1 1p 0)"))
    'V1 a 0 pwl({(0)+xbarlab_delay} 1 {(1p)+xbarlab_delay} 0)'
    """
    if place := _waveform_place(statement):
        return _delayed_source(statement, place)
    if _reads_time(statement):
        return _TIME.sub(f"max(time-({{{DELAY}}}),0)", statement.text)
    return statement.text


def delayed(deck: Deck) -> Deck:
    """Return a deck whose sources all follow ``DELAY``, or raise NetlistError at one that cannot."""
    lines = [f".param {DELAY}=0"]
    for element in deck.elements:
        statements = read_statements(element)
        lines.append("\n".join(map(_delayed, statements)) if is_clocked(statements) else element)
    return Deck(deck.title, tuple(lines))
