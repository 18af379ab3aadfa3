"""Checks the arguments that users give to the public functions."""

import os
from collections.abc import Collection

from xbarlab._base.errors import CampaignError
from xbarlab._base.values import choice

PathLike = str | os.PathLike[str]


def read_choice(label: str, given: str, options: Collection[str]) -> str:
    """Return the option that ``given`` names, or raise a ``CampaignError`` that starts with ``label``."""
    try:
        return choice(given, options)
    except ValueError as error:
        raise CampaignError(f"{label} {given!r} {error}") from None
