"""Gives the analog error of a column that goes straight to its ADC, for each count of driven ON cells."""

from collections.abc import Sequence

import numpy as np

from device_models.array_types import Floats
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.tails.conversion.cell_errors import cell_error, fixed_cell_errors
from saber_link.tails.conversion.circuit_moments import CircuitErrors
from saber_link.tails.conversion.column_kinds import ColumnVariances, column_kinds
from saber_link.tails.conversion.distributions import CellSums, ErrorDistribution, Normal, SummedCells
from saber_link.tails.conversion.ir_drop import IrDropErrors
from saber_link.tails.conversion.read_counts import CountDistribution
from saber_link.tails.conversion.states import ColumnCells, ConversionStates, DrivenCells
from saber_link.tails.conversion.stray_cells import Devices, StrayCells, stray_cells
from saber_link.tails.precision import TINY

_SMALL_OFF_CELL_ERROR = 0.002
"""OFF cells are taken as one normal error while each adds no more than this, in ON-cell currents rms."""
_MIN_OFF_PROBABILITY_RATIO = 0.3
"""The OFF cells' binomial probability is at least this times the input's density, which bounds its size."""
_THRESHOLD_MET_AGAIN = 0.5
"""Retries with new inputs share this fraction of the mismatch variance that belongs to single thresholds.

An ADC makes so many conversions that its worst threshold is often met again. The fraction is empirical. With
2.1% of capacitor mismatch and three retries, 0 gives a rate 2 bits below counted trials, and 1 gives a rate
1.7 bits above them.
"""


class _CellsOfRead:
    """The ON and OFF cells that a read drives, for each count."""

    def __init__(self, counts: CountDistribution, circuit: CircuitErrors, leak: float) -> None:
        """Fit a binomial distribution to the number of driven OFF cells, with its true mean and variance.

        With d for the density, that mean is m = d * (height - stored), and that variance is
        m * (1 - d) + d**2 * var(stored). So the binomial has p = d * (1 - d * var(stored) / m) and n = m / p.
        """
        self._circuit = circuit
        self._leak = leak
        self._on_cells = np.arange(len(counts.probabilities))

        mean_off_cells = (counts.height - counts.mean_stored) * counts.density
        overall_mean = max(float(counts.probabilities @ mean_off_cells), 1e-9)
        excess_spread = counts.density * counts.stored_variance / overall_mean
        self._off_probability = counts.density * max(1 - excess_spread, _MIN_OFF_PROBABILITY_RATIO)
        self._off_cells = np.rint(mean_off_cells / self._off_probability).astype(int)

    def total_error(
        self,
        on_parts: Sequence[Floats],
        off_parts: Sequence[Floats],
        on_is_normal: bool,
        variance: Floats,
        others: Sequence[SummedCells] = (),
    ) -> ErrorDistribution:
        """Return the sum of these cells' errors and of a normal error, for each count.

        Args:
            on_parts: The parts of an ON cell's relative error, as ``CellError`` has them.
            off_parts: The same for an OFF cell.
            on_is_normal: Whether an ON cell's error is normal, so that only its variance is needed.
            variance: That of the normal error, in ON-cell currents squared, shape (counts,).
            others: Any more errors that are not normal.
        """
        gains = np.sqrt(self._circuit.on_gain)
        on_cells = SummedCells(on_parts, self._on_cells, gains)
        off_cells = SummedCells(off_parts, self._off_cells, self._leak * gains, self._off_probability)

        tabulated = list(others)
        if on_is_normal:
            variance = variance + on_cells.variance
        else:
            tabulated.append(on_cells)
        if off_cells.sigma * self._leak > _SMALL_OFF_CELL_ERROR:
            tabulated.append(off_cells)
        else:
            variance = variance + off_cells.sigma**2 * self._circuit.off_power
        return CellSums(tabulated, variance) if tabulated else Normal(variance)


def circuit_variances(circuit: CircuitErrors, circuits: Circuits, noise: ReadNoise) -> tuple[Floats, Floats]:
    """Return the fixed and the fresh variance that a column has even with perfect cells.

    The fixed variance is that of the fitted circuits plus the selectors' mismatch. The fresh variance is the
    fitted circuits' noise plus the TIA's relative noise. Both are in ON-cell currents squared, with the shape
    (counts,).
    """
    count = np.arange(len(circuit.bias))
    fixed = circuit.fixed_variance + circuits.column.selector_sigma**2 * count * circuit.on_gain
    fresh = circuit.fresh_variance + circuit.tia_gain * (noise.tia * count) ** 2
    return fixed, fresh


def _ir_drop_variance(
    ir_drop: IrDropErrors | None, circuit: CircuitErrors, count_probabilities: Floats
) -> Floats:
    """Return the part of the circuits' fixed variance that IR drop makes, shape (counts,)."""
    analog_variance = circuit.fixed_variance - circuit.adc_variance
    if not ir_drop:
        return np.zeros_like(analog_variance)
    return analog_variance * min(ir_drop.variance / float(count_probabilities @ analog_variance), 1)


