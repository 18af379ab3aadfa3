"""Provides the one way into ngspice: a deck in a process of its own, which is replaced after any fault."""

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

MOVED_FILES: ContextVar[Mapping[str, str]] = ContextVar("moved_files", default=MappingProxyType({}))
"""This maps the paths that decks name to this machine's copies of those files, as on a cluster's worker."""

_START_TIMEOUT = 120.0
"""We wait this many seconds for the server to start, however short the timeout of a job is."""
_FILE_REFERENCE = re.compile(r'(?im)^(?P<directive>\.(?:inc\w*|lib) )"(?P<path>[^"]*)"')
_LIBRARY_PATH_WITH_SPACE = re.compile(r'(?im)^\.lib\s+"(?P<path>[^"]* [^"]*)"')


def move_references(text: str, moved: Mapping[str, str]) -> str:
    """Return a netlist whose quoted ``.include`` and ``.lib`` paths are replaced as ``moved`` maps them."""

    def moved_reference(match: re.Match[str]) -> str:
        path = moved.get(match["path"], match["path"])
        return f'{match["directive"]}"{path}"'

    return _FILE_REFERENCE.sub(moved_reference, text)


def _link_libraries(deck: str, folder: Path) -> str:
    """Return the deck with each ``.lib`` path that holds a space replaced by a new link in ``folder``.

    ngspice cannot open such a path, even when it is quoted.
    """

    def linked_reference(match: re.Match[str]) -> str:
        path = Path(match["path"])
        link = folder / f"library{match.start()}"
        if " " in path.name:
            link.symlink_to(path)
            return f".lib {link.name}"
        link.symlink_to(path.parent)
        return f".lib {link.name}/{path.name}"

    return _LIBRARY_PATH_WITH_SPACE.sub(linked_reference, deck)


def _server_environment(home: Path) -> dict[str, str]:
    """Return the server's environment, in which it imports what we import and sees no user's settings."""
    environment = dict(os.environ)
    environment["HOME"] = str(home)
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
    environment["OMP_NUM_THREADS"] = "1"
    environment.pop("SPICE_USERINIT_DIR", None)
    return environment


def _spawn_server(connection: Connection, folder: Path, log_path: Path) -> subprocess.Popen[bytes]:
    """Start a server that works in ``folder``, listens on ``connection`` and writes its stderr to a log.

    The server is a new interpreter, since ngspice hangs after a fork and multiprocessing would rerun the
    user's script.
    """
    (folder / ".spiceinit").touch()  # It shadows the user's, which could change results.
    with log_path.open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "pyspice_flows.ngspice._server", str(connection.fileno())],
            pass_fds=[connection.fileno()],
            cwd=folder,
            env=_server_environment(home=folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,  # Ctrl-C must not reach it and pass for a crashed sample.
        )


class Simulator:
    """Runs jobs on one deck, inside a ``with`` block.

    A fault ends ngspice's process, and the next job starts a new one with the deck's own values.
    So each job must set every value that any job sets.

    >>> from pyspice_flows.ngspice.jobs import Analysis
    >>> with Simulator("divider\\nV1 a 0 1\\nR1 a b 1\\nR2 b 0 1\\n.end") as spice:
    ...     spice.run(SpiceRun((Analysis("op", ("b",)),), {"r2": 3.0}))
    [{'b': array([0.75])}]

    Args:
        deck: The netlist, from its title line to ``.end``.
        timeout: The seconds that one job may take.

    Attributes:
        version: ngspice's version number.
        pid: The id of the process that holds ngspice.
        digest: A hash of every value that the deck's expressions came to.
        transistors: The gate area and the threshold shift of each MOSFET in the deck.
    """

    def __init__(self, deck: str, timeout: float = 60.0) -> None:
        check_deck(deck)
        self._deck = move_references(deck, MOVED_FILES.get())
        self._timeout = timeout
        self._resources = ExitStack()
        self._connection: Connection | None = None
        self.version = 0
        self.pid = 0
        self.digest = ""
        self.transistors: Transistors = {}

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, job: SpiceRun) -> list[Vectors]:
        """Return the vectors of each of a job's analyses, or raise SpiceError."""
        if self._connection is None:
            self._start()
        results: list[Vectors] = self._ask(job, self._timeout)
        return results

    def _start(self) -> None:
        """Start a server in a temporary folder, and have it load ngspice and then the deck."""
        library = find_library()
        folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="xbarlab-")))
        self._log_path = folder / "stderr"
        our_end, server_end = Pipe()
        with server_end:
            process = _spawn_server(server_end, folder, self._log_path)
        # The stack unwinds in reverse, so the process is killed before it is waited for.
        self._resources.callback(process.wait)
        self._resources.callback(process.kill)
        self._connection = self._resources.enter_context(our_end)
        self.pid = process.pid

        setup = (library, _link_libraries(self._deck, folder), self._timeout)
        try:
            self.version = self._ask(setup, _START_TIMEOUT)
        except SpiceError as error:
            raise NgspiceMissingError(f"{library} did not load: {error}. {install_advice()}") from None
        load_timeout = max(self._timeout, _START_TIMEOUT)
        self.transistors, self.digest = self._ask(None, load_timeout)

    def _stop(self) -> None:
        """End the server, and remove its folder."""
        self._connection = None
        self._resources.close()

    def _ask(self, request: object, timeout: float) -> Any:
        """Send a request, unless it is None, and return the server's next reply.

        An error, a timeout or a crash stops the server and raises SpiceError.
        """
        assert self._connection is not None
        try:
            if request is not None:
                self._connection.send(request)
            if self._connection.poll(timeout):
                status, reply = self._connection.recv()
            else:
                status = "timeout"
                reply = f"no result in {timeout:g} s"
        except (EOFError, OSError):
            status = "crash"
            reply = self._crash_message()
        if status != "ok":
            self._stop()
            raise SpiceError(reply, status)
        return reply

    def _crash_message(self) -> str:
        """Return the message for a server that has died, with the last line of its log if there is one."""
        log_lines = self._log_path.read_text(errors="replace").strip().splitlines()
        return ": ".join(["ngspice's process died", *log_lines[-1:]])


def ngspice_version() -> int:
    """Start this machine's ngspice, and return its version number."""
    with Simulator("probe\nR1 a 0 1\n.end") as spice:
        return spice.version
