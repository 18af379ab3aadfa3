"""Runs attempts and retries on simulated chips, and counts their outcomes."""
