"""Contracts for a user's own copy of ThinkingBox-Bench."""
