"""Runs attempts and retries on simulated chips, and counts their outcomes.

A trial is one operation with its retries, and an attempt is one try at it. ``run`` makes ``batches`` of
trials and retries them, ``attempts`` makes one attempt on one tile, and ``decoding`` judges it. ``tally`` and
``spread`` turn the outcomes into statistics. Trials know what they run only as a ``Workload``.
"""
