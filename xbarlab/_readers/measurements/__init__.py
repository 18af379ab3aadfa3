"""Turns a lab's table of cell measurements into reads: a level, a cell, perhaps a time, and a conductance.

``reader`` runs the steps. ``columns`` settles which column has which role, from the user's ``choices`` and
from ``guesses``. ``conductances``, ``ages`` and ``labels`` each parse one kind of column, and report the rows
that they cannot read to a ``checked_sheet``.
"""

from xbarlab._readers.measurements.choices import NO_COLUMN, ImportChoices
from xbarlab._readers.measurements.reader import MeasurementReader

__all__ = ["NO_COLUMN", "ImportChoices", "MeasurementReader"]
