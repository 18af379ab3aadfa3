"""The distribution of one conversion's code error, alone and given what a trial's attempts have in common.

A code error is the converted value minus the true one. It is a whole number of ON-cell currents, which are
LSBs unless the ADC has a coarser step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from device_models.array_types import Floats, Ints
from saber_link.mapping.plan import Conversions
from saber_link.tails.conversion.distributions import ErrorDistribution, Normal, probability_between
from saber_link.tails.conversion.shared_errors import SharedError, VarianceSplit, shared_normal
from saber_link.tails.conversion.states import ConversionStates
from saber_link.tails.precision import TINY

_REACH_SIGMAS = 25
"""Code errors are listed out to this many sigmas of the analog error."""
_TIE_BREAK = 1e-9
"""Thresholds are lowered by this many ON-cell currents, so that a tie rounds up."""

# The fixed error is cut into bins. These numbers of bins, and this reach, are for each side of the bias.
_BINS_PER_SIGMA = 10
_MIN_BINS = 7 * _BINS_PER_SIGMA
_MAX_BINS = 250
_NON_NORMAL_REACH = 0.8
"""In ON-cell currents. A heavy tail can pass the half code however small its sigma is."""
_OPEN_END = 1e9
"""The outermost bins reach this far, to hold all that lies beyond the others."""


@dataclass(frozen=True, eq=False)
class ConditionalErrors:
    """The distribution of a code error, given what a trial's attempts have in common.

    They share a state, and a value of some error in that state. Given both, attempts are independent:

        P(code error | condition) = sum over state and value of
            P(state | condition) * P(value | state) * P(code error | state, value).
    """

    state_probabilities: Floats
    """P(state | condition), shape (conditions, states)."""
    value_probabilities: Sequence[Floats]
    """P(value | state): for each state, shape (values,)."""
    pmfs: Sequence[Floats]
    """P(code error | state, value): for each state, shape (values, code errors)."""


def _sharing_one_value(value_probabilities: Floats, pmfs: Floats) -> ConditionalErrors:
    """Return the errors of attempts that share only a value, so that there is one condition and one state."""
    return ConditionalErrors(np.ones((1, 1)), [value_probabilities], [pmfs])


class Misreads:
    """The code errors that a conversion's analog error causes.

    The properties named ``same_*`` and ``new_*`` give them for each thing that attempts can have in common.

    Attributes:
        states: The conversion's states, with its analog error in each.
        step: The ADC's step, in ON-cell currents.
        max_sigma: The sigma of the analog error in the noisiest state, in ON-cell currents.
        code_errors: The errors that can occur, from the most negative up, shape (code errors,).
        is_clipped: Whether each state's exact value is beyond the converter's range, shape (states,).
    """

    def __init__(
        self, states: ConversionStates, adc: Conversions, threshold_errors: Floats | None, max_error: int
    ) -> None:
        """Find the interval of analog errors that gives each code error in each state.

        Args:
            states: The conversion's states.
            adc: The plan of the bank's conversions.
            threshold_errors: For a column, whose states are its counts, the mean error of the threshold
                below each count. None after SACs.
            max_error: No code error is larger, unless clipping makes it so.
        """
        self.states = states
        self.step = adc.step
        self.max_sigma = math.sqrt(np.max(states.fixed.variance + states.fresh.variance))
        self._max_error = max_error

        state_count = len(states.bias)
        lowest, highest = adc.span
        column_clips = threshold_errors is not None and adc.clips
        max_clipping = max(state_count - highest, 0) if column_clips else 0
        analog_reach = math.ceil(np.abs(states.bias).max() + _REACH_SIGMAS * self.max_sigma)
        reach = min(analog_reach + adc.step + max_clipping, max(max_error, max_clipping))
        self.code_errors = np.arange(-reach, reach + 1)

        # The ends of each interval, shape (states, code errors).
        self._lows: Floats = np.tile(self.code_errors - adc.step / 2 - _TIE_BREAK, (state_count, 1))
        self._highs: Floats = self._lows + adc.step
        count = np.arange(state_count)[:, None]
        self.is_clipped = np.arange(state_count) > (highest if column_clips else state_count)
        converted = count + self.code_errors
        if threshold_errors is not None:
            self._lows += threshold_errors.take(converted, mode="clip")
            self._highs += threshold_errors.take(converted + 1, mode="clip")

        # The index of the code error that clipping turns each one into, shape (states, code errors).
        self._clipped_index: Ints | None = None
        if column_clips:
            clipped_errors = np.clip(converted, lowest, highest) - count
            self._clipped_index = np.clip(clipped_errors, -reach, reach) + reach

    def _quantize(self, state: int, offsets: Floats, noise: ErrorDistribution) -> Floats:
        """Return P(code error | offset) for an analog error of offset + noise, shape (offsets, code errors).

        With a coarse step the true value lies anywhere in its code, so before clipping

            P(e | offset) = P(e - step / 2 < offset + noise < e + step / 2) / step.
        """
        lows = self._lows[state] - offsets[:, None]
        highs = self._highs[state] - offsets[:, None]
        pmfs = probability_between(noise, state, lows, highs) / self.step

        # An error that is wider than all the listed ones is about uniform over them.
        below_all, _ = noise.tails(state, lows[:, :1])
        _, above_all = noise.tails(state, highs[:, -1:])
        pmfs += (below_all + above_all) / len(self.code_errors)

        if self._clipped_index is not None:
            pmfs = pmfs @ np.eye(len(self.code_errors))[self._clipped_index[state]]
        return pmfs / pmfs.sum(axis=-1, keepdims=True)

    def _binned_fixed_error(self, state: int) -> tuple[Floats, Floats]:
        """Return the probabilities and the middles of bins of bias + fixed error, each of shape (bins,).

        The edges of narrow bins include the half codes, where a misread begins.
        """
        fixed = self.states.fixed
        bias = self.states.bias[state]
        if not fixed.variance.any():
            return np.ones(1), np.array([bias])

        width = max(math.sqrt(fixed.variance[state]) / _BINS_PER_SIGMA, 1e-9)
        if not isinstance(fixed, Normal):
            width = max(width, _NON_NORMAL_REACH / _MAX_BINS)
        if width < 0.5:
            width = 0.5 / math.ceil(0.5 / width)
        bins = int(np.clip(self._max_error / width, _MIN_BINS, _MAX_BINS))
        edges = width * (round(bias / width) + np.arange(-bins, bins + 1.0))
        middles = (edges[1:] + edges[:-1]) / 2
        edges[0] = -_OPEN_END
        edges[-1] = _OPEN_END
        return probability_between(fixed, state, edges[:-1] - bias, edges[1:] - bias), middles

    @cached_property
    def same_input(self) -> ConditionalErrors:
        """The errors of attempts with the same chip and input, which share the state and the fixed error."""
        value_probabilities = []
        pmfs = []
        for state in range(len(self.states.bias)):
            probabilities, offsets = self._binned_fixed_error(state)
            value_probabilities.append(probabilities)
            pmfs.append(self._quantize(state, offsets, self.states.fresh))
        return ConditionalErrors(self.states.given_condition, value_probabilities, pmfs)

    @cached_property
    def pmf_by_state(self) -> Floats:
        """P(code error | state), shape (states, code errors)."""
        by_state = zip(self.same_input.value_probabilities, self.same_input.pmfs, strict=True)
        return np.array([probabilities @ pmfs for probabilities, pmfs in by_state])

    @cached_property
    def pmf(self) -> Floats:
        """P(code error) in one attempt, shape (code errors,)."""
        return self.states.probabilities @ self.pmf_by_state

    def steepness(self, state: int) -> float:
        """Return how fast a bias makes a state's misreads likelier, in nats for each sigma of its error.

        For a normal error that is about the threshold's distance in sigmas. For a bounded one it grows
        without limit as the threshold nears the bound.
        """
        sigma = math.sqrt(self.states.fixed.variance[state] + self.states.fresh.variance[state])
        if not sigma:
            return 0.0
        probabilities, offsets = self._binned_fixed_error(state)
        shift = offsets[1] - offsets[0] if len(offsets) > 1 else sigma / _BINS_PER_SIGMA

        def misread_probability(bias: float) -> float:
            pmf = probabilities @ self._quantize(state, offsets + bias, self.states.fresh)
            return max(float(pmf[self.code_errors != 0].sum()), TINY)

        biased = max(misread_probability(-shift), misread_probability(shift))
        return math.log(biased / misread_probability(0)) * sigma / shift

    def _given_shared(self, kind: SharedError) -> Floats:
        """Return P(code error | z) in one kind, shape (values of z, code errors).

        The state is drawn anew for each attempt.
        """
        pmfs = np.zeros((len(kind.sigmas), len(self.code_errors)))
        state_probabilities = kind.probabilities / kind.probabilities.sum()
        rest_variances = kind.rest_variances + self.states.fresh.variance[:, None]
        for state in np.flatnonzero(state_probabilities).tolist():
            values = slice(None) if kind.offsets[state].any() else slice(1)  # One serves if z has no effect.
            offsets = self.states.bias[state] + kind.offsets[state, values]
            rest = Normal(rest_variances[:, values, None])
            pmfs_in_state = self._quantize(state, offsets, rest)
            pmfs += state_probabilities[state] * pmfs_in_state
        return pmfs

    def _sharing(self, kinds: Sequence[SharedError]) -> ConditionalErrors:
        """Return the errors of attempts that share only one of these kinds and its z.

        The shared values of the result are all the pairs of the two, kind after kind.
        """
        masses = np.concatenate(
            [kind.probabilities.sum() * scipy.stats.norm.pdf(kind.sigmas) for kind in kinds]
        )
        return _sharing_one_value(
            masses / masses.sum(), np.vstack([self._given_shared(kind) for kind in kinds])
        )

    def _sharing_normal(self, shared_variance: Floats) -> ConditionalErrors:
        """Return the errors of attempts that share only a normal error. Its values are ``CHIP_SIGMAS``."""
        states = self.states
        rest_variance = states.fixed.variance - shared_variance
        return self._sharing(
            [shared_normal(states.probabilities, VarianceSplit(shared_variance, rest_variance))]
        )

    @cached_property
    def new_input(self) -> ConditionalErrors:
        """The errors of attempts with new inputs, which share the kind of column and the chip's error."""
        return self._sharing(self.states.column_kinds)

    @cached_property
    def same_cells(self) -> ConditionalErrors:
        """As ``new_input``, with all kinds taken as one, whose shared error is normal."""
        return self._sharing_normal(self.states.chip_variance)

    @cached_property
    def given_stray(self) -> Floats:
        """P(code error | the column's stray device), shape (values of ``states.strays``, code errors).

        A read may or may not drive that device's row. All its other errors are taken as normal and new.
        """
        states = self.states
        assert states.strays
        other_errors = Normal(states.fixed.variance + states.fresh.variance)
        if_driven = np.zeros((len(states.strays.errors), len(self.code_errors)))
        for state in np.flatnonzero(states.probabilities).tolist():
            offsets = states.bias[state] + states.strays.errors
            pmfs_in_state = self._quantize(state, offsets, other_errors)
            if_driven += states.probabilities[state] * pmfs_in_state
        if_undriven = if_driven[0]  # The first value stands for no stray device.
        density = states.driven.density
        return density * if_driven + (1 - density) * if_undriven

    @cached_property
    def same_converter(self) -> ConditionalErrors:
        """The errors of conversions that share only their ADC."""
        return self._sharing_normal(self.states.adc_variance)

    @cached_property
    def new_write(self) -> ConditionalErrors:
        """The errors of attempts that write the cells anew, which share the rest of the chip's error."""
        states = self.states
        rewritten_fraction = states.programming_variance / np.maximum(states.fixed.variance, TINY)
        return self._sharing_normal(np.maximum(states.chip_variance * (1 - rewritten_fraction), 0))

    @cached_property
    def same_state(self) -> ConditionalErrors:
        """The errors of attempts that share only the state, as when the same values are written again."""
        return _sharing_one_value(self.states.probabilities, self.pmf_by_state)


