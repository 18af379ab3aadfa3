"""Simulates circuits in ngspice.

``ngspice`` is the project's one wrapper of the simulator. ``benches`` holds a test bench for each block,
which returns a table of Monte Carlo samples or the figures of a data sheet.
"""

__all__: list[str] = []
