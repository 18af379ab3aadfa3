"""How often a wrong message passes the CRC, which ends the retries."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import combinations
from operator import xor
from typing import NamedTuple

import numpy as np
import scipy

from saber_link.chip.experiment import Experiment
from saber_link.mapping.plan import Plan
from saber_link.schemes.crc import blind_spots, syndromes
from saber_link.schemes.operations import OPERATIONS
from saber_link.tails.precision import ALMOST_CERTAIN, TINY

_ALL_TURNED = 0.5
"""About this share of the harmful misreads turns every bit that it reaches. Others turn some at random."""


class PassingShare(NamedTuple):
    """The share of wrong messages that pass the CRC."""

    with_one_cause: float
    with_several_causes: float

    @property
    def total(self) -> float:
        """The sum of the two."""
        return min(self.with_one_cause + self.with_several_causes, 1.0)


def _wrong_bit_patterns(plan: Plan) -> dict[tuple[int, ...], float]:
    """Return each set of bits that one misread can turn, with its probability."""
    columns = []
    for bank in plan.banks:
        by_column = bank.product.output_map.tocsc().sorted_indices()
        columns += [tuple(bits.tolist()) for bits in np.split(by_column.indices, by_column.indptr[1:-1])]

    patterns = defaultdict[tuple[int, ...], float](float)
    for reached in filter(None, columns):
        patterns[reached] += _ALL_TURNED / len(columns)
        subsets = [bits for size in range(len(reached)) for bits in combinations(reached, size + 1)]
        for bits in subsets:
            patterns[bits] += (1 - _ALL_TURNED) / len(columns) / len(subsets)
    return patterns


@lru_cache(maxsize=32)
def _pattern_blind_spots(plan: Plan, crc_bits: int, degree: int) -> tuple[float, float]:
    """Return how often the CRC passes the wrong bits of one misread, and those of two."""
    of_bits = syndromes(crc_bits, degree).tolist()
    patterns = _wrong_bit_patterns(plan)
    by_syndrome = defaultdict[int, float](float)
    for bits, probability in patterns.items():
        by_syndrome[reduce(xor, (of_bits[bit] for bit in bits))] += probability
    # Two patterns pass together if their syndromes are equal, but the same one twice leaves no bit wrong.
    equal_syndromes = math.fsum(probability**2 for probability in by_syndrome.values())
    equal_patterns = math.fsum(probability**2 for probability in patterns.values())
    return by_syndrome[0], (equal_syndromes - equal_patterns) / (1 - equal_patterns)


def _shares_by_causes(experiment: Experiment) -> Sequence[float]:
    """Return the share that passes with 1, 2, ... causes. With any more, a message passes as a random one."""
    degree = experiment.scheme.operands.degree
    by_wrong_bits = blind_spots(experiment.crc_bits, degree)
    if experiment.encrypts:
        # One cause can turn any number of bits, so the number that passes most often is assumed.
        return [
            max(*by_wrong_bits[causes:], 2.0**-experiment.crc_bits) for causes in range(len(by_wrong_bits))
        ]
    if all(bank.product.output_map.nnz == bank.product.output_columns for bank in experiment.banks):
        return by_wrong_bits
    return _pattern_blind_spots(experiment.plan, experiment.crc_bits, degree)


def passing_share(experiment: Experiment, wrong_probability: float) -> PassingShare:
    """Return how often an attempt that is wrong with this probability passes the check all the same.

    Causes are taken to fall independently, so that their number is Poisson. A KEM's comparison lets none
    pass.
    """
    if OPERATIONS[experiment.operation].compares:
        return PassingShare(0.0, 0.0)
    shares = _shares_by_causes(experiment)
    mean_causes = -math.log1p(-min(max(wrong_probability, TINY), ALMOST_CERTAIN))
    is_wrong = -math.expm1(-mean_causes)
    with_few = scipy.stats.poisson.pmf(np.arange(len(shares)) + 1, mean_causes) * shares / is_wrong
    with_many = scipy.stats.poisson.sf(len(shares), mean_causes) * 2.0**-experiment.crc_bits / is_wrong
    return PassingShare(float(with_few[0]), float(with_few[1:].sum() + with_many))
