"""Finds the distribution of the code error of one conversion: steps 1 and 2 of ``saber_link.tails``.

That package's docstring says what each module here does, and defines the words that they use.
"""