class StuckOrClippingErrors:
    """The code errors of a stuck cell or of clipping, which no noise changes.

    The fault is there with some probability, which is 1 for clipping. Then the input decides the error's
    size. The attributes mean what those of ``Misreads`` do.
    """

    step = 1

    def __init__(self, fault_probability: float, code_errors: Ints, faulty_pmf: Floats) -> None:
        """Take the errors, which include 0, and their probabilities if the fault is there."""
        faultless_pmf = (code_errors == 0).astype(float)
        self.is_clipping = fault_probability == 1
        self.code_errors = code_errors
        self.pmf = (1 - fault_probability) * faultless_pmf + fault_probability * faulty_pmf

        # The same input meets the very same error again. Another meets only the same fault.
        self.same_input = _sharing_one_value(self.pmf, np.eye(len(code_errors)))
        self.same_state = self.same_input
        self.new_input = _sharing_one_value(
            np.array([1 - fault_probability, fault_probability]), np.array([faultless_pmf, faulty_pmf])
        )
        self.new_write = self.new_input


CodeErrors = Misreads | StuckOrClippingErrors
"""The code errors of one conversion or one stuck cell."""


def error_probability(errors: CodeErrors) -> float:
    """Return the probability that the code error is not 0, summed so that a tiny one keeps its precision."""
    return float(errors.pmf[errors.code_errors != 0].sum())
