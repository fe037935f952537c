"""Moved to sandbox.documents."""

from evalpact_runner.sandbox.documents import text_of

__all__ = ["text_of"]
