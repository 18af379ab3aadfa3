"""Retries that meet the scheme's own noise again, as they do unless a new ciphertext is sent.

A bit whose own noise has used up most of its margin is turned by small errors, whichever columns make them.
So one bit can be wrong in every attempt although no column is bad.
"""

import numpy as np
from scipy.linalg import circulant

from device_models.array_types import Floats
from saber_link.tails.failed_attempts import independent, partly_lasting
from saber_link.tails.outputs import OutputKind

_PHASE_BINS = 128
"""Where errors partly last, neighbouring phases are taken together in at most this many bins."""


def failed_in_same_bit(
    output: OutputKind, error_pmf: Floats, lasting_fraction: float, attempts: int
) -> Floats:
    """Return the distribution of the attempts that one output fails, shape (attempts + 1,).

    P(k fail) = sum over its exact phases of P(phase) * P(k fail | phase). An output that is
    wrong in exact arithmetic is the scheme's own failure, and is left out.

    Args:
        output: Its kind.
        error_pmf: The distribution of the sum of the crossbar's errors in one output, shape (phases,).
        lasting_fraction: The fraction of that sum's variance which every attempt meets again.
        attempts: The number of attempts in a trial.
    """
    phases = output.right_part(output.phases)
    wrong_given_phase = np.minimum(circulant(error_pmf)[output.right_phases :].sum(axis=0), 1)
    if not lasting_fraction:
        return phases @ independent(wrong_given_phase, attempts)

    failed = np.zeros(attempts + 1)
    possible = np.flatnonzero(phases)
    for of_bin in np.array_split(possible, min(_PHASE_BINS, len(possible))):
        mass = phases[of_bin].sum()
        failed += mass * partly_lasting(
            phases[of_bin] @ wrong_given_phase[of_bin] / mass, lasting_fraction, attempts
        )
    return failed
