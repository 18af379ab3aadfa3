"""Measures how far the amplifier in a loaded deck of a TIA or a SAC falls short of a linear output."""

from typing import NamedTuple

from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

CLIPPED_SHARE = 0.93
"""An amplifier clips if it gives less than this share of a linear amplifier's output."""
_STEPS = 16
"""The sweep reaches the largest read in this many steps, and the first of them gives the linear gain."""


class LinearShares(NamedTuple):
    """An amplifier's settled outputs, as shares of what its gain for a small read would give."""

    half_read: float
    largest_read: float


def linear_shares(spice: Simulator) -> LinearShares:
    """Return the shares for half of the largest read and for all of it. Both are 1 if it has no output."""
    # One volt of the swept source is half of the largest read.
    sweep = Analysis(f"dc vstep 0 2 {2 / _STEPS!r}", ("v-sweep", "out"), end=2)
    (settled,) = spice.run(SpiceRun((sweep,)))
    output_volts = settled["out"] - settled["out"][0]
    linear_volts = _STEPS * output_volts[1]
    if not linear_volts:
        return LinearShares(1.0, 1.0)
    return LinearShares(
        half_read=float(2 * output_volts[_STEPS // 2] / linear_volts),
        largest_read=float(output_volts[_STEPS] / linear_volts),
    )
