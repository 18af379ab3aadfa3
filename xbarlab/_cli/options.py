"""The parameters that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

CAMPAIGN_HELP = "A campaign file, a results folder, or a built-in name such as demo."

CampaignArgument = Annotated[str, typer.Argument(help=CAMPAIGN_HELP, show_default=False)]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The results folder; runs/<name> by default.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a key in every case. May be repeated."),
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Processes; all cores by default.")
]
MethodOption = Annotated[
    str, typer.Option(metavar="NAME", help="convolution is quick; importance is unbiased, with intervals.")
]
TimeLimitOption = Annotated[
    str | None,
    typer.Option(
        metavar="SECONDS", help="Importance sampling's time for a point, on all workers; 600 by default."
    ),
]
TargetOption = Annotated[
    str, typer.Option(metavar="P", help="The target, as 1e-6 or 2^-128.", show_default=False)
]
CostOption = Annotated[str, typer.Option(metavar="COST", help="energy, area or latency.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on, such as tcp://host:8786.")
]
