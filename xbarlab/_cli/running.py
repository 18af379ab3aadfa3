"""Calls a command's function, and turns its result or its error into text and an exit code."""

import errno
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

import xbarlab
from xbarlab._base.errors import WORK_IS_KEPT

EXIT_FAILED = 1
_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130
"""A shell reports this for a program that Ctrl-C has ended."""


def exit_with_error(message: object, exit_code: int) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(exit_code) from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the errors that a user can meet into a message and an exit code, with no traceback."""
    try:
        # A command prints its warnings last, from the manifest.
        with warnings.catch_warnings(action="ignore", category=xbarlab.CampaignWarning):
            yield
    except xbarlab.CampaignError as error:
        exit_with_error(error, _EXIT_BAD_INPUT)
    except xbarlab.SimulationError as error:
        exit_with_error(error, EXIT_FAILED)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            exit_with_error(f"the disk is full ({error}). {WORK_IS_KEPT}", EXIT_FAILED)
        exit_with_error(error, EXIT_FAILED)
    except KeyboardInterrupt:
        exit_with_error(f"interrupted. {WORK_IS_KEPT}", _EXIT_INTERRUPTED)


def print_warnings(messages: Iterable[object]) -> None:
    for message in messages:
        typer.echo(f"warning: {message}", err=True)


def overrides_of(assignments: list[str] | None) -> dict[str, object]:
    """Return the keys and values that the ``--set`` options give."""
    from xbarlab._campaign.file import parse_overrides

    return parse_overrides(assignments or [])


def run_and_print(
    command: Callable[..., "xbarlab.Result"],
    campaign: str,
    assignments: list[str] | None,
    *,
    printed_table: str,
    **options: object,
) -> "xbarlab.Result":
    """Call a function that writes a results folder, and print its answer, its warnings and a next step."""
    from xbarlab._views.circuit_names import worded_warnings
    from xbarlab._views.console.result import next_step, print_result

    with plain_errors():
        result = command(campaign, overrides=overrides_of(assignments), **options)
        print_result(result, printed_table)
    print_warnings(worded_warnings(result))
    typer.echo(f"\nThe report is {result.folder / 'report.html'}")
    if suggestion := next_step(result):
        typer.echo(suggestion)
    return result


def print_dry_run(campaign: str, assignments: list[str] | None, workers: int | None) -> None:
    from xbarlab._parallel.local import count_workers
    from xbarlab._views.console.estimate import print_estimate

    with plain_errors():
        points = xbarlab.estimate(campaign, overrides=overrides_of(assignments))
        print_estimate(points, count_workers(workers))
