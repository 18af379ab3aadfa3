"""CryptoPIM's polynomial multiplier, computed digitally by gates inside a memory."""

__all__: list[str] = []
