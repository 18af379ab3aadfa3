"""Hands pieces of work to a pool, skipping those that the store holds and storing the others."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from xbarlab._parallel.local import Pool, Task
from xbarlab._results.cache import Cache


class Provisional(bytes):
    """A result that serves this run but is not stored, since another try may do better."""


class Workers:
    def __init__(self, store: Cache, pool: Pool, progress: bool) -> None:
        self._store, self.pool, self._progress = store, pool, progress

    def _finish(self, running: dict[Future[Sequence[bytes]], Task]) -> Iterator[tuple[str, bytes, int]]:
        # A failure comes last, so that what finished beside it is kept.
        for future in sorted(
            wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())
        ):
            task = running.pop(future)
            for key, data in zip(task.arguments, future.result(), strict=True):
                if not isinstance(data, Provisional):
                    self._store.put(key, data)
                yield key, data, task.size

    def _pieces(self, tasks: Iterable[Task], bars: Progress) -> Iterator[tuple[str, bytes, int]]:
        running: dict[Future[Sequence[bytes]], Task] = {}
        for task in tasks:
            missing = {}
            for key, argument in task.arguments.items():
                if (data := self._store.get(key)) is None:
                    missing[key] = argument
                else:
                    yield key, data, task.size
            if missing:
                bars.start()
                rest = replace(task, arguments=missing)
                running[self.pool.submit(rest)] = rest
            while running and len(running) >= self.pool.room():
                yield from self._finish(running)
        while running:
            yield from self._finish(running)

    def stream(self, label: str, tasks: Iterable[Task], total: int) -> Iterator[tuple[str, bytes]]:
        """Each piece's key and result, as it comes. A task is taken only when there is room for it."""
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        bars = Progress(
            "{task.description:<12}", *columns, console=Console(stderr=True), disable=not self._progress
        )
        bar = bars.add_task(label, total=total)
        try:
            for key, data, size in self._pieces(tasks, bars):
                bars.advance(bar, size)
                yield key, data
            bars.update(bar, total=bars.tasks[0].completed)  # Points may have stopped early.
        finally:
            if bars.live.is_started:
                bars.stop()

    def complete(self, label: str, tasks: Sequence[Task]) -> dict[str, bytes]:
        return dict(self.stream(label, tasks, sum(task.size * len(task.arguments) for task in tasks)))
