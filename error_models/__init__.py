"""Lookup and regression models of each block: fitted to tables of samples, scored, stored and sampled."""

from error_models.storage import load_model

__all__ = ["load_model"]
