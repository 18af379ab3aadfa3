"""Defines the errors that the public functions raise, and the warning that they issue."""

WORK_IS_KEPT = "Finished work is kept, and the same command goes on from it."
"""This sentence ends the message of a run that stopped early."""


class CampaignError(ValueError):
    """A campaign, an argument or a results folder is wrong. The message names the cause and the fix."""


class SimulationError(RuntimeError):
    """ngspice is missing, a circuit would not simulate, or a model was asked beyond its range."""


class CampaignWarning(UserWarning):
    """There is something that a reader of the results must know. The manifest keeps a copy."""
