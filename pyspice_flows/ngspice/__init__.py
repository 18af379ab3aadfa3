"""Runs ngspice in a process of its own, and turns each of its silent faults into an error.

Start at ``simulator.Simulator``. It starts ``_server`` in a child process and sends it the jobs that
``jobs`` describes. The server runs them in a ``_session.Session``, which holds ngspice's shared library.
"""
