"""The command line: a thin call into the public function of each command's name."""

import errno
import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import xbarlab
from xbarlab._base.errors import KEPT

app = typer.Typer(
    help="From ngspice netlists of RRAM crossbars to failure rates of lattice decryption.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

_CAMPAIGN_HELP = "A campaign file, a results folder, or a built-in name such as demo."
_TARGET_HELP = "crosssim, aihwkit, neurosim, spice, verilog-a, c, json or csv."
_BLOCK_HELP = "column, tia, sac, adc or gate."
Campaign = Annotated[str, typer.Argument(help=_CAMPAIGN_HELP, show_default=False)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The results folder; runs/<name> by default.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a key in every case. May be repeated."),
]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes; all cores by default.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on, such as tcp://host:8786.")
]


def _stop(message: object, code: int) -> typer.Exit:
    typer.echo(f"error: {message}", err=True)
    return typer.Exit(code)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", xbarlab.CampaignWarning
            )  # They are printed last, from the manifest.
            yield
    except xbarlab.CampaignError as error:
        raise _stop(error, 2) from None
    except xbarlab.SimulationError as error:
        raise _stop(error, 1) from None
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise _stop(f"the disk is full ({error}). {KEPT}" if full else error, 1) from None
    except KeyboardInterrupt:
        raise _stop(f"interrupted. {KEPT}", 130) from None


def _overrides(assignments: list[str] | None) -> dict[str, object]:
    from xbarlab._campaign.file import parse_overrides

    return parse_overrides(assignments or [])


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"xbarlab {xbarlab.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal without Ω must not cost the closing table.


def _call(
    command: Callable[..., "xbarlab.Result"],
    table: str,
    assignments: list[str] | None,
    campaign: str,
    **options: object,
) -> "xbarlab.Result":
    from xbarlab._views.console import print_result

    with _plain_errors():
        print_result(result := command(campaign, overrides=_overrides(assignments), **options), table)
    for text in result.manifest["warnings"]:
        typer.echo(f"warning: {text}", err=True)
    typer.echo(f"Results are in {result.folder}; open its report.html")
    return result


@app.command(epilog="Example: xbarlab run demo --set trials=200")
def run(
    campaign: Campaign,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the points and estimate the time.")
    ] = False,
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate the circuits, fit their models, decrypt through them and draw the curves."""
    if dry_run:
        from xbarlab._views.console import print_estimate

        with _plain_errors():
            return print_estimate(xbarlab.estimate(campaign, overrides=_overrides(assignments)), workers)
    _call(xbarlab.run, "curves", assignments, campaign, out=out, workers=workers, scheduler=scheduler)


@app.command(epilog="Example: xbarlab tails mine.toml --max-failure 2^-128")
def tails(
    campaign: Campaign,
    max_failure: Annotated[
        str | None,
        typer.Option(metavar="P", help="Find the largest sigma that fails less, as 1e-6 or 2^-128."),
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which sigma; by default the swept one.")
    ] = None,
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Compute failure rates too small to sample, and the largest sigma that meets a target."""
    options = {"out": out, "workers": workers, "scheduler": scheduler}
    _call(xbarlab.tails, "tails", assignments, campaign, max_failure=max_failure, key=key, **options)


