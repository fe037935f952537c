"""evalpact export"""

from pathlib import Path
from typing import get_args

import click

from evalpact.errors import InputError
from evalpact_runner.api.exporting import Form, export
from evalpact_runner.cli.live import Terminal
from evalpact_runner.cli.options import PATH, flag, force_option, path_option
from evalpact_runner.cli.output import json_option, say, say_json, say_next, typed


@click.command("export")
@click.argument("path", type=PATH, metavar="BUNDLE")
@flag("--csv", help="One row for each trial, safe in a spreadsheet.")
@flag("--junit", help="JUnit XML, for a CI system.")
@flag("--markdown", help="A summary for a pull request.")
@flag("--atif", help="A folder with a trajectory for each trial, in Harbor's ATIF.")
@flag("--eee", help="The scores as a record of Every Eval Ever.")
@flag("--public", help="A bundle with outcomes and digests, and no task text.")
@path_option(
    "--out",
    "PATH",
    "The file to write, or a new folder for --public and --atif.  [default: standard output]",
)
@force_option
@json_option
def command(path: Path, out: Path | None, force: bool, as_json: bool, **formats: bool) -> None:
    """Write BUNDLE in the one format that you choose. The bundle is not changed."""
    chosen: list[Form] = [form for form in get_args(Form) if formats[form]]
    if len(chosen) != 1:
        raise InputError(
            "choose one format", "pass --csv, --junit, --markdown, --atif, --eee or --public"
        )
    [form] = chosen
    if out is None and as_json:
        raise InputError("with --json, the export cannot go to standard output", "add --out PATH")
    export(path, form, out, force=force, progress=Terminal())
    if as_json:
        say_json({"format": form, "path": str(out)})
    elif out:
        say(f"wrote {out}")
    if form == "public":
        say_next(f"get the digest to publish with it: {typed('verify', out)}")
