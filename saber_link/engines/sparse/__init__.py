"""The fast engine for rare misreads, which draws only the reads that can go wrong."""
