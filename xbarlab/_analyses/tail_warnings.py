"""What a reader of computed failure rates must be told."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from saber_link.tails.failure_rate import MOST_RETRIES, Tail
from xbarlab._hardware.sweep import Point, describe

_MOST_NAMED = 3


def doubt_warnings(figure: str, doubts: Iterable[tuple[Point, str]]) -> list[str]:
    """Return one warning for each reason to doubt a figure, which names the points that it holds for."""
    places: dict[str, list[str]] = defaultdict(list)
    for point, reason in doubts:
        places[reason].append(describe(point.case, point.swept))
    texts = []
    for reason, names in places.items():
        named = "; ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            named += f"; and {len(names) - _MOST_NAMED} more"
        texts.append(f"the {figure} is unreliable ({named}): {reason}")
    return texts


def _of_settings(point: Point) -> Iterator[str]:
    cell = point.settings.cell
    if point.settings.retry.max > MOST_RETRIES:
        yield f"tails are computed for up to {MOST_RETRIES} retries"
    if cell.per_bit > 1 and (cell.stuck_on or cell.stuck_off):
        yield "tails count a bit as lost if one of its cells is stuck, and so lie far too high; use `run`"


def tail_warnings(points: Sequence[Point], tails: Sequence[Tail]) -> list[str]:
    """Return the warnings about each point's computed tail."""
    doubts = [(point, reason) for point, tail in zip(points, tails, strict=True) for reason in tail.doubts]
    texts = doubt_warnings("computed failure rate", doubts)
    return texts + list(dict.fromkeys(text for point in points for text in _of_settings(point)))
