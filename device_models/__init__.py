"""RRAM cells and the laws by which their conductance varies."""

__all__: list[str] = []
