"""The values of one analog stage without noise, and the variance that each source of error adds to them."""

from enum import IntEnum, auto
from typing import NamedTuple

from device_models.array_types import Floats


class Source(IntEnum):
    """A source of variance. The last three are counted for a relative sigma of 1, and so serve a sweep."""

    FIXED = auto()
    """These are the circuits' normal errors that are drawn once for a chip and an input."""
    CIRCUITS = auto()
    """This is the circuits' own noise, with that of writing a buffer."""
    ON_CELLS = auto()
    OFF_CELLS = auto()
    TIA = auto()
    """This is the extra noise of the TIAs, so each adds the square of its output."""


class Moments(NamedTuple):
    """One stage of one bank under one input. Values are calibrated, and in ON-cell currents."""

    mean: Floats
    """This has shape (nodes, output columns)."""
    variances: dict[Source, Floats]
    """These have the same shape, in single precision. A source that is missing adds nothing."""
