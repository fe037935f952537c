"""Finding the bundles under folders, and naming them apart."""

import os
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from evalpact_runner.bundle import layout

_MARKS = {layout.RUN, layout.MANIFEST, layout.PLANNED, layout.TRIALS}
# Other tools' folders, and the one in which a new bundle gets its first files.
_SKIPPED = re.compile(r"\.git|node_modules|site-packages|__MACOSX|\..+\.[0-9a-f]{8}")


def find_bundles(paths: Iterable[Path]) -> list[Path]:
    """Each bundle at or under the paths, once, as a folder or a zip file.

    A folder or a zip that cannot be read is listed too, so that its reader can say why.
    """
    found: dict[str, Path] = {}
    for path in sorted((each for top in paths for each in _under(top)), key=Path.is_symlink):
        found.setdefault(os.path.realpath(path), path)
    return sorted(found.values())


def first_bundle(path: Path) -> Path | None:
    """Any bundle at or under a path, without a search for the rest."""
    return next(_under(path), None)


def roots_in(names: Iterable[str]) -> list[str]:
    """The folders that are bundles, among the names of a zip's files."""
    folders: defaultdict[PurePosixPath, set[str]] = defaultdict(set)
    for name in names:
        folder, _, file = name.rpartition("/")
        if file in _MARKS:
            folders[PurePosixPath(folder)].add(file)
    roots = {folder for folder, files in folders.items() if _is_bundle(files)}
    return sorted(str(root) for root in roots if roots.isdisjoint(root.parents))


def names_apart(paths: Sequence[Path], least: int = 1) -> list[str]:
    """The shortest end of each path that no other has, such as `main/run` and `pr/run`.

    It has `least` parts or more, where the path does.
    """
    whole = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    distinct = set(whole)
    ends = Counter(parts[n:] for parts in distinct for n in range(len(parts)))
    names = []
    for parts in whole:
        candidates = (parts[n:] for n in range(max(len(parts) - least, 0), -1, -1))
        names.append(str(Path(*next(end for end in candidates if ends[end] == 1))))
    return names


def _is_bundle(files: Collection[str]) -> bool:
    """Other tools also write a `manifest.json` or a `run.json`, so one file is not enough."""
    return len(_MARKS.intersection(files)) > 1


def _under(top: Path) -> Iterator[Path]:
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            if not path.is_dir():
                if path.is_file() and _is_zipped_bundle(path):
                    yield path
                continue
            with os.scandir(path) as scan:
                entries = list(scan)
            if _is_bundle([entry.name for entry in entries]):
                yield path
            elif path == top or not path.is_symlink():
                waiting += [path / entry.name for entry in entries if _may_hold_runs(entry)]
        except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
            yield path


def _may_hold_runs(entry: os.DirEntry[str]) -> bool:
    if entry.is_dir():
        return not _SKIPPED.fullmatch(entry.name)
    return entry.name.lower().endswith(".zip") and not entry.name.startswith("._")


def _is_zipped_bundle(path: Path) -> bool:
    with zipfile.ZipFile(path) as zipped:
        return bool(roots_in(name.replace("\\", "/") for name in zipped.namelist()))
