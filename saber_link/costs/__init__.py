"""Counts the latency, energy and area of an operation."""
