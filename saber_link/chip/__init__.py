"""Draws one manufactured, programmed and calibrated chip."""
