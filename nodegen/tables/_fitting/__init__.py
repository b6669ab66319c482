"""Fits to a table that need no tuning. Each is the best of a few, on its training rows."""
