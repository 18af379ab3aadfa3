"""The general fast engine. It works out every read without noise, and draws a conversion's noise once.

Noise is small beside a signal, so it passes through each amplifier by the slope at that signal. Its variance
can then be summed through the SACs, once for any number of attempts and read sigmas.

``engine`` hands its work to each ``bank``, which takes an input through the other modules:

1. ``currents`` sums each read's cells, with the transfers that ``ir_drop`` gives them.
2. ``reads`` passes those currents through TIAs and trims, to the ``moments`` of each read.
3. ``sacs`` carries the moments through the rounds of analog sums.
4. ``noise`` draws the errors that those moments describe.
5. ``conversions`` turns the noisy values into codes.

``amplifiers`` has the compiled form of a TIA's or a SAC's model, and ``applicability`` says which points the
engine is for.
"""
