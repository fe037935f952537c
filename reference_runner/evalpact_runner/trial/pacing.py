"""Keeping concurrent trials in step, which saves CPU time on a fast route."""

import asyncio
from collections.abc import Awaitable


def in_step() -> Awaitable[None]:
    """Let the other trials that are ready catch up.

    Each stretch of code then runs for all of them while the processor's caches hold it.
    """
    return asyncio.sleep(0)
