"""Lists what a sized design is held to: its failure rate, its specs, and the rules of a sound circuit."""

import math
from collections.abc import Iterator, Sequence

from netlists.integrator import Integrator
from saber_link.chip.load_feedback import MOST_FEEDBACK
from xbarlab._analyses.sizing.candidates import Candidate
from xbarlab._analyses.sizing.surrogate import Limit, variances
from xbarlab._analyses.specs import Spec

SETTLED_SHARE = "settled share"
RATE = "the failure rate"
_LEAST_PHASE_MARGIN = 46.0
_NEARLY_ALL = 0.98
_LEAST_SETTLED_SHARE = 0.9
"""A trim's gain is ideal, so it must not stand in for an amplifier that is too slow."""
_MOST_RULES = {
    "share of the read for settling": 0.8,
    "share of the TIA's range": 0.98,
    "bit line's feedback": 0.96 * MOST_FEEDBACK,
    "reference over supply": 0.95,
    "share of the bit time for deciding": 0.3,
}
_SPEC_MARGIN = 0.01
"""Specs are aimed at from this share inside, since the last models are not quite the surrogate's."""
_LOG2_READS = 14.0
"""An attempt has about 2 to this power of reads that can fail it."""
_SATURATED_RATE = 0.999
_LEAST_CUT = 0.4
"""If every operation fails, the rate does not say by how much, and the variance is cut at least to this."""


def _least_settled_share(start: Candidate, start_share: float) -> float:
    """Return the least share of its signal that a column's readout must deliver before its trim."""
    job = start.sweep.points[0].crossbar.blocks[0].tia
    tia = job.bench.drive.tia
    if isinstance(tia, Integrator) and tia.is_passive:  # Nothing in it could raise its gain.
        return _NEARLY_ALL * min(start_share, 1)
    if job.subcircuit and job.subcircuit.origin:  # A user's circuit may lose gain by design.
        return min(_LEAST_SETTLED_SHARE, _NEARLY_ALL * start_share)
    return _LEAST_SETTLED_SHARE


def rule_limits(start: Candidate) -> Iterator[Limit]:
    """Yield the limits of a sound circuit, at each corner."""
    for figure, value in start.figures.items():
        if figure.kind != "rule":
            continue
        name = f"the {figure.name}"
        if figure.name in _MOST_RULES:
            yield Limit(name, (figure,), _MOST_RULES[figure.name])
        elif figure.name == SETTLED_SHARE:
            yield Limit(name, (figure,), _least_settled_share(start, value), is_upper=False)
        else:
            yield Limit(name, (figure,), _LEAST_PHASE_MARGIN, is_upper=False)


def spec_limits(start: Candidate, specs: Sequence[Spec]) -> Iterator[Limit]:
    """Yield a limit for each end of each spec, at each corner."""
    for spec in specs:
        for figure in start.figures:
            if figure.kind != "spec" or figure.name != spec.name:
                continue
            name = f"the spec {spec.name}"
            if not math.isnan(spec.lowest):
                yield Limit(name, (figure,), spec.lowest + _SPEC_MARGIN * abs(spec.lowest), is_upper=False)
            if not math.isnan(spec.highest):
                yield Limit(name, (figure,), spec.highest - _SPEC_MARGIN * abs(spec.highest))


def _log2_hazard(rate: float) -> float:
    """Return log2 of the expected number of causes, which is the rate unless that nears 1."""
    return math.log2(-math.log1p(-min(max(rate, 1e-300), _SATURATED_RATE)))


def rate_limits(candidate: Candidate, rates: Sequence[float], aim: float) -> list[Limit]:
    """Return the error variance that should give each corner the rate ``aim``, from its present rate.

    A normal error gives log2(rate) = A - B / variance. A is taken from the numbers of reads and of retries,
    and B from the present rate. That is rough, but is put right anew after every step.
    """
    limits = []
    for point, rate in zip(candidate.sweep.points, rates, strict=True):
        figures = variances(candidate.figures, point.corner)
        ceiling = _LOG2_READS * (1 + min(point.settings.retry.max, 3) / 2)
        factor = (ceiling - _log2_hazard(rate)) / (ceiling - _log2_hazard(aim))
        if rate >= _SATURATED_RATE:
            factor = min(factor, _LEAST_CUT)
        limits.append(Limit(RATE, figures, factor * sum(candidate.figures[figure] for figure in figures)))
    return limits
