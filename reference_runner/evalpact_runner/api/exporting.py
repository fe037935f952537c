"""Writing a bundle in another form."""

import sys
from collections.abc import Iterator
from typing import Literal, get_args

from evalpact.errors import InputError
from evalpact_runner.api.arguments import BundleSource, FilePath, optional_path, path_of
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.reading import caveat_lines
from evalpact_runner.api.wording import public
from evalpact_runner.bundle.public import export_public
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.interchange.atif import atif_files
from evalpact_runner.interchange.csv_export import csv_lines
from evalpact_runner.interchange.destination import check_outside, write_file, write_folder
from evalpact_runner.interchange.eee import eee_lines
from evalpact_runner.interchange.junit import junit_lines
from evalpact_runner.interchange.markdown import markdown_lines
from evalpact_runner.interchange.rows import Table
from evalpact_runner.report.page import caveats, run_page
from evalpact_runner.shapes import Summary

Form = Literal["csv", "junit", "markdown", "atif", "eee", "public"]


@public
def export(
    bundle: BundleSource,
    form: Form,
    out: FilePath | None = None,
    *,
    force: bool = False,
    progress: bool | Console = True,
) -> None:
    """Write a bundle in one other form. The bundle is not changed.

    `out` is a new folder for "atif" and "public". For the others it is a file, which `force`
    replaces, or None for standard output.
    """
    path, target = path_of(bundle), optional_path(out)
    if form not in get_args(Form):
        raise InputError(f"there is no form {form!r}", f"use one of: {', '.join(get_args(Form))}")
    if target is None and form in ("atif", "public"):
        raise InputError(f"the {form} export cannot go to standard output", "add --out PATH")
    with console_for(progress) as console, open_bundle(path) as opened:
        opened.require_intact(allow_unsealed=True)
        summary = opened.summary()
        if target is None:
            _print(_text(opened, summary, form, console))
        elif form == "public":
            check_outside(target, path)
            export_public(opened, target, run_page)
        elif form == "atif":
            write_folder(target, atif_files(opened), bundle=path)
        else:
            write_file(target, _text(opened, summary, form, console), bundle=path, force=force)
        # A table of rows has no place to say these.
        doubts = [each for each in caveats.provenance(opened) if each.level != "note"]
        for line in filter(None, [*caveat_lines(doubts), caveats.withheld_because(summary)]):
            console.notice(line)


def _text(bundle: StoredBundle, summary: Summary, form: Form, console: Console) -> Iterator[str]:
    if form == "csv":
        table = Table(bundle, console.notice)
        return csv_lines(table.columns, table.rows())
    if form == "junit":
        return junit_lines(bundle.run["name"], bundle.trials(), summary, bundle.verdict())
    return markdown_lines(bundle, summary) if form == "markdown" else eee_lines(bundle, summary)


def _print(pieces: Iterator[str]) -> None:
    """As UTF-8, whatever the locale. A notebook's output takes only text."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
    else:
        sys.stdout.writelines(pieces)
