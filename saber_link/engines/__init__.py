"""Ways to read a chip, which trade generality for speed, and the choice among them."""
