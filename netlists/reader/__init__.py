"""Reads a designer's own netlists, as their tools saved them, and rewords them for ngspice.

Start at ``user_circuit.read_user_circuit``. It parts a file into ``statements``, rewords other simulators'
``dialects``, respells the ``values`` that ngspice would misread, and ``checks`` what is left.
"""
