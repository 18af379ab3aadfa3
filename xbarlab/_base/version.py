"""States the version of xbarlab."""

__version__ = "0.2.0"
