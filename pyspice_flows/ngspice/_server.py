"""Runs as the child process that holds ngspice. It loads one deck, runs jobs, and ends at the first fault.

Every request comes with its timeout, and every reply is a pair of a status and a value. The first request is
the path of ngspice's library, and its reply is ngspice's version. Each later one calls a method of
``Session``.

Any status but ``ok`` comes with a message, and is the last reply.
"""

import math
import signal
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

from pyspice_flows.ngspice._session import Session
from pyspice_flows.ngspice.jobs import SpiceError

_GRACE_SECONDS = 5
"""The process ends itself this long after the timeout, so that a live parent reports the timeout first."""


def _answer(connection: Connection, work: Callable[[], object], timeout: float) -> bool:
    """Do one piece of work, send its result or its error to the parent, and return whether it succeeded."""
    # The alarm ends a hung run even if the parent has been killed.
    signal.alarm(math.ceil(timeout) + _GRACE_SECONDS)
    try:
        result = work()
    except SpiceError as error:
        connection.send(("error", str(error)))
        return False
    signal.alarm(0)
    connection.send(("ok", result))
    return True


def _serve(connection: Connection) -> None:
    """Answer the parent until something fails."""
    library, _ = connection.recv()
    try:
        session = Session(library)
    except OSError as error:
        connection.send(("missing", str(error)))
        return
    connection.send(("ok", session.ngspice_version))

    succeeded = True
    while succeeded:
        request, timeout = connection.recv()
        succeeded = _answer(connection, partial(request, session), timeout)


if __name__ == "__main__":
    file_descriptor = int(sys.argv[1])
    _serve(Connection(file_descriptor))
