"""Turns tables into plots, HTML and console text. A view simulates nothing."""
