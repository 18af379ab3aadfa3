"""Prints the tables that the command line ends with. Only ``xbarlab._cli`` imports these modules."""
