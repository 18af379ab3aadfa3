"""Test benches, each of which simulates one block and returns a table of samples or measurements."""
