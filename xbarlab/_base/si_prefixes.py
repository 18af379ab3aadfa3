"""Lists the SI prefixes.

Campaigns and tables of measurements spell them differently, so each reader maps its own spellings to these
symbols. For example, "m" is milli in a campaign, but a lab's "mohm" can only mean megohms.
"""

PREFIX_EXPONENTS = {
    "a": -18,
    "f": -15,
    "p": -12,
    "n": -9,
    "u": -6,
    "\N{GREEK SMALL LETTER MU}": -6,
    "m": -3,
    "": 0,
    "k": 3,
    "M": 6,
    "G": 9,
    "T": 12,
}
"""This gives the power of ten that each symbol stands for."""


def prefix_factor(symbol: str) -> float:
    """Return the factor that an SI prefix stands for.

    >>> prefix_factor("n"), prefix_factor("")
    (1e-09, 1.0)
    """
    return float(f"1e{PREFIX_EXPONENTS[symbol]}")
