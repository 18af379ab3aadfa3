"""From ngspice netlists of RRAM crossbars to failure rates of lattice decryption."""

from importlib import import_module
from typing import TYPE_CHECKING

from xbarlab._errors import CampaignError, CampaignWarning, SimulationError

if TYPE_CHECKING:
    from xbarlab._decks import netlist
    from xbarlab._design_space import cost, search
    from xbarlab._doctor import doctor
    from xbarlab._estimate import estimate
    from xbarlab._export import export
    from xbarlab._import_cells import import_cells
    from xbarlab._plots import plot
    from xbarlab._report import report
    from xbarlab._result import Result, load
    from xbarlab._runner import budget, characterize, run, tails, validate
    from xbarlab._starter import init

__version__ = "0.1.0"
__all__ = [
    "CampaignError",
    "CampaignWarning",
    "Result",
    "SimulationError",
    "budget",
    "characterize",
    "cost",
    "doctor",
    "estimate",
    "export",
    "import_cells",
    "init",
    "load",
    "netlist",
    "plot",
    "report",
    "run",
    "search",
    "tails",
    "validate",
]

# Loaded on first use, so that `xbarlab --help` imports no numerical library.
_HOMES = {
    "Result": "_result",
    "budget": "_runner",
    "characterize": "_runner",
    "cost": "_design_space",
    "doctor": "_doctor",
    "estimate": "_estimate",
    "export": "_export",
    "import_cells": "_import_cells",
    "init": "_starter",
    "load": "_result",
    "netlist": "_decks",
    "plot": "_plots",
    "report": "_report",
    "run": "_runner",
    "search": "_design_space",
    "tails": "_runner",
    "validate": "_runner",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'xbarlab' has no attribute {name!r}")
    return getattr(import_module(f"xbarlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
