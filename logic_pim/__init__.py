"""CryptoPIM's polynomial multiplier, computed digitally by gates inside a memory.

The design is that of Nejatollahi et al., DAC 2020. From the bottom up, ``_gates`` runs programs of NOR and
NOT gates, ``_builder`` assembles such programs, ``arithmetic`` makes modular sums and products of them, and
``ntt`` chains those into the multiplier. ``failures`` counts its wrong products, and ``pipeline`` its cycles.
"""

__all__: list[str] = []
