"""How often one tile goes wrong, attempt after attempt, from its causes and what its attempts share."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from device_models.array_types import Floats
from saber_link.chip.experiment import Experiment
from saber_link.schemes.operations import POLICIES
from saber_link.schemes.protocol import OwnNoise
from saber_link.tails.attribution import (
    FailureShare,
    failure_probability,
    find_shares,
    fixed_fraction,
    hits_by_output,
)
from saber_link.tails.causes import CauseGroups, Causes, Hit
from saber_link.tails.conversion.code_errors import Misreads
from saber_link.tails.correlated_errors import CorrelatedErrors
from saber_link.tails.failed_attempts import (
    any_of,
    either,
    exactly,
    first_all_fail,
    independent,
    partly_lasting,
    scaled,
)
from saber_link.tails.outputs import OutputKind
from saber_link.tails.precision import ALMOST_CERTAIN, TINY
from saber_link.tails.retries import CauseProbabilities, InCommon, RetryModel

_RANDOM_BIT = 0.5
"""However large its errors are, a bit is wrong only this often."""
_LOW_SIGNIFICANCE_DIVISOR = 6
"""A read has low significance if a code error of 1 shifts the phase by less than the ring over this."""
_LOW_SIGNIFICANCE_SHARE = 0.1
"""Such reads of columns are summed in step if they make more than this fraction of the misreads' failures."""
_HARMFUL_READ_RATIO = 10
"""A read counts towards the depth if the most harmful one fails at most this many times as often."""


class _SumInStep(NamedTuple):
    """The errors that add up in step on one kind of output."""

    errors: CorrelatedErrors
    wrong_probability: float
    """The probability that they make one output wrong."""
    output_count: int


def _scheme_failures(scheme_noise: OwnNoise, resends: bool, attempts: int) -> Floats:
    """Return the distribution of the attempts that the scheme's own noise fails, shape (attempts + 1,).

    A new ciphertext draws new noise, but a long key makes all of them noisier. Without a new ciphertext,
    either every attempt fails or none does.
    """
    key_probabilities = scheme_noise.keys / scheme_noise.keys.sum()
    if resends:
        return key_probabilities @ independent(scheme_noise.failures, attempts)
    return scaled(exactly(attempts, attempts), float(key_probabilities @ scheme_noise.failures))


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


