"""Keeping outages, and the load that a run makes, out of its results."""
