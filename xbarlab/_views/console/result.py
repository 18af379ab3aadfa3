"""Chooses what to print when a command has written a results folder, and what to suggest next."""

import shlex

from rich.console import Console

from xbarlab._results.cache import default_folder
from xbarlab._results.result import Result
from xbarlab._views.console.answers import print_answers
from xbarlab._views.console.blocks import print_datasheets, print_validation
from xbarlab._views.console.budget import print_budget
from xbarlab._views.console.costs import print_costs, print_search
from xbarlab._views.console.sizing import print_sizing
from xbarlab._views.console.specs import print_specs
from xbarlab._views.console.tails import print_tails
from xbarlab._views.console.trials import print_spread
from xbarlab._views.labels import computed_rate_text, point_architectures


def _print_trials(console: Console, result: Result) -> None:
    if not result.spread.empty:
        print_spread(console, result)
    print_answers(console, result)


_PRINTERS = {
    "curves": _print_trials,
    "datasheet": print_datasheets,
    "specs": print_specs,
    "validation": print_validation,
    "budget": print_budget,
    "tails": print_tails,
    "costs": print_costs,
    "pareto": print_search,
    "sizes": print_sizing,
}


def print_result(result: Result, table_name: str) -> None:
    """Print the answer that is in the table which a command has made."""
    _PRINTERS[table_name](Console(highlight=False), result)


def _command_in_folder(result: Result, words: str) -> str:
    """Return a command that adds to a result's own folder."""
    folder = shlex.quote(str(result.folder))
    command, _, options = words.partition(" ")
    is_default_folder = result.folder == default_folder(result.manifest["campaign"])
    return " ".join(
        filter(None, ["xbarlab", command, folder, options, "" if is_default_folder else f"--out {folder}"])
    )


def next_step(result: Result) -> str:
    """Return a sentence with the command that would add most to a folder, or nothing if none would."""
    points = result.manifest["points"]
    if any("conjecture" in point["ideal_parts"] for point in points):  # Only `run` takes such a point.
        return ""
    are_crossbars = set(point_architectures(result.manifest).values()) == {"crossbar"}
    is_simulated = not result.fit.empty and not any(point.get("imported_parts") for point in points)
    best_file = result.folder / "best.toml"
    has_ideal_parts = any(point["ideal_parts"] for point in points)
    if best_file.is_file() and not result.pareto.empty and is_simulated and not has_ideal_parts:
        target = computed_rate_text(result.pareto["log2_target"].iloc[0])
        return f"To size its circuits: xbarlab size {shlex.quote(str(best_file))} --max-failure {target}"
    if result.curves.empty and result.tails.empty:
        return f"To count failures: {_command_in_folder(result, 'run')}"
    if result.tails.empty:
        return f"To compute smaller rates than trials can show: {_command_in_folder(result, 'tails')}"
    if are_crossbars and is_simulated and result.validation.empty:
        return f"To check the models against ngspice: {_command_in_folder(result, 'validate')}"
    if result.costs.empty:
        return f"To count energy, time and area: {_command_in_folder(result, 'cost')}"
    return ""
