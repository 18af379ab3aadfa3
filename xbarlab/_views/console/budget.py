"""Prints the error budget of ``budget``."""

from rich.console import Console

from xbarlab._results.result import Result
from xbarlab._views.console.layout import heading, plain_table
from xbarlab._views.labels import point_names


def print_budget(console: Console, result: Result) -> None:
    """Print, for each point, every part's error and the failure rate without that part's error."""
    names = point_names(result.manifest)
    for point_id, point_rows in result.budget.groupby("point_id", sort=False):
        rows = point_rows.to_dict("records")
        table = plain_table("part", "error, LSB rms", "share of variance", "failure rate if it were perfect")
        for row in rows:
            if row["failure_rate_without"]:
                rate_without = f"{row['failure_rate_without']:.3g}"
            else:
                rate_without = f"< {row['ci_high']:.2g}"
            table.add_row(
                row["part"], f"{row['error_rms']:.2g}", f"{row['variance_share']:.1%}", rate_without
            )
        console.print(heading(names[str(point_id)]), table)

        # Every part's row repeats the trials and the failure rate of the unchanged design.
        trials = rows[-1]["trials"]
        failures = round(rows[-1]["failure_rate"] * trials)
        console.print(f"As it is, {failures:,} of {trials:,} first attempts fail.")
