"""Derives the input noise of a latched comparator from its transistors.

A latch regenerates exponentially, so the time that it takes shows how far its input was from its threshold:

    overdrive = known overdrive * exp(-(decision time - known decision time) / time constant).

That makes a decision into an analog outcome, whose noise ``clocked_noise`` finds. It holds whatever gates
follow the latch. The known overdrive is small, so that jitter, which flips no decision, adds next to nothing.
"""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from netlists.comparator import CLOCK_RISE, LATCHED_AT, Latch
from netlists.deck import Deck
from pyspice_flows.benches.clocked_noise import ClockedCircuit, clocked_noise
from pyspice_flows.benches.comparator import DECIDED_SHARE, LARGE_OVERDRIVE
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun, Vectors
from pyspice_flows.ngspice.simulator import Simulator

_OVERDRIVE_VOLTS = 5e-4
_KICK_COULOMBS = 2e-18
"""On the few femtofarads of a small latch's node, this is worth much less than the overdrive."""
_BISECTIONS = 14
_STEPS_PER_BIT = 200
_LOWEST_FREQUENCY = 1e5
"""Slower flicker noise counts as offset, as it does for a TIA at the default read time."""
_LEAST_TIME_CONSTANT = 1e-4
"""A comparator whose time constant is less than this share of a bit time does not regenerate."""
_EARLIER_SHARE = 0.1
"""Noise counts from this share of a bit time before the clock rises. By then the reset has erased older."""
_STRETCHES = (1, 3)
_KEPT_RESULTS = 64


def _decision_time(decided_volts: float, transient: Vectors) -> float:
    """Return when a latch's outputs first differ by so many volts, or the transient's end if never."""
    time = transient["time"]
    difference = transient["above"] - transient["below"]
    (decided,) = np.nonzero(difference >= decided_volts)
    if not decided.size or not decided[0]:
        return float(time[0] if decided.size else time[-1])
    around = slice(decided[0] - 1, decided[0] + 1)
    log_difference = np.log(np.maximum(difference[around], decided_volts / 100))
    return float(np.interp(math.log(decided_volts), log_difference, time[around]))


def _decide(spice: Simulator, bit_time: float, volts: float) -> Vectors:
    end = LATCHED_AT * bit_time
    step = bit_time / _STEPS_PER_BIT
    analysis = Analysis(f"tran {step!r} {end!r} 0 {step!r}", ("time", "above", "below"), end=end)
    return spice.run(SpiceRun((analysis,), {"vagainst": volts}))[0]


def _threshold(spice: Simulator, bit_time: float) -> float:
    """Return the input at which a latch flips, in volts."""
    low = -LARGE_OVERDRIVE
    high = LARGE_OVERDRIVE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        transient = _decide(spice, bit_time, middle)
        if transient["above"][-1] > transient["below"][-1]:
            high = middle
        else:
            low = middle
    return (low + high) / 2


@lru_cache(_KEPT_RESULTS)
def _noise(deck: Deck, bit_time: float, supply: float, timeout: float) -> float | None:
    decision_time = partial(_decision_time, DECIDED_SHARE * supply)
    with Simulator(deck.text(), timeout) as spice:
        threshold = _threshold(spice, bit_time)
        slow, usual, fast = (
            decision_time(_decide(spice, bit_time, threshold + factor * _OVERDRIVE_VOLTS))
            for factor in (2 / 3, 1, 3 / 2)
        )
    time_constant = (slow - fast) / math.log(9 / 4)
    is_in_time = CLOCK_RISE * bit_time < fast and slow < LATCHED_AT * bit_time
    if not is_in_time or time_constant < _LEAST_TIME_CONSTANT * bit_time:
        return None

    circuit = ClockedCircuit(
        deck=deck,
        end=min(slow + 2 * time_constant, LATCHED_AT * bit_time),
        vectors=("above", "below"),
        outcome=lambda transient: _OVERDRIVE_VOLTS * (usual - decision_time(transient)) / time_constant,
        start=(CLOCK_RISE - _EARLIER_SHARE) * bit_time,
        lowest_frequency=_LOWEST_FREQUENCY,
        kick=_KICK_COULOMBS,
    )
    (noise,) = clocked_noise(circuit, [{"vagainst": threshold + _OVERDRIVE_VOLTS}], timeout)
    return math.sqrt(noise.variance) or None


def latch_noise(latch: Latch, timeout: float = 60.0) -> float | None:
    """Return a latch's input noise in volts rms, with that of any resistance in its reference.

    It is None for a comparator that has no noisy device or does not regenerate. One that is too slow to
    decide so small an input in its bit time is given longer, which leaves its noise as it is.
    """
    for stretch in _STRETCHES:
        slower = replace(latch, bit_time=stretch * latch.bit_time)
        deck = latch.subcircuit.written_out(slower.decision_deck())
        if noise := _noise(deck, slower.bit_time, latch.process.supply, timeout):
            return noise
    return None
