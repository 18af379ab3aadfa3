"""Lookup and regression models of each block: fitted to tables of samples, scored, stored and sampled.

``model`` holds what all models share. The blocks are ``column``, ``amplifier`` (a TIA or a SAC), ``adc`` and
``gate``. Their fitted functions are each a ``Surface``, which ``_fitting`` finds by least squares.
``storage`` reads a model's file, and ``exports`` writes models for other simulators.

Unless a docstring says otherwise, a signal is in ON-cell currents, so that a perfect column gives its number
of conducting cells, and a conductance or a load is in ON-cell conductances.
"""

from error_models.storage import load_model

__all__ = ["load_model"]
