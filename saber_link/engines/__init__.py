"""Ways to read a chip, which trade generality for speed, and the choice among them.

``protocol`` says what trials ask of an engine. The ``dense`` engine serves any design. The ``linear`` engine
is faster and serves nearly all, and the ``sparse`` one is the fastest where misreads are rare. Each states
what it supports in the terms of ``support``, and ``choice`` picks an engine from those statements.
"""
