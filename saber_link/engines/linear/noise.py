"""Draws the errors of one bank's conversions from their moments.

All normal errors of a conversion are drawn as one. Cells with any other distribution are drawn as one sum for
each read, from a table, and those sums are carried to the converters by the circuits' slopes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from device_models.array_types import Floats, Ints
from device_models.cell import CellSigmas, ConductanceError, OnOffErrors
from device_models.sums import scaled_sums, sum_table
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.linear.moments import Moments, Source
from saber_link.mapping.plan import Bank
from saber_link.numerics.kernels import fast_kernel
from saber_link.numerics.random_streams import BulkGenerator, Seeds, normals, words

# One draw of a bank's errors has a random stream for each of these.
_STREAMS = 5
_NORMAL_ERRORS, _ON_SUMS, _OFF_SUMS, _BUFFER, _CONVERTERS = range(_STREAMS)


class ReadSums(NamedTuple):
    """What is kept of one input's reads, if errors that are not normal are to be drawn for them."""

    moments: Moments
    counts: Ints
    active_rows: Floats
    carry: Callable[[Floats], Floats]
    """Given small changes of the reads, this returns those of the values at the converters."""


class Signals(NamedTuple):
    """One input's values at the converters, and its reads if they are needed."""

    converted: Moments
    reads: ReadSums | None


class _Errors(NamedTuple):
    """The errors that one draw adds."""

    factors: dict[Source, float]
    """Each of these sources adds its variance times this factor, as a normal error."""
    tabulated: dict[Source, ConductanceError]
    """These are the errors of the ON or the OFF cells that are not normal."""


def _errors_of(cells: OnOffErrors, has_off_current: bool, factors: dict[Source, float]) -> _Errors:
    """Return some errors of the cells together with the normal errors that have these factors."""
    by_source = {Source.ON_CELLS: cells.on}
    if has_off_current:
        by_source[Source.OFF_CELLS] = cells.off
    factors = factors | {source: error.sigma**2 for source, error in by_source.items() if error.is_normal}
    return _Errors(
        factors={source: factor for source, factor in factors.items() if factor},
        tabulated={source: error for source, error in by_source.items() if not error.is_normal},
    )


@fast_kernel
def _add_variance(factor: float, variance: Floats, total: Floats) -> None:
    for row in range(len(total)):
        for column in range(total.shape[1]):
            total[row, column] += np.float32(factor) * variance[row, column]


@fast_kernel
def _add_normal_errors(variance: Floats, draws: Floats, values: Floats) -> None:
    for n in range(len(values)):
        values[n] += np.sqrt(variance[n]) * draws[n]


class NoiseSampler:
    """Draws what is fixed for an input, and each point's noise.

    Attributes:
        sources: The sources of variance that any draw uses.
        needs_reads: Whether any draw needs ``Signals.reads``.
    """

    def __init__(
        self, bank: Bank, circuits: Circuits, noises: Sequence[ReadNoise], sums_cell_errors: bool
    ) -> None:
        """Prepare for some points. If ``sums_cell_errors``, programming errors are drawn here too."""
        cell = circuits.cell
        has_off_current = cell.leak > 0
        programming = cell.programming(circuits.programming if sums_cell_errors else CellSigmas())
        self._fixed = _errors_of(programming, has_off_current, {Source.FIXED: 1.0})
        self._noises = [
            _errors_of(
                cell.reading(noise.cells), has_off_current, {Source.CIRCUITS: 1.0, Source.TIA: noise.tia**2}
            )
            for noise in noises
        ]
        self._most_cells = {
            Source.ON_CELLS: int(bank.layout.max_counts.max()),
            Source.OFF_CELLS: int(bank.layout.heights.max()),
        }
        # A buffer's cells are written anew on each attempt.
        has_buffer = any(sums.rewritten for sums in bank.rounds)
        self._write_sigma = circuits.sac_weight_sigma if has_buffer else 0.0
        self._write_distribution = cell.weight_distribution
        self._draws_buffer = self._write_sigma > 0 and not self._write_distribution.gaussian

        all_errors = [self._fixed, *self._noises]
        self.sources = {source for errors in all_errors for source in (*errors.factors, *errors.tabulated)}
        self.needs_reads = self._draws_buffer or any(errors.tabulated for errors in all_errors)

    @staticmethod
    def streams(seeds: Seeds) -> Seeds:
        """Return the seeds of one draw's streams for each seed, shape (seeds, streams)."""
        return words(seeds, _STREAMS)

    def with_buffer_noise(self, reads: Moments) -> dict[Source, Floats]:
        """Return the reads' variances, with that of writing them to a buffer if its errors are normal."""
        if not self._write_sigma or self._draws_buffer:
            return reads.variances
        write_variance = (self._write_sigma * reads.mean) ** 2
        return reads.variances | {Source.CIRCUITS: write_variance + reads.variances.get(Source.CIRCUITS, 0)}

    def with_fixed_errors(self, signals: Signals, streams: Seeds) -> Signals:
        """Return signals whose means hold the errors that stay from one attempt to the next."""
        if not self._fixed.tabulated and self._fixed.factors.keys().isdisjoint(signals.converted.variances):
            return signals
        (values,) = self._add([self._fixed], [signals], streams[None])
        return Signals(Moments(values, signals.converted.variances), signals.reads)

    def draw(self, signals: Sequence[Signals], points: Ints, streams: Seeds) -> tuple[Floats, Seeds]:
        """Return what reaches the converters in some draws, and a seed for their own noise in each.

        Each draw has its signals, its point and its row of ``streams``. The values have shape (draws,
        conversions, output columns).
        """
        values = self._add([self._noises[point] for point in points], signals, streams)
        for draw, (_, reads) in enumerate(signals):
            if self._draws_buffer and reads:
                levels = reads.moments.mean
                rng = BulkGenerator(streams[draw, _BUFFER])
                values[draw] += reads.carry(
                    levels * self._write_distribution.draw(rng, self._write_sigma, levels.shape)
                )
        return values, streams[:, _CONVERTERS]

    def _add(self, all_errors: Sequence[_Errors], signals: Sequence[Signals], streams: Seeds) -> Floats:
        """Return the values at the converters in some draws, each with its errors added."""
        values = np.array([converted.mean for converted, _ in signals])
        variances = np.zeros(values.shape, np.float32)
        for draw, (errors, (converted, reads)) in enumerate(zip(all_errors, signals, strict=True)):
            for source, factor in errors.factors.items():
                if source in converted.variances:
                    _add_variance(factor, converted.variances[source], variances[draw])
            if errors.tabulated and reads:
                changes = [
                    self._cell_sums(*entry, reads, streams[draw]) for entry in errors.tabulated.items()
                ]
                values[draw] += reads.carry(sum(changes[1:], changes[0]))
        draws = normals(streams[:, _NORMAL_ERRORS].copy(), values[0].size)
        _add_normal_errors(variances.ravel(), draws.ravel(), values.ravel())
        return values

    def _cell_sums(self, source: Source, error: ConductanceError, reads: ReadSums, streams: Seeds) -> Floats:
        """Return the change of each read from one error of its ON or its OFF cells."""
        counts = reads.counts
        stream = _ON_SUMS
        if source is Source.OFF_CELLS:
            counts = reads.active_rows.astype(np.uint16) - counts
            stream = _OFF_SUMS
        table = sum_table(error, self._most_cells[source])
        draws = normals(streams[stream, None], counts.size)
        sums = scaled_sums(table, counts.ravel(), draws.ravel())
        return np.sqrt(reads.moments.variances[source]) * sums.reshape(counts.shape)