class TileFailures:
    """The failures of one tile, in trials whose message's phases have one distribution.

    Attributes:
        bit_rate: The probability that a message bit is wrong in a first attempt.
    """

    def __init__(self, experiment: Experiment, causes: Causes, scheme_noise: OwnNoise | None) -> None:
        """Find each cause's probability of failing an attempt.

        Only one tile of an operation is given ``scheme_noise``, so that the scheme's own failures count once.
        """
        self._experiment = experiment
        self._causes = causes
        self._scheme_noise = scheme_noise
        self._cause_counts = causes.counts()
        self._hits = hits_by_output(self._cause_counts)
        self._shares = find_shares(self._hits)

        self._sums_in_step: list[_SumInStep] = []
        # An encryption, or a multiplier that divides, scatters a line's errors so that they do not add up.
        if not experiment.encrypts and experiment.plan.divisor == 1:
            for output in self._hits:
                self._sum_in_step(output)
        self.bit_rate = self._bit_rate()

        # Each cause's probability of failing an attempt, first on its own and then among the others.
        self._alone = {
            cause: min(failure_probability(cause, self._shares), ALMOST_CERTAIN)
            for cause in self._cause_counts
        }
        self._retries = RetryModel(self._alone, self._shares)
        self._clustered = self._with_clustering()

    def _sum_in_step(self, output: OutputKind) -> None:
        """Scale the shares of correlated hits, so that they add up to the hazard of their true sum."""
        hits = self._hits[output]
        has_sacs = bool(self._experiment.banks[0].rounds)
        summed_hits = _hits_that_add_up(hits, self._shares, has_sacs)
        errors = CorrelatedErrors(self._causes, output, summed_hits)
        if not errors.matters():
            return

        independent_hazard = sum(hits[hit] * self._shares[hit].probability for hit in summed_hits)
        hazard = -math.log1p(-errors.wrong_probability())
        factor = hazard / max(independent_hazard, TINY)
        if not has_sacs:
            factor = max(factor, 1)
        for hit in summed_hits:
            share = self._shares[hit]
            self._shares[hit] = replace(share, probability=min(factor * share.probability, _RANDOM_BIT))
        self._sums_in_step.append(
            _SumInStep(errors, min(factor * independent_hazard, _RANDOM_BIT), output.count)
        )

    def _bit_rate(self) -> float:
        """Return the scheme's own bit rate plus 1 - exp(-H / bits), where H is the hazard of all hits."""
        hazards = []
        for output, hits in self._hits.items():
            for hit, count in hits.items():
                probability = min(self._shares[hit].probability, ALMOST_CERTAIN)
                hazards.append(-output.count * count * math.log1p(-probability))
        bits = self._experiment.scheme.operands.degree
        scheme_rate = self._scheme_noise.bit_rate if self._scheme_noise else 0
        return min(scheme_rate - math.expm1(-sum(hazards) / bits), _RANDOM_BIT)

    def _with_clustering(self) -> CauseProbabilities:
        """Return the causes' probabilities, lowered for misreads that strike the same attempt together.

        A sum in step has counted that already.
        """
        if self._sums_in_step:
            return self._alone
        factor = self._retries.clustering_factor(self._causes.by_hardware, self._alone)
        return {
            cause: probability * factor if isinstance(cause.errors, Misreads) else probability
            for cause, probability in self._alone.items()
        }

    def _rates(self, distributions: list[Floats], attempts: int) -> Floats:
        """Return ``first_all_fail`` for these independent distributions and the scheme's own failures."""
        if self._scheme_noise:
            resends = POLICIES[self._experiment.policy].resends
            of_scheme = _scheme_failures(self._scheme_noise, resends, attempts)
        else:
            of_scheme = exactly(0, attempts)
        return first_all_fail(reduce(either, distributions, of_scheme))

    def _rates_repeating(self, attempts: int) -> Floats:
        """Return the rates if every attempt has the same cells and the same input."""
        return self._rates(
            self._retries.repeating(self._causes.by_input, self._clustered, attempts), attempts
        )

    def _rates_sharing(
        self, groups: CauseGroups, probabilities: CauseProbabilities, in_common: InCommon, attempts: int
    ) -> Floats:
        """Return the rates if the attempts, and the causes in each group, have only this in common."""
        return self._rates(self._retries.sharing(groups, probabilities, in_common, attempts), attempts)

    def _estimates_for_changing_attempts(
        self, new_input: bool, rewritten: bool, attempts: int
    ) -> list[Floats]:
        """Return estimates of the rates if each attempt has a new input, new programming errors, or both."""
        by_hardware = self._causes.by_hardware
        if not rewritten:
            return [self._rates_sharing(by_hardware, self._alone, "new_input", attempts)]
        estimates = [self._rates_sharing(by_hardware, self._clustered, "new_write", attempts)]
        if not new_input:
            singly = CauseGroups({(cause,): count for cause, count in self._cause_counts.items()})
            estimates.append(self._rates_sharing(singly, self._clustered, "same_state", attempts))
        return estimates

    def _estimates_from_sums(self, new_input: bool, attempts: int) -> list[Floats]:
        """Return the rates that each sum in step gives, taken as one normal error that partly lasts."""
        estimates = []
        for errors, probability, output_count in self._sums_in_step:
            if probability:
                lasting_fraction = errors.lasting_fraction(new_input, depth=-ndtri(probability / 2))
                one_output = partly_lasting(probability, lasting_fraction, attempts)
                estimates.append(first_all_fail(any_of(one_output, output_count)))
        return estimates

    def all_wrong(self, attempts: int) -> Floats:
        """Return the probability that the first attempt goes wrong, that the first two do, and so on.

        Attempts can share an input, cells, converters and sums in step. Each estimate follows one of these
        and misses the others' part, so the highest is the closest. The shape is (attempts,).
        """
        experiment = self._experiment
        policy = POLICIES[experiment.policy]
        new_input = policy.resends or policy.rotates
        rewritten = experiment.encrypts and any(circuits.programming for circuits in experiment.circuits)

        if attempts > 1 and (new_input or rewritten):
            first_rate = self._rates_repeating(1)[0]
            estimates = []
            for rates in self._estimates_for_changing_attempts(new_input, rewritten, attempts):
                estimates.append(rates * (first_rate / rates[0]) if rates[0] else rates)
        else:
            estimates = [self._rates_repeating(attempts)]
            first_rate = estimates[0][0]

        by_converter = self._causes.by_converter
        if by_converter:
            estimates.append(self._rates_sharing(by_converter, self._alone, "same_converter", attempts))
        estimates += self._estimates_from_sums(new_input, attempts)
        return np.minimum(np.max(estimates, axis=0), first_rate)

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
            for cause, count in self._cause_counts.items()
            if isinstance(cause.errors, Misreads) and cause.errors.max_sigma
        }
        if not noisy_reads:
            return np.zeros(len(rates))
        least_that_matters = max(self._alone[cause] for cause in noisy_reads) / _HARMFUL_READ_RATIO
        reads = sum(count for cause, count in noisy_reads.items() if self._alone[cause] >= least_that_matters)
        first_probability = -math.log1p(-min(rates[0], ALMOST_CERTAIN)) / reads
        fixed = fixed_fraction([cause.errors for cause in self._cause_counts])
        probabilities = first_probability * (rates / rates[0]) ** fixed
        return -ndtri(np.clip(probabilities, TINY, 1) / 2)
