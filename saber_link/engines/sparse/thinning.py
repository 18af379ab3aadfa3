"""Draws only the reads whose noise is large enough to matter, and brackets their codes.

A read's noise is the normal whose two tails hold a uniform draw, so only small draws can give a misread:

    size of the noise, in sigmas = -ndtri(draw / 2)

A bucket's worst read says how small, and geometric jumps at that chance land on every read with such a draw.
Those reads are the suspects. The bounds then give each the lowest and the highest code that it can have.

Levels and errors are in codes. In the kernels, a column is an output column, and unsigned indices spare a
check for negative ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfc, ndtri

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.engines.sparse.bounds import ReadBounds
from saber_link.engines.sparse.buckets import (
    BIT_SLICE,
    BLOCK,
    CELL_ERROR,
    COUNT,
    GROUP,
    ROUTE,
    THRESHOLD_ERROR,
    WEIGHT,
    PlanTables,
    SortedReads,
)
from saber_link.engines.sparse.converters import Converters
from saber_link.engines.sparse.hidden_errors import Hidden, draw_sums
from saber_link.numerics.kernels import CACHE_LINE_BYTES, kernel
from saber_link.numerics.random_streams import Seeds, uniform, word

# A bucket's margin to the nearest threshold is rounded down to this many steps a sigma, and to at most that
# many sigmas. Rounding down costs only time.
_STEPS_PER_SIGMA = 32
_MOST_SIGMAS = 12
_TAIL_PROBABILITIES = erfc(np.arange(_STEPS_PER_SIGMA * _MOST_SIGMAS + 1) / _STEPS_PER_SIGMA / math.sqrt(2))
"""For each step, this is the chance that a read's noise is larger in size."""
_HAZARDS = -np.log1p(-np.minimum(_TAIL_PROBABILITIES, 1 - 1e-16))
"""An exponential wait that is used up at this rate per read ends on each read with that chance."""

# A draw's exponent and next six bits index a table, which brackets its noise without a logarithm.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_TABLE_BITS = 6
_LEAST_EXPONENT = -170
"""No draw is smaller: a uniform is at least 2**-53, and the chance of 12 sigmas is above 2**-108."""
_DROPPED_BITS = _MANTISSA_BITS - _TABLE_BITS
_FIRST_ENTRY = (_EXPONENT_BIAS + _LEAST_EXPONENT) << _TABLE_BITS
_ENTRY_OF_ONE = _EXPONENT_BIAS << _TABLE_BITS
_TABLE_DRAWS = (np.arange(_FIRST_ENTRY, _ENTRY_OF_ONE + 2) << _DROPPED_BITS).view(np.float64)
_NOISE_SIZES = -ndtri(_TABLE_DRAWS.clip(max=1) / 2)
"""In sigmas, a draw's noise is at most its own entry, and at least the next."""

# These are the columns of a table of suspects.
_SITE, _DRAW = range(2)
# These are the first axis of ``brackets``.
_LEAST, _MOST = range(2)


class AttemptBatch(NamedTuple):
    """One attempt at each of some pairs of a point and an input."""

    pairs: Ints
    """Each row has a point's index and an input's index."""
    seeds: Seeds
    """Each pair's noise has its own seed."""
    error_scales: Floats
    """Each point has this factor on the chips' cell errors."""


class UncertainReads(NamedTuple):
    """Reads whose code the bounds leave open. Each field has shape (reads,), and is stored as floats."""

    pair: Floats
    read: Floats
    output_column: Floats
    weight: Floats
    """This is the read's weight in the product, with the sign of its flip."""
    least_code_error: Floats
    most_code_error: Floats
    signed_draw: Floats
    """This is its uniform draw, with the sign of its noise."""


_UNCERTAIN_COLUMNS = len(UncertainReads._fields)


def noise_of(signed_draws: Floats) -> Floats:
    """Return the noise in sigmas, from uniform draws that carry its sign."""
    return -np.sign(signed_draws) * ndtri(np.abs(signed_draws) / 2)


# numba renews a kernel's cached code only when the kernel's own file changes. So these helpers, which are
# compiled into the kernels below, stay in this file.
@compiled(inline="always")
def _table_entry(draw: float) -> np.uint64:
    """Return a draw's index into _NOISE_SIZES."""
    return np.uint64((np.float64(draw).view(np.int64) >> _DROPPED_BITS) - _FIRST_ENTRY)


