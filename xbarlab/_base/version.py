"""The version of xbarlab."""

__version__ = "0.1.0"
