"""The Monte Carlo loop that every bench shares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from netlists.deck import Deck
from netlists.subcircuit import Transistors
from pyspice_flows.ngspice.jobs import SpiceError, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_HOPELESS = 8

Row = Mapping[str, Any]
Draw = tuple[Sequence[Row], SpiceRun]
"""What was drawn for each of the samples that one job yields."""


def collect(
    deck: Deck,
    draws: Callable[[Transistors], Iterable[Draw]],
    measure: Callable[[Simulator, SpiceRun], Iterable[Row]],
    timeout: float,
) -> pd.DataFrame:
    """A row per sample: what was drawn, ``status``, ``message``, and what was measured if it ran.

    A job that fails keeps its rows, with no measurements. SpiceError is raised only for a deck that
    does not load, or whose first jobs all fail.
    """
    rows: list[Row] = []
    with Simulator(deck.text(), timeout) as spice:
        for number, (drawn, job) in enumerate(draws(spice.transistors), start=1):
            try:
                measured = measure(spice, job)
            except SpiceError as error:
                if number == _HOPELESS and all(row["status"] != "ok" for row in rows):
                    raise
                rows += [{"status": error.status, "message": str(error), **row} for row in drawn]
            else:
                rows += [
                    {"status": "ok", "message": "", **a, **b} for a, b in zip(drawn, measured, strict=False)
                ]
    return pd.DataFrame(rows)
