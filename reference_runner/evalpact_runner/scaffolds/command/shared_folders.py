"""Folders of so many files that trials use the snapshot's copy, and get none of their own."""

import os
from collections import Counter
from pathlib import Path

from evalpact_runner.scaffolds.command.snapshot import Snapshot

MOST_OWN_FILES = 30_000


def folders_to_share(snapshot: Snapshot, edited: set[Path]) -> set[Path]:
    """The largest folders of plain data, until the rest is few enough files to copy."""
    excess = len(snapshot.files) - MOST_OWN_FILES
    if excess <= 0:
        return set()
    special = (*snapshot.digested, *snapshot.links, *snapshot.stand_ins, *edited, snapshot.origin)
    plain = snapshot.copied_whole - {snapshot.origin} - {f for p in special for f in p.parents}
    counts = Counter[Path]()
    for folder, count in Counter(path.parent for path in snapshot.files).items():
        if folder in plain:
            while folder.parent in plain:
                folder = folder.parent
            counts[folder] += count
    shared = set()
    for folder, count in counts.most_common():
        # A small folder saves little, and is as likely to be where the agent writes.
        if excess > 0 and count > MOST_OWN_FILES / 30:
            shared.add(folder)
            excess -= count
    return shared


def fingerprint(folder: Path) -> int:
    """Changes if a file in the folder is written, added or removed. Byte code does not count."""
    total, waiting = 0, [str(folder)]
    while waiting:
        try:
            for entry in list(os.scandir(waiting.pop())):
                if not entry.is_dir(follow_symlinks=False):
                    found = entry.stat(follow_symlinks=False)
                    total += hash((entry.path, found.st_size, found.st_mtime_ns))
                elif entry.name != "__pycache__":
                    waiting.append(entry.path)
        except OSError:
            return 0
    return total
