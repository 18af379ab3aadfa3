"""Computes tables from points. An analysis draws nothing and writes no file."""