@compiled(inline="always")
def _code_at(
    level: float, converters: Converters, chip: int, converter: int, code_range: tuple[int, int]
) -> int:
    """Return the code that one converter gives, without noise.

    The level includes the converter's offset, and the half code that makes it round to the nearest.
    """
    weights = converters.weights
    bits = weights.shape[2]
    nearest = min(max(math.floor(level + 0.5), code_range[0] + 1), code_range[1])
    if converters.threshold_errors[chip, converter] < 0.5:
        # Only the nearest threshold can decide, which is the one between the codes nearest - 1 and nearest.
        threshold = 0.0 if bits else float(nearest)
        for bit in range(bits):
            threshold += weights[chip, converter, bit] * ((nearest >> bit) & 1)
        return nearest - int(level < threshold)

    # This is successive approximation, in arithmetic because a branch on each bit would be mispredicted.
    code = 0
    residue = level
    for bit in range(bits - 1, -1, -1):
        code_bit = int(residue > weights[chip, converter, bit])
        residue = residue - code_bit * weights[chip, converter, bit]
        code = 2 * code + code_bit
    return code


@compiled()
def codes_of(
    levels: Floats, chips: Ints, adcs: Ints, converters: Converters, code_range: tuple[int, int]
) -> Ints:
    """Return the code of each level, from the converter with that index on that chip."""
    offsets = converters.offsets
    codes = np.empty(len(levels), np.int64)
    for index in range(len(levels)):
        chip = chips[index]
        converter = adcs[index]
        level = levels[index] + 0.5 + offsets[chip, converter]
        codes[index] = _code_at(level, converters, chip, converter, code_range)
    return codes


