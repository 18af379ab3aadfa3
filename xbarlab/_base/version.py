"""States the version of xbarlab."""

__version__ = "0.1.0"
