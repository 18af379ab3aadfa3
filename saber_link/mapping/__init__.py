"""Compiles design choices into a read plan. It knows no cryptography.

``plan`` defines the plan and its terms, and ``design`` the choices. ``compiler`` turns one into the other
with the help of ``multipliers``, ``encodings``, ``sac_tree`` and ``adc_sizing``. ``programming`` then puts a
key and an input onto the plan's cells and rows.
"""
