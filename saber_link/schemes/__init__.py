"""Holds the workloads that a crossbar runs: the lattice schemes SABER, ML-KEM and Ring-Binary-LWE.

``protocol`` says what a workload and a scheme must provide, and ``registry`` names the schemes. Each has a
module for its algorithms and one for its own noise. ``operations``, ``encryption`` and ``crc`` say what a
crossbar does with a scheme, and how a failure is noticed.
"""
