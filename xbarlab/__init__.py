"""From ngspice netlists of RRAM crossbars to failure rates of lattice decryption.

Each command of the command line is a function here, of the same name. ``load`` opens a results folder as a
``Result``, and ``plot`` draws its curves.

To work without a campaign file or a results folder, start from ``RramCell`` and ``CrossbarDesign``.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from xbarlab._base.errors import CampaignError, CampaignWarning, SimulationError
from xbarlab._base.version import __version__ as __version__

if TYPE_CHECKING:
    from xbarlab._commands.budget import budget
    from xbarlab._commands.characterize import characterize
    from xbarlab._commands.check import check
    from xbarlab._commands.cost import cost
    from xbarlab._commands.doctor import doctor
    from xbarlab._commands.estimate import estimate
    from xbarlab._commands.export import export
    from xbarlab._commands.import_cells import import_cells
    from xbarlab._commands.init import init
    from xbarlab._commands.install_pdk import install_pdk
    from xbarlab._commands.netlist import netlist
    from xbarlab._commands.probe import probe
    from xbarlab._commands.report import report
    from xbarlab._commands.run import run
    from xbarlab._commands.search import search
    from xbarlab._commands.size import size
    from xbarlab._commands.tails import tails
    from xbarlab._commands.validate import validate
    from xbarlab._results.result import Result, load
    from xbarlab._toolkit.blocks import Block
    from xbarlab._toolkit.cells import RramCell
    from xbarlab._toolkit.design import CrossbarDesign
    from xbarlab._toolkit.models import ErrorModel
    from xbarlab._views.figures.plot import plot

__all__ = [
    "Block",
    "CampaignError",
    "CampaignWarning",
    "CrossbarDesign",
    "ErrorModel",
    "Result",
    "RramCell",
    "SimulationError",
    "budget",
    "characterize",
    "check",
    "cost",
    "doctor",
    "estimate",
    "export",
    "import_cells",
    "init",
    "install_pdk",
    "load",
    "netlist",
    "plot",
    "probe",
    "report",
    "run",
    "search",
    "size",
    "tails",
    "validate",
]

_MODULES_OF_NON_COMMANDS = {
    "Block": "_toolkit.blocks",
    "CrossbarDesign": "_toolkit.design",
    "ErrorModel": "_toolkit.models",
    "Result": "_results.result",
    "RramCell": "_toolkit.cells",
    "load": "_results.result",
    "plot": "_views.figures.plot",
}
"""Every other name that is loaded late is a command, whose module in ``_commands`` has the same name."""


def __getattr__(name: str) -> object:
    """Load a public name when it is used, so that ``xbarlab --help`` imports no numerical library."""
    if name not in __all__:
        raise AttributeError(f"module 'xbarlab' has no attribute {name!r}")
    module_name = _MODULES_OF_NON_COMMANDS.get(name, f"_commands.{name}")
    return getattr(import_module(f"xbarlab.{module_name}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
