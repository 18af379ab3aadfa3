"""The public functions, one to a module, and the steps that they share."""
