"""Each command is a thin call into the public function of the same name.

A command's docstring and its parameters' ``help`` are what ``--help`` prints.
"""

import io
import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import xbarlab
from xbarlab._cli.options import (
    CAMPAIGN_HELP,
    CampaignArgument,
    CostOption,
    MethodOption,
    OutOption,
    SchedulerOption,
    SetOption,
    TargetOption,
    TimeLimitOption,
    WorkersOption,
)
from xbarlab._cli.running import (
    EXIT_FAILED,
    exit_with_error,
    overrides_of,
    plain_errors,
    print_dry_run,
    print_warnings,
    run_and_print,
)

app = typer.Typer(
    help="From ngspice netlists of RRAM crossbars to failure rates of lattice decryption.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
pdk_app = typer.Typer(help="Fetch the models of an open process design kit.", no_args_is_help=True)
app.add_typer(pdk_app, name="pdk", epilog="Example: xbarlab pdk install sky130")

_TARGET_HELP = "crosssim, aihwkit, neurosim, spice, verilog-a, c, json or csv."
_BLOCK_HELP = "column, tia, sac, adc or gate."


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"xbarlab {xbarlab.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal without Ω must not cost the closing table.


@app.command(epilog="Example: xbarlab run demo --set trials=200")
def run(
    campaign: CampaignArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the points and estimate the time.")
    ] = False,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Simulate the circuits, fit their models, decrypt through them and draw the curves."""
    if dry_run:
        print_dry_run(campaign, assignments, workers)
        return
    run_and_print(
        xbarlab.run,
        campaign,
        assignments,
        printed_table="curves",
        out=out,
        workers=workers,
        scheduler=scheduler,
    )


@app.command(epilog="Example: xbarlab tails mine.toml --method importance")
def tails(
    campaign: CampaignArgument,
    method: MethodOption = "convolution",
    width: Annotated[
        float | None, typer.Option(metavar="BITS", help="Narrow the intervals to ± this; 1 by default.")
    ] = None,
    time_limit: TimeLimitOption = None,
    max_failure: Annotated[
        str | None,
        typer.Option(metavar="P", help="Find the largest sigma that fails less, as 1e-6 or 2^-128."),
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which sigma; by default the swept one.")
    ] = None,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Compute failure rates too small to sample, and the largest sigma that meets a target."""
    run_and_print(
        xbarlab.tails,
        campaign,
        assignments,
        printed_table="tails",
        method=method,
        width=width,
        time_limit=time_limit,
        max_failure=max_failure,
        key=key,
        out=out,
        workers=workers,
        scheduler=scheduler,
    )


@app.command(epilog="Example: xbarlab cost xcrypt-designs")
def cost(
    campaign: CampaignArgument,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Count latency, energy and area, and chart them against the failure rate."""
    run_and_print(
        xbarlab.cost,
        campaign,
        assignments,
        printed_table="costs",
        out=out,
        workers=workers,
        scheduler=scheduler,
    )


@app.command(epilog="Example: xbarlab search mine.toml --max-failure 1e-6")
def search(
    campaign: CampaignArgument,
    max_failure: TargetOption,
    minimize: CostOption = "energy",
    time_limit: TimeLimitOption = None,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Find the cheapest swept design that meets a failure rate. Exits with 1 if none is confirmed."""
    result = run_and_print(
        xbarlab.search,
        campaign,
        assignments,
        printed_table="pareto",
        max_failure=max_failure,
        minimize=minimize,
        time_limit=time_limit,
        out=out,
        workers=workers,
        scheduler=scheduler,
    )
    if result.confirmation.empty or not result.confirmation["confirmed"].all():
        raise typer.Exit(EXIT_FAILED)


@app.command(epilog="Example: xbarlab size mine.toml --max-failure 1e-6")
def size(
    campaign: CampaignArgument,
    max_failure: TargetOption,
    minimize: CostOption = "energy",
    time_limit: TimeLimitOption = None,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Find the cheapest circuit values that meet a failure rate. Exits with 1 if none are certified."""
    from xbarlab._views.cost_text import is_certified

    result = run_and_print(
        xbarlab.size,
        campaign,
        assignments,
        printed_table="sizes",
        max_failure=max_failure,
        minimize=minimize,
        time_limit=time_limit,
        out=out,
        workers=workers,
        scheduler=scheduler,
    )
    if not is_certified(result):
        raise typer.Exit(EXIT_FAILED)


@app.command(epilog="Example: xbarlab characterize demo --block tia")
def characterize(
    campaign: CampaignArgument,
    block: Annotated[str | None, typer.Option(metavar="NAME", help=f"Only this one: {_BLOCK_HELP}")] = None,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Simulate the circuits, fit their models and make their data sheets, with no decryption."""
    run_and_print(
        xbarlab.characterize,
        campaign,
        assignments,
        printed_table="datasheet",
        block=block,
        out=out,
        workers=workers,
        scheduler=scheduler,
    )


@app.command(epilog="Example: xbarlab check mine.toml")
def check(
    campaign: CampaignArgument,
    method: MethodOption = "convolution",
    time_limit: TimeLimitOption = None,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Hold the campaign's specs at every corner. Exits with 1 if one fails or cannot be simulated."""
    result = run_and_print(
        xbarlab.check,
        campaign,
        assignments,
        printed_table="specs",
        method=method,
        time_limit=time_limit,
        out=out,
        workers=workers,
        scheduler=scheduler,
    )
    if not result.specs["passed"].all():
        raise typer.Exit(EXIT_FAILED)


@app.command(epilog="Example: xbarlab validate mine.toml")
def validate(
    campaign: CampaignArgument,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Hold the fitted models against fresh ngspice runs of the chained blocks. Exits with 1 if one fails."""
    result = run_and_print(
        xbarlab.validate,
        campaign,
        assignments,
        printed_table="validation",
        out=out,
        workers=workers,
        scheduler=scheduler,
    )
    if not result.validation["passed"].all():
        raise typer.Exit(EXIT_FAILED)


@app.command(epilog="Example: xbarlab budget mine.toml --set cell.read_sigma=2%")
def budget(
    campaign: CampaignArgument,
    out: OutOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Say how much of the error and the failures comes from cells, wires, TIAs, SACs and ADCs."""
    run_and_print(
        xbarlab.budget,
        campaign,
        assignments,
        printed_table="budget",
        out=out,
        workers=workers,
        scheduler=scheduler,
    )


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
    with plain_errors():
        path = xbarlab.report(*folders, out=out, max_failure=max_failure)
        typer.echo(f"Wrote {path}")


def _column_option(help_text: str) -> Any:
    """Return an option that names a column of a lab's file."""
    return typer.Option(metavar="COLUMN", help=help_text, show_default=False)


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
    with plain_errors():
        table = xbarlab.import_cells(
            file,
            out=out,
            value=value or (),
            level=level,
            cell=cell or (),
            time=time,
            unit=unit,
            law=law,
            sheet=sheet,
            decimal=decimal,
            skip_unreadable=skip_unreadable,
        )
    from xbarlab._views.console.cells import print_cells

    print_cells(table)
    print_warnings(table.attrs["notes"])
    model_path = table.attrs["folder"] / "cells.json"
    quoted_path = json.dumps(model_path.as_posix())  # TOML quotes a string as JSON does.
    typer.echo(f"Name it in a campaign as cell.model = {quoted_path}")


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
        plain_errors(),
        warnings.catch_warnings(record=True, action="always", category=xbarlab.CampaignWarning) as caught,
    ):
        paths = xbarlab.export(folder, to=to, out=out, overrides=overrides_of(assignments))
    print_warnings(warning.message for warning in caught or ())
    typer.echo("\n".join(f"Wrote {path}" for path in paths))


@app.command(epilog="Example: xbarlab netlist adc --set adc.bits=6 > adc.cir")
def netlist(
    block: Annotated[str, typer.Argument(help=_BLOCK_HELP, show_default=False)],
    campaign: Annotated[str | None, typer.Argument(help=CAMPAIGN_HELP, show_default=False)] = None,
    assignments: SetOption = None,
) -> None:
    """Print a block's deck, which plain `ngspice -b` runs."""
    with plain_errors():
        deck = xbarlab.netlist(block, campaign, overrides=overrides_of(assignments))
    sys.stdout.write(deck)


@app.command(epilog="Example: xbarlab probe tia mine.toml --node first")
def probe(
    block: Annotated[str, typer.Argument(help="column, tia, sac or adc.", show_default=False)],
    campaign: Annotated[str | None, typer.Argument(help=CAMPAIGN_HELP, show_default=False)] = None,
    node: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Plot this node too. May be repeated.")
    ] = None,
    out: OutOption = None,
    assignments: SetOption = None,
) -> None:
    """Simulate a block once, for its waveforms and operating points. Exits with 1 if it cannot work."""
    from xbarlab._views.console.probe import print_figures, print_operating_points

    with plain_errors():
        found = xbarlab.probe(block, campaign, nodes=node or (), out=out, overrides=overrides_of(assignments))
    print_operating_points(found.operating_points)
    print_figures(found.figures)
    print_warnings(found.warnings)
    typer.echo(f"Its waveforms are in {found.folder}; open probe.png, or probe.raw in a waveform viewer")
    if found.errors:
        exit_with_error(" ".join(found.errors), EXIT_FAILED)


@app.command(epilog="Example: xbarlab init mine.toml --set cell.r_on=100k")
def init(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("campaign.toml"),
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write it in.")] = Path(),
    assignments: SetOption = None,
) -> None:
    """Write a commented campaign to start from."""
    with plain_errors():
        path = xbarlab.init(out / file, overrides=overrides_of(assignments))
    typer.echo(f"Wrote {path}. Edit it, then give it to `xbarlab run`.", err=True)


@pdk_app.command("install", epilog="Example: xbarlab pdk install sky130")
def install_pdk(
    name: Annotated[str, typer.Argument(help="sky130, gf180 or freepdk45.", show_default=False)],
) -> None:
    """Fetch a PDK's models once into your cache, unless PDK_ROOT has them."""
    with plain_errors():
        folder = xbarlab.install_pdk(name)
    typer.echo(f"The models of {name} are in {folder}")


@app.command(epilog="Example: xbarlab doctor")
def doctor() -> None:
    """Say what is installed, and prove ngspice on a known circuit."""
    from xbarlab._views.console.doctor import print_checks

    checks = xbarlab.doctor()
    print_checks(checks)
    if not checks["ok"].all():
        raise typer.Exit(EXIT_FAILED)
