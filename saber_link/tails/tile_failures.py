"""How often one tile goes wrong, attempt after attempt, from its causes and what its attempts share.

Attempts can share an input, cells, converters, sums in step and the scheme's own noise. Each estimate here
follows one of these and misses the others' part, so the highest is the closest. An estimate is the
probability that the first attempt goes wrong, that the first two do, and so on, shape (attempts,).
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

import numpy as np

from device_models.array_types import Floats
from saber_link.schemes.operations import POLICIES
from saber_link.schemes.protocol import OwnNoise
from saber_link.tails.attribution import fixed_fraction
from saber_link.tails.bad_lines import failed_with_bad_conversions, failed_with_bad_lines
from saber_link.tails.causes import Cause, CauseGroups
from saber_link.tails.failed_attempts import (
    any_of,
    calibrated,
    either,
    exactly,
    first_all_fail,
    independent,
    scaled,
)
from saber_link.tails.first_attempt import FirstAttempt
from saber_link.tails.negation import negation_likeness
from saber_link.tails.outputs import OutputKind
from saber_link.tails.overlap import bad_column, chance_gains, rotation_gains
from saber_link.tails.own_noise import failed_in_same_bit
from saber_link.tails.precision import ALMOST_CERTAIN, TINY
from saber_link.tails.retries import CauseProbabilities, InCommon
from saber_link.tails.rotation import AlikePowers, gain_from_like_counts, with_repeated_powers


def scheme_failures(scheme_noise: OwnNoise, resends: bool, attempts: int) -> Floats:
    """Return the distribution of the attempts that the scheme's own noise fails, shape (attempts + 1,).

    A new ciphertext draws new noise, but a long key makes all of them noisier. Without a new ciphertext,
    either every attempt fails or none does.
    """
    key_probabilities = scheme_noise.keys / scheme_noise.keys.sum()
    if resends:
        return key_probabilities @ independent(scheme_noise.failures, attempts)
    return scaled(exactly(attempts, attempts), float(key_probabilities @ scheme_noise.failures))


class TileFailures:
    """The failures of one tile in so many attempts."""

    def __init__(self, first: FirstAttempt, scheme_noise: OwnNoise | None, attempts: int) -> None:
        """Only one tile of an operation is given ``scheme_noise``, so that those failures count once."""
        experiment = first.experiment
        self._first = first
        self._attempts = attempts
        self._policy = POLICIES[experiment.policy]
        self._is_rotated = self._policy.rotates and not experiment.encrypts
        self._is_rewritten = experiment.encrypts and any(each.programming for each in experiment.circuits)
        self._of_scheme = exactly(0, attempts)
        if scheme_noise:
            self._of_scheme = scheme_failures(scheme_noise, self._policy.resends, attempts)

    def _rates(self, distributions: Iterable[Floats]) -> Floats:
        """Return the estimate for these independent distributions and the scheme's own failures."""
        return first_all_fail(reduce(either, distributions, self._of_scheme))

    def _rates_sharing(
        self, groups: CauseGroups, probabilities: CauseProbabilities, in_common: InCommon
    ) -> Floats:
        """Return the estimate if the attempts, and the causes in each group, have only this in common."""
        one_of_each = self._first.retries.sharing(groups, probabilities, in_common, self._attempts)
        if in_common == "new_input" and not self._first.experiment.encrypts:
            one_of_each = list(map(self._with_overlap, groups, one_of_each))
        return self._rates(map(any_of, one_of_each, groups.values()))

    def _with_overlap(self, group: tuple[Cause, ...], failed: Floats) -> Floats:
        """Return the distribution for one column, raised for inputs that drive many of the same rows."""
        worst = max(group, key=self._first.alone.__getitem__)
        column = bad_column(worst.errors, self._first.retries.harm_by_code_error(worst))
        if not column:
            return failed
        gains = chance_gains(column, self._attempts)
        if self._is_rotated:
            gains *= rotation_gains(column, self._first.experiment.scheme.operands.degree, self._attempts)
        return calibrated(failed * gains, np.ones(()), float(first_all_fail(failed)[0]))

    def _rates_with_like_counts(self) -> Floats:
        """Return the estimate if attempts fail in different columns, whose counts are alike."""
        first = self._first
        by_key = self._rates(
            first.retries.with_like_neighbours(first.causes.by_hardware, first.clustered, self._attempts)
        )
        if not self._is_rotated:
            return by_key
        of_scheme = self._rates([])
        return of_scheme + np.maximum(by_key - of_scheme, 0) * gain_from_like_counts(first, self._attempts)

    def _sums_of_errors(self, same_input: bool) -> Iterator[list[tuple[OutputKind, Floats, float]]]:
        """Yield each way to sum the errors, as some outputs with their sum and its lasting fraction."""
        first = self._first
        yield [
            (errors.output, errors.pmf, errors.lasting_fraction(first.shares) if same_input else 0)
            for errors in first.sums_in_step
        ]

        has_sacs = bool(first.experiment.banks[0].rounds)
        of_independent_misreads = []
        for output, error_pmf in first.misread_sums.items():
            fixed = fixed_fraction([hit.errors for hit in first.hits[output]]) if same_input else 0.0
            # A column fails by one misread among many. If that partly lasts, it must be followed alone.
            if has_sacs or not fixed:
                of_independent_misreads.append((output, error_pmf, fixed))
        yield of_independent_misreads

    def _rates_in_same_bit(self, same_input: bool, first_rate: float) -> Iterator[Floats]:
        """Yield estimates that follow the scheme's own noise."""
        if self._first.experiment.encrypts:
            return
        hazard = -np.log1p(-min(first_rate, ALMOST_CERTAIN))
        for sums in self._sums_of_errors(same_input):
            counts = [output.count for output, _, _ in sums]
            one_of_each = [failed_in_same_bit(*of_output, self._attempts) for of_output in sums]
            wrong_bits = np.dot(counts, [first_all_fail(failed)[0] for failed in one_of_each])
            # One misread can turn several bits, so only a share of the bits count as failures of their own.
            share = min(hazard / max(wrong_bits, TINY), 1)
            yield self._rates(map(any_of, [scaled(failed, share) for failed in one_of_each], counts))

    def _rates_of_sums(self, failed_by_output: Mapping[OutputKind, Floats]) -> Floats:
        """Return the estimate, given the shape of the distribution for one output of each kind."""
        return self._rates(
            any_of(calibrated(failed, np.ones(()), self._first.sum_probability(output)), output.count)
            for output, failed in failed_by_output.items()
        )

    def _rates_with_bad_lines(self) -> Floats:
        """Return the estimate that follows the sums in step, if each attempt has another input."""
        return self._rates_of_sums(
            {
                errors.output: failed_with_bad_lines(errors.independent_lines, errors.output, self._attempts)
                for errors in self._first.sums_in_step
            }
        )

    def _rates_with_bad_conversions(self) -> Floats:
        """Return the estimate that follows the sums of several conversions, if attempts have one input."""
        return self._rates_of_sums(
            {
                output: failed_with_bad_conversions(hits, output, self._attempts)
                for output, hits in self._first.summed_hits.items()
                if sum(hits.values()) > 1
            }
        )

    def _highest(self, estimates: list[Floats], first_rate: float) -> Floats:
        """Return the highest of these estimates and of that for one bad converter."""
        first = self._first
        if first.causes.by_converter:
            estimates.append(self._rates_sharing(first.causes.by_converter, first.alone, "same_converter"))
        return np.minimum(np.max(estimates, axis=0), first_rate)

    def _rates_repeating(self, attempts: int) -> Floats:
        """Return the estimate that follows each read, if every attempt has the same cells and input."""
        first = self._first
        distributions = first.retries.repeating(first.causes.by_input, first.clustered, attempts)
        if attempts == self._attempts:
            return self._rates(distributions)
        (of_scheme, *_) = first_all_fail(self._of_scheme)
        return first_all_fail(reduce(either, distributions, independent(np.array(of_scheme), attempts)))

    def _with_same_input(self) -> Floats:
        by_read = self._rates_repeating(self._attempts)
        if self._attempts == 1:
            return by_read
        first_rate = by_read[0]
        in_same_bit = self._rates_in_same_bit(same_input=True, first_rate=first_rate)
        return self._highest([by_read, self._rates_with_bad_conversions(), *in_same_bit], first_rate)

    def _with_changing_attempts(self) -> Floats:
        """Return the estimate if each attempt has another input, new programming errors, or both."""
        first = self._first
        by_hardware = first.causes.by_hardware
        if self._is_rewritten:
            by_cause = [self._rates_sharing(by_hardware, first.clustered, "new_write")]
        else:
            by_cause = [
                self._rates_sharing(by_hardware, first.alone, "new_input"),
                self._rates_with_like_counts(),
            ]
        if not self._policy.changes_input:
            singly = CauseGroups({(cause,): count for cause, count in first.cause_counts.items()})
            by_cause.append(self._rates_sharing(singly, first.clustered, "same_state"))

        (first_rate,) = self._rates_repeating(1)
        estimates = [rates * (first_rate / rates[0]) if rates[0] else rates for rates in by_cause]
        estimates.append(self._rates_with_bad_lines())
        if not self._is_rewritten:
            estimates.append(
                self._rates(first.retries.with_stray_cells(by_hardware, first.alone, self._attempts))
            )
        if self._is_rotated:
            estimates += self._rates_in_same_bit(same_input=False, first_rate=first_rate)
        return self._highest(estimates, first_rate)

    def _with_repeated_powers(self, distinct_rates: Floats) -> Floats:
        """Return the estimate if powers may give like inputs. The scheme fails whichever are drawn."""
        of_scheme = self._rates([])
        of_hardware = np.maximum(np.array([distinct_rates, self._with_same_input()]) - of_scheme, 0)
        # What is left after the subtraction may be rounding error, which must not grow with the attempts.
        if_distinct, if_repeated = np.minimum.accumulate(of_hardware, axis=1)
        powers = 2 * self._first.experiment.scheme.operands.degree - 1
        alike = AlikePowers(
            same=0.0 if self._policy.distinct else 1 / powers,
            opposite=negation_likeness(self._first, if_distinct[1], if_repeated[1]) / powers,
        )
        return of_scheme + with_repeated_powers(if_distinct, if_repeated, alike)

    def all_wrong(self) -> Floats:
        """Return the best estimate."""
        if self._attempts == 1 or not (self._policy.changes_input or self._is_rewritten):
            return self._with_same_input()
        rates = self._with_changing_attempts()
        if self._is_rotated:
            rates = self._with_repeated_powers(rates)
        return np.minimum.accumulate(rates)
