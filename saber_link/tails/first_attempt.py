"""How often each of a tile's causes fails one attempt, and what the causes that matter most are like."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from device_models.array_types import Floats
from saber_link.chip.experiment import Experiment
from saber_link.tails.attribution import (
    FailureShare,
    failure_probability,
    find_shares,
    fixed_fraction,
    hits_by_output,
)
from saber_link.tails.causes import Cause, Causes, Hit
from saber_link.tails.conversion.code_errors import Misreads
from saber_link.tails.correlated_errors import CorrelatedErrors
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import ALMOST_CERTAIN, TINY
from saber_link.tails.retries import CauseProbabilities, RetryModel

_RANDOM_BIT = 0.5
"""However large its errors are, a bit is wrong only this often."""
_LOW_SIGNIFICANCE_DIVISOR = 6
"""A read has low significance if a code error of 1 shifts the phase by less than the ring over this."""
_LOW_SIGNIFICANCE_SHARE = 0.1
"""Such reads of columns are summed in step if they make more than this fraction of the misreads' failures."""
_HARMFUL_READ_RATIO = 10
"""A read counts towards the depth if the most harmful one fails at most this many times as often."""


def _hits_that_add_up(
    hits: Mapping[Hit, int], shares: Mapping[Hit, FailureShare], has_sacs: bool
) -> set[Hit]:
    """Return the hits whose errors make an output wrong by their sum, and not one at a time.

    After SACs that is every misread. For columns it is the low-significance misreads, if they matter.
    """
    failures = {
        hit: count * shares[hit].probability
        for hit, count in hits.items()
        if isinstance(hit.errors, Misreads)
    }
    if has_sacs:
        return set(failures)
    low = {hit for hit in failures if abs(hit.weight) < hit.output.ring_size / _LOW_SIGNIFICANCE_DIVISOR}
    if sum(failures[hit] for hit in low) > _LOW_SIGNIFICANCE_SHARE * sum(failures.values()):
        return low
    return set()


