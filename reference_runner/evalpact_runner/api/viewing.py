"""Serving runs, or the history of all that lie under a folder."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from evalpact.errors import InputError
from evalpact_runner.api.comparing import comparison_of
from evalpact_runner.bundle.finding import first_bundle, names_apart
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.report.page.answers import Site
from evalpact_runner.report.page.history_site import HistorySite
from evalpact_runner.report.page.run_site import RunSite
from evalpact_runner.report.page.server import Viewer
from evalpact_runner.report.page.shelf import Shelf


@contextmanager
def viewer_of(paths: Sequence[Path], port: int, notice: Callable[[str], None]) -> Iterator[Viewer]:
    """A server that is ready to serve. If any path is a folder of runs, it shows a history."""
    with ExitStack() as stack:
        site: Site
        found = {path: first_bundle(path) for path in paths}
        if any(inside and inside != path for path, inside in found.items()):
            for path in (path for path, inside in found.items() if not inside):
                stack.enter_context(open_bundle(path))  # It says what the path is instead.
            site = HistorySite(Shelf(paths, stack), comparison_of)
        else:
            site = _run_site(paths, stack, notice)
        yield stack.enter_context(_listening(port, site))


def _run_site(paths: Sequence[Path], stack: ExitStack, notice: Callable[[str], None]) -> RunSite:
    bundles = [stack.enter_context(open_bundle(path)) for path in paths]
    for bundle in bundles:
        bundle.require_intact(allow_unsealed=True)
    # A run served alone keeps its parent's name, so that tabs of `main/run` and `pr/run` differ.
    names = names_apart(paths, least=2 if len(paths) == 1 else 1)
    reruns = [name for name, bundle in zip(names, bundles, strict=True) if bundle.plan.rerun]
    if reruns and len(bundles) > 1:
        notice(f"no comparison: {reruns[0]} is a rerun, and no estimate of the score")
    return RunSite(bundles, names, comparison_of if len(bundles) > 1 and not reruns else None)


def _listening(port: int, site: Site) -> Viewer:
    try:
        return Viewer(port, site)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        message = f"port {port} cannot be used: {error.strerror}"
        raise InputError(message, "choose another, or leave out --port") from None
