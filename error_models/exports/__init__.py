"""Writes error models in the forms that other simulators read."""
