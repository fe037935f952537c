"""Real programs that tests need. A missing one skips a test, except in CI."""

import os
import shutil

import pytest


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
