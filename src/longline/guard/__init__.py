"""Judges commands and paths, and masks secrets. It does no I/O: everything it knows is in its arguments and tables."""
