"""Hands pieces of work to a pool, skipping those that the cache holds and caching the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from xbarlab._parallel.local import Pool, Task
from xbarlab._results.cache import Cache

_RunningTasks = dict[Future[Sequence[bytes]], Task]


class Provisional(bytes):
    """A result that serves this run but is not cached, since another try may do better."""


class _FinishedPiece(NamedTuple):
    """One piece of a task: its key, its result, and the samples or trials in it."""

    key: str
    result: bytes
    size: int


class MemoryCache(dict[object, bytes]):
    """The finished pieces of work of a program that has no results folder."""

    def put(self, key: object, data: bytes) -> None:
        """Store a finished piece of work."""
        self[key] = data


class Workers:
    """Gets the results of tasks from a cache, or else from a pool, and shows a bar if ``progress`` is set."""

    def __init__(self, cache: Cache | MemoryCache, pool: Pool, progress: bool) -> None:
        self._cache = cache
        self.pool = pool
        self._shows_progress = progress

    def without_progress(self) -> "Workers":
        """Return workers of the same pool and cache that show no bar."""
        return Workers(self._cache, self.pool, progress=False)

    def complete(self, label: str, tasks: Sequence[Task]) -> dict[str, bytes]:
        """Return the result of every piece of these tasks, by its key. ``label`` names the progress bar."""
        total = sum(task.size * len(task.arguments) for task in tasks)
        return dict(self.stream(label, tasks, total))

    def stream(
        self, label: str, tasks: Iterable[Task | None], total: int, done: Callable[[], float] | None = None
    ) -> Iterator[tuple[str, bytes]]:
        """Yield each piece's key and result, in the order in which they finish.

        Args:
            label: The name of the progress bar.
            tasks: The work. A task is taken only when the pool has room for it, so a generator can choose
                its next task by the results so far. It yields None to wait for one more.
            total: The samples or trials that the progress bar expects.
            done: This says how much of the total is done, if that is not the sum of the pieces' sizes.
        """
        progress = Progress(
            "{task.description:<12}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            disable=not self._shows_progress,
        )
        bar = progress.add_task(label, total=total)
        try:
            for piece in self._finished_pieces(tasks, progress):
                if done:
                    progress.update(bar, completed=done())
                else:
                    progress.advance(bar, piece.size)
                yield piece.key, piece.result
            if done:
                progress.update(bar, completed=done())
            progress.update(bar, total=progress.tasks[0].completed)  # Points may have stopped early.
        finally:
            if progress.live.is_started:
                progress.stop()

    def _finished_pieces(self, tasks: Iterable[Task | None], progress: Progress) -> Iterator[_FinishedPiece]:
        """Yield cached pieces at once, and the others as the pool finishes them."""
        running: _RunningTasks = {}
        for task in tasks:
            if task is None:
                yield from self._wait_for_some(running)
                continue
            missing_arguments = {}
            for key, argument in task.arguments.items():
                cached_result = self._cache.get(key)
                if cached_result is None:
                    missing_arguments[key] = argument
                else:
                    yield _FinishedPiece(key, cached_result, task.size)
            if missing_arguments:
                progress.start()  # Work that is all in the cache shows no bar.
                remaining_task = replace(task, arguments=missing_arguments)
                future = self.pool.submit(remaining_task)
                running[future] = remaining_task
            while running and len(running) >= self.pool.capacity():
                yield from self._wait_for_some(running)
        while running:
            yield from self._wait_for_some(running)

    def _wait_for_some(self, running: _RunningTasks) -> Iterator[_FinishedPiece]:
        """Wait for tasks to finish, take them out of ``running``, and cache and yield their pieces."""
        finished = wait(running, return_when=FIRST_COMPLETED).done
        # A failure comes last, so that what finished beside it is kept.
        for future in sorted(finished, key=lambda future: bool(future.exception())):
            task = running.pop(future)
            for key, result in zip(task.arguments, future.result(), strict=True):
                if not isinstance(result, Provisional):
                    self._cache.put(key, result)
                yield _FinishedPiece(key, result, task.size)