@kernel
def _prefetch(values: Floats | Ints) -> float:
    """Stream an array into the cache, which is far faster than missing it line by line.

    The caller must store the result, or the compiler will drop the loop.
    """
    total = 0.0
    flat = values.flat
    for index in range(0, values.size, CACHE_LINE_BYTES // values.itemsize):
        total += float(flat[index])
    return total


@kernel
def _find_suspects(
    tables: PlanTables,
    sorted_reads: SortedReads,
    input_index: int,
    bounds: ReadBounds,
    hidden_errors: Floats,
    error_scale: float,
    seed: np.uint64,
    suspects: Floats,
) -> int:
    """Fill rows of ``suspects`` with the site and the draw of each read of one input that may be misread.

    For each count, ``hidden_errors`` bounds the sums of cell errors that sorting did not see.

    Returns the number of rows filled.
    """
    starts = sorted_reads.starts[input_index]
    worst = sorted_reads.worst[input_index]
    order = sorted_reads.order[input_index]
    counts = sorted_reads.counts[input_index]
    segment_reads = tables.segment_reads
    columns = tables.adc.shape[1]
    level_error, gain_error, _, most_sigma = bounds

    wait = -math.log(uniform(seed, 0))
    stream_position = 1
    suspect_count = 0
    for bucket in range(len(worst)):
        # Places number the reads in sorted order. This one is just before the bucket's first.
        place = starts[bucket] * segment_reads - 1
        last_place = starts[bucket + 1] * segment_reads - 1
        if place == last_place:
            continue
        most_count = int(worst[bucket, COUNT])
        error_gain = (1 + gain_error[most_count]) * error_scale
        margin = 0.5 - worst[bucket, THRESHOLD_ERROR] - error_gain * worst[bucket, CELL_ERROR]
        most_error = level_error[most_count] + error_gain * hidden_errors[most_count]
        margin_sigmas = max(margin - most_error, 0.0) / most_sigma[most_count]
        step = int(min(margin_sigmas, _MOST_SIGMAS) * _STEPS_PER_SIGMA)
        tail_probability = _TAIL_PROBABILITIES[step]
        hazard = _HAZARDS[step]
        mean_jump = 1 / hazard

        while wait < (last_place - place) * hazard:
            place = min(place + 1 + int(wait * mean_jump), last_place)
            wait = -math.log(uniform(seed, stream_position))
            draw = uniform(seed, stream_position + 1) * tail_probability
            stream_position += 2
            unit, read_in_unit = divmod(np.uint32(place), np.uint32(segment_reads))
            site = np.uint64(order[unit] + read_in_unit * columns)
            # The row is written in any case, to avoid a branch. It is kept unless its own count clears it.
            suspects[np.uint64(suspect_count), _SITE] = np.int64(site)
            suspects[np.uint64(suspect_count), _DRAW] = draw
            count = counts[site]
            largest_error = _NOISE_SIZES[_table_entry(draw)] * most_sigma[count] + level_error[count]
            suspect_count += largest_error + error_gain * hidden_errors[count] >= margin
        # An exponential wait has no memory, so what is left of it serves the next bucket.
        wait = max(wait - (last_place - place) * hazard, 0.0)
    return suspect_count


@kernel
def _reveal_suspects(
    reads: Ints,
    hidden: Hidden,
    input_index: int,
    chip: int,
    seed: np.uint64,
    suspects: Floats,
    suspect_count: int,
) -> int:
    """Draw the sums that one input's suspects still lack, and make a suspect of each read with a large sum.

    Returns the new number of rows of ``suspects`` that are filled.
    """
    chips, sums, _ = hidden
    kept = 0
    for index in range(suspect_count):
        site = np.int64(suspects[index, _SITE])
        read, column = divmod(site, sums.is_drawn.shape[4])
        block = reads[read, BLOCK]
        group = reads[read, GROUP]
        bit_slice = reads[read, BIT_SLICE]
        if not sums.is_drawn[input_index, block, group, bit_slice, column]:
            draw_sums(chips, sums, input_index, chip, (block, group, bit_slice, column))
        # A read with a large sum gets a draw of any size below, whatever thinning found for it.
        suspects[kept, _SITE] = site
        suspects[kept, _DRAW] = suspects[index, _DRAW]
        kept += not sums.is_large[input_index, site]
    for site in sums.large_sites[input_index, : sums.large_counts[input_index]]:
        suspects[kept, _SITE] = site
        suspects[kept, _DRAW] = uniform(~seed, int(site))  # The same word's lowest bit is the sign.
        kept += 1
    return kept


@kernel
def _bracket_suspects(
    tables: PlanTables,
    flipped: Bools,
    converters: Converters,
    sorted_reads: SortedReads,
    bounds: ReadBounds,
    batch: AttemptBatch,
    pair: int,
    suspects: Floats,
    brackets: Ints,
    uncertain: Floats,
) -> int:
    """Add one pair's suspects to ``brackets``, and fill rows of ``uncertain`` with those whose code is open.

    Returns the number of rows filled.
    """
    reads, adcs, outputs, factors, code_range, _, ring = tables
    level_error, gain_error, least_sigma, most_sigma = bounds
    cell_errors = sorted_reads.cell_errors
    error_scale = batch.error_scales[batch.pairs[pair, 0]]
    input_index = batch.pairs[pair, 1]
    chip = sorted_reads.owners[input_index]
    sign_seed = ~batch.seeds[pair]
    half_ring = (ring - 1) // 2

    uncertain_count = 0
    for index in range(len(suspects)):
        site = np.uint32(np.int64(suspects[index, _SITE]))
        draw = suspects[index, _DRAW]
        read, column = divmod(site, np.uint32(adcs.shape[1]))
        block = reads[read, BLOCK]
        group = reads[read, GROUP]
        bit_slice = reads[read, BIT_SLICE]
        converter = adcs[reads[read, ROUTE], column]
        offset = converters.offsets[chip, converter]
        count = sorted_reads.counts[input_index, site]
        cell_error = error_scale * cell_errors[input_index, site] if cell_errors.size else 0.0

        # The level at the converter lies within level ± slack.
        sign = 1 - 2 * np.int64(word(sign_seed, int(site)) & np.uint64(1))
        entry = _table_entry(draw)
        least_noise = _NOISE_SIZES[entry + np.uint64(1)] * least_sigma[count]
        most_noise = _NOISE_SIZES[entry] * most_sigma[count]
        level = count + 0.5 + cell_error + offset + sign * (least_noise + most_noise) / 2
        slack = level_error[count] + gain_error[count] * abs(cell_error) + (most_noise - least_noise) / 2
        if abs(level - count - 0.5 - offset) + slack + converters.threshold_errors[chip, converter] < 0.5:
            continue
        least_code_error = _code_at(level - slack, converters, chip, converter, code_range) - count
        most_code_error = _code_at(level + slack, converters, chip, converter, code_range) - count
        if not (least_code_error | most_code_error):
            continue

        flip_sign = 1 - 2 * flipped[chip, block, group, bit_slice, column]
        weight = reads[read, WEIGHT] * flip_sign
        for term in range(outputs.shape[1]):
            output = outputs[column, term]
            # The factor is centred on zero, to keep sums small.
            factor = (factors[column, term] * weight + half_ring) % ring - half_ring
            brackets[_LEAST, pair, output] += min(factor * least_code_error, factor * most_code_error)
            brackets[_MOST, pair, output] += max(factor * least_code_error, factor * most_code_error)

        # These are the fields of UncertainReads. The row is written in any case, to avoid a branch.
        row = uncertain[uncertain_count]
        row[0] = pair
        row[1] = read
        row[2] = column
        row[3] = weight
        row[4] = least_code_error
        row[5] = most_code_error
        row[6] = sign * draw
        uncertain_count += least_code_error != most_code_error
    return uncertain_count


@kernel
def _bracket_pairs(
    tables: PlanTables,
    flipped: Bools,
    converters: Converters,
    sorted_reads: SortedReads,
    hidden: Hidden | None,
    hidden_errors: Floats,
    bounds: ReadBounds,
    batch: AttemptBatch,
    first_pair: int,
    brackets: Ints,
    suspects: Floats,
    uncertain: Floats,
) -> tuple[int, int]:
    """Bracket pairs from the first on, while ``uncertain`` has room. ``suspects`` is scratch space.

    Returns the next pair, and the number of rows filled.
    """
    pairs, seeds, error_scales = batch
    filled = 0
    for pair in range(first_pair, len(pairs)):
        point = pairs[pair, 0]
        input_index = pairs[pair, 1]
        chip = sorted_reads.owners[input_index]
        if pair == first_pair or input_index != pairs[pair - 1, 1]:
            suspects[0, 0] = (
                _prefetch(sorted_reads.counts[input_index])
                + _prefetch(converters.weights[chip])
                + _prefetch(converters.threshold_errors[chip])
                + _prefetch(converters.offsets[chip])
            )
        point_bounds = ReadBounds(
            bounds.level_error[point],
            bounds.gain_error[point],
            bounds.least_sigma[point],
            bounds.most_sigma[point],
        )
        suspect_count = _find_suspects(
            tables,
            sorted_reads,
            input_index,
            point_bounds,
            hidden_errors,
            error_scales[point],
            seeds[pair],
            suspects,
        )
        if hidden is not None:
            suspect_count = _reveal_suspects(
                tables.reads, hidden, input_index, chip, seeds[pair], suspects, suspect_count
            )
        if filled + suspect_count > len(uncertain):
            return pair, filled
        filled += _bracket_suspects(
            tables,
            flipped,
            converters,
            sorted_reads,
            point_bounds,
            batch,
            pair,
            suspects[:suspect_count],
            brackets,
            uncertain[filled:],
        )
    return len(pairs), filled


def thin(
    tables: PlanTables,
    flipped: Bools,
    converters: Converters,
    sorted_reads: SortedReads,
    hidden: Hidden | None,
    bounds: ReadBounds,
    batch: AttemptBatch,
    brackets: Ints,
) -> Floats:
    """Add the least and the most error that one bank gives each output to ``brackets``.

    Args:
        tables: The bank's plan.
        flipped: Its flipped columns, as in ``PackedCells``.
        converters: Its ADCs.
        sorted_reads: The reads of the inputs that the batch names.
        hidden: Their sums of cell errors, if those are drawn only when needed.
        bounds: Those of every point, each of shape (points, counts).
        batch: The attempts to make.
        brackets: The totals over banks, shape (2, pairs, degree).

    Returns:
        A row for each read whose code is still open, with the fields of ``UncertainReads`` as its columns.
    """
    sites = sorted_reads.counts.shape[1]
    hidden_errors = np.zeros(bounds.level_error.shape[1]) if hidden is None else hidden.bounds
    parts = []
    next_pair = 0
    while next_pair < len(batch.pairs):
        # With a row for every site, there is room for at least one pair.
        suspects = np.empty((sites, 2))
        uncertain = np.empty((sites, _UNCERTAIN_COLUMNS))
        next_pair, filled = _bracket_pairs(
            tables,
            flipped,
            converters,
            sorted_reads,
            hidden,
            hidden_errors,
            bounds,
            batch,
            next_pair,
            brackets,
            suspects,
            uncertain,
        )
        parts.append(uncertain[:filled])
    return np.concatenate(parts)
