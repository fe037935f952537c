"""Checking a value against the schemas, and filling in its defaults."""
