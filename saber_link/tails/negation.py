"""How far a rotation that only negates an input acts as a repeat of that input.

x to the degree is -1, so this one power leaves every coefficient in its row. Modulo a power of two, negation
inverts the significant bits. Modulo a prime it keeps some: bit 8 of 3329 - u is nearly always that of u. Such
a cycle drives the same cells again, and meets the same fixed errors.
"""

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.conversion.operand_statistics import negation_correlations
from saber_link.tails.first_attempt import FirstAttempt
from saber_link.tails.precision import TINY

_LEAST_CORRELATION = 0.05
"""A smaller one may come from sampling the operands."""


def _hazards_by_cycle(first: FirstAttempt) -> dict[int, Floats]:
    """Return the hazard of each cycle's conversions, for each bank by its index."""
    banks = first.experiment.banks
    hazards: dict[int, Floats] = {}
    for (bank_index, cycle), causes in first.causes.by_cycle.items():
        of_bank = hazards.setdefault(bank_index, np.zeros(banks[bank_index].product.cycles))
        of_bank[cycle] = sum(count * first.alone[cause] for cause, count in causes.items())
    return hazards


def negation_likeness(first: FirstAttempt, distinct_rate: float, repeat_rate: float) -> float:
    """Return the probability of a true repeat that would add as many failures as a negation does.

    Let two cycles have the shares s and s' of the failures, and inputs with the correlation r. With r = 0
    both fail at s * s' times the distinct rate, and with r = 1 at sqrt(s * s') times the repeat rate. Between
    those, the logarithm is interpolated.

    Args:
        first: The tile's first attempt.
        distinct_rate: The probability that two attempts with unrelated inputs both fail.
        repeat_rate: The same for two attempts with one input.
    """
    if not 0 < distinct_rate < repeat_rate:
        return 0.0
    hazards = _hazards_by_cycle(first)
    total_hazard = max(sum(of_bank.sum() for of_bank in hazards.values()), TINY)
    excess_rate = 0.0
    for bank_index, of_bank in hazards.items():
        correlations = negation_correlations(first.experiment.banks[bank_index])
        correlations = np.where(correlations > _LEAST_CORRELATION, np.minimum(correlations, 1), 0)
        pair_shares = np.outer(of_bank / total_hazard, of_bank / total_hazard)
        if_unrelated = pair_shares * distinct_rate
        if_same = np.sqrt(pair_shares) * repeat_rate
        excess_rate += np.sum(if_unrelated ** (1 - correlations) * if_same**correlations - if_unrelated)
    return float(np.clip(excess_rate / repeat_rate, 0, 1))
