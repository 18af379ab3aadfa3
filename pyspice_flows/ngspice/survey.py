"""Finds a deck's gate sizes, and the mismatch that its process library gives each transistor.

Both come from a copy of the deck whose model cards are stand-ins, which loads at once.

A library draws its mismatch by calls such as ``agauss(0, sigma, 1)``, from a generator that we can neither
seed for each device nor read. So each call in turn is moved by one sigma, and the change in each transistor's
threshold shift is noted. Benches then draw those shifts themselves.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from operator import methodcaller

from netlists.process import MISMATCH_SWITCH_NOTE
from netlists.reader.library import GateSize, without_bins
from netlists.reader.statements import Statement, scoped
from netlists.subcircuit import Transistors
from pyspice_flows.ngspice._server_process import ServerProcess
from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.libraries import SplitDeck

_RANDOM_CALL = re.compile(r"(?i)\b(?P<absolute>a?)gauss\s*\(")
_MISMATCH_SWITCH = re.compile(rf"(?m)^{re.escape(MISMATCH_SWITCH_NOTE)}(\w+)")


@dataclass(frozen=True)
class Survey:
    """What a deck asks of its libraries.

    Attributes:
        sizes: The size of each gate, and of each of its fingers.
        threshold_sigmas: The library's sigma of each transistor's threshold in volts, if the deck asks for
            it.
    """

    sizes: set[GateSize]
    threshold_sigmas: dict[str, float]


def mismatch_switch(deck: str) -> str:
    """Return the parameter that turns a library's mismatch on, if the deck is to have that mismatch."""
    note = _MISMATCH_SWITCH.search(deck)
    return note[1] if note else ""


def _with_movable_draws(library: Iterable[Statement]) -> tuple[list[str], list[str]]:
    """Return lines in which a parameter says how many sigmas each draw lies out, and those parameters.

    A draw outside all subcircuits is shared by a whole wafer, and is no mismatch.
    """
    numbers = count()
    parameters = []
    definitions = []

    def own_function(call: re.Match[str]) -> str:
        name = f"xbarlab_draw{next(numbers)}"
        scale = "1" if call["absolute"] else "nominal"
        parameters.append(f"{name}_sigmas")
        definitions.append(f".param {name}_sigmas=0")
        definitions.append(
            f".func {name}(nominal,reach,sigmas) {{nominal+{scale}*reach/sigmas*{name}_sigmas}}"
        )
        return f"{name}("

    lines = [_RANDOM_CALL.sub(own_function, it.text) if scope else it.text for scope, it in scoped(library)]
    return definitions + lines, parameters


def _threshold_sigmas(server: ServerProcess, switch: str, draws: list[str]) -> dict[str, float]:
    def transistors_with(moved_draw: str) -> Transistors:
        parameters = {switch: 1.0} | {draw: float(draw == moved_draw) for draw in draws}
        transistors: Transistors = server.ask(methodcaller("transistors", parameters))
        return transistors

    nominal = transistors_with("")
    moved = [transistors_with(draw) for draw in draws]
    sigmas = {
        name: math.hypot(*(case[name].threshold_shift - transistor.threshold_shift for case in moved))
        for name, transistor in nominal.items()
    }
    if sigmas and not any(sigmas.values()):
        raise SpiceError('Its models draw no mismatch through delvto, so set process.statistics = "pelgrom".')
    return sigmas


def survey(deck: SplitDeck, switch: str) -> Survey:
    """Return what a deck asks of its libraries. Their mismatch is measured only if ``switch`` is given."""
    library_lines, draws = _with_movable_draws(without_bins(deck.library))
    with ServerProcess(deck.text(library_lines)) as server:
        transistors: Transistors = server.ask(methodcaller("transistors"))
        sigmas = _threshold_sigmas(server, switch, draws) if switch else {}
    sizes = set()
    for transistor in transistors.values():
        sizes.add(GateSize(transistor.width, transistor.length))
        sizes.add(GateSize(transistor.width / transistor.fingers, transistor.length))
    return Survey(sizes, sigmas)
