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
from xbarlab._base.errors import KEPT, CampaignError, SimulationError
from xbarlab._base.hashing import code_digest
from xbarlab._parallel.local import Pool, Task
from xbarlab._readers.spice_files import Bundle, SpiceFile

_CONNECT_SECONDS = 15
_own_ngspice = cache(ngspice_version)


def _perform(task: Task, code: str, ngspice: int | None, bundle: Bundle | None) -> Sequence[bytes]:
    if code != code_digest():
        raise SimulationError(
            "a worker has other versions of xbarlab or its libraries than this machine; make them the same"
        )
    if bundle is None:
        return task.perform()
    if ngspice != _own_ngspice():
        raise SimulationError(
            f"the workers have both ngspice {ngspice} and {_own_ngspice()}; give them all the same"
        )
    with tempfile.TemporaryDirectory(prefix="xbarlab-") as folder:
        before = MOVED_FILES.set(bundle.unpack(Path(folder)))
        try:
            return task.perform()
        finally:
            MOVED_FILES.reset(before)


class _Cluster:
    def __init__(self, client: Any, bundle: Bundle, progress: bool) -> None:
        self._client, self._bundle, self._progress = client, bundle, progress
        self._executor, self._ngspice = client.get_executor(pure=False), None
        self._threads, self._asked = 0, -float("inf")

    def room(self) -> int:
        if time.monotonic() > self._asked + 2:  # Workers come and go.
            first, self._asked = self._asked < 0, time.monotonic()
            self._threads = sum(self._client.nthreads().values())
            if first and not self._threads and self._progress:
                print("The scheduler has no workers yet; waiting for them.", file=sys.stderr)
        return 2 * self._threads + 2

    def ngspice_version(self) -> int:
        self.room()
        self._ngspice = version = self._executor.submit(ngspice_version).result()
        return version

    def submit(self, task: Task) -> Future[Sequence[bytes]]:
        bundle = self._bundle if task.runs_ngspice else None
        return self._executor.submit(_perform, task, code_digest(), self._ngspice, bundle)


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Dask logs a traceback for each of the losses that we report in a line."""
    loggers = (
        logging.getLogger(own) for own in list(logging.root.manager.loggerDict) if own.startswith(name)
    )
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def cluster_pool(address: str, files: Iterable[SpiceFile], progress: bool) -> Iterator[Pool]:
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
    with _quiet("distributed"), client:
        try:
            yield _Cluster(client, bundle, progress)
        except KilledWorker:
            raise SimulationError(
                f"a task kept killing its workers, perhaps for lack of memory. {KEPT}"
            ) from None
        except (CancelledError, CommClosedError):
            raise SimulationError(f"the scheduler at {address} was lost. {KEPT}") from None
