"""Runs tasks on the local cores or on a cluster, and skips the pieces of work that the cache holds.

Analyses hand their tasks to ``workers.Workers``, which sends them to a pool from ``local`` or ``cluster``.
"""
