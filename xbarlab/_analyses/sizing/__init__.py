"""Finds the cheapest values of a design's circuits that meet a failure rate and its specs.

- ``variables`` says which keys are sized, and between what bounds.
- ``space`` takes steps between choices of their values.
- ``candidates`` simulates a choice of their values, and lists its errors, costs and other figures.
- ``surrogate`` fits a power law to each figure, and finds the best values nearby on those.
- ``limits`` lists what those values are held to.
- ``optimizer`` repeats that until the values settle, and then certifies them.
- ``tables`` says what came of it.
"""
