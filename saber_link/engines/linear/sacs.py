"""Carries moments through a round of shift-and-add crossbars (SACs).

A sum of terms with programmed weights w, behind an amplifier and a trim that together have the slope s, has

    mean     = the amplifier's trimmed output at the sum of w * mean
    variance = s^2 * sum of w^2 * variance

Means are in double precision, since a last round's sums need more than seven digits.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from error_models.amplifier import AmplifierModel, AnyAmplifier
from saber_link.chip.calibration import Trim, amplifier_trim_range
from saber_link.chip.chip import Rng, typical_sums
from saber_link.chip.circuits import Circuits
from saber_link.engines.linear.amplifiers import CompiledAmplifier, LoadedAmplifiers
from saber_link.engines.linear.moments import Moments, Source
from saber_link.mapping.plan import Round
from saber_link.numerics.kernels import fast_kernel

# A round's table of terms has these columns: the node that a term takes, its nominal weight, the row of
# weight errors that it uses, and the sum that it enters.
_SOURCE, _WEIGHT, _CELL, _SUM = range(4)
_NO_TRIM = Trim(gain=np.ones(()), offset=np.zeros(()))


@fast_kernel
def _sum_values(terms: Ints, weight_errors: Floats, values: Floats, sums: Floats) -> None:
    """Add each term's value times its weight to ``sums``."""
    for term in range(len(terms)):
        weight = float(terms[term, _WEIGHT])
        errors = weight_errors[terms[term, _CELL]]
        source = values[terms[term, _SOURCE]]
        total = sums[terms[term, _SUM]]
        for column in range(len(total)):
            total[column] += weight * (1.0 + errors[column]) * source[column]


@fast_kernel
def _sum_variances(terms: Ints, weight_errors: Floats, variances: Floats, sums: Floats) -> None:
    """Add each term's variance times its squared weight to ``sums``."""
    for term in range(len(terms)):
        nominal_weight = np.float32(terms[term, _WEIGHT])
        errors = weight_errors[terms[term, _CELL]]
        source = variances[terms[term, _SOURCE]]
        total = sums[terms[term, _SUM]]
        for column in range(len(total)):
            weight = nominal_weight * (np.float32(1) + errors[column])
            total[column] += weight * weight * source[column]


class ChipRound(NamedTuple):
    """One chip's SACs in one round."""

    weight_errors: Floats
    """These are relative, shape (cells, output columns)."""
    amplifiers: LoadedAmplifiers | None
    """There is a row for each kind of sum. Ideal amplifiers have none."""
    trim: Trim
    """This has a row for each sum."""


class BankRound:
    """Works out one round of a bank's sums, on any chip.

    Attributes:
        typical: The typical size of each sum, shape (sums, 1).
    """

    def __init__(
        self,
        plan: Round,
        output_columns: int,
        typical_inputs: Floats,
        model: AnyAmplifier,
        circuits: Circuits,
    ) -> None:
        """Prepare a round. The arguments are those of ``ChipSacs``."""
        self._model = model
        self._amplifier = CompiledAmplifier(model, np.float64) if isinstance(model, AmplifierModel) else None
        self._circuits = circuits
        self._shape = (len(plan.starts), output_columns)
        self.typical = typical_sums(plan, typical_inputs)
        # A buffer's errors are not in its weights, but in the signals that are written to it.
        self._weight_sigma = 0.0 if plan.rewritten else circuits.sac_weight_sigma

        # Exact weights can all use one row of errors, which is zero.
        cell_of_term = plan.cell if self._weight_sigma else np.zeros_like(plan.cell)
        sum_of_term = np.searchsorted(plan.starts, np.arange(len(plan.source)), "right") - 1
        self._terms = np.column_stack([plan.source, plan.weight, cell_of_term, sum_of_term])
        self._cells_shape = (int(cell_of_term.max()) + 1, output_columns)

        load = plan.loads[:, None].astype(float)
        self._noise_variance = model.noise_variance(load).astype(np.float32)
        self._trim_range = amplifier_trim_range(model, self.typical, load)
        # Sums of a kind share an amplifier, a load and a typical size, and so a trim too.
        settings = np.column_stack([plan.instance, load, self.typical])
        kinds, kind_of_sum = np.unique(settings, axis=0, return_inverse=True)
        self._kind_of_sum = kind_of_sum.ravel()
        self._instance_of_kind = kinds[:, 0].astype(np.int64)
        self._load_of_kind = kinds[:, 1:2].copy()
        self._typical_of_kind = kinds[:, 2:].copy()

    def draw(self, rng: Rng) -> ChipRound:
        """Draw and calibrate a chip's SACs, as ``ChipSacs`` does."""
        circuits = self._circuits
        weight_errors: Floats = np.zeros(self._cells_shape, np.float32)
        if self._weight_sigma:
            drawn = circuits.cell.weight_distribution.draw(rng, self._weight_sigma, self._cells_shape)
            weight_errors = np.ascontiguousarray(drawn, np.float32)
        if self._amplifier is None:
            return ChipRound(weight_errors, None, _NO_TRIM)

        instances = self._model.make(rng, (int(self._instance_of_kind.max()) + 1, self._shape[1]))
        by_kind = instances.map(itemgetter(self._instance_of_kind))
        amplifiers = self._amplifier.loaded(self._load_of_kind, by_kind)
        if circuits.calibration != "trim":
            return ChipRound(weight_errors, amplifiers, _NO_TRIM)
        trim = self._amplifier.trim(amplifiers, amplifiers, self._typical_of_kind)
        trim = trim.quantized(self._trim_range, circuits.trim_bits)
        return ChipRound(
            weight_errors, amplifiers, Trim(trim.gain[self._kind_of_sum], trim.offset[self._kind_of_sum])
        )

    def weighted_sums(self, chip: ChipRound, values: Floats) -> Floats:
        """Return the sums of some values of the stage before, shape (sums, output columns)."""
        sums = np.zeros(self._shape)
        _sum_values(self._terms, chip.weight_errors, values, sums)
        return sums

    def carry(
        self, chip: ChipRound, moments: Moments, adds_tia_noise: bool
    ) -> tuple[Moments, Floats | float]:
        """Return the moments after this round, and the slope from its sums to their trimmed outputs."""
        sums = self.weighted_sums(chip, moments.mean)
        variances = {source: np.zeros(self._shape, np.float32) for source in moments.variances}
        for source, variance in moments.variances.items():
            _sum_variances(self._terms, chip.weight_errors, variance, variances[source])
        if self._amplifier is None or chip.amplifiers is None:
            if adds_tia_noise:
                variances[Source.TIA] += sums**2
            return Moments(sums, variances), 1.0

        output, slope = self._amplifier.output_and_slope(chip.amplifiers, self._kind_of_sum, sums)
        trim_gain = chip.trim.gain.astype(np.float32)
        slope = slope * trim_gain
        power_gain = slope**2
        for variance in variances.values():
            variance *= power_gain
        noise_variance = np.full(self._shape, self._noise_variance * trim_gain**2, np.float32)
        variances[Source.CIRCUITS] = noise_variance + variances.get(Source.CIRCUITS, np.float32(0))
        if adds_tia_noise:
            variances[Source.TIA] += (trim_gain * output) ** 2
        return Moments(chip.trim.gain * (output - chip.trim.offset), variances), slope
