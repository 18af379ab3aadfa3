"""Measures the decision time of a converter's comparator, with ideal sources and no mismatch."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats
from netlists.comparator import CLOCK_RISE, INPUT_SIGNS, LATCHED_AT, Latch
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator

LARGE_OVERDRIVE = 0.06
"""This many volts outweigh any offset that a comparator may have."""
DECIDED_SHARE = 0.1
"""A comparator has decided once its outputs differ by this share of the supply."""
STRETCHES = (1, 2, 4, 8, 16, 32, 64)
"""The bit time is tried at these multiples, until the comparator keeps up."""
_STEPS_PER_BIT = 100
_KEPT_TIMINGS = 32


class Decision(NamedTuple):
    """How a comparator follows an input of one size."""

    bit_time: float
    """This is the shortest of the bit times tried at which it does, in seconds."""
    seconds: float
    """It takes this long from the clock's rise, or from its input's change if it waits for no clock."""
    is_inverted: bool


class Timing(NamedTuple):
    """A comparator's decisions on half an LSB and on a large input. None says that it never follows one."""

    fine: Decision | None
    coarse: Decision | None

    @property
    def seconds(self) -> float:
        """Its decision time on half an LSB, or on the large input if its offset is greater. It may be NaN."""
        decision = self.fine or self.coarse
        return decision.seconds if decision else np.nan


def _bit_times_to_decide(phase: Floats, share_of_supply: Floats) -> float | None:
    """Return when the outputs' difference rises for good, counted in one bit time, or None if it does not."""
    in_step = (phase >= 0) & (phase <= LATCHED_AT)
    phase = phase[in_step]
    share_of_supply = share_of_supply[in_step]
    (undecided,) = np.nonzero(share_of_supply < DECIDED_SHARE)
    if not undecided.size:
        return 0.0
    last = undecided[-1]
    if last == len(phase) - 1:
        return None
    return float(np.interp(DECIDED_SHARE, share_of_supply[last : last + 2], phase[last : last + 2]))


def _decision(spice: Simulator, bit_time: float, overdrive: float, supply: float) -> Decision | None:
    """Return how a comparator follows its input at one bit time, or None if it does not."""
    end = len(INPUT_SIGNS) * bit_time
    step = bit_time / _STEPS_PER_BIT
    analysis = Analysis(f"tran {step!r} {end!r} 0 {step!r}", ("time", "above", "below"), end=end)
    parameters = {"xbarlab_bit_time": bit_time, "xbarlab_overdrive": overdrive}
    (transient,) = spice.run(SpiceRun((analysis,), parameters=parameters))
    share_of_supply = (transient["above"] - transient["below"]) / supply

    for polarity in (1, -1):
        # The first decision is left out, since it starts from an operating point and not from a reset.
        phases = [
            _bit_times_to_decide(transient["time"] / bit_time - number, polarity * sign * share_of_supply)
            for number, sign in enumerate(INPUT_SIGNS)
            if number
        ]
        if None not in phases:
            slowest = max(filter(None, phases), default=0.0)
            start = CLOCK_RISE if slowest > CLOCK_RISE else 0.0
            return Decision(bit_time, (slowest - start) * bit_time, is_inverted=polarity < 0)
    return None


@lru_cache(_KEPT_TIMINGS)
def _timing(deck: str, bit_time: float, lsb: float, supply: float, timeout: float) -> Timing:
    with Simulator(deck, timeout) as spice:

        def first_decision(overdrive: float) -> Decision | None:
            decisions = (_decision(spice, stretch * bit_time, overdrive, supply) for stretch in STRETCHES)
            return next(filter(None, decisions), None)

        return Timing(fine=first_decision(lsb / 2), coarse=first_decision(max(LARGE_OVERDRIVE, lsb)))


def time_comparator(latch: Latch, timeout: float = 60.0) -> Timing:
    """Return how fast, and which way round, a converter's comparator decides."""
    return _timing(latch.timing_deck().text(), latch.bit_time, latch.lsb, latch.process.supply, timeout)
