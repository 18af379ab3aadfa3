"""Holds what every other sub-package needs: errors, the version, hashing, and values with units."""
