"""Defines every campaign key: its type, its limits, its default and its description.

Each table of a campaign, such as ``[cell]``, is a pydantic class, and each key is one of its fields.
``settings`` holds the keys above the first table, and lists the tables. ``crossbar``, ``circuits``,
``rivals`` and ``evaluation`` define those tables, from the types in ``value_types``.

The docstring below a field is the description that ``xbarlab init`` and the manual print. So it must make
sense alone and name its unit. After a change, run ``scripts/campaign_reference.py`` to update the manual.
"""

from xbarlab._campaign.schema.settings import Settings
from xbarlab._campaign.schema.value_types import Value

__all__ = ["Settings", "Value"]
