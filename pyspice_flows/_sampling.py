"""The Monte Carlo loop that every bench shares."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from netlists._deck import Deck
from pyspice_flows._jobs import Job, SpiceError, Vectors
from pyspice_flows._simulator import Simulator

Row = Mapping[str, Any]


def collect(
    deck: Deck, draws: Iterable[tuple[Row, Job]], measure: Callable[[list[Vectors]], Row], timeout: float
) -> pd.DataFrame:
    """A row per draw: what was drawn, ``status``, ``message``, and what was measured if it ran.

    A draw that fails keeps its row and has no measurements. A deck that does not load raises SpiceError.
    """
    rows = []
    with Simulator(deck.text(), timeout) as spice:
        for drawn, job in draws:
            try:
                rows.append({"status": "ok", "message": "", **drawn, **measure(spice.run(job))})
            except SpiceError as error:
                rows.append({"status": error.status, "message": str(error), **drawn})
    return pd.DataFrame(rows)
