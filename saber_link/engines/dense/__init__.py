"""The general engine, which works out every read and serves any design."""
