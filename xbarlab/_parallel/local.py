"""Defines tasks and pools, and the pool that runs tasks in this process or on the local cores."""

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
from xbarlab._base.errors import WORK_IS_KEPT, CampaignError, SimulationError

TASKS_PER_WORKER = 2
"""Each worker has a task to run and another waiting, so that it never idles between them."""

_IDLE_WORKER_SECONDS = 60
"""A worker process ends after this long without a task."""
_PARENT_CHECK_SECONDS = 0.5
"""A worker looks this often at whether its parent is still alive."""


@dataclass(frozen=True)
class Task:
    """Pieces of work that are cheaper to do together than apart. Each piece is cached on its own.

    Attributes:
        work: Takes a list of arguments, and returns a result for each.
        arguments: The argument of each piece, by a key that names all that determines its result.
        size: The samples or trials in one piece, for the progress bar.
        runs_ngspice: Whether a cluster's worker needs ngspice and the user's netlist files for it.
        is_brief: Whether its whole stage takes less time than local workers would need to start.
    """

    work: Callable[[list[Any]], Sequence[bytes]]
    arguments: dict[str, Any]
    size: int = 1
    runs_ngspice: bool = False
    is_brief: bool = False

    def perform(self) -> Sequence[bytes]:
        """Do the work on one thread, and return the result of each piece."""
        with threadpool_limits(1):  # Threaded sums round differently, and the other cores are busy anyway.
            return self.work(list(self.arguments.values()))


class Pool(Protocol):
    """A place where tasks run."""

    def capacity(self) -> int:
        """Return how many tasks should be under way at once."""

    def submit(self, task: Task) -> Future[Sequence[bytes]]:
        """Start a task, and return the future of its results."""

    def ngspice_version(self) -> int:
        """Return the version of ngspice that the tasks would use."""


def count_workers(count: int | None) -> int:
    """Return the number of workers to use: the one given, or else one for each core."""
    if count is None:
        return int(loky.cpu_count())
    if count < 1:
        raise CampaignError(f"workers is {count}; give 1 or more")
    return count


def _exit_with_parent(parent_pid: int) -> None:
    """Wait until this process has lost its parent, and then end it."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def _prepare_worker(parent_pid: int) -> None:
    """Make a new worker leave Ctrl-C to its parent, and end when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Hold back Ctrl-C. A worker that starts meanwhile inherits that, and so lives until it can ignore it."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


class _LocalPool:
    """Worker processes, which start at the first task that is not brief. One worker is this process."""

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._executor: Any = None

    def capacity(self) -> int:
        if self._worker_count == 1:
            return 1
        return TASKS_PER_WORKER * self._worker_count

    def ngspice_version(self) -> int:
        return ngspice_version()

    def submit(self, task: Task) -> Future[Sequence[bytes]]:
        if self._worker_count == 1 or (task.is_brief and self._executor is None):
            future: Future[Sequence[bytes]] = Future()
            future.set_result(task.perform())
            return future
        with _ctrl_c_deferred():
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while", module="loky")
            if self._executor is None:
                # loky starts fresh interpreters and, unlike multiprocessing, never reruns the user's script.
                self._executor = loky.get_reusable_executor(
                    self._worker_count,
                    timeout=_IDLE_WORKER_SECONDS,
                    initializer=_prepare_worker,
                    initargs=(os.getpid(),),
                )
            return self._executor.submit(task.perform)

    def kill_workers(self) -> None:
        """End the worker processes, if any have started, without waiting for their tasks."""
        if self._executor is not None:
            self._executor.shutdown(wait=True, kill_workers=True)


@contextmanager
def local_pool(count: int | None) -> Iterator[Pool]:
    """Yield a pool of ``count`` workers, or of one for each core. An error or Ctrl-C kills the workers."""
    pool = _LocalPool(count_workers(count))
    try:
        yield pool
    except BaseException as error:
        pool.kill_workers()
        if isinstance(error, BrokenExecutor):
            raise SimulationError(
                f"a worker was killed, perhaps for lack of memory. {WORK_IS_KEPT}"
            ) from None
        raise
