"""Says what a reader of computed failure rates must be told."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from saber_link.tails.failure_rate import MOST_RETRIES, Tail
from xbarlab._hardware.sweep import Point, describe

_MAX_NAMED_POINTS = 3


def doubt_warnings(figure: str, doubts: Iterable[tuple[Point, str]]) -> list[str]:
    """Return one warning for each reason to doubt a figure, which names the points that it holds for."""
    points_by_reason: dict[str, list[str]] = defaultdict(list)
    for point, reason in doubts:
        points_by_reason[reason].append(describe(point.case, point.swept))
    warnings = []
    for reason, names in points_by_reason.items():
        named = "; ".join(names[:_MAX_NAMED_POINTS])
        if len(names) > _MAX_NAMED_POINTS:
            named += f"; and {len(names) - _MAX_NAMED_POINTS} more"
        warnings.append(f"the {figure} is unreliable ({named}): {reason}")
    return warnings


def tail_warnings(points: Sequence[Point], tails: Sequence[Tail]) -> list[str]:
    """Return the warnings about each point's computed tail."""
    doubts = []
    for point, tail in zip(points, tails, strict=True):
        doubts += [(point, reason) for reason in dict.fromkeys(chain(*tail.doubts))]
    warnings = doubt_warnings("computed failure rate", doubts)
    if any(point.settings.retry.max > MOST_RETRIES for point in points):
        warnings.append(f"tails are computed for up to {MOST_RETRIES} retries")
    return warnings
