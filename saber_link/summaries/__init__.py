"""Condenses a design into an error budget, or into tables for other simulators."""
