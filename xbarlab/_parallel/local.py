"""Where tasks run: in this process, or on the local cores. ``_cluster`` adds Dask."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import loky
from threadpoolctl import threadpool_limits

from pyspice_flows.ngspice.simulator import ngspice_version
from xbarlab._base.errors import KEPT, CampaignError, SimulationError


@dataclass(frozen=True)
class Task:
    """Pieces of work that are cheaper together than apart."""

    work: Callable[[list[Any]], Sequence[bytes]]
    """Gives a result for each argument."""
    arguments: dict[str, Any]
    """By a key that names all that determines the result."""
    size: int = 1
    """Samples or trials per piece, for the progress bar."""
    runs_ngspice: bool = False

    def perform(self) -> Sequence[bytes]:
        with threadpool_limits(1):  # Threaded sums round differently, and the other cores are busy anyway.
            return self.work(list(self.arguments.values()))


class Pool(Protocol):
    def room(self) -> int:
        """How many tasks to have under way."""

    def submit(self, task: Task) -> Future[Sequence[bytes]]: ...

    def ngspice_version(self) -> int: ...


def count_workers(count: int | None) -> int:
    if count is not None and count < 1:
        raise CampaignError(f"workers is {count}; give 1 or more")
    return count or int(loky.cpu_count())


def _follow(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for all.
    threading.Thread(target=watch, daemon=True).start()


class _Local:
    def __init__(self, count: int) -> None:
        self._count = count
        self.executor: Any = None

    def room(self) -> int:
        return 2 * self._count if self._count > 1 else 1

    def ngspice_version(self) -> int:
        return ngspice_version()

    def submit(self, task: Task) -> Future[Sequence[bytes]]:
        if self._count == 1:
            done: Future[Sequence[bytes]] = Future()
            done.set_result(task.perform())
            return done
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Until a new worker ignores it.
        try:
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while", module="loky")
            # loky starts fresh interpreters and, unlike multiprocessing, does not rerun the user's script.
            self.executor = self.executor or loky.get_reusable_executor(
                self._count, timeout=60, initializer=_follow, initargs=(os.getpid(),)
            )
            return self.executor.submit(task.perform)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def local_pool(count: int | None) -> Iterator[Pool]:
    pool = _Local(count_workers(count))
    try:
        yield pool
    except BaseException as error:
        if pool.executor:
            pool.executor.shutdown(wait=True, kill_workers=True)
        if isinstance(error, BrokenExecutor):
            raise SimulationError(f"a worker was killed, perhaps for lack of memory. {KEPT}") from None
        raise
