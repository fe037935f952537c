"""Writing one result in several formats."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from evalpact.errors import InputError
from evalpact_runner.api.arguments import FilePath, as_path
from evalpact_runner.interchange.destination import check_outside, require_new, write_file

Form = tuple[FilePath | None, Callable[[], Iterable[str]]]
"""A file, if one is wanted, and what gives its text."""


def write_forms(forms: Sequence[Form], bundles: Iterable[Path], *, force: bool) -> None:
    """Write each file, outside the bundles. If one is refused, none is written."""
    wanted = [(as_path(file), pieces) for file, pieces in forms if file]
    if len({file.resolve() for file, _ in wanted}) < len(wanted):
        raise InputError("two formats are to go in one file", "name a file for each")
    folders = {bundle.resolve() for bundle in bundles} if wanted else set()
    for file, _ in wanted:
        for bundle in folders.intersection([file.resolve(), *file.resolve().parents]):
            check_outside(file, bundle)
        require_new(file, force=force)
    for file, pieces in wanted:
        write_file(file, pieces(), bundle=None, force=force)
