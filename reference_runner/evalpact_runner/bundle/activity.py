"""Telling a run that is under way from one that stopped."""

import fcntl
import os
from pathlib import Path


def is_being_written(path: Path) -> bool:
    """Whether a process holds the lock that `open_writer` takes on a bundle's folder."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
