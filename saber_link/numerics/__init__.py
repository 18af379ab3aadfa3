"""Random streams, and polynomial and modular arithmetic."""
