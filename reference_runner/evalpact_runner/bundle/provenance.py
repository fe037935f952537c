"""Where and when a run took place."""

import os
import platform
import subprocess
import sys
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from evalpact.resources import Json
from evalpact_runner.bundle.layout import CONTRACT


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def host() -> Json:
    return {
        "name": platform.node(),
        "os": f"{platform.system()} {platform.release()}",
        "machine": platform.machine(),
        "cpus": os.cpu_count(),
        "python": platform.python_version(),
    }


def versions() -> dict[str, str]:
    """Every installed package, since a contract's own modules may use any of them."""
    found = {"evalpact": metadata.version("evalpact")}
    for folder in map(Path, sys.path):
        # The folder names suffice, and parsing each package's metadata would take far longer.
        for info in folder.glob("*.dist-info"):
            name, _, version = info.stem.partition("-")
            found.setdefault(name.lower().replace("_", "-"), version)
    return dict(sorted(found.items()))


def git_state(contract: Path) -> Json | None:
    """The commit of the checkout that holds the contract, or None if there is none."""
    # A bundle's contract is in no checkout, and git would run the filters of one that it brought.
    if contract.name == CONTRACT:
        return None
    # A checkout's own settings could otherwise name a program for git to run.
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status"]
    command += ["--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        done = subprocess.run(
            command, cwd=contract.parent, capture_output=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = next(line.split()[-1] for line in lines if line.startswith("# branch.oid"))
    return {"commit": commit, "dirty": any(not line.startswith("#") for line in lines)}
