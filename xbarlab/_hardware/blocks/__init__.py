"""Each block has one module here, which sizes it, simulates it, fits its model and fills in its data sheet.

A module has a ``size_...`` function that turns a point's settings into a job, and the job's class. The job
is the block's one entry: analyses ask it for samples, a model, a data sheet or a deck, and never ask which
block it is. ``bank.py`` sizes the blocks that one bank of a crossbar chains together.
"""
