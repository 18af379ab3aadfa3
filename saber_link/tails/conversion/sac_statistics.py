"""The states of a conversion after SACs, which are bins of drawn keys and inputs, and its clipping.

Such a conversion sums many cells, so its errors are taken as normal whatever the cells' distribution is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from device_models.array_types import Floats, Ints
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.mapping.plan import Bank
from saber_link.numerics.modular_pmf import centred, wrap_pmf
from saber_link.schemes.protocol import Scheme
from saber_link.tails.conversion.cell_errors import fixed_cell_errors
from saber_link.tails.conversion.circuit_moments import CircuitErrors
from saber_link.tails.conversion.distributions import Normal
from saber_link.tails.conversion.read_counts import count_distribution
from saber_link.tails.conversion.sac_sampling import SacDraws, SummedReads, sample_conversion
from saber_link.tails.conversion.shared_errors import SharedError, VarianceSplit, shared_normal
from saber_link.tails.conversion.states import ConversionStates, DrivenCells
from saber_link.tails.precision import TINY

_STATE_BINS = 48
_BINNING_SIGMAS = 6
"""Draws are sorted into states by their bias plus this many sigmas: the size of a rare error."""
_KEY_BINS = 12
"""Keys are sorted into this many conditions, by the signals that they lead one to expect."""
_KIND_EDGES = np.array([0, 0.55, 0.85, 0.96, 0.992, 0.9985, 1])
"""Lines are sorted by their expected variance, and cut into kinds at these probabilities."""
_CORRELATION_QUANTILES = 16
_CLIPPING_DRAWS = 40_000
"""The number of groups of rows, over all keys, that are drawn to find how often a converter clips."""
_CLIPPING_SIGMAS = 8
"""Clipping errors are listed out to this many sigmas of the sum."""


class _DrawnErrors(NamedTuple):
    """The analog error in each draw, in ON-cell currents and their squares. Shapes are (draws,)."""

    bias: Floats
    """Its magnitude."""
    fixed_variance: Floats
    fresh_variance: Floats
    chip_variance: Floats
    expected_variance: Floats
    """About what the key gives on average over inputs."""
    programming_variance: Floats
    common_correlation: Floats
    """The correlation of the chip's part with the one error of the weights that most keys meet."""


def _drawn_errors(
    reads: SummedReads,
    draws: SacDraws,
    conversion: int,
    circuit: CircuitErrors,
    circuits: Circuits,
    noise: ReadNoise,
) -> _DrawnErrors:
    """Return the error in each draw. Each source adds its relative sigma squared times its power."""
    cells = fixed_cell_errors(circuits)
    on_power = circuit.on_gain[conversion] * draws.cell_power
    off_power = circuit.off_power[conversion]
    weight_variance = circuits.sac_weight_sigma**2

    # OFF cells are driven as ON cells are, so their fixed errors add in step by the same factor.
    in_step = np.divide(
        draws.fixed_cell_power, draws.cell_power, out=np.ones_like(on_power), where=draws.cell_power > 0
    )
    programming = cells.on_programming.variance * on_power + cells.off_programming.variance * off_power
    programming *= in_step
    # The OFF cells of a read, about a quarter of its rows, all drift the same way.
    off_shift = cells.off_shift**2 * off_power * reads.heights.max() / 4
    selectors_and_drift = (circuits.column.selector_sigma**2 + cells.drift.variance) * on_power * in_step
    cells_and_circuits = programming + off_shift + selectors_and_drift + circuit.fixed_variance[conversion]
    sac_weights = weight_variance * (draws.node_power - draws.buffer_power)

    # A buffer's cells are written in every attempt, so their errors are fresh.
    fresh = noise.cells.on**2 * on_power + noise.cells.off**2 * off_power + circuit.fresh_variance[conversion]
    tia_noise = noise.tia**2 * circuit.tia_gain[conversion] * draws.node_power
    fresh += tia_noise + weight_variance * draws.buffer_power

    # Another input meets all of the ADC's and weights' variance again, and the driven fraction of the rest.
    adc_variance = circuit.adc_variance[conversion]
    chip = (cells_and_circuits - adc_variance) * draws.driven_fraction + adc_variance + sac_weights
    cell_variance = cells.on_programming.variance + cells.drift.variance + noise.cells.on**2
    node_variance = weight_variance + noise.tia**2
    return _DrawnErrors(
        bias=np.abs(circuit.bias[conversion] + cells.on_shift * draws.value),
        fixed_variance=cells_and_circuits + sac_weights,
        fresh_variance=fresh,
        chip_variance=chip,
        expected_variance=cell_variance * draws.stored_power / 2 + node_variance * draws.expected_node_power,
        programming_variance=programming,
        common_correlation=draws.alignment * np.sqrt(np.maximum(sac_weights, 0) / np.maximum(chip, TINY)),
    )


