"""Compiles design choices into a read plan. It knows no cryptography."""
