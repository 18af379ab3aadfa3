"""Starts the command line as a program of its own, for ``xbarlab`` and ``python -m xbarlab``."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Python's default of 700 spends a sixth of a short run on searching the libraries' objects for cycles."""


def main() -> None:
    """Run the command that the program's arguments name."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(
        gc.freeze
    )  # This spares a last search of all objects, whose memory is about to go anyway.

    from xbarlab._cli import app

    app(prog_name="xbarlab")


if __name__ == "__main__":
    main()
