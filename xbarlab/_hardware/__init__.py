"""Turns a campaign's settings into points, each with an architecture and its sized blocks."""