def _bin_indices(values: Floats, bins: int) -> Ints:
    """Return the bin of each value, among bins of equal width. Only those that hold a value are numbered."""
    positions = (values - values.min()) / (np.ptp(values) + 1e-30) * bins
    _, indices = np.unique(positions.astype(int), return_inverse=True)
    return indices


def _joint_with_input_weight(
    scheme: Scheme, bank: Bank, reads: SummedReads, draws: SacDraws, state_of_draw: Ints
) -> Floats:
    """Return P(input weight and state) where one vector of bits drives every read, shape (weights, states).

    The count of the most significant read shows the input's weight. So for each input weight, the draws are
    reweighted by P(count | input weight) / P(count).
    """
    top_bit_slice = int(np.abs(reads.gains).argmax())
    counts = count_distribution(scheme, bank, top_bit_slice, int(reads.heights[0]), float(reads.densities[0]))
    likelihood_ratios = counts.given_input_weight / np.maximum(counts.probabilities, TINY)
    given_input_weight = [
        np.bincount(state_of_draw, draws.weights * ratios[draws.top_count]) for ratios in likelihood_ratios
    ]
    return counts.input_weight_probabilities[:, None] * given_input_weight


def _joint_with_key_kind(draws: SacDraws, state_of_draw: Ints) -> Floats:
    """Return P(kind of key and state), shape (kinds, states)."""
    kind_of_draw = _bin_indices(np.sqrt(draws.expected_node_power), _KEY_BINS)
    joint = [
        np.bincount(state_of_draw, np.where(kind_of_draw == kind, draws.weights, 0.0))
        for kind in range(kind_of_draw.max() + 1)
    ]
    return np.array(joint)


def _weights_by_kind(draws: SacDraws, drawn: _DrawnErrors) -> list[Floats]:
    """Return the draws' weights in each kind of line, which add up to that kind's probability.

    Every conversion has kinds of the same probabilities, so that those of one line can share their kind.
    """
    order = np.argsort(drawn.expected_variance, kind="stable")
    kind_of_draw = np.empty(len(order), int)
    kind_of_draw[order] = np.searchsorted(_KIND_EDGES[1:-1], np.cumsum(draws.weights[order]))
    by_kind = []
    for kind, kind_probability in enumerate(np.diff(_KIND_EDGES)):
        weights = np.where(kind_of_draw == kind, draws.weights, 0)
        if not weights.any():
            weights = draws.weights
        by_kind.append(weights * kind_probability / weights.sum())
    return by_kind


def _common_correlations(weights_by_kind: list[Floats], drawn: _DrawnErrors) -> Floats:
    """Return equally likely values of ``common_correlation`` in each kind, shape (kinds, values)."""
    order = np.argsort(drawn.common_correlation)
    quantiles = (np.arange(_CORRELATION_QUANTILES) + 0.5) / _CORRELATION_QUANTILES
    return np.array(
        [
            np.interp(quantiles * weights.sum(), np.cumsum(weights[order]), drawn.common_correlation[order])
            for weights in weights_by_kind
        ]
    )


def _line_kinds(weights_by_kind: list[Floats], drawn: _DrawnErrors, state_of_draw: Ints) -> list[SharedError]:
    """Return what a new input meets again in each kind of line."""
    kinds = []
    for weights in weights_by_kind:
        probabilities = np.bincount(state_of_draw, weights).astype(float)
        shared, fixed = (
            np.bincount(state_of_draw, weights * variances) / np.maximum(probabilities, TINY)
            for variances in (drawn.chip_variance, drawn.fixed_variance)
        )
        kinds.append(shared_normal(probabilities, VarianceSplit(shared, np.maximum(fixed - shared, 0))))
    return kinds


def _columns_with_like_cells(bank: Bank, reads: SummedReads) -> int:
    """Return how many neighbouring output columns count as one kind of key. It divides their total.

    Neighbours hold nearly the same cells, and flip alike over about half of a column's height.
    """
    half_height = reads.heights.max() / 2 + 1
    power_of_two = 1 << int(np.log2(half_height))
    return int(np.gcd(bank.product.output_columns, power_of_two))


