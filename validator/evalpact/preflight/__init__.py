"""Proving, before any task is sent, that a rig can carry out its contract."""
