"""Ways to read a chip, which trade generality for speed, and the choice among them.

``protocol`` says what trials ask of an engine. The ``dense`` engine serves any design. The ``linear`` and
``sparse`` engines are faster, and each states what it supports in the terms of ``support``. ``choice`` picks
an engine from those statements.
"""
