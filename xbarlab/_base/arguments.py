"""Checks the arguments that users give to the public functions."""

import os
from collections.abc import Collection

from xbarlab._base.errors import CampaignError
from xbarlab._base.values import choice, read_quantity

PathLike = str | os.PathLike[str]


def read_choice(label: str, given: str, options: Collection[str]) -> str:
    """Return the option that ``given`` names, or raise a ``CampaignError`` that starts with ``label``."""
    try:
        return choice(given, options)
    except ValueError as error:
        raise CampaignError(f"{label} {given!r} {error}") from None


def read_positive(label: str, given: object, unit: str = "") -> float:
    """Return a quantity above 0, or raise a ``CampaignError`` that starts with ``label``."""
    try:
        value = read_quantity(given, unit)
    except ValueError as error:
        raise CampaignError(f"{label} {given!r} {error}") from None
    if not value > 0:
        raise CampaignError(f"{label} must be above 0, not {given!r}")
    return value
