"""evalpact view"""

import errno
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from evalpact.errors import InputError
from evalpact_runner.api.comparing import comparison_of
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.cli.options import PATH, option
from evalpact_runner.cli.output import json_option, say, say_json, say_next
from evalpact_runner.report.page.server import Viewer


@click.command("view")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="BUNDLE...")
@option(
    "--port",
    "N",
    "The port to serve on.  [default: a free one]",
    type=click.IntRange(0, 65535),
    default=0,
)
@json_option
def command(paths: tuple[Path, ...], port: int, as_json: bool) -> None:
    """Serve the report of BUNDLE on 127.0.0.1, with every trial whole, until Ctrl-C.

    The run may still be going. Several bundles are also compared with the first.
    """
    with ExitStack() as stack:
        bundles = [stack.enter_context(open_bundle(path)) for path in paths]
        for bundle in bundles:
            bundle.require_intact(allow_unsealed=True)
        reruns = [bundle.name for bundle in bundles if bundle.plan.rerun]
        if reruns and len(bundles) > 1:
            say(f"no comparison: {reruns[0]} is a rerun, and no estimate of the score", err=True)
        viewer = stack.enter_context(_viewer(port, bundles, len(bundles) > 1 and not reruns))
        url = f"http://127.0.0.1:{viewer.server_port}/"
        say_json({"url": url}) if as_json else say(url)
        say_next("open that address in a browser; Ctrl-C stops the server")
        with suppress(KeyboardInterrupt):
            viewer.serve_forever()


def _viewer(port: int, bundles: list[StoredBundle], compared: bool) -> Viewer:
    try:
        return Viewer(port, bundles, comparison_of if compared else None)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        message = f"port {port} cannot be used: {error.strerror}"
        raise InputError(message, "choose another, or leave out --port") from None
