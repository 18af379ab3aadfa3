"""Parameterized subcircuits as .cir files, and the code that tiles them into blocks."""

__all__: list[str] = []
