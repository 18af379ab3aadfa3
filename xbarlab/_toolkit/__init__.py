"""The stages of a campaign as Python objects, which need no campaign file and no results folder.

- ``cells`` describes a cell, or fits one to measurements.
- ``design`` joins a cell and the other keys into a crossbar, which decrypts and multiplies.
- ``blocks`` has one circuit of such a design, with its deck and its Monte Carlo bench.
- ``models`` has the error model that is fitted to a block's samples.
- ``session`` runs their work, with the functions of ``_analyses`` that the commands call too.
"""
