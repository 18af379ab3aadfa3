"""Prints the points and the expected time of ``run --dry-run``."""

import pandas as pd
from rich.console import Console
from rich.text import Text

from xbarlab._views.console.layout import key_header, plain_table
from xbarlab._views.labels import printable, round_to_digits, value_text

_START_SECONDS = 6
"""A run takes about this long besides its simulations and trials."""
_MINUTE = 60
_HOUR = 3600
_NON_KEY_COLUMNS = ("campaign", "case", "point_id", "trials", "spice_seconds", "trial_seconds")


def _duration_text(seconds: float) -> str:
    """Return a time to two digits, in the unit that suits it.

    >>> _duration_text(80), _duration_text(100), _duration_text(9000)
    ('80 s', '1.7 min', '2.5 h')
    """
    if seconds > 90 * _MINUTE:
        return f"{round_to_digits(seconds / _HOUR, 2):g} h"
    if seconds > 90:
        return f"{round_to_digits(seconds / _MINUTE, 2):g} min"
    return f"{round_to_digits(seconds, 2):g} s"


def print_estimate(points: pd.DataFrame, worker_count: int) -> None:
    """Print the table that ``xbarlab.estimate`` returns, and how long so many workers would take over it."""
    console = Console(highlight=False)
    keys = [column for column in points.columns if column not in _NON_KEY_COLUMNS]
    varying_keys = [key for key in keys if points[key].nunique() > 1]
    table = plain_table("case", *map(key_header, varying_keys), "trials")
    for row in points.to_dict("records"):
        values = [Text(value_text(key, row[key])) for key in ("case", *varying_keys)]
        table.add_row(*values, f"{row['trials']:,}")
    console.print(table)
    for skipped in points.attrs["skipped"]:
        console.print(Text(printable(f"skipped {skipped['point']}: {skipped['reason']}")))

    spice_seconds = points["spice_seconds"].sum() / worker_count
    trial_seconds = points["trial_seconds"].sum() / worker_count
    total_seconds = spice_seconds + trial_seconds + _START_SECONDS
    console.print(
        f"Points: {len(points):,}. From nothing, on {worker_count} of this machine's cores, "
        f"roughly {_duration_text(total_seconds)}: {_duration_text(spice_seconds)} of ngspice and fits, "
        f"and {_duration_text(trial_seconds)} of trials. Points that reach max_failures end sooner."
    )
