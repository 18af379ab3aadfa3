"""Draws only the reads whose noise is large enough to matter, and brackets their codes.

A read's noise is the normal whose two tails hold a uniform draw, so only small draws can give a misread. A
bucket's worst read says how small, and geometric jumps at that chance land on every read with such a draw.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import erfc, ndtri

from device_models.array_types import Bools, Floats, Ints
from device_models.compiled import compiled
from saber_link.engines.sparse.bounds import Limits
from saber_link.engines.sparse.buckets import Applied, Wiring
from saber_link.numerics.kernels import kernel
from saber_link.numerics.random_streams import Seeds, uniform, word

_STEPS, _DEEPEST = 32, 12
"""Depths are rounded down to this many steps a sigma, and to at most that many sigmas."""
_CHANCES = erfc(np.arange(_STEPS * _DEEPEST + 1) / _STEPS / math.sqrt(2))
_HAZARDS = -np.log1p(-np.minimum(_CHANCES, 1 - 1e-16))
_SHIFT, _FIRST = 46, (1023 - 170) << 6
_SIZES = -ndtri((np.arange(_FIRST, (1023 << 6) + 2) << _SHIFT).view(np.float64).clip(max=1) / 2)
"""The noise for a draw's exponent and next six bits, which brackets it without a logarithm."""


@kernel
def _arrange(by_bit: Floats, offsets: Floats, by_converter: Floats, reach: Floats) -> None:
    for chip in range(len(reach)):
        for converter in range(reach.shape[1]):
            total = size = 0.0
            for bit in range(by_bit.shape[1]):
                by_converter[chip, converter, bit] = weight = by_bit[chip, bit, converter]
                total, size = total + weight - (1 << bit), size + abs(weight - (1 << bit))
            reach[chip, converter] = abs(total / 2 - offsets[chip, converter]) + size / 2 + 1e-5


class Converters(NamedTuple):
    weights: Floats
    """Shape (chips, converters, bits). An ideal converter has no bits."""
    offsets: Floats
    reach: Floats
    """No threshold is farther than this from its place. Shape (chips, converters), like ``offsets``."""

    @classmethod
    def of(cls, weights: Floats, offsets: Floats) -> Self:
        by_converter, reach = np.empty(weights.shape, np.float32), np.empty(offsets.shape, np.float32)
        _arrange(np.ascontiguousarray(weights.mT), offsets, by_converter, reach)
        return cls(by_converter, offsets, reach)


class Attempts(NamedTuple):
    pairs: Ints
    """Rows of point and input."""
    seeds: Seeds
    scales: Floats
    """On the cells' errors, by point."""


def noise_of(draws: Floats) -> Floats:
    """In sigmas, from draws that carry its sign."""
    return -np.sign(draws) * ndtri(np.abs(draws) / 2)


@compiled(inline="always")
def _code(level: float, converters: Converters, chip: int, converter: int, limits: tuple[int, int]) -> int:
    weights, nearest = converters.weights, min(max(math.floor(level + 0.5), limits[0] + 1), limits[1])
    if converters.reach[chip, converter] < 0.5:  # Then only the nearest threshold can decide.
        threshold = 0.0 if weights.shape[2] else 1.0 * nearest
        for bit in range(weights.shape[2]):
            threshold += weights[chip, converter, bit] * (nearest >> bit & 1)
        return nearest - (level < threshold)
    code = 0
    for bit in range(weights.shape[2] - 1, -1, -1):
        keep = int(level > weights[chip, converter, bit])
        level, code = level - keep * weights[chip, converter, bit], 2 * code + keep
    return code


@compiled()
def codes_of(
    levels: Floats, chips: Ints, adcs: Ints, converters: Converters, limits: tuple[int, int]
) -> Ints:
    codes, offsets = np.empty(len(levels), np.int64), converters.offsets
    for n in range(len(levels)):
        codes[n] = _code(levels[n] + 0.5 + offsets[chips[n], adcs[n]], converters, chips[n], adcs[n], limits)
    return codes


