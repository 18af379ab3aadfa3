"""Prints the verdict of ``check``."""

from rich.console import Console
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.console.layout import alert, plain_table
from xbarlab._views.verdict import HEADERS, spec_lines, verdict_text


def print_specs(console: Console, result: Result) -> None:
    """Print each spec's worst value with its corner, and then the verdict."""
    lines = spec_lines(result)
    table = plain_table(*HEADERS)
    table.columns[0].no_wrap = True
    for line in lines:
        verdict = Text(line.verdict, "green") if line.verdict == "passed" else alert(line.verdict)
        table.add_row(*map(Text, (line.spec, line.limit, line.worst, line.place)), verdict)
    console.print(table)
    for line in lines:
        if line.note:
            console.print(Text(f"{line.spec}: {line.note}"))
    text = verdict_text(result)
    console.print(Text(text, "bold green") if result.specs["passed"].all() else alert(text))
