"""Holds the fitted models against fresh ngspice runs of the chained blocks."""
