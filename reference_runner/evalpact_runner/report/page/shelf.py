"""The bundles under some folders, as they are now. It keeps what it has read, and no file."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from attrs import frozen

from evalpact.errors import InputError
from evalpact_runner.bundle.finding import find_bundles, names_apart
from evalpact_runner.bundle.glance import Stamp, stamp_of
from evalpact_runner.bundle.layout import DamagedBundle
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.verify import require_verified
from evalpact_runner.report.page.history import Listed, Recorded, key_of, recorded_in
from evalpact_runner.report.page.task_history import Fared, tasks_in


@frozen
class Damaged:
    key: str
    name: str
    problem: str


@frozen
class Listing:
    runs: list[Listed]
    damaged: list[Damaged]
    verified: set[str]
    """The keys of those that were opened, and have not changed since."""


class Shelf:
    def __init__(self, tops: Sequence[Path], stack: ExitStack) -> None:
        """A zip that is opened stays unpacked until `stack` closes."""
        self.tops, self._stack = tops, stack
        self._lock = threading.Lock()
        self._found: dict[str, tuple[Path, str]] = {}
        self._read: dict[Path, tuple[Stamp, Recorded | str]] = {}
        self._folders: dict[tuple[Path, Stamp], Path] = {}
        self._verified: dict[Path, Stamp] = {}
        self.faults: dict[Path, tuple[Stamp, str]] = {}
        """What a closer look found wrong."""

    def listing(self) -> Listing:
        paths = find_bundles(self.tops)
        named = zip(paths, names_apart(paths), strict=True)
        found = self._found = {key_of(path): (path, name) for path, name in named}
        listing = Listing([], [], set())
        for key, (path, name) in found.items():
            stamp = stamp_of(path)
            recorded = self._fault(key, path, stamp) or self._recorded(path, stamp)
            if isinstance(recorded, str):
                listing.damaged.append(Damaged(key, name, recorded))
                continue
            listing.runs.append(Listed(path, name, stamp, recorded))
            if self._verified.get(path) == stamp:
                listing.verified.add(key)
        return listing

    def find(self, key: str) -> tuple[Path, str]:
        """A bundle's path and its name."""
        if key not in self._found:
            raise InputError("that run is no longer there", "choose another from the list")
        return self._found[key]

    def open(self, key: str) -> StoredBundle:
        """Verify a bundle. One that fails is listed as damaged from then on."""
        path, name = self.find(key)
        stamp = stamp_of(path)
        try:
            bundle = StoredBundle(self._folder(path, stamp), path)
            bundle.name = name
            if bundle.digest:
                require_verified(bundle)
                self._verified[path] = stamp
        except InputError as error:
            self.faults[path] = stamp, error.message
            raise
        except OSError as error:
            self.faults[path] = stamp, f"it cannot be read: {error}"
            raise DamagedBundle(f"{name} cannot be read: {error}") from None
        self.faults.pop(path, None)
        return bundle

    def tasks(self, run: Listed) -> dict[str, Fared] | None:
        """None if its trials are damaged."""
        try:
            return tasks_in(run.path, run.stamp)
        except InputError as error:
            self.faults[run.path] = run.stamp, error.message
            return None

    def _folder(self, path: Path, stamp: Stamp) -> Path:
        with self._lock:
            if (path, stamp) not in self._folders:
                self._folders[path, stamp] = self._stack.enter_context(open_bundle(path)).folder
            return self._folders[path, stamp]

    def _fault(self, key: str, path: Path, stamp: Stamp) -> str:
        """A bundle that was found damaged is trusted again only once it verifies."""
        found_at, fault = self.faults.get(path, (stamp, ""))
        if found_at == stamp:
            return fault
        try:
            self.open(key)
        except InputError as error:
            return error.message
        return ""

    def _recorded(self, path: Path, stamp: Stamp) -> Recorded | str:
        if path not in self._read or self._read[path][0] != stamp:
            try:
                self._read[path] = stamp, recorded_in(path)
            except InputError as error:
                self._read[path] = stamp, error.message
        return self._read[path][1]
