"""The choices that a read plan is compiled from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Readout:
    sums_bit_slices: bool = False
    cycles_at_once: int = 1
    """Each from its own copy of the arrays. If there are several, they and all blocks are summed."""
    buffers: bool = False
    """Every read is written to a cell of a buffer crossbar, and all are summed from there."""


_EVERY_CYCLE = 64
READOUTS = {
    "column": Readout(),
    "sac-basic": Readout(sums_bit_slices=True),
    **{f"sac-{count}x": Readout(sums_bit_slices=True, cycles_at_once=count) for count in range(2, 6)},
    "sac-all": Readout(sums_bit_slices=True, cycles_at_once=_EVERY_CYCLE),
    "cascade": Readout(buffers=True),
}


@dataclass(frozen=True)
class Design:
    rows: int = 128
    columns: int = 128
    rows_per_read: int = 128
    multiplier: str = "schoolbook"
    encoding: str = "twos-complement"
    flip: bool = True
    readout: str = "column"
    skip_dead_reads: bool = True
    real_adc: bool = False
    adc_step: int | None = None
    adc_bits: int | None = None
    columns_per_adc: int = 8
    pools_adcs: bool = False
    """A bank's converters serve whichever lines need them, and its blocks start on different cycles."""
    heavy_weight: int = 1
    """A read is heavy if a miss of one moves some coefficient of the result by this much."""
    heavy_rows_per_read: int | None = None
    """If given, heavy reads have arrays of their own, which are read and flipped in such groups."""
    votes: int = 1
    """Times that a heavy conversion is made. The median counts."""


@dataclass(frozen=True)
class Operands:
    """An inner product of ``rank`` pairs of polynomials modulo ``x**degree + 1``."""

    degree: int
    rank: int
    modulus: int
    key_bound: int
    """No key coefficient is larger in magnitude."""
    slack: int = 0
    """How coarsely the result may be rounded at little cost."""
