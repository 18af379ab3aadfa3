"""The process that holds ngspice: it loads one deck, runs jobs on it, and ends at the first fault."""

import math
import signal
import sys
from multiprocessing.connection import Connection

from pyspice_flows.ngspice._session import Session
from pyspice_flows.ngspice.jobs import SpiceError


def _serve(connection: Connection) -> None:
    library, deck, timeout = connection.recv()
    try:
        session = Session(library)
    except OSError as error:
        connection.send(("missing", str(error)))
        return
    connection.send(("ok", session.ngspice_version))
    job = None
    while True:
        signal.alarm(math.ceil(timeout) + 5)  # Ends a hung run even if the parent has been killed.
        try:
            reply = session.simulate(job) if job else session.load(deck)
        except SpiceError as error:
            connection.send(("error", str(error)))
            return
        signal.alarm(0)
        connection.send(("ok", reply))
        job = connection.recv()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
