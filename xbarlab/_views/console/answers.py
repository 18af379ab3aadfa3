"""Prints in sentences what each design tolerates, as the report's first table says it."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from xbarlab._results.result import Result
from xbarlab._views.answers import Answer, comparisons, find_answers
from xbarlab._views.labels import retry_limit_text

_MAX_LISTED_DESIGNS = 8


def _sentences(answer: Answer, with_evidence: bool) -> str:
    sentences = []
    for verdict in answer.verdicts:
        sentences.append(f"With {retry_limit_text(verdict.retries)}, it {verdict.text}.")
        if with_evidence:
            sentences.append(verdict.evidence)
    if with_evidence:
        sentences.append(answer.limit)
    return " ".join(filter(None, sentences))


def print_answers(console: Console, result: Result) -> None:
    """Print a few sentences on each design. Only a lone design gets the rates and the errors behind them."""
    answers = list(find_answers(result))
    listed = answers[:_MAX_LISTED_DESIGNS]
    console.print()
    for answer in listed:
        console.print(Text(answer.design, "bold"))
        console.print(Padding.indent(Text(_sentences(answer, with_evidence=len(answers) == 1)), 2))
    if len(answers) > len(listed):
        console.print(f"The report has {len(answers) - len(listed):,} more designs.")
    notes = dict.fromkeys(note for answer in listed for note in answer.notes)
    console.print(Text(" ".join([*comparisons(answers), *notes])))
