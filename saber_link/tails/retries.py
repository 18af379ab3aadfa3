"""How a trial's attempts fail together, given each cause's probability and what the attempts have in common.

Given what they share, attempts fail independently. So the distribution of failed attempts is a binomial one,
averaged over what is shared. That gives only its shape: it is then scaled to the probability of failing one
attempt that ``attribution`` found.
"""

import math
from collections.abc import Collection, Hashable, Mapping
from functools import cache, reduce
from itertools import chain
from typing import Literal

import numpy as np

from device_models.array_types import Floats
from saber_link.tails.attribution import FailureShare, harm_by_lasting_phase
from saber_link.tails.causes import Cause, CauseGroups, Hit
from saber_link.tails.conversion.code_errors import ConditionalErrors, Misreads
from saber_link.tails.failed_attempts import any_of, calibrated, either, independent, scaled
from saber_link.tails.precision import TINY

_PHASE_BINS = 128
"""The lasting part of a phase is followed in at most this many bins."""
_PLACES_IN_CODE = 17
"""The true value's place within a coarse code is followed at no more than this many points."""

CauseProbabilities = Mapping[Cause, float]
"""The probability that each cause fails one attempt."""
InCommon = Literal["new_input", "new_write", "same_state", "same_converter"]
"""What attempts have in common, as the name of the attribute of ``Misreads`` that describes it."""


def _conditional_errors(cause: Cause, in_common: InCommon) -> ConditionalErrors:
    """Return a cause's code errors given what attempts have in common. They have a single state."""
    return getattr(cause.errors, in_common)


def _binned_harms(hit: Hit, share: FailureShare) -> tuple[Floats, Floats]:
    """Return ``harm_by_lasting_phase`` for a few phases that stand for all, and the mass of each.

    A bin of phases is stood for by the one that fails most, with a mass that gives the whole bin's failures.
    Bins whose harms are the same are merged. The shapes are (code errors, bins) and (bins,).
    """
    harms = harm_by_lasting_phase(hit, share)
    failures = share.lasting_phase * (hit.errors.pmf @ harms)
    bins = np.array_split(np.arange(len(failures)), min(_PHASE_BINS, len(failures)))
    worst_phases = [phases[failures[phases].argmax()] for phases in bins]
    bin_failures = [failures[phases].sum() for phases in bins]
    masses = share.lasting_phase[worst_phases] * bin_failures / np.maximum(failures[worst_phases], TINY)
    distinct_harms, merged_bin = np.unique(harms[:, worst_phases], axis=1, return_inverse=True)
    return distinct_harms, np.bincount(merged_bin.ravel(), masses).astype(float)


def _failed_with_same_input(hit: Hit, share: FailureShare, attempts: int) -> Floats:
    """Return the distribution of the attempts that one hit fails, if they all have the same input.

    They share the conversion's state, its fixed error, the lasting phase, and the true value's place in a
    coarse code. That place allows only one in every ``step`` code errors.

    Returns:
        Shape (conditions, attempts + 1), up to a factor on all entries but that for no failure.
    """
    errors = hit.errors
    conditional = errors.same_input
    harms, phase_masses = _binned_harms(hit, share)
    half_step = errors.step // 2
    places = np.unique(np.linspace(-half_step, half_step, _PLACES_IN_CODE).round())

    failed_by_state = np.zeros((len(conditional.pmfs), attempts + 1))
    for place in places:
        allowed = np.flatnonzero((errors.code_errors - place) % errors.step == 0)
        for state, pmfs in enumerate(conditional.pmfs):
            # One attempt's probability of failing, shape (fixed errors, phase bins).
            probabilities = np.minimum((errors.step * pmfs[:, allowed]) @ harms[allowed], 1)
            failed_by_fixed_error = phase_masses @ independent(probabilities, attempts)
            failed_by_state[state] += conditional.value_probabilities[state] @ failed_by_fixed_error
    return conditional.state_probabilities @ failed_by_state