@app.command(epilog="Example: xbarlab cost xcrypt-designs")
def cost(
    campaign: Campaign,
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Count latency, energy and area, and chart them against the failure rate."""
    _call(xbarlab.cost, "costs", assignments, campaign, out=out, workers=workers, scheduler=scheduler)


@app.command(epilog="Example: xbarlab search mine.toml --max-failure 1e-6")
def search(
    campaign: Campaign,
    max_failure: Annotated[
        str, typer.Option(metavar="P", help="The target, as 1e-6 or 2^-128.", show_default=False)
    ],
    minimize: Annotated[str, typer.Option(metavar="COST", help="energy, area or latency.")] = "energy",
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the cheapest swept design that meets a failure rate. Exits with 1 if none is confirmed."""
    options = {"max_failure": max_failure, "minimize": minimize, "out": out, "workers": workers}
    checks = _call(
        xbarlab.search, "pareto", assignments, campaign, scheduler=scheduler, **options
    ).confirmation
    if checks.empty or not checks["confirmed"].all():
        raise typer.Exit(1)


@app.command(epilog="Example: xbarlab characterize demo --block tia")
def characterize(
    campaign: Campaign,
    block: Annotated[str | None, typer.Option(metavar="NAME", help=f"Only this one: {_BLOCK_HELP}")] = None,
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate the circuits, fit their models and make their data sheets, with no decryption."""
    options = {"out": out, "workers": workers, "scheduler": scheduler}
    _call(xbarlab.characterize, "datasheet", assignments, campaign, block=block, **options)


@app.command(epilog="Example: xbarlab validate mine.toml")
def validate(
    campaign: Campaign,
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Hold the fitted models against fresh ngspice runs of the chained blocks. Exits with 1 if one fails."""
    options = {"out": out, "workers": workers, "scheduler": scheduler}
    if not _call(xbarlab.validate, "validation", assignments, campaign, **options).validation["passed"].all():
        raise typer.Exit(1)


@app.command(epilog="Example: xbarlab budget mine.toml --set cell.read_sigma=2%")
def budget(
    campaign: Campaign,
    out: Out = None,
    assignments: Set = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Say how much of the error and the failures comes from cells, wires, TIAs, SACs and ADCs."""
    _call(xbarlab.budget, "budget", assignments, campaign, out=out, workers=workers, scheduler=scheduler)


@app.command(epilog="Example: xbarlab report runs/mine runs/theirs --out both.html")
def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Several are laid over one another.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder or an .html file; DIR, or runs/overlay, by default."),
    ] = None,
    max_failure: Annotated[
        str | None, typer.Option(metavar="P", help="The rate that the answer holds computed tails to.")
    ] = None,
) -> None:
    """Write results as one HTML page that opens offline."""
    with _plain_errors():
        typer.echo(f"Wrote {xbarlab.report(*folders, out=out, max_failure=max_failure)}")


def _column_option(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text, show_default=False)


@app.command(epilog="Example: xbarlab import-cells wafer3.xlsx --value R --unit kohm")
def import_cells(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, xlsx, or one number a line.", show_default=False)],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="runs/<the file's name> by default.")
    ] = None,
    value: Annotated[
        list[str] | None, _column_option("Its name or number. Repeat it if each is a level.")
    ] = None,
    level: Annotated[str | None, _column_option("The level that a cell was programmed to, or none.")] = None,
    cell: Annotated[
        list[str] | None, _column_option("What tells cells apart, or none. May be repeated.")
    ] = None,
    time: Annotated[str | None, _column_option("The time since programming, or none.")] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the values, as ohm, kohm, S or uS.")
    ] = None,
    law: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="normal, johnson-su or sinh-arcsinh, in place of the best."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a workbook, or a file in a zip.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="point or comma, if in doubt.")] = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Leave out such rows, and say so.")
    ] = False,
) -> None:
    """Fit a cell model to measured resistances or conductances.

    Columns that are not named are guessed from the header, and `none` switches a guess off.
    """
    columns: dict[str, Any] = {
        "value": value or (),
        "level": level,
        "cell": cell or (),
        "time": time,
        "unit": unit,
    }
    with _plain_errors():
        table = xbarlab.import_cells(
            file, out=out, law=law, sheet=sheet, decimal=decimal, skip_unreadable=skip_unreadable, **columns
        )
    from xbarlab._views.console import print_cells

    print_cells(table)
    for text in table.attrs["notes"]:
        typer.echo(f"warning: {text}", err=True)
    typer.echo(
        "Name it in a campaign as cell.model = "
        f"{json.dumps((table.attrs['folder'] / 'cells.json').as_posix())}"
    )


@app.command(epilog="Example: xbarlab export runs/mine --to crosssim --set cell.read_sigma=2%")
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="From run, characterize or import-cells.")],
    to: Annotated[str, typer.Option(metavar="TARGET", help=_TARGET_HELP, show_default=False)],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="DIR/export/TARGET by default.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Chooses the point, as case=NAME does."),
    ] = None,
) -> None:
    """Write one point's error models for another simulator."""
    with (
        _plain_errors(),
        warnings.catch_warnings(record=True, action="always", category=xbarlab.CampaignWarning) as notes,
    ):
        paths = xbarlab.export(folder, to=to, out=out, overrides=_overrides(assignments))
    for note in notes or ():
        typer.echo(f"warning: {note.message}", err=True)
    typer.echo("\n".join(f"Wrote {path}" for path in paths))


@app.command(epilog="Example: xbarlab netlist adc --set adc.bits=6 > adc.cir")
def netlist(
    block: Annotated[str, typer.Argument(help=_BLOCK_HELP, show_default=False)],
    campaign: Annotated[str | None, typer.Argument(help=_CAMPAIGN_HELP, show_default=False)] = None,
    assignments: Set = None,
) -> None:
    """Print a block's deck, which plain `ngspice -b` runs."""
    with _plain_errors():
        deck = xbarlab.netlist(block, campaign, overrides=_overrides(assignments))
    sys.stdout.write(deck)


@app.command(epilog="Example: xbarlab init mine.toml --set cell.r_on=100k")
def init(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("campaign.toml"),
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write it in.")] = Path(),
    assignments: Set = None,
) -> None:
    """Write a commented campaign to start from."""
    with _plain_errors():
        path = xbarlab.init(out / file, overrides=_overrides(assignments))
    typer.echo(f"Wrote {path}. Edit it, then give it to `xbarlab run`.", err=True)


@app.command(epilog="Example: xbarlab doctor")
def doctor() -> None:
    """Say what is installed, and prove ngspice on a known circuit."""
    from xbarlab._views.console import print_checks

    checks = xbarlab.doctor()
    print_checks(checks)
    if not checks["ok"].all():
        raise typer.Exit(1)
