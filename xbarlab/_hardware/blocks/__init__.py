"""Each block has one module here, which sizes it, simulates it, fits its model and measures it."""