def _representative_hits(causes: CauseProbabilities, shares: Mapping[Hit, FailureShare]) -> dict[Cause, Hit]:
    """Return, for each cause, a hit that shows how its failures go together.

    That is its most harmful hit, or to save work an earlier one with the same errors and octave of weight.
    """
    first_of_kind: dict[Hashable, Hit] = {}
    representatives = {}
    for cause in causes:
        worst = max((hit for hit, _ in cause.hits), key=lambda hit: shares[hit].probability)
        octave = math.frexp(worst.weight)[1] if isinstance(worst.errors, Misreads) else None
        is_harmless = not shares[worst].probability
        kind = (worst.errors, worst.output.right_phases, octave, is_harmless)
        representatives[cause] = first_of_kind.setdefault(kind, worst)
    return representatives


def _union(first: Floats, second: Floats) -> Floats:
    """Return the probability of either of two independent events, without losing a tiny one."""
    return first + second * (1 - first)


class RetryModel:
    """Gives the distribution of failed attempts, shape (attempts + 1,), for each kind of group of causes."""

    def __init__(self, causes: CauseProbabilities, shares: Mapping[Hit, FailureShare]) -> None:
        @cache
        def failed_with_same_input(hit: Hit, attempts: int) -> Floats:
            return _failed_with_same_input(hit, shares[hit], attempts)

        @cache
        def harm_by_code_error(hit: Hit) -> Floats:
            return harm_by_lasting_phase(hit, shares[hit]) @ shares[hit].lasting_phase

        self._representatives = _representative_hits(causes, shares)
        self._failed_with_same_input = failed_with_same_input
        self._harm_by_code_error = harm_by_code_error

    def repeating(
        self, groups: CauseGroups, probabilities: CauseProbabilities, attempts: int
    ) -> list[Floats]:
        """Return a distribution for all the groups of each kind, which one input drives in every attempt.

        The groups in a run of output columns share a condition, such as the input's weight. So they are
        combined for each condition, that is averaged over, and then the runs are combined.
        """
        distributions = []
        for group, count in groups.items():
            errors = group[0].errors
            if isinstance(errors, Misreads):
                conditions = errors.states.condition_probabilities
                run_length = errors.states.run_length
            else:
                conditions = np.ones(1)
                run_length = 1

            by_cause = []
            for cause in group:
                failed = self._failed_with_same_input(self._representatives[cause], attempts)
                by_cause.append(calibrated(failed, conditions, probabilities[cause]))
            one_group = reduce(either, by_cause)
            one_run = conditions @ any_of(one_group, run_length)
            distributions.append(any_of(one_run, count // run_length))
        return distributions

    def harm_by_code_error(self, cause: Cause) -> Floats:
        """Return the probability that each of a cause's code errors fails an attempt, up to a factor."""
        return self._harm_by_code_error(self._representatives[cause])

    def given_shared_value(self, cause: Cause, probability: float, in_common: InCommon) -> Floats:
        """Return P(the cause fails an attempt | shared value), with a mean of about ``probability``."""
        conditional = _conditional_errors(cause, in_common)
        given_value = conditional.pmfs[0] @ self.harm_by_code_error(cause)
        mean = float(conditional.value_probabilities[0] @ given_value)
        if not mean:
            return np.full(len(given_value), probability)
        return np.minimum(given_value * (probability / mean), 1)

    def sharing(
        self,
        groups: Collection[tuple[Cause, ...]],
        probabilities: CauseProbabilities,
        in_common: InCommon,
        attempts: int,
    ) -> list[Floats]:
        """Return a distribution for one group of each kind, whose causes and attempts share only a value v.

        P(k fail) = sum over v of P(v) * Binomial(k; attempts, P(any cause fails one | v)).
        """
        distinct_causes = dict.fromkeys(chain(*groups))
        given_value = {
            cause: self.given_shared_value(cause, probabilities[cause], in_common)
            for cause in distinct_causes
        }
        distributions = []
        for group in groups:
            value_probabilities = _conditional_errors(group[0], in_common).value_probabilities[0]
            any_cause_fails = reduce(_union, (given_value[cause] for cause in group))
            one_group = value_probabilities @ independent(any_cause_fails, attempts)

            wanted_total = sum(probabilities[cause] for cause in group)
            actual_total = float(sum(value_probabilities @ given_value[cause] for cause in group))
            correction = wanted_total / actual_total if actual_total else 1
            distributions.append(scaled(one_group, correction))
        return distributions

    def with_stray_cells(
        self, groups: CauseGroups, probabilities: CauseProbabilities, attempts: int
    ) -> list[Floats]:
        """Return a distribution for all the columns of each kind, if attempts share only a stray device.

        It is not scaled to a first attempt's probability, of which such devices may make only a small part.
        """
        distributions = []
        for group, count in groups.items():
            errors = group[0].errors
            if not (isinstance(errors, Misreads) and errors.states.strays):
                continue
            any_cause_fails = np.zeros_like(errors.states.strays.probabilities)
            for cause in group:
                assert isinstance(cause.errors, Misreads)
                harms = self.harm_by_code_error(cause)
                harms = harms * probabilities[cause] / max(float(cause.errors.pmf @ harms), TINY)
                any_cause_fails = _union(any_cause_fails, np.minimum(cause.errors.given_stray @ harms, 1))
            one_column = errors.states.strays.probabilities @ independent(any_cause_fails, attempts)
            distributions.append(any_of(one_column, count))
        return distributions

    def with_like_neighbours(
        self, groups: CauseGroups, probabilities: CauseProbabilities, attempts: int
    ) -> list[Floats]:
        """Return a distribution for all the columns of each kind, if attempts share only how full they are.

        Neighbouring output columns hold nearly the same key coefficients. So a run of them, which is taken as
        half of a read's rows, stores about as many ON cells.
        """
        distributions = []
        for group, count in groups.items():
            errors = group[0].errors
            if not (isinstance(errors, Misreads) and errors.states.cells):
                hazard = count * sum(probabilities[cause] for cause in group)
                distributions.append(independent(np.array(-math.expm1(-hazard)), attempts))
                continue
            given_value = sum(
                self.given_shared_value(cause, probabilities[cause], "new_input") for cause in group
            )
            masses = errors.new_input.value_probabilities[0].reshape(len(errors.states.column_kinds), -1)
            kind_probabilities = masses.sum(axis=1)
            hazards = (masses * np.reshape(given_value, masses.shape)).sum(axis=1) / kind_probabilities
            run_length = math.gcd(count, 1 << max(errors.states.cells.rows.bit_length() - 2, 0))
            one_run = kind_probabilities @ independent(-np.expm1(-run_length * hazards), attempts)
            distributions.append(any_of(one_run, count // run_length))
        return distributions

    def clustering_factor(self, groups: CauseGroups, probabilities: CauseProbabilities) -> float:
        """Return how often causes that meet the same cells fail an attempt, relative to independent ones.

        It is at most 1: a bad cell is misread again and again in one attempt, which still fails only once.
        """
        analog = {group: count for group, count in groups.items() if isinstance(group[0].errors, Misreads)}
        misreads = (cause.errors for cause in chain(*analog) if isinstance(cause.errors, Misreads))
        if not any(errors.states.chip_variance.any() for errors in misreads):
            return 1.0

        distributions = self.sharing(analog, probabilities, "new_input", attempts=1)
        clustered = sum(
            count * failed[1] for count, failed in zip(analog.values(), distributions, strict=True)
        )
        if not clustered:
            return 1.0
        if_independent = []
        for group, count in analog.items():
            log_all_pass = sum(math.log1p(-probabilities[cause]) for cause in group)
            if_independent.append(-count * math.expm1(log_all_pass))
        return min(clustered / sum(if_independent), 1.0)
