"""Doing what a page of the manual shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.commands import ROOT


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def follow(text, folder):
    """Write each block that opens with a file's name, and run the others of `sh` and `python`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shown = []
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", text):
        if named := re.match(r"# ([\w.-]+\.\w+)\n", block):
            (folder / named[1]).write_text(block, encoding="utf-8")
        elif program := {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}.get(language):
            done = subprocess.run(
                [*program, block],
                cwd=folder,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"
            shown.append(done.stdout)
    return "".join(shown)
