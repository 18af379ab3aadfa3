"""Reads the files that users bring: netlists, measurements and cell models."""
