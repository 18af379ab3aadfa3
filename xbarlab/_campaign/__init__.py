"""Defines the keys of a campaign, and reads and writes its TOML file."""
