"""Reads and writes a results folder, and decides what in it is outdated.

``registry`` lists the artifacts that a folder can hold, and ``contents`` records and changes those that one
does hold. ``result`` reads a folder back, and ``cache`` keeps the finished pieces of work inside it.
"""
