"""Holds the test benches, each of which simulates one block and returns samples or measurements.

``column``, ``amplifier``, ``adc`` and ``gate`` are the Monte Carlo benches, to whose tables the error models
are fitted. ``chain`` simulates the blocks of a read as one circuit, to check those models against.
``figures_of_merit`` measures one nominal instance of a block for its data sheet.
"""
