"""Reads a designer's own netlists, as their tools saved them, and rewords them for ngspice."""
