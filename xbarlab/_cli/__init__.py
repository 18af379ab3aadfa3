"""The command line.

Modules that need a numerical library are imported inside the functions that use them, so that ``--help``
answers at once.
"""

from xbarlab._cli.commands import app

__all__ = ["app"]
