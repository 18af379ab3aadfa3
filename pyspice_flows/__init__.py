"""The one ngspice wrapper, and a Monte Carlo bench per block that returns a table of samples."""

__all__: list[str] = []
