"""``doctor``: what is installed, and whether it simulates correctly."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version

import pandas as pd
from loky import cpu_count

from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.known_circuit import simulate_known_circuit
from pyspice_flows.ngspice.library import NgspiceMissingError, find_library, find_program
from pyspice_flows.ngspice.simulator import ngspice_version
from xbarlab._base.hashing import LIBRARIES
from xbarlab._base.version import __version__


def _checks() -> Iterator[tuple[str, bool, str]]:
    yield "xbarlab", True, f"{__version__} on Python {python_version()}, {cpu_count()} cores"
    yield "libraries", True, ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    try:
        yield "ngspice library", True, f"version {ngspice_version()}, {find_library()}"
        yield (
            "ngspice command",
            True,
            find_program() or "not found; only the decks of `xbarlab netlist` need it",
        )
        for name, (value, exact) in simulate_known_circuit().items():
            yield (
                name,
                math.isclose(value, exact, rel_tol=1e-5),
                f"{value:.7g}; the closed form gives {exact:.7g}",
            )
    except NgspiceMissingError as error:
        yield "ngspice library", False, str(error)
    except SpiceError as error:
        yield "known circuit", False, str(error)


def doctor() -> pd.DataFrame:
    """A row per check, with columns ``check``, ``ok`` and ``detail``.

    >>> bool(doctor().ok.all())
    True
    """
    return pd.DataFrame(_checks(), columns=["check", "ok", "detail"])
