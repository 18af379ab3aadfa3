"""Maps lattice schemes onto RRAM crossbars, and finds how often their noisy decryptions fail.

The cryptography here is for simulation only. It is not constant-time and must not protect anything.

Each sub-package uses only those above it in this list. To start, read the terms in ``mapping/plan.py``.

- ``numerics`` has random streams, and polynomial and modular arithmetic.
- ``mapping`` compiles design choices into a read plan.
- ``schemes`` has the workloads that a crossbar runs: SABER, ML-KEM and Ring-Binary-LWE.
- ``chip`` models one manufactured, programmed and calibrated chip.
- ``engines`` has the ways to read a chip.
- ``trials`` runs attempts and retries, and counts their outcomes.
- ``tails`` computes failure rates that are too small to sample.
- ``importance`` estimates such rates without bias, by weighted trials.
- ``costs`` counts latency, energy and area.
- ``summaries`` makes the error budget and the tables for export.
"""

from saber_link.schemes.registry import get_scheme

__all__ = ["get_scheme"]
