"""Counts the latency, energy and area of an operation, from the same read plan that trials run.

- ``components`` says what one of each part costs.
- ``activity`` counts what a bank holds, and what it does for one input.
- ``bank`` multiplies the two.
- ``circuit_bank`` does that with costs that follow the simulated circuits.
- ``behavioural`` prices a block from its specs, and ``technology`` from its devices.
- ``operation`` adds up the banks, inputs and retries of a whole operation.
- ``digital`` gives the same figures for published digital chips.

Units are SI, except for areas, whose names give theirs. docs/costs.md says what is counted and what is not.
"""
