"""Prints how the failure rate of ``run`` is spread between chips and between keys."""

from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.layout import plain_table
from xbarlab._views.labels import point_names

_FEWEST_EXPECTED_FAILURES = 4
"""A chip or key can show that it meets a target only if its trials would fail this often at that rate."""


def print_spread(console: Console, result: Result) -> None:
    """Print the share of chips, and of keys, that meet the target after all retries."""
    names = point_names(result.manifest)
    after_retries = result.spread.drop_duplicates(["point_id", "of"], keep="last")
    headers = ("", "of", "target", "share that meets it", "at least", "at most")
    table = plain_table(*headers, title="\nAfter all retries")
    for row in after_retries.to_dict("records"):
        table.add_row(
            Text(names[row["point_id"]]),
            f"{row['count']:,} {row['of']}",
            f"{row['target']:.3g}",
            f"{row['share_meeting']:.1%}",
            f"{row['share_low']:.1%}",
            f"{row['share_high']:.1%}",
        )
    console.print(table)
    expected_failures = after_retries["trials_each"] * after_retries["target"]
    if (expected_failures < _FEWEST_EXPECTED_FAILURES).any():
        console.print("So few trials on each cannot show that it meets the target; read only the bounds.")