def _strays(counts: CountDistribution, circuit: CircuitErrors, circuits: Circuits) -> StrayCells | None:
    """Return the stray device that programming errors which are not normal, or drift, can give a column."""
    cell = circuits.cell
    errors = fixed_cell_errors(circuits)
    programming = cell.programming(circuits.programming)
    gain = float(counts.probabilities @ np.sqrt(circuit.on_gain))
    on_cells = float(counts.probabilities @ counts.mean_stored)
    off_cells = counts.height - on_cells
    sources = [(errors.drift, 1.0, on_cells)]
    if not programming.on.is_normal:
        sources.append((errors.on_programming, 1.0, on_cells))
    if not programming.off.is_normal:
        sources.append((errors.off_programming, cell.leak, off_cells))
    return stray_cells(
        [
            Devices(gain * conductance * error.parts[0], number * cell.devices)
            for error, conductance, number in sources
            if error.parts
        ]
    )


def column_states(
    counts: CountDistribution,
    output_columns: int,
    circuit: CircuitErrors,
    circuits: Circuits,
    noise: ReadNoise,
    ir_drop: IrDropErrors | None = None,
) -> ConversionStates:
    """Return the states of a column's conversion. In the state with a count of n:

    - the bias is the circuits', plus the mean shift of n ON cells and of the driven OFF cells;
    - the fixed error is those cells' programming errors and drift, plus the circuits' fixed error;
    - the fresh error is those cells' read noise, plus the circuits' noise.

    Args:
        counts: The distribution of the read's count.
        output_columns: The number of output columns that one input drives together.
        circuit: What the fitted circuits add, by count.
        circuits: The bank's models and the variation of its cells.
        noise: The noise that is new in every read.
        ir_drop: The distribution of IR drop's part of the circuits' error. Without it that is normal too.
    """
    cell = circuits.cell
    count = np.arange(len(counts.probabilities))
    driven = _CellsOfRead(counts, circuit, cell.leak)
    fixed_circuit_variance, fresh_circuit_variance = circuit_variances(circuit, circuits, noise)

    ir_drop_variance = _ir_drop_variance(ir_drop, circuit, counts.probabilities)
    ir_drop_terms = []
    if ir_drop:
        ir_drop_terms.append(SummedCells([ir_drop.quantiles], np.ones_like(count), np.sqrt(ir_drop_variance)))

    cells = fixed_cell_errors(circuits)
    on_parts = cells.on_programming.parts + cells.drift.parts
    on_is_normal = not cells.drift.parts and cell.programming(circuits.programming).on.is_normal
    fixed = driven.total_error(
        on_parts=on_parts,
        off_parts=cells.off_programming.parts + cells.drift.parts,
        on_is_normal=on_is_normal,
        variance=np.maximum(fixed_circuit_variance - ir_drop_variance, 0),
        others=ir_drop_terms,
    )
    read_errors = cell.reading(noise.cells)
    fresh = driven.total_error(
        on_parts=cell_error(read_errors.on).parts,
        off_parts=cell_error(read_errors.off).parts,
        on_is_normal=read_errors.on.is_normal,
        variance=fresh_circuit_variance,
    )

    bias = circuit.bias + cells.on_shift * count * np.sqrt(circuit.on_gain)
    if cell.leak:
        off_cells = circuit.off_power / cell.leak**2
        bias = bias + cells.off_shift * cell.leak * off_cells
    on_programming_variance = cells.on_programming.variance * count * circuit.on_gain
    off_programming_variance = cells.off_programming.variance * circuit.off_power
    on_variance = SummedCells(on_parts, count, np.sqrt(circuit.on_gain)).variance
    own_threshold_variance = np.maximum(circuit.adc_variance - circuit.shared_adc_variance, 0)
    variances = ColumnVariances(
        on_cells=on_variance,
        other_cells=np.maximum(fixed.variance - on_variance - circuit.fixed_variance, 0),
        ir_drop=ir_drop_variance,
        other_circuits=np.maximum(circuit.fixed_variance - ir_drop_variance - own_threshold_variance, 0),
        own_threshold=own_threshold_variance,
    )
    pooled_variance = np.maximum(variances.other_circuits - circuit.shared_adc_variance, 0)
    mean_variance = float(counts.probabilities @ (fixed.variance + fresh.variance))
    return ConversionStates(
        probabilities=counts.probabilities,
        given_condition=counts.given_input_weight,
        condition_probabilities=counts.input_weight_probabilities,
        run_length=output_columns,
        bias=bias,
        fixed=fixed,
        fresh=fresh,
        chip_variance=variances.shared(counts.mean_stored),
        column_kinds=column_kinds(counts, variances, ir_drop, () if on_is_normal else on_parts),
        adc_variance=circuit.shared_adc_variance + _THRESHOLD_MET_AGAIN * own_threshold_variance,
        programming_variance=on_programming_variance + off_programming_variance,
        pooled_fraction=float(counts.probabilities @ pooled_variance / max(mean_variance, TINY)),
        driven=DrivenCells(
            counts.height, counts.density, counts.mean_stored, count.astype(float), on_variance
        ),
        cells=ColumnCells(
            rows=counts.height,
            worst_kinds=len(counts.column_kinds) if ir_drop else 0,
        ),
        strays=_strays(counts, circuit, circuits),
    )
