"""Refuses decks that ngspice would misread without a word."""

import re

from pyspice_flows._jobs import SpiceError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TRAPS = (
    (rf"(?<![\w.]){_NUMBER}M(?![eE][gG])\w*", "M is milli to ngspice; write Meg or a plain number"),
    (rf"(?<![\w.]){_NUMBER}F\b", "F is femto to ngspice, not farads; write a plain number"),
    (rf"(?<![\w.]){_NUMBER}[aA]\b", "A is atto to some ngspice versions; write a plain number"),
    (r"(?<=[\s=])\d+,\d+[a-zA-Z]*(?=\s|$)", "ngspice reads no decimal comma"),
    (r"(?i)\b(?:trnoise|trrandom)\b", "ngspice's random sources cannot be seeded; draw the values in numpy"),
)
_NODE_COUNTS = dict.fromkeys("rclvibfhd", 2) | dict.fromkeys("egsm", 4)


def _nodes(words: list[str]) -> list[str]:
    if words[0][0] in "xX":
        return [word for word in words[1:] if "=" not in word and word.lower() != "params:"][:-1]
    return words[1 : 1 + _NODE_COUNTS.get(words[0][0].lower(), 0)]


def check_deck(deck: str) -> None:
    spellings: list[dict[str, str]] = [{}]  # One scope for the top level and for each open subcircuit.
    for line in deck.splitlines()[1:]:
        words = line.split()
        if not words or words[0].startswith("*") or words[0].lower() in (".include", ".lib"):
            continue
        for pattern, reason in _TRAPS:
            if found := re.search(pattern, line):
                raise SpiceError(f"{found[0]!r} in {line!r}: {reason}")
        head = words[0].lower()
        if head == ".subckt":
            spellings.append({})
        elif head == ".ends" and len(spellings) > 1:
            spellings.pop()
        elif head[0] == "r" and len(words) > 3 and (value := re.match(_NUMBER, words[3])):
            check_value(head, float(value[0]))
        for node in _nodes(words):
            if (other := spellings[-1].setdefault(node.lower(), node)) != node:
                raise SpiceError(f"nodes {other} and {node} differ only in case, so ngspice would join them")


def check_value(device: str, value: float) -> None:
    if not abs(value) < float("inf"):
        raise SpiceError(f"{device} cannot be {value}")
    if device[0] in "rR" and " " not in device and value <= 0:
        raise SpiceError(
            f"{device} cannot be {value} ohms: ngspice makes 0 a milliohm and accepts a negative one"
        )
