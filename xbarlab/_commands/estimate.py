"""The ``estimate`` command lists a campaign's points, and how long a run from nothing would take."""

from collections.abc import Mapping

import pandas as pd
from threadpoolctl import threadpool_limits

from xbarlab._analyses.estimate import estimate_table
from xbarlab._campaign.file import Source, read_campaign
from xbarlab._hardware.sweep import expand


def estimate(campaign: Source, *, overrides: Mapping[str, object] | None = None) -> pd.DataFrame:
    """Return a row per point, with its ``trials`` and its rough ``spice_seconds`` and ``trial_seconds``.

    The times are for one core, and a circuit counts for the first point that needs it. ``attrs["skipped"]``
    lists the points that cannot exist.
    Nothing is written, and neither finished work nor ``max_failures`` is taken off.
    """
    sweep = expand(read_campaign(campaign, overrides))
    with threadpool_limits(1):
        table = estimate_table(sweep)
    table.attrs["skipped"] = sweep.skipped
    return table