def sac_states(
    scheme: Scheme, bank: Bank, conversion: int, circuit: CircuitErrors, circuits: Circuits, noise: ReadNoise
) -> ConversionStates:
    """Return the states of one of a bank's conversions.

    Draws whose errors are about as large make one state. Its probability is the sum of their importance
    weights, and its bias and variances are their weighted means.
    """
    reads, draws = sample_conversion(scheme, bank, conversion)
    drawn = _drawn_errors(reads, draws, conversion, circuit, circuits, noise)
    rare_error = drawn.bias + _BINNING_SIGMAS * np.sqrt(drawn.fixed_variance + drawn.fresh_variance)
    state_of_draw = _bin_indices(rare_error, _STATE_BINS)
    probabilities = np.maximum(np.bincount(state_of_draw, draws.weights), TINY)

    def mean_by_state(values: Floats) -> Floats:
        return np.bincount(state_of_draw, draws.weights * values) / probabilities

    if reads.input_vectors == 1:
        joint = _joint_with_input_weight(scheme, bank, reads, draws, state_of_draw)
        run_length = bank.product.output_columns
    else:
        joint = _joint_with_key_kind(draws, state_of_draw)
        run_length = _columns_with_like_cells(bank, reads)
    condition_masses = joint.sum(axis=1)

    weights_by_kind = _weights_by_kind(draws, drawn)
    mean_weight_power = float(draws.weights @ (draws.node_power - draws.buffer_power))
    mean_weight_variance = circuits.sac_weight_sigma**2 * mean_weight_power
    pooled_variance = circuit.fixed_variance[conversion] - circuit.adc_variance[conversion]
    mean_variance = float(draws.weights @ (drawn.fixed_variance + drawn.fresh_variance))
    top_counts = mean_by_state(draws.top_count.astype(float)) * len(reads.heights)
    has_signed_sums = bank.layout.flip and len(bank.rounds) > 1
    return ConversionStates(
        probabilities=probabilities,
        given_condition=joint / np.maximum(condition_masses, TINY)[:, None],
        condition_probabilities=condition_masses / condition_masses.sum(),
        run_length=run_length,
        bias=mean_by_state(drawn.bias),
        fixed=Normal(mean_by_state(drawn.fixed_variance)),
        fresh=Normal(mean_by_state(drawn.fresh_variance)),
        chip_variance=mean_by_state(drawn.chip_variance),
        column_kinds=_line_kinds(weights_by_kind, drawn, state_of_draw),
        adc_variance=np.full(len(probabilities), circuit.adc_variance[conversion]),
        programming_variance=mean_by_state(drawn.programming_variance),
        pooled_fraction=float(pooled_variance / max(mean_variance, TINY)),
        driven=DrivenCells(
            rows=int(reads.heights.sum()),
            density=float(reads.densities[np.abs(reads.gains).max(axis=(0, 2)).argmax()]),
            stored=top_counts / np.maximum(mean_by_state(draws.driven_fraction), TINY),
            on_count=top_counts,
            variance=mean_by_state(drawn.programming_variance),
        ),
        rare_key_fraction=mean_weight_variance / max(mean_variance, TINY) if has_signed_sums else 0.0,
        common_correlations=_common_correlations(weights_by_kind, drawn) if mean_weight_variance else None,
    )


def _value_moments_by_key(reads: SummedReads) -> tuple[Floats, Floats]:
    """Draw keys, and return the mean and variance of the exact value over inputs, each of shape (keys,).

    A row that adds v when it is driven, with probability d, adds v * d to the mean and v**2 * d * (1 - d) to
    the variance.
    """
    pattern_probabilities = reads.pattern_probabilities(_CLIPPING_DRAWS // len(reads.heights))
    keys = reads.draw_keys(np.random.default_rng(0), pattern_probabilities)
    row_values = np.einsum("gcp,dgp,dgkp->dgck", reads.gains, keys.signs, keys.on, optimize=True)
    density = reads.densities[:, None]
    means = np.einsum("dgck,dgk->d", row_values * density, keys.rows)
    variances = np.einsum("dgck,dgk->d", row_values**2 * density * (1 - density), keys.rows)
    return means, variances


def clipping_errors(scheme: Scheme, bank: Bank, conversion: int, max_error: int) -> tuple[Ints, Floats]:
    """Return the code errors of a converter that is too narrow for its sum, and their probabilities.

    For a given key the sum is taken as normal. So at the top of the range, averaged over keys,

        P(more than n is clipped off) = Phi((mean - top - 1/2 - n) / sigma),

    and likewise at the bottom. Errors wrap around at ``max_error``, and both results have an entry for each.
    """
    means, variances = _value_moments_by_key(SummedReads(scheme, bank, conversion))
    sigmas = np.sqrt(variances + 1e-9)
    modulus = 2 * max_error + bank.product.modulus % 2
    excesses = np.arange(min(modulus, _CLIPPING_SIGMAS * int(np.sqrt(variances.max())) + 2))

    pmf = np.zeros(modulus)
    for end, direction in zip(bank.conversions.span, (-1, 1), strict=True):
        past_end = direction * (means - end) - 0.5
        beyond = np.array([ndtr((past_end - excess) / sigmas).mean() for excess in excesses])
        listed = wrap_pmf(-direction * excesses[1:], -np.diff(beyond), modulus)
        pmf += listed + beyond[-1] / modulus  # Larger errors are taken as uniform.
    pmf[0] += 1 - pmf.sum()
    return centred(np.arange(modulus), modulus), pmf
