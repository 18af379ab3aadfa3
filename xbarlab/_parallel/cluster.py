"""Runs tasks on a Dask cluster, which shares no disk with this machine."""

import logging
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pyspice_flows.ngspice.simulator import MOVED_FILES, ngspice_version
from xbarlab._base.errors import WORK_IS_KEPT, CampaignError, SimulationError
from xbarlab._base.hashing import code_digest
from xbarlab._parallel.local import TASKS_PER_WORKER, Pool, Task
from xbarlab._readers.spice_files import Bundle, SpiceFile

_CONNECT_SECONDS = 15
"""A scheduler that does not answer within this time is taken not to exist."""
_RECOUNT_SECONDS = 2
"""Workers come and go, so their threads are counted again after this long."""
_SPARE_TASKS = 2
"""This many further tasks are submitted, so that work is waiting even while there are no workers."""

_worker_ngspice_version = cache(ngspice_version)


def _perform_on_worker(
    task: Task, expected_code_digest: str, expected_ngspice: int | None, bundle: Bundle | None
) -> Sequence[bytes]:
    """Check that this worker has the software that the cache's keys name, and then perform a task.

    Args:
        task: The work to do.
        expected_code_digest: The digest of the code on the machine that runs the command.
        expected_ngspice: The version of ngspice that the first worker to be asked had.
        bundle: The user's netlist files, or None for a task that runs no ngspice.
    """
    if code_digest() != expected_code_digest:
        raise SimulationError(
            "a worker has other versions of xbarlab or its libraries than this machine; make them the same"
        )
    if bundle is None:
        return task.perform()
    worker_ngspice = _worker_ngspice_version()
    if worker_ngspice != expected_ngspice:
        raise SimulationError(
            f"the workers have both ngspice {expected_ngspice} and {worker_ngspice}; give them all the same"
        )
    with tempfile.TemporaryDirectory(prefix="xbarlab-") as folder:
        moved_files = bundle.unpack(Path(folder))
        token = MOVED_FILES.set(moved_files)
        try:
            return task.perform()
        finally:
            MOVED_FILES.reset(token)


class _ClusterPool:
    """A pool of a Dask client's workers. The user's netlist files travel with each task that needs them."""

    def __init__(self, client: Any, bundle: Bundle, progress: bool) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._bundle = bundle
        self._shows_progress = progress
        self._ngspice_version: int | None = None
        self._thread_count = 0
        self._counted_at: float | None = None

    def capacity(self) -> int:
        self._update_thread_count()
        return TASKS_PER_WORKER * self._thread_count + _SPARE_TASKS

    def ngspice_version(self) -> int:
        self._update_thread_count()  # If there is no worker to ask, this says why nothing happens.
        version: int = self._executor.submit(ngspice_version).result()
        self._ngspice_version = version
        return version

    def submit(self, task: Task) -> Future[Sequence[bytes]]:
        bundle = self._bundle if task.runs_ngspice else None
        return self._executor.submit(_perform_on_worker, task, code_digest(), self._ngspice_version, bundle)

    def _update_thread_count(self) -> None:
        """Count the workers' threads unless the last count is recent. Say so if the first finds none."""
        now = time.monotonic()
        if self._counted_at is not None and now <= self._counted_at + _RECOUNT_SECONDS:
            return
        is_first_count = self._counted_at is None
        self._counted_at = now
        self._thread_count = sum(self._client.nthreads().values())
        if is_first_count and self._thread_count == 0 and self._shows_progress:
            print("The scheduler has no workers yet; waiting for them.", file=sys.stderr)


@contextmanager
def _dask_logs_silenced() -> Iterator[None]:
    """Silence Dask, which logs a traceback for each of the losses that we report in one line."""
    all_names = list(logging.root.manager.loggerDict)
    loggers = [logging.getLogger(name) for name in all_names if name.startswith("distributed")]
    previous_levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in previous_levels.items():
            logger.setLevel(level)


@contextmanager
def cluster_pool(address: str, files: Iterable[SpiceFile], progress: bool) -> Iterator[Pool]:
    """Connect to a Dask scheduler, and yield the pool of its workers.

    Args:
        address: The scheduler's address, such as ``tcp://host:8786``.
        files: The user's netlist files, which the workers may not be able to open.
        progress: Whether to say so when there are no workers yet.
    """
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise CampaignError(
            'a scheduler needs Dask; install it with `pip install "dask[distributed]"`'
        ) from None
    bundle = Bundle.of(files)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise CampaignError(
            f"no Dask scheduler answers at {address!r}; its address looks like tcp://host:8786"
        ) from None
    with _dask_logs_silenced(), client:
        try:
            yield _ClusterPool(client, bundle, progress)
        except KilledWorker:
            raise SimulationError(
                f"a task kept killing its workers, perhaps for lack of memory. {WORK_IS_KEPT}"
            ) from None
        except (CancelledError, CommClosedError):
            raise SimulationError(f"the scheduler at {address} was lost. {WORK_IS_KEPT}") from None
