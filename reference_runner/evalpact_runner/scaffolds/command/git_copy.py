"""A copied git repository, set up so that everyday commands show no gold and write only there."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path


def borrow_objects(copy: Path, original: Path) -> None:
    """Let the copy's `objects` folder read from the original's."""
    (copy / "info" / "alternates").write_bytes(os.fsencode(original) + b"\n")


def hide_from_diffs(copy: Path, withheld: Iterable[Path]) -> None:
    """Keep `git diff` from printing the withheld paths as deleted. They are relative to `copy`."""
    if not shutil.which("git"):
        return
    git = ["git", "--git-dir", ".git", "--work-tree", ".", "-c", "core.fsmonitor=false"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}

    def output(*words: str, given: bytes = b"") -> bytes:
        # In a repository that git cannot read, the agent's own git shows nothing either.
        done = subprocess.run(
            [*git, *words], input=given, cwd=copy, env=env, capture_output=True, check=False
        )
        return done.stdout

    hidden = set(withheld)
    tracked = (Path(os.fsdecode(name)) for name in output("ls-files", "-z").split(b"\0"))
    paths = [path for path in tracked if not hidden.isdisjoint((path, *path.parents))]
    names = b"".join(os.fsencode(path) + b"\0" for path in paths)
    output("update-index", "--skip-worktree", "-z", "--stdin", given=names)
