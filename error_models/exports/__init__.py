"""Writes error models in the forms that other simulators read.

``portable`` defines the plain tables that every export starts from. Each target has a module that turns
those tables into files. ``targets`` lists them, and says how to add one.
"""
