"""evalpact view"""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from evalpact_runner.api.viewing import viewer_of
from evalpact_runner.cli.options import PATH, option
from evalpact_runner.cli.output import json_option, say, say_json, say_next


@click.command("view")
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="BUNDLE|FOLDER...")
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
    A FOLDER opens on the history of all the runs under it.
    """
    with viewer_of(paths, port, partial(say, err=True)) as viewer:
        say_json({"url": viewer.url}) if as_json else say(viewer.url)
        say_next("open that address in a browser; Ctrl-C stops the server")
        with suppress(KeyboardInterrupt):
            viewer.serve_forever()
