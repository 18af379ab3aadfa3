"""Spreads pieces of work over the local cores, skipping those that the store already holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from threadpoolctl import threadpool_limits

from xbarlab._errors import CampaignError
from xbarlab._store import Store


@dataclass(frozen=True)
class Task:
    key: str
    """Names all that determines its result."""
    size: int
    """Samples or trials, for the progress bar."""
    work: Callable[[], bytes]


def _perform(task: Task) -> tuple[str, bytes]:
    with threadpool_limits(1):  # Threaded sums round differently, and the other cores are busy anyway.
        return task.key, task.work()


class Workers:
    def __init__(self, store: Store, count: int | None, progress: bool) -> None:
        if count is not None and count < 1:
            raise CampaignError(f"--workers is {count}; give 1 or more")
        self._store, self._count, self._progress = store, count or cpu_count(), progress

    def complete(self, label: str, tasks: Sequence[Task]) -> dict[str, bytes]:
        """Every task's result by its key. Each is stored as soon as it is done."""
        unique = {task.key: task for task in tasks}
        results = {key: data for key in unique if (data := self._store.get(key)) is not None}
        missing = [task for key, task in unique.items() if key not in results]
        if not missing:
            return results
        columns = (
            "{task.description:<12}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
        )
        with Progress(*columns, console=Console(stderr=True), disable=not self._progress) as bars:
            done = sum(unique[key].size for key in results)
            bar = bars.add_task(label, total=sum(task.size for task in unique.values()), completed=done)
            # joblib starts fresh interpreters, and unlike multiprocessing does not rerun the user's script in them.
            pool = Parallel(self._count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
            for key, data in pool(delayed(_perform)(task) for task in missing):
                self._store.put(key, data)
                results[key] = data
                bars.advance(bar, unique[key].size)
        return results
