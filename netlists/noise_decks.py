"""Writes the two decks from which a clocked circuit's noise is found.

One injects a small charge into a node, to show how far that moves the circuit's outcome. The other holds
every node still, so that a noise analysis shows each device's noise current at one moment.
"""

from collections.abc import Sequence

from netlists.deck import Deck
from netlists.reader.statements import Statement, read_statements

KICK_TIME = "xbarlab_kick_time"
"""This parameter holds the middle of the injected pulse, in seconds."""
KICK_SECONDS = 2e-13
"""The pulse lasts this long."""
HOLDING_SIEMENS = 1e6
SOURCE_LETTERS = "vibefghlksw"
"""The held deck has no elements of these kinds. Of them only switches are noisy, and resistors stand in."""

_KICK_EDGE_SECONDS = 1e-14
_KICK_OPTIONS = ".options reltol=1e-6 chgtol=1e-16 trtol=1 minbreak=1e-15"
_HELD_OPTIONS = ".options abstol=1e-3"
"""The holding conductances turn rounding errors into large currents."""


def with_kicks(deck: Deck, nodes: Sequence[str]) -> Deck:
    """Return a deck in which ``Gxbarlab_kick<k>`` passes a pulse into node k. Its gain is in amperes."""
    outer = (KICK_SECONDS + _KICK_EDGE_SECONDS) / 2
    inner = (KICK_SECONDS - _KICK_EDGE_SECONDS) / 2
    corners = " ".join(
        f"{{{KICK_TIME}+({offset!r})}} {level}"
        for offset, level in ((-outer, 0), (-inner, 1), (inner, 1), (outer, 0))
    )
    lines = [_KICK_OPTIONS, f".param {KICK_TIME}=1", f"Vxbarlab_kick xbarlab_kick 0 pwl(0 0 {corners})"]
    lines += [f"Gxbarlab_kick{k} 0 {node} xbarlab_kick 0 0" for k, node in enumerate(nodes)]
    return Deck(deck.title, (*deck.elements, *lines))


def _without_sources(element: str) -> str:
    statements = read_statements(element)
    kept = [it.text for it in statements if it.letter not in SOURCE_LETTERS and it.head != ".nodeset"]
    return element if len(kept) == len(statements) else "\n".join(kept)


def with_held_nodes(
    deck: Deck, nodes: Sequence[str], weighed_nodes: Sequence[str], switches: Sequence[Statement]
) -> Deck:
    """Return a deck's noisy devices with all their nodes held still.

    ``Ixbarlab_hold<k>`` sets the voltage of node k, times ``HOLDING_SIEMENS``. The gain of
    ``Gxbarlab_weight<k>`` is the weight of the k-th of ``weighed_nodes`` in the node ``xbarlab_sum``.
    ``Rxbarlab_switch<k>`` stands in for a switch, which ngspice's noise analysis takes as always open.
    """
    lines = [
        *map(_without_sources, deck.elements),
        _HELD_OPTIONS,
        "Rxbarlab_sum xbarlab_sum 0 1 noisy=0",
        "Ixbarlab_probe 0 xbarlab_sum dc 0 ac 1",
    ]
    for k, node in enumerate(nodes):
        lines.append(f"Gxbarlab_hold{k} {node} 0 {node} 0 {HOLDING_SIEMENS}")
        lines.append(f"Ixbarlab_hold{k} 0 {node} 0")
    lines += [f"Gxbarlab_weight{k} 0 xbarlab_sum {node} 0 0" for k, node in enumerate(weighed_nodes)]
    lines += [f"Rxbarlab_switch{k} {' '.join(switch.nodes[:2])} 1" for k, switch in enumerate(switches)]
    return Deck(deck.title, tuple(lines))
