"""Spreads pieces of work over the local cores, skipping those that the store already holds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from threadpoolctl import threadpool_limits

from xbarlab._errors import CampaignError
from xbarlab._store import Store


class Provisional(bytes):
    """A result that serves this run but is not stored, since another try may do better."""


@dataclass(frozen=True)
class Task:
    """Pieces of work that are cheaper together than apart."""

    work: Callable[[list[Any]], Sequence[bytes]]
    """Gives a result for each argument."""
    arguments: dict[str, Any]
    """By a key that names all that determines the result."""
    size: int = 1
    """Samples or trials per piece, for the progress bar."""


def _perform(task: Task) -> tuple[dict[str, bytes], int]:
    with threadpool_limits(1):  # Threaded sums round differently, and the other cores are busy anyway.
        results = task.work(list(task.arguments.values()))
    return dict(zip(task.arguments, results, strict=True)), task.size * len(results)


def _total(tasks: Iterable[Task]) -> int:
    return sum(task.size * len(task.arguments) for task in tasks)


class Workers:
    def __init__(self, store: Store, count: int | None, progress: bool) -> None:
        if count is not None and count < 1:
            raise CampaignError(f"workers is {count}; give 1 or more")
        self._store, self._count, self._progress = store, count or cpu_count(), progress

    def has_done(self, keys: Iterable[str]) -> bool:
        return all(self._store.get(key) is not None for key in keys)

    def complete(self, label: str, tasks: Sequence[Task]) -> dict[str, bytes]:
        """Every piece's result by its key. Each is stored as soon as its task is done."""
        keys = (key for task in tasks for key in task.arguments)
        results = {key: data for key in keys if (data := self._store.get(key)) is not None}
        left = ({key: value for key, value in task.arguments.items() if key not in results} for task in tasks)
        missing = [replace(task, arguments=rest) for task, rest in zip(tasks, left, strict=True) if rest]
        if not missing:
            return results
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        console = Console(stderr=True)
        with Progress(
            "{task.description:<12}", *columns, console=console, disable=not self._progress
        ) as bars:
            bar = bars.add_task(label, total=_total(tasks), completed=_total(tasks) - _total(missing))
            # joblib starts fresh interpreters and, unlike multiprocessing, does not rerun the user's script.
            pool = Parallel(self._count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
            for pieces, size in pool(delayed(_perform)(task) for task in missing):
                for key, data in pieces.items():
                    if not isinstance(data, Provisional):
                        self._store.put(key, data)
                results |= pieces
                bars.advance(bar, size)
        return results
