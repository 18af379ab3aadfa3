"""Computes failure rates that are too small to sample."""
