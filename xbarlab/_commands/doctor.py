"""The ``doctor`` command says what is installed, and checks that it simulates correctly."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version
from typing import NamedTuple

import pandas as pd
from loky import cpu_count

from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.known_circuit import simulate_known_circuit
from pyspice_flows.ngspice.library import OSDI_ADVICE, NgspiceMissingError, find_library, find_program
from pyspice_flows.ngspice.simulator import has_osdi, ngspice_version
from xbarlab._base.hashing import LIBRARIES
from xbarlab._base.version import __version__

_TOLERANCE = 1e-5
"""The known circuit's results must lie within this share of their closed forms."""


class _Check(NamedTuple):
    check: str
    ok: bool
    detail: str


def _ngspice_checks() -> Iterator[_Check]:
    yield _Check("ngspice library", True, f"version {ngspice_version()}, {find_library()}")
    program = find_program() or "not found; only the decks of `xbarlab netlist` need it"
    yield _Check("ngspice command", True, program)
    yield _Check(
        "OSDI", True, "Verilog-A models can be loaded" if has_osdi() else f"not built in. {OSDI_ADVICE}"
    )
    for quantity, (simulated, exact) in simulate_known_circuit().items():
        agrees = math.isclose(simulated, exact, rel_tol=_TOLERANCE)
        yield _Check(quantity, agrees, f"{simulated:.7g}; the closed form gives {exact:.7g}")


def _checks() -> Iterator[_Check]:
    yield _Check("xbarlab", True, f"{__version__} on Python {python_version()}, {cpu_count()} cores")
    yield _Check("libraries", True, ", ".join(f"{name} {version(name)}" for name in LIBRARIES))
    try:
        yield from _ngspice_checks()
    except NgspiceMissingError as error:
        yield _Check("ngspice library", False, str(error))
    except SpiceError as error:
        yield _Check("known circuit", False, str(error))


def doctor() -> pd.DataFrame:
    """Return a row for each check of the installation, with the columns ``check``, ``ok`` and ``detail``.

    >>> bool(doctor().ok.all())
    True
    """
    return pd.DataFrame(_checks())
