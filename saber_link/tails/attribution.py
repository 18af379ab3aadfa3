"""Each cause's share of the failures, from convolving one kind of error after another with a phase."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import circulant

from device_models.array_types import Floats
from saber_link.numerics.modular_pmf import centred, convolve, convolve_power, wrap_pmf
from saber_link.tails.causes import Cause, Hit
from saber_link.tails.code_errors import CertainErrors, Misreads
from saber_link.tails.outputs import Output

_MOST_KINDS = 64
"""Of each sort, for one output. More hits than this are convolved in batches of like weight."""


@dataclass(frozen=True)
class Share:
    """What one hit does to its output."""

    chance: float
    """That it makes it wrong."""
    kept: Floats
    """The phase before it, in the part that a repeat meets again."""
    redrawn: Floats


def _stretched(errors: Floats, factor: float) -> Floats:
    size = len(errors)
    return wrap_pmf(np.rint(-centred(-np.arange(size), size) * factor).astype(int), errors, size)


def persistence(numbers: Mapping[Hit, int] | Mapping[Cause, int]) -> float:
    """The fixed part of the analog variance."""
    states = [own.errors.states for own in numbers if isinstance(own.errors, Misreads)]
    fixed = sum(float(own.chances @ (own.fixed.variance + own.bias**2)) for own in states)
    fixed += sum((own.errors.step**2 - 1) / 12 for own in numbers)
    return float(fixed / (fixed + sum(own.chances @ own.fresh.variance for own in states) + 1e-300))


def _batches(hits: Mapping[Hit, int]) -> list[list[Hit]]:
    """Certain causes come first and heavy ones last, so that a failure counts for its largest error."""
    batches = []
    for sort in (CertainErrors, Misreads):
        own = sorted((hit for hit in hits if isinstance(hit.errors, sort)), key=lambda hit: abs(hit.weight))
        size = -(-len(own) // _MOST_KINDS)
        batches += [own[start : start + size] for start in range(0, len(own), max(size, 1))]
    return batches


def _blame(output: Output, before: Floats, laws: Floats, numbers: Floats) -> Floats:
    """The part of a batch's failures that is due to one instance of each hit."""
    size = len(before)
    right, wrong = before * (np.arange(size) < output.right), 1.0 * (np.arange(size) >= output.right)
    harms = laws @ np.correlate(np.tile(wrong, 2), right)[:size] if len(laws) > 1 else np.ones(1)
    return harms / max(float(numbers @ harms), 1e-300)


def _of_output(output: Output, hits: Mapping[Hit, int]) -> dict[Hit, Share]:
    phases, size, kept, shares = output.phases, len(output.phases), persistence(hits), {}
    analog = 1.0 * (np.arange(size) == 0)
    for batch in _batches(hits):
        laws = np.array([wrap_pmf(hit.shifts, hit.errors.law, size) for hit in batch])
        numbers = np.array([1.0 * hits[hit] for hit in batch])
        background = convolve(phases, _stretched(analog, kept**0.5)), _stretched(analog, (1 - kept) ** 0.5)
        before, own = (
            convolve(phases, analog),
            convolve_power(numbers @ laws / numbers.sum(), int(numbers.sum())),
        )
        if isinstance(batch[0].errors, CertainErrors):
            phases = convolve(phases, own)
        else:
            analog = convolve(analog, own)
        wrong = output.wrong(before)
        more = output.wrong(convolve(before, own)) - wrong
        if abs(more) < 1e-9 * wrong:  # Lost in rounding, so count only right phases that it spoils.
            more = output.wrong(convolve(before * (np.arange(size) < output.right), own))
        hazard = -math.log1p(-min(max(more, 0) / max(1 - wrong, 1e-12), 1 - 1e-12))
        for hit, part in zip(batch, _blame(output, before, laws, numbers), strict=True):
            shares[hit] = Share(-math.expm1(-hazard * part), *background)
    return shares


def hits_by_output(numbers: Counter[Cause]) -> dict[Output, dict[Hit, int]]:
    """How many of each hit one output gets."""
    totals = defaultdict[Hit, float](float)
    for cause, number in numbers.items():
        for hit, times in cause.hits:
            totals[hit] += number * times
    outputs = defaultdict[Output, dict[Hit, int]](dict)
    for hit, total in totals.items():
        outputs[hit.output][hit] = max(round(total / hit.output.number), 1)
    return outputs


def find_shares(outputs: Mapping[Output, Mapping[Hit, int]]) -> dict[Hit, Share]:
    return {hit: share for output, hits in outputs.items() for hit, share in _of_output(output, hits).items()}


def chance_of(cause: Cause, shares: Mapping[Hit, Share]) -> float:
    """That it fails an attempt. Given a miss, the outputs that it reaches go wrong independently."""
    chances, times = np.array([(shares[hit].chance, times) for hit, times in cause.hits]).T
    missed = max(float(cause.errors.law[cause.errors.misses != 0].sum()), chances.max(), 1e-300)
    return -missed * math.expm1(times @ np.log1p(-np.minimum(chances / missed, 1 - 1e-15)))


def spoils(hit: Hit, share: Share) -> Floats:
    """The chance that each miss turns a right value wrong, by the kept phase. Shape (misses, phases)."""
    phase, right = np.arange(len(share.kept)), hit.output.right
    return ((phase < right) & ((phase + hit.shifts[:, None]) % len(phase) >= right)) @ circulant(
        share.redrawn
    )
