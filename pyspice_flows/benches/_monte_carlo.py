"""Holds the Monte Carlo loop that every bench shares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from netlists.deck import Deck
from netlists.subcircuit import Transistors
from pyspice_flows.ngspice.jobs import SpiceError, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

_FAILED_JOBS_TO_GIVE_UP = 8
"""If this many jobs fail before any succeeds, the circuit is taken to be at fault, and not the draws."""

Row = Mapping[str, Any]
"""A row holds some of a sample's values, by the names of their columns in the table."""
Draw = tuple[Sequence[Row], SpiceRun]
"""A draw pairs the values drawn for one or more samples with the one job that simulates them."""


def collect_samples(
    deck: Deck,
    draws: Callable[[Transistors], Iterable[Draw]],
    measure: Callable[[Simulator, SpiceRun], Iterable[Row]],
    timeout: float,
) -> pd.DataFrame:
    """Simulate every draw on one deck, and return a table with a row for each sample.

    Args:
        deck: The circuit, which is loaded once and then only altered.
        draws: Yields the draws, given the transistors of the loaded deck.
        measure: Runs one draw's job, and returns a row of measurements for each of its samples.
            Any further rows are dropped.
        timeout: The seconds that one job may take.

    Returns:
        A table of ``status``, ``message``, what was drawn and what was measured. A job that fails keeps its
        rows, with no measurements.

    Raises:
        SpiceError: The deck does not load, or its first jobs all fail.
    """
    rows: list[Row] = []
    with Simulator(deck.text(), timeout) as spice:
        for job_number, (drawn_rows, job) in enumerate(draws(spice.transistors), start=1):
            try:
                measured_rows = measure(spice, job)
            except SpiceError as error:
                if job_number == _FAILED_JOBS_TO_GIVE_UP and all(row["status"] != "ok" for row in rows):
                    raise
                for drawn in drawn_rows:
                    rows.append({"status": error.status, "message": str(error), **drawn})
            else:
                for drawn, measured in zip(drawn_rows, measured_rows, strict=False):
                    rows.append({"status": "ok", "message": "", **drawn, **measured})
    return pd.DataFrame(rows)
