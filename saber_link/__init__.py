"""Lattice schemes, their mapping onto crossbars, and noisy decryption with retries.

The cryptography here is for simulation only. It is not constant-time and must not protect anything.
"""

from saber_link.schemes.registry import get_scheme

__all__ = ["get_scheme"]
