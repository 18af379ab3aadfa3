"""Runs tasks on the local cores or on a cluster, and skips those that the cache holds."""