@kernel
def _warm(values: Floats | Ints) -> float:
    """Streams an array into the cache, which is far faster than missing it line by line."""
    total, flat = 0.0, values.flat
    for index in range(0, values.size, 64 // values.itemsize):
        total += float(flat[index])
    return total


@kernel
def _suspects(
    applied: Applied, n: int, wiring: Wiring, limits: Limits, scale: float, seed: np.uint64, found: Floats
) -> int:
    """Fills rows of ``found`` with the place and the draw of each read that its own count does not clear."""
    starts, worst, order, counts = applied.starts[n], applied.worst[n], applied.order[n], applied.counts[n]
    depth, output_columns, (miss, gain_error, _, most_sigma) = wiring.depth, wiring.adc.shape[1], limits
    wait, position, kept = -math.log(uniform(seed, 0)), 1, 0
    for bucket in range(len(worst)):
        place, last = starts[bucket] * depth - 1, starts[bucket + 1] * depth - 1
        if place == last:
            continue
        most = int(worst[bucket, 0])
        room = 0.5 - worst[bucket, 1] - (1 + gain_error[most]) * scale * worst[bucket, 2]
        level = int(min(max(room - miss[most], 0.0) / most_sigma[most], _DEEPEST) * _STEPS)
        hazard, spacing, chance = _HAZARDS[level], 1 / _HAZARDS[level], _CHANCES[level]
        while wait < (last - place) * hazard:
            place = min(place + 1 + int(wait * spacing), last)
            wait, draw = -math.log(uniform(seed, position)), uniform(seed, position + 1) * chance
            unit, within = divmod(np.uint32(place), np.uint32(depth))
            site = np.uint64(order[unit] + within * output_columns)
            count, step = counts[site], np.uint64((np.float64(draw).view(np.int64) >> _SHIFT) - _FIRST)
            found[np.uint64(kept), 0], found[np.uint64(kept), 1] = np.int64(site), draw
            kept, position = kept + (_SIZES[step] * most_sigma[count] + miss[count] >= room), position + 2
        wait = max(wait - (last - place) * hazard, 0.0)
    return kept


@kernel
def _bracket(
    wiring: Wiring,
    flipped: Bools,
    converters: Converters,
    applied: Applied,
    limits: Limits,
    attempts: Attempts,
    first: int,
    brackets: Ints,
    found: Floats,
    doubts: Floats,
) -> tuple[int, int]:
    """From the first pair on, while ``doubts`` has room. Returns the next pair and the rows filled."""
    (reads, adcs, outputs, factors, code_limits, _, ring), (pairs, seeds, scales) = wiring, attempts
    offsets, errors, counts, doubted = converters.offsets, applied.errors, applied.counts, 0
    reaches, half = converters.reach, (ring - 1) // 2
    for pair in range(first, len(pairs)):
        point, n, seed = pairs[pair, 0], pairs[pair, 1], seeds[pair]
        if pair == first or n != pairs[pair - 1, 1]:
            weights, reach = converters.weights[applied.chips[n]], reaches[applied.chips[n]]
            found[0, 0] = _warm(counts[n]) + _warm(weights) + _warm(reach) + _warm(offsets[applied.chips[n]])
        own = Limits(limits[0][point], limits[1][point], limits[2][point], limits[3][point])
        size = _suspects(applied, n, wiring, own, scales[point], seed, found)
        if doubted + size > len(doubts):
            return pair, doubted
        chip, (miss, gain_error, least_sigma, most_sigma) = applied.chips[n], own
        for index in range(size):
            site, draw = np.uint32(np.int64(found[index, 0])), found[index, 1]
            (read, output_column), count = divmod(site, np.uint32(adcs.shape[1])), counts[n, site]
            block, group, cycle, bit_slice = reads[read, 0], reads[read, 1], reads[read, 2], reads[read, 3]
            error = (
                scales[point] * errors[block, group, n, cycle, bit_slice, output_column]
                if errors.size
                else 0.0
            )
            sign, converter = (
                1 - 2 * np.int64(word(~seed, int(site)) & np.uint64(1)),
                adcs[reads[read, 5], output_column],
            )
            step = np.uint64((np.float64(draw).view(np.int64) >> _SHIFT) - _FIRST)
            small, large = _SIZES[step + np.uint64(1)] * least_sigma[count], _SIZES[step] * most_sigma[count]
            level = count + 0.5 + error + offsets[chip, converter] + sign * (small + large) / 2
            slack = miss[count] + gain_error[count] * abs(error) + (large - small) / 2
            if abs(level - count - 0.5 - offsets[chip, converter]) + slack + reaches[chip, converter] < 0.5:
                continue
            low = _code(level - slack, converters, chip, converter, code_limits) - count
            high = _code(level + slack, converters, chip, converter, code_limits) - count
            if not (low | high):
                continue
            weight = reads[read, 4] * (1 - 2 * flipped[chip, block, group, bit_slice, output_column])
            for k in range(outputs.shape[1]):
                factor = (
                    factors[output_column, k] * weight + half
                ) % ring - half  # Centred, to keep sums small.
                one, other = factor * low, factor * high
                brackets[0, pair, outputs[output_column, k]] += min(one, other)
                brackets[1, pair, outputs[output_column, k]] += max(one, other)
            row = doubts[doubted]
            row[0], row[1], row[2], row[3] = pair, read, output_column, weight
            row[4], row[5], row[6] = low, high, sign * draw
            doubted += low != high
    return len(pairs), doubted


def thin(
    wiring: Wiring,
    flipped: Bools,
    converters: Converters,
    applied: Applied,
    limits: Limits,
    attempts: Attempts,
    brackets: Ints,
) -> Floats:
    """Adds the least and the most error of each output to ``brackets``, shape (2, pairs, outputs).

    Returns the reads whose code is in doubt: rows of pair, read, lane, signed weight, least and most miss,
    and the draw with the noise's sign.
    """
    sites, done, parts = applied.counts.shape[1], 0, []
    while done < len(attempts.pairs):
        found, doubts = np.empty((sites, 2)), np.empty((sites, 7))
        done, rows = _bracket(
            wiring, flipped, converters, applied, limits, attempts, done, brackets, found, doubts
        )
        parts.append(doubts[:rows])
    return np.concatenate(parts)
