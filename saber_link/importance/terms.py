"""Splits a failure rate into terms, each of which is estimated on its own.

With a limit of r retries a trial fails if the CRC rejects r attempts and the next is wrong, or if it accepts
a wrong one before that. The trials that show the first also show wrong messages that pass, as long as few
errors make those. A message that passes only because the errors of several columns cancel is far rarer, so it
has terms of its own, with a tag for each of those columns.
"""

import math
from typing import NamedTuple

import numpy as np

from saber_link.chip.experiment import Experiment, TrialPoint
from saber_link.schemes.crc import fewest_passing_bits
from saber_link.schemes.operations import POLICIES

MOST_RETRIES = 15
"""Rates are estimated for retry limits up to this."""


class Term(NamedTuple):
    """The trials whose last attempt is wrong, after the CRC has rejected all those before it."""

    attempts: int
    last_tags: int = 1
    """The last attempt has so many tags. With more than one, only messages that pass the CRC count."""

    @property
    def attempt_of_tag(self) -> tuple[int, ...]:
        """The attempt that each tag of a scenario belongs to."""
        last = self.attempts - 1
        return (*range(last), *[last] * self.last_tags)


def fewest_cancelling_columns(experiment: Experiment) -> int:
    """Return how many output columns must err before several errors can pass the CRC together.

    A column of a multiplier such as Karatsuba's reaches several bits. It then takes as many columns as give
    more patterns of wrong bits than the CRC has values.
    """
    degree = experiment.scheme.operands.degree
    columns = experiment.banks[0].product.output_columns
    patterns_per_column = 2 ** (degree // columns) - 1
    count = 2 if columns < degree else max(fewest_passing_bits(experiment.crc_bits, degree), 2)
    while math.comb(columns, count) * patterns_per_column**count < 2**experiment.crc_bits:
        count += 1
    return count


def retries_can_help(point: TrialPoint) -> bool:
    """Return whether a wrong attempt can be noticed, and another can come out differently."""
    experiment, noise = point
    if not experiment.crc_bits:
        return False
    if POLICIES[experiment.policy].changes_input or noise.cells or noise.tia:
        return True
    for bank, circuits in experiment.banks_with_circuits:
        has_buffer = any(sums.rewritten for sums in bank.rounds)
        amplifiers = (circuits.tia, *circuits.sacs)
        has_noise = circuits.thermal_noise or any(
            model.noise_variance(np.ones(1)).any() for model in amplifiers
        )
        if has_noise or circuits.adc or (has_buffer and circuits.sac_weight_sigma):
            return True
    return False
