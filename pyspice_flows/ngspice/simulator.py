"""Runs every ngspice simulation. Each deck is loaded in a separate process, which restarts after a fault."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from operator import methodcaller
from types import MappingProxyType
from typing import Self

from netlists.reader.library import bin_of, with_bins_for
from netlists.reader.statements import Statement
from netlists.subcircuit import Transistor
from pyspice_flows.ngspice._lint import check_deck
from pyspice_flows.ngspice._server_process import OSDI_PATH, ServerProcess
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun, Vectors
from pyspice_flows.ngspice.libraries import split_deck
from pyspice_flows.ngspice.survey import mismatch_switch, survey

MOVED_FILES: ContextVar[Mapping[str, str]] = ContextVar("moved_files", default=MappingProxyType({}))
"""This maps the paths that decks name to this machine's copies of those files, as on a cluster's worker."""

_EMPTY_DECK = "probe\nR1 a 0 1\n.end"
_FILE_REFERENCE = re.compile(r'(?im)^(?P<directive>(?:\.inc\w*|\.lib|pre_osdi) )"(?P<path>[^"]*)"')


def move_references(text: str, moved: Mapping[str, str]) -> str:
    """Return a netlist whose quoted ``.include`` and ``.lib`` paths are replaced as ``moved`` maps them."""

    def moved_reference(match: re.Match[str]) -> str:
        path = moved.get(match["path"], match["path"])
        return f'{match["directive"]}"{path}"'

    text = _FILE_REFERENCE.sub(moved_reference, text)
    return OSDI_PATH.sub(lambda match: match["command"] + moved.get(match["path"], match["path"]), text)


def _with_needed_models(deck: str) -> tuple[str, dict[str, float]]:
    """Return a deck with only the models that it uses, and any sigmas of thresholds that it asks them for."""
    switch = mismatch_switch(deck)
    parts = split_deck(deck, always=bool(switch))
    if parts is None:
        return deck, {}
    if not switch and not any(map(bin_of, parts.library)):
        return parts.text(statement.text for statement in parts.library), {}
    needs = survey(parts, switch)
    library = with_bins_for(parts.library, needs.sizes)
    return parts.text(statement.text for statement in library), needs.threshold_sigmas


class Simulator:
    """Runs jobs on one deck, inside a ``with`` block.

    A fault ends ngspice's process, and the next job starts a new one with the deck's own values.
    So each job must set every value that any job sets.

    >>> from pyspice_flows.ngspice.jobs import Analysis
    >>> with Simulator("divider\\nV1 a 0 1\\nR1 a b 1\\nR2 b 0 1\\n.end") as spice:
    ...     spice.run(SpiceRun((Analysis("op", ("b",)),), {"r2": 3.0}))
    [{'b': array([0.75])}]

    Args:
        deck: The netlist, from its title line to ``.end``.
        timeout: The seconds that one job may take.

    Attributes:
        transistors: The deck's MOSFETs as it has them, by their full names.
    """

    def __init__(self, deck: str, timeout: float = 60.0) -> None:
        check_deck(deck)
        deck, self._threshold_sigmas = _with_needed_models(move_references(deck, MOVED_FILES.get()))
        self._server = ServerProcess(deck, timeout)
        self.transistors: dict[str, Transistor] = {}

    def __enter__(self) -> Self:
        self._server.__enter__()
        for name, transistor in self._server.ask(methodcaller("transistors")).items():
            self.transistors[name] = transistor._replace(threshold_sigma=self._threshold_sigmas.get(name))
        return self

    def __exit__(self, *_: object) -> None:
        self._server.__exit__()

    @property
    def version(self) -> int:
        """ngspice's version number."""
        return self._server.version

    @property
    def pid(self) -> int:
        """The id of the process that holds ngspice."""
        return self._server.pid

    def digest(self) -> str:
        """Return a hash of every value that the deck's expressions came to."""
        digest: str = self._server.ask(methodcaller("digest"))
        return digest

    def listing(self) -> list[Statement]:
        """Return the deck's statements without subcircuits, and with the full names that ngspice gives."""
        statements: list[Statement] = self._server.ask(methodcaller("listing"))
        return statements

    def passives(self) -> dict[str, float]:
        """Return the ohms of each resistor and the farads of each capacitor, by their full names."""
        passives: dict[str, float] = self._server.ask(methodcaller("passives"), is_job=True)
        return passives

    def run(self, job: SpiceRun) -> list[Vectors]:
        """Return the vectors of each of a job's analyses, or raise SpiceError."""
        results: list[Vectors] = self._server.ask(methodcaller("simulate", job), is_job=True)
        return results

    def operating_points(self) -> dict[str, dict[str, float]]:
        """Return the DC currents, voltages and conductances of each MOSFET, by ngspice's names for them."""
        points: dict[str, dict[str, float]] = self._server.ask(methodcaller("operating_points"), is_job=True)
        return points

    def record(self, analysis: Analysis) -> tuple[Vectors, bytes]:
        """Run an analysis, and return all of its vectors, and ngspice's raw file of them."""
        recording: tuple[Vectors, bytes] = self._server.ask(methodcaller("record", analysis), is_job=True)
        return recording


def ngspice_version() -> int:
    """Start this machine's ngspice, and return its version number."""
    with ServerProcess(_EMPTY_DECK) as server:
        return server.version


def has_osdi() -> bool:
    """Start this machine's ngspice, and return whether it can load compiled Verilog-A models."""
    with ServerProcess(_EMPTY_DECK) as server:
        return bool(server.ask(methodcaller("has_osdi")))
