"""Writes the SPICE decks of each block, from the parameterized subcircuits in ``circuits/``.

``column``, ``tia``, ``sac``, ``adc``, ``own_adc`` and ``gate`` each describe one block. ``chain`` joins the
blocks of one read, and ``array`` is a whole crossbar. They are built on ``deck``, ``process`` and
``subcircuit``, ``reader`` takes in the netlists that users bring, and ``wiring`` fits those to the pins that
``interfaces`` lists. Nothing here runs ngspice.

The blocks share four method names:

- ``elements`` returns the block's netlist lines, to be wired into a larger deck.
- ``deck`` returns the block with its stimulus, ready to be loaded.
- ``values`` returns what to alter in a loaded deck, by ngspice's name of each device. That name is the
  device's letter and then its path: ``r.xcell3.rcell`` is the resistor ``Rcell`` in the instance ``Xcell3``.
- ``mismatch_parameters`` returns the values that are drawn once for each chip.
"""

__all__: list[str] = []
