"""Finds the counts from which a fitted TIA's own curve pushes a column towards a misread.

A TIA that is linear for ordinary counts can compress rare high ones. Annealing would seldom get there, since
the counts on the way are rare and gain it nothing. So misreads at those counts have tags of their own.
"""

import numpy as np

from error_models.amplifier import AmplifierInstances, AmplifierModel
from saber_link.chip.calibration import amplifier_trim
from saber_link.chip.circuits import Circuits
from saber_link.mapping.plan import Bank

NO_COUNT = 2**30
"""No read reaches this count."""
_NOTABLE_BEND = 0.05
"""From an error of so many ON-cell currents, a higher count gains enough for annealing to follow it."""


def least_high_counts(bank: Bank, circuits: Circuits) -> dict[int, int]:
    """Return, for each direction of misread, the least count at which a trimmed TIA errs notably that way.

    It is ``NO_COUNT`` if there is none, and for a bank whose conversions are sums of several reads.
    """
    tia = circuits.tia
    if bank.rounds or not isinstance(tia, AmplifierModel):
        return {-1: NO_COUNT, 1: NO_COUNT}
    layout = bank.layout
    typical = np.array([layout.typical_count])
    counts = np.arange(int(layout.typical_count) + 1, layout.max_counts.max() + 1, dtype=float)
    connected_rows = layout.heights.max() if circuits.column.gated else layout.rows
    load, _ = circuits.column.source(np.array([connected_rows / 2]))

    nominal = AmplifierInstances.nominal()
    trim = amplifier_trim(tia, typical, (load, circuits.column.loaded(load, typical)), nominal)
    outputs = tia.output(counts, circuits.column.loaded(load, counts), nominal)
    bends = trim.gain * (outputs - trim.offset) - counts
    return {
        direction: int(counts[direction * bends >= _NOTABLE_BEND].min(initial=NO_COUNT))
        for direction in (-1, 1)
    }