class FirstAttempt:
    """The failures of one attempt on one tile, in trials whose message's phases have one distribution.

    Attributes:
        experiment: The tile's design and operation.
        causes: What can go wrong in it.
        cause_counts: How many there are of each cause.
        hits: For each kind of output, how many of each hit one such output gets.
        misread_sums: For each kind of output, the distribution of the sum of its misreads if they were
            independent.
        summed_hits: For each kind of output, those of its hits that do harm by their sum.
        sums_in_step: The sums whose terms are not independent.
        alone: Each cause's probability of failing an attempt, on its own.
        clustered: The same among the others, with which it may strike together.
        shares: Each hit's share of the failures of its output.
        retries: How those causes go together from attempt to attempt.
    """

    def __init__(self, experiment: Experiment, causes: Causes) -> None:
        self.experiment = experiment
        self.causes = causes
        self.cause_counts = causes.counts()
        self.hits = hits_by_output(self.cause_counts)
        self.shares: dict[Hit, FailureShare] = {}
        self.misread_sums: dict[OutputKind, Floats] = {}
        for output, hits in self.hits.items():
            shares, self.misread_sums[output] = find_shares(output, hits)
            self.shares |= shares

        self.summed_hits: dict[OutputKind, dict[Hit, int]] = {}
        self.sums_in_step: list[CorrelatedErrors] = []
        # An encryption, or a multiplier that divides, scatters a line's errors so that they do not add up.
        if not experiment.encrypts and experiment.plan.divisor == 1:
            for output in self.hits:
                self._sum_in_step(output)

        self.alone = {
            cause: min(failure_probability(cause, self.shares), ALMOST_CERTAIN) for cause in self.cause_counts
        }
        self.retries = RetryModel(self.alone, self.shares)
        self.clustered = self._with_clustering()

    def _sum_in_step(self, output: OutputKind) -> None:
        """Scale the shares of correlated hits, so that they add up to the hazard of their true sum."""
        hits = self.hits[output]
        has_sacs = bool(self.experiment.banks[0].rounds)
        summed_hits = _hits_that_add_up(hits, self.shares, has_sacs)
        self.summed_hits[output] = {hit: count for hit, count in hits.items() if hit in summed_hits}
        errors = CorrelatedErrors(self.causes, output, summed_hits)
        if not errors.matters():
            return

        independent_hazard = sum(hits[hit] * self.shares[hit].probability for hit in summed_hits)
        hazard = -math.log1p(-errors.wrong_probability())
        factor = hazard / max(independent_hazard, TINY)
        if not has_sacs:
            factor = max(factor, 1)
        for hit in summed_hits:
            share = self.shares[hit]
            self.shares[hit] = replace(share, probability=min(factor * share.probability, _RANDOM_BIT))
        self.sums_in_step.append(errors)

    def sum_probability(self, output: OutputKind) -> float:
        """Return the probability that its summed hits make one output wrong."""
        hazard = sum(count * self.shares[hit].probability for hit, count in self.summed_hits[output].items())
        return min(hazard, _RANDOM_BIT)

    def bit_rate(self, scheme_rate: float) -> float:
        """Return the rate of wrong bits: the scheme's own plus 1 - exp(-H / bits), for all hits' hazard H."""
        hazards = []
        for output, hits in self.hits.items():
            for hit, count in hits.items():
                probability = min(self.shares[hit].probability, ALMOST_CERTAIN)
                hazards.append(-output.count * count * math.log1p(-probability))
        bits = self.experiment.scheme.operands.degree
        return min(scheme_rate - math.expm1(-sum(hazards) / bits), _RANDOM_BIT)

    def _with_clustering(self) -> CauseProbabilities:
        """Return the causes' probabilities, lowered for misreads that strike the same attempt together.

        A sum in step has counted that already.
        """
        if self.sums_in_step:
            return self.alone
        factor = self.retries.clustering_factor(self.causes.by_hardware, self.alone)
        return {
            cause: probability * factor if isinstance(cause.errors, Misreads) else probability
            for cause, probability in self.alone.items()
        }

    def misreads(self) -> Iterator[tuple[Cause, Misreads, float]]:
        """Yield each cause that is a misread, with its errors and its share of the whole hazard."""
        hazards = {cause: count * self.alone[cause] for cause, count in self.cause_counts.items()}
        total = max(sum(hazards.values()), TINY)
        for cause, hazard in hazards.items():
            if isinstance(cause.errors, Misreads) and hazard:
                yield cause, cause.errors, hazard / total

    def depths(self, rates: Floats) -> Floats:
        """Return, for each retry limit, how many sigmas out the misreads that cause failures lie.

        The depth is that of a normal error which strays, to either side, as often as one of the reads that
        matter. A retry deepens only its fixed part. With N such reads and a fixed fraction f of the variance,

            depth = -Phi^-1(p / 2),  where p = -ln(1 - rates[0]) / N * (rates / rates[0]) ** f.

        Args:
            rates: The operation's failure rate for each retry limit, from 0.
        """
        noisy_reads = {
            cause: count
            for cause, count in self.cause_counts.items()
            if isinstance(cause.errors, Misreads) and cause.errors.max_sigma
        }
        if not noisy_reads:
            return np.zeros(len(rates))
        least_that_matters = max(self.alone[cause] for cause in noisy_reads) / _HARMFUL_READ_RATIO
        reads = sum(count for cause, count in noisy_reads.items() if self.alone[cause] >= least_that_matters)
        first_probability = -math.log1p(-min(rates[0], ALMOST_CERTAIN)) / reads
        fixed = fixed_fraction([cause.errors for cause in self.cause_counts])
        probabilities = first_probability * (rates / rates[0]) ** fixed
        return -ndtri(np.clip(probabilities, TINY, 1) / 2)
