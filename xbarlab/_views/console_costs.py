"""The closing tables of ``cost`` and ``search``."""

import math

import pandas as pd
from matplotlib.ticker import EngFormatter
from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.labels import computed_text, plain_table, point_names

COST_HEADERS = "latency", "energy", "area,\nmm²", "Gbit/s\n/mm²", "Gbit/J", "failure\nrate"
_MOST_ROWS, _FIGURES_WIDTH = 12, 54


def _shown(value: float, unit: str = "") -> str:
    if pd.isna(value):
        return ""
    return str(EngFormatter(unit)(float(f"{value:.3g}"))) if unit else f"{value:.3g}"


def cost_rows(result: Result, rows: pd.DataFrame) -> list[list[str]]:
    """Each design's name, and its figures under ``COST_HEADERS``."""
    names, plain = point_names(result.manifest), ("area_mm2", "computational_efficiency", "energy_efficiency")
    return [
        [
            names[row["point_id"]],
            _shown(row["latency_s"], "s"),
            _shown(row["energy_j"], "J"),
            *(_shown(row.get(name, math.nan)) for name in plain),
            computed_text(row["log2_failure_rate"]) + " *" * row["extrapolated"],
        ]
        for row in rows.to_dict("records")
    ]


def _print_rows(console: Console, result: Result, rows: pd.DataFrame) -> None:
    """Long names go below the table."""
    table, texts = plain_table(None, "", *COST_HEADERS), cost_rows(result, rows)
    names = [name for name, *_ in texts]
    numbered = max(map(len, names)) > console.width - _FIGURES_WIDTH
    for number, (name, *figures) in enumerate(texts, start=1):
        table.add_row(Text(str(number) if numbered else name), *figures)
    console.print(table)
    for number, name in enumerate(names * numbered, start=1):
        console.print(Text(f"{number}: {name}"), soft_wrap=True)
    if "quoted" in rows:
        console.print("Some figures are quoted from papers; see quoted, inferred and source in costs.csv.")
    for law in rows.loc[rows["extrapolated"], "tail_law"].unique():
        console.print(f"* Rests on a tail law ({law}) beyond what ngspice has checked.")


def best_text(result: Result) -> str:
    """What a search found, in a sentence."""
    if (front := result.pareto).empty:
        return ""
    target = computed_text(front["log2_target"].iloc[0])
    for row in front[front["best"]].to_dict("records"):
        costs = f"{_shown(row['energy_j'], 'J')}, {_shown(row['latency_s'], 's')} and "
        costs += f"{_shown(row['area_mm2'])} mm²"
        confirmed = not result.confirmation.empty and result.confirmation["confirmed"].all()
        name, rate = point_names(result.manifest)[row["point_id"]], computed_text(row["log2_failure_rate"])
        return (
            f"The cheapest design that fails at most {target} is: {name}. It takes {costs}. "
            f"Its computed rate of {rate} rests on {row['tail_law']}. "
            f"Sampling at a raised sigma {'confirmed' if confirmed else 'did NOT confirm'} the computation."
        )
    return f"No design fails at most {target}."


def print_costs(console: Console, result: Result) -> None:
    console.print(Text("\nCosts of one operation, with its expected retries", "bold"))
    _print_rows(console, result, result.costs)


def _print_confirmation(console: Console, rows: pd.DataFrame) -> None:
    first = rows.iloc[0]
    sigmas = [
        f"{n.replace('_', ' ')} {first[n]:.3%}"
        for n in ("programming_sigma", "read_sigma", "verify_tolerance")
        if first[n]
    ]
    console.print(
        Text(
            f"\nThe best, sampled {first['trials']:,} times at {', '.join(sigmas) or 'no cell variation'}",
            "bold",
        )
    )
    table = plain_table(None, "retries", "sampled", "95% interval", "computed")
    for row in rows.to_dict("records"):
        interval = f"{row['ci_low']:.2g} to {row['ci_high']:.2g}"
        table.add_row(
            str(row["retries"]), f"{row['failure_rate']:.3g}", interval, f"{row['computed_rate']:.3g}"
        )
    console.print(
        table,
        "Confirmed: sampling shows no rate far above the computed one."
        if rows["confirmed"].all()
        else Text("NOT CONFIRMED.", "bold red"),
    )


def print_search(console: Console, result: Result) -> None:
    front, target = result.pareto, computed_text(result.pareto["log2_target"].iloc[0])
    meeting = front[front["meets_target"]]
    console.print(f"\nOf {len(result.costs):,} designs, {len(front):,} are on the Pareto front.")
    if meeting.empty:
        console.print(Text(f"None fails at most {target}. These come closest:", "bold red"))
        return _print_rows(console, result, front.nsmallest(3, "log2_failure_rate"))
    console.print(Text(f"Those that fail at most {target}, the best first", "bold"))
    _print_rows(console, result, meeting.head(_MOST_ROWS))
    if len(meeting) > _MOST_ROWS:
        console.print(f"pareto.csv has {len(meeting) - _MOST_ROWS} more.")
    _print_confirmation(console, result.confirmation)
