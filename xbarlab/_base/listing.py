"""Shortens long lists of names for messages."""

from collections.abc import Sequence

_NAMES_ON_A_SCREEN = 12


def list_few(names: Sequence[str]) -> str:
    """Return as many names as fit on a screen, and say how many more there are.

    >>> list_few("abcdefghijklmn")
    'a, b, c, d, e, f, g, h, i, j, k, l, and 2 more'
    """
    listed = ", ".join(names[:_NAMES_ON_A_SCREEN])
    left_out = len(names) - _NAMES_ON_A_SCREEN
    if left_out > 0:
        return f"{listed}, and {left_out:,} more"
    return listed


def list_first(names: Sequence[str], limit: int) -> str:
    """Return the first ``limit`` names, followed by an ellipsis if there are more.

    >>> list_first(["R1", "R2", "R3"], 2), list_first(["R1", "R2"], 2)
    ('R1, R2, ...', 'R1, R2')
    """
    listed = ", ".join(names[:limit])
    if len(names) > limit:
        return f"{listed}, ..."
    return listed
