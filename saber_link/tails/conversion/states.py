"""What is known of a conversion before it is quantized: its states, and its analog error in each."""

from dataclasses import dataclass
from typing import NamedTuple

from device_models.array_types import Floats
from saber_link.tails.conversion.distributions import ErrorDistribution
from saber_link.tails.conversion.shared_errors import SharedError
from saber_link.tails.conversion.stray_cells import StrayCells


class ColumnCells(NamedTuple):
    """The cells of a column that is converted on its own."""

    rows: int
    worst_kinds: int
    """So many of the first ``column_kinds`` have the worst IR drop that was seen."""


class DrivenCells(NamedTuple):
    """The ON cells behind each state. A SAC counts as its most significant column, which errs most."""

    rows: int
    density: float
    """The probability that an input drives a row."""
    stored: Floats
    """The mean number of ON cells, shape (states,)."""
    on_count: Floats
    """The mean number of them that is driven."""
    variance: Floats
    """The part of the fixed variance that those make."""


@dataclass(frozen=True)
class ConversionStates:
    """The states that keys and inputs put a conversion in.

    A column's states are its counts, and those of a SAC are bins of how large its error is. In each state,

        analog error = bias + fixed error + fresh error.

    Errors are in ON-cell currents, and variances in their squares. Arrays have shape (states,) unless
    another is given.
    """

    probabilities: Floats
    """P(state)."""
    given_condition: Floats
    """P(state | condition), shape (conditions, states).

    A condition, such as the number of rows that an input drives, is common to a run of output columns.
    """
    condition_probabilities: Floats
    """P(condition), shape (conditions,)."""
    run_length: int
    """The number of output columns in such a run."""
    bias: Floats
    """The mean error."""
    fixed: ErrorDistribution
    """The error that stays the same for one chip and one input."""
    fresh: ErrorDistribution
    """The error that is new in every read."""
    chip_variance: Floats
    """The part of the fixed variance that another input to the same chip meets again."""
    column_kinds: list[SharedError]
    """What another input meets again, in each kind of column that a chip may have."""
    adc_variance: Floats
    """The part of the fixed variance that all conversions of one ADC meet."""
    programming_variance: Floats
    """The part of the fixed variance that writing the cells again would draw anew."""
    pooled_fraction: float
    """The fraction of the variance that is the analog circuits' fixed error, and is taken as normal."""
    driven: DrivenCells
    cells: ColumnCells | None = None
    """This is None after SACs."""
    strays: StrayCells | None = None
    """This is None after SACs, and if no single device can come near half a code."""
    rare_key_fraction: float = 0.0
    """The fraction of the variance that weights make of sums of reads, whose size depends on their flips."""
    common_correlations: Floats | None = None
    """How strongly a group of rows' fixed error follows the error that all groups share.

    The groups have different cells, but pass through the same SAC weights. The shape is (column kinds,
    values), and a kind's values are equally likely.
    """

    @property
    def mean_chip_variance(self) -> float:
        """``chip_variance`` averaged over the states."""
        return float(self.probabilities @ self.chip_variance)
