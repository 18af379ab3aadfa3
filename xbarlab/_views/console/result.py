"""Chooses what to print when a command has written a results folder."""

from rich.console import Console

from xbarlab._results.result import Result
from xbarlab._views.console.blocks import print_datasheets, print_fits, print_validation
from xbarlab._views.console.budget import print_budget
from xbarlab._views.console.costs import print_costs, print_search
from xbarlab._views.console.specs import print_specs
from xbarlab._views.console.tails import print_tails
from xbarlab._views.console.trials import print_trials

_PRINTERS = {
    "curves": print_trials,
    "datasheet": print_datasheets,
    "specs": print_specs,
    "validation": print_validation,
    "budget": print_budget,
    "tails": print_tails,
    "costs": print_costs,
    "pareto": print_search,
}
_PRINTED_WITHOUT_FITS = ("costs", "pareto", "specs")


def print_result(result: Result, table_name: str) -> None:
    """Print how well a result's models fit, and then the table that its command made."""
    console = Console(highlight=False)
    if not result.fit.empty and table_name not in _PRINTED_WITHOUT_FITS:
        print_fits(console, result)
    _PRINTERS[table_name](console, result)
