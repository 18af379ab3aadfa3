"""Starts and stops the process that holds ngspice with one deck, and passes requests to it."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

from pyspice_flows.ngspice.jobs import SpiceError
from pyspice_flows.ngspice.library import NgspiceMissingError, find_library, install_advice

_START_TIMEOUT = 120.0
"""We wait this many seconds for the server to start, however short the timeout of a job is."""
_LIBRARY_PATH_WITH_SPACE = re.compile(r'(?im)^\.lib\s+"(?P<path>[^"]* [^"]*)"')
OSDI_PATH = re.compile(r"(?m)^(?P<command>(?:\*# )?pre_osdi )(?P<path>/.*)")


def _link_libraries(deck: str, folder: Path) -> str:
    """Return the deck with each ``.lib`` path that holds a space replaced by a new link in ``folder``.

    ngspice cannot open such a path, even when it is quoted. Compiled models are linked for that reason too.
    """

    def linked_reference(match: re.Match[str]) -> str:
        path = Path(match["path"])
        link = folder / f"library{match.start()}"
        if " " in path.name:
            link.symlink_to(path)
            return f".lib {link.name}"
        link.symlink_to(path.parent)
        return f".lib {link.name}/{path.name}"

    def linked_model(match: re.Match[str]) -> str:
        link = folder / f"model{match.start()}.osdi"
        link.symlink_to(match["path"])
        return f"{match['command']}./{link.name}"

    return OSDI_PATH.sub(linked_model, _LIBRARY_PATH_WITH_SPACE.sub(linked_reference, deck))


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


class ServerProcess:
    """Holds one deck in ngspice, inside a ``with`` block. After a fault, the next request starts it anew.

    Args:
        deck: The netlist, from its title line to ``.end``.
        timeout: The seconds that one request may take.

    Attributes:
        version: ngspice's version number.
        pid: The id of the process.
    """

    def __init__(self, deck: str, timeout: float = _START_TIMEOUT) -> None:
        self._deck = deck
        self._timeout = timeout
        self._resources = ExitStack()
        self._connection: Connection | None = None
        self.version = 0
        self.pid = 0

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def ask(self, request: methodcaller, is_job: bool = False) -> Any:
        """Return what a method of the server's ``Session`` returns, or raise SpiceError.

        Only a job is held to the timeout, since the rest takes as long as loading the deck does.
        """
        if self._connection is None:
            self._start()
        return self._exchange(request, self._timeout if is_job else max(self._timeout, _START_TIMEOUT))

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

        try:
            self.version = self._exchange(library, _START_TIMEOUT)
        except SpiceError as error:
            raise NgspiceMissingError(f"{library} did not load: {error}. {install_advice()}") from None
        self.ask(methodcaller("load", _link_libraries(self._deck, folder)))

    def _stop(self) -> None:
        """End the server, and remove its folder."""
        self._connection = None
        self._resources.close()

    def _exchange(self, request: object, timeout: float) -> Any:
        """Send a request with its timeout, and return the server's reply.

        An error, a timeout or a crash stops the server and raises SpiceError.
        """
        assert self._connection is not None
        try:
            self._connection.send((request, timeout))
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
