"""Turning live functions into the source of a module that stands alone."""
