"""Draws the plots of a results folder."""
