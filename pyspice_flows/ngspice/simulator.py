"""The one way into ngspice: a deck in a process of its own, which is replaced after any fault."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from netlists.subcircuit import Transistors
from pyspice_flows.ngspice._lint import check_deck
from pyspice_flows.ngspice.jobs import SpiceError, SpiceRun, Vectors
from pyspice_flows.ngspice.library import NgspiceMissingError, find_library, install_advice

_START_TIMEOUT = 120.0
MOVED_FILES: ContextVar[Mapping[str, str]] = ContextVar("moved_files", default=MappingProxyType({}))
"""Where this machine has the files that decks name."""


def move_references(text: str, moved: Mapping[str, str]) -> str:
    return re.sub(r'(?im)^(\.(?:inc\w*|lib) )"([^"]*)"', lambda m: f'{m[1]}"{moved.get(m[2], m[2])}"', text)


def _link_libraries(deck: str, folder: Path) -> str:
    """ngspice cannot open a ``.lib`` path with spaces, even quoted, so reach it through a link."""

    def link(match: re.Match[str]) -> str:
        path, alias = Path(match[1]), folder / f"library{match.start()}"
        if " " in path.name:
            alias.symlink_to(path)
            return f".lib {alias.name}"
        alias.symlink_to(path.parent)
        return f".lib {alias.name}/{path.name}"

    return re.sub(r'(?im)^\.lib\s+"([^"]* [^"]*)"', link, deck)


class Simulator:
    """Runs jobs on one deck. A job must set every value that any job sets, since a fault resets them.

    >>> from pyspice_flows.ngspice.jobs import Analysis
    >>> with Simulator("divider\\nV1 a 0 1\\nR1 a b 1\\nR2 b 0 1\\n.end") as spice:
    ...     spice.run(SpiceRun((Analysis("op", ("b",)),), {"r2": 3.0}))
    [{'b': array([0.75])}]
    """

    def __init__(self, deck: str, timeout: float = 60.0) -> None:
        check_deck(deck)
        self._deck, self._timeout = move_references(deck, MOVED_FILES.get()), timeout
        self._resources = ExitStack()
        self._connection: Connection | None = None
        self.version = 0
        self.pid, self.digest = 0, ""
        self.transistors: Transistors = {}

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, job: SpiceRun) -> list[Vectors]:
        """The vectors of each analysis, or SpiceError."""
        if self._connection is None:
            self._start()
        results: list[Vectors] = self._ask(job, self._timeout)
        return results

    def _start(self) -> None:
        library = find_library()
        folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="xbarlab-")))
        (folder / ".spiceinit").touch()  # Shadows the user's, which could change results.
        ours, theirs = Pipe()
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        environment = {**os.environ, "HOME": str(folder), "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
        environment.pop("SPICE_USERINIT_DIR", None)
        with theirs, (folder / "stderr").open("wb") as log:
            # A new interpreter, since ngspice hangs after fork and multiprocessing reruns the user's script.
            process = subprocess.Popen(
                [sys.executable, "-m", "pyspice_flows.ngspice._server", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not reach it and pass for a crashed sample.
            )
        self._resources.callback(process.wait)
        self._resources.callback(process.kill)
        self._connection, self.pid = self._resources.enter_context(ours), process.pid
        self._log = folder / "stderr"
        try:
            self.version = self._ask(
                (library, _link_libraries(self._deck, folder), self._timeout), _START_TIMEOUT
            )
        except SpiceError as error:
            raise NgspiceMissingError(f"{library} did not load: {error}. {install_advice()}") from None
        self.transistors, self.digest = self._ask(None, max(self._timeout, _START_TIMEOUT))

    def _stop(self) -> None:
        self._connection = None
        self._resources.close()

    def _ask(self, request: object, timeout: float) -> Any:
        """Send a request, if any, and wait for a reply."""
        assert self._connection is not None
        try:
            if request is not None:
                self._connection.send(request)
            answered = self._connection.poll(timeout)
            status, reply = (
                self._connection.recv() if answered else ("timeout", f"no result in {timeout:g} s")
            )
        except (EOFError, OSError):
            last_words = self._log.read_text(errors="replace").strip().splitlines()[-1:]
            status, reply = "crash", ": ".join(["ngspice's process died", *last_words])
        if status != "ok":
            self._stop()
            raise SpiceError(reply, status)
        return reply


def ngspice_version() -> int:
    with Simulator("probe\nR1 a 0 1\n.end") as spice:
        return spice.version
