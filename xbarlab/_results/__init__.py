"""Reads and writes a results folder, and decides what in it is outdated."""
