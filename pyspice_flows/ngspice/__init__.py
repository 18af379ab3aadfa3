"""Runs ngspice in a process of its own, and turns each of its silent faults into an error."""
