"""Holds the choices that a read plan is compiled from. The terms are defined in ``plan``."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Readout:
    """Which reads are summed in analog before a conversion. The default sums none."""

    sums_bit_slices: bool = False
    """Whether the bit slices of one block and one cycle are summed."""
    cycles_at_once: int = 1
    """The cycles that are read together, each from its own copy of the arrays.

    If there are several, they and all blocks are summed.
    """
    buffers: bool = False
    """Whether every read is written to a cell of a buffer crossbar, and all are summed from there."""


_EVERY_CYCLE = 64
"""No input has more bits than this."""

READOUTS = {
    "column": Readout(),
    "sac-basic": Readout(sums_bit_slices=True),
    "sac-2x": Readout(sums_bit_slices=True, cycles_at_once=2),
    "sac-3x": Readout(sums_bit_slices=True, cycles_at_once=3),
    "sac-4x": Readout(sums_bit_slices=True, cycles_at_once=4),
    "sac-5x": Readout(sums_bit_slices=True, cycles_at_once=5),
    "sac-all": Readout(sums_bit_slices=True, cycles_at_once=_EVERY_CYCLE),
    "cascade": Readout(buffers=True),
}


@dataclass(frozen=True)
class Design:
    """The choices of architecture that shape a crossbar, whatever it multiplies."""

    rows: int = 128
    """The number of rows in one array."""
    columns: int = 128
    """The number of columns in one array."""
    rows_per_read: int = 128
    """The number of rows in a group."""
    multiplier: str = "schoolbook"
    """A name from ``MULTIPLIERS``."""
    encoding: str = "twos-complement"
    """A name from ``ENCODINGS``."""
    flip: bool = True
    """Whether a group's cells in a column are stored as their complement if most would be ON."""
    readout: str = "column"
    """A name from ``READOUTS``."""
    skip_dead_reads: bool = True
    """Whether reads that cannot change the result are left out."""
    real_adc: bool = False
    """Whether the ADC is a circuit. Then it clips, and its automatic step may be coarse to save bits."""
    adc_step: int | None = None
    """The size of one LSB in ON-cell currents, or None to have it chosen."""
    adc_bits: int | None = None
    """The ADC's width, or None for the least that holds every faultless value."""
    flash_adc: bool = False
    """Whether a real ADC has a comparator for each code. Of unstated width, it then has no spare codes."""
    columns_per_adc: int = 8
    """The number of lines that one ADC converts in a slot."""
    pools_adcs: bool = False
    """Whether a bank's ADCs serve whichever lines need them, and its blocks start on different cycles."""
    heavy_weight: int = 1
    """A read has high significance if a count off by one moves a coefficient of the result by this much."""
    heavy_rows_per_read: int | None = None
    """If given, high-significance reads use separate arrays, which read and flip this many rows at once."""
    votes: int = 1
    """The number of times that a high-significance conversion is made. The median counts."""


@dataclass(frozen=True)
class Operands:
    """The sizes of what is multiplied: an inner product of two vectors of polynomials."""

    degree: int
    """The number of coefficients in a polynomial. Products are taken modulo ``x**degree + 1``."""
    rank: int
    """The number of polynomials in each vector."""
    modulus: int
    """The modulus of the input's and the result's coefficients."""
    key_bound: int
    """The largest magnitude of a coefficient of the key, which is the vector that the crossbar stores."""
    slack: int = 0
    """The coarsest step to which the result can be rounded at little cost."""


@dataclass(frozen=True)
class MatrixSizes:
    """The sizes of a plain product of input vectors and a matrix of whole numbers."""

    rows: int
    columns: int
    largest_entry: int
    """The largest magnitude of an entry of the matrix."""
    input_bits: int
    """The number of bits in an input's value, which is never negative."""
