"""Reading a bundle: its summary, its trials and its rows."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from attrs import frozen

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, FilePath, path_of
from evalpact_runner.api.console import Console
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.progress import Status
from evalpact_runner.api.wording import public, python_errors
from evalpact_runner.bundle import reader
from evalpact_runner.bundle.review import correction
from evalpact_runner.interchange.destination import write_file
from evalpact_runner.interchange.rows import Row, Table
from evalpact_runner.report.page import caveats, run_page
from evalpact_runner.report.text import correction_text, shortened, summary_text, with_interval
from evalpact_runner.report.verdict_text import verdict_text
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Decision, Event, Summary


@frozen(kw_only=True, repr=False)
class Report(Printed):
    """A bundle's summary, with what must be said beside it."""

    summary: Summary
    verdict: Decision | None
    """None unless it was run against a baseline."""
    notes: tuple[str, ...]
    is_brief: bool = False
    """As at the end of a run."""

    def to_json(self) -> Json:
        return {**self.summary, "verdict": self.verdict} if self.verdict else {**self.summary}

    def text(self) -> str:
        verdict = [f"{verdict_text(self.verdict)}\n"] if self.verdict else []
        return "\n".join([*verdict, summary_text(self.summary, brief=self.is_brief), *self.notes])


class Bundle(Printed):
    """A bundle, opened for reading. Its JSON is as `spec/schemas/` describes it.

    A zip is unpacked until the bundle is no longer used, or until the end of a `with` block.
    """

    def __init__(self, path: Path) -> None:
        with ExitStack() as stack:
            self._reader = stack.enter_context(reader.open_bundle(path))
            self._reader.require_intact(allow_unsealed=True)
            self._close = weakref.finalize(self, stack.pop_all().close)
        self.path = path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    @property
    def _opened(self) -> reader.StoredBundle:
        if not self._close.alive and self._reader.folder != self.path:
            raise InputError(f"{self.path} was closed by its with block", "open it again")
        return self._reader

    def bundle_path(self) -> Path:
        return self.path

    @property
    def digest(self) -> str | None:
        """None if the run was cut off before it was sealed."""
        return self._opened.digest

    @property
    def contract(self) -> Json | None:
        """The resolved contract. None in a public export and in imported results."""
        return self._opened.contract

    @property
    def has_traces(self) -> bool:
        """It can be replayed, regraded and resumed: it is no public export, and not imported."""
        return self._opened.has_traces

    @property
    def has_transcripts(self) -> bool:
        """`traces` has something to give. Imported results may have transcripts too."""
        return self._opened.has_transcripts

    @public
    def summary(self) -> Summary:
        """The first pass, worked out afresh from the trials."""
        return self._opened.summary()

    def trials(self) -> Iterator[Trial]:
        """The current record of each trial that has ended."""
        with python_errors():
            yield from self._opened.trials()

    def traces(self) -> Iterator[tuple[Trial, list[Event]]]:
        """The same records, each with its events."""
        with python_errors():
            if not self._opened.has_transcripts:
                self._opened.require_traces("read")
            yield from self._opened.records.traced()

    @public
    def rows(self) -> list[Row]:
        """A flat dict for each trial, as `pandas.DataFrame` and `polars.DataFrame` take them.

        All have the same keys, and a column has one type, with None for what is unknown.
        """
        return Table(self._opened, Console(Status()).notice).for_frames()

    @public
    def report(self, html: FilePath | None = None, *, force: bool = False) -> Report:
        """The summary with its caveats. With `html`, the page is also written to that file."""
        bundle = self._opened
        summary, notes = bundle.summary(), layer_lines(bundle)
        if html:
            write_file(Path(html), [run_page(bundle, summary)], bundle=self.path, force=force)
        if corrected := correction(bundle):
            summary |= {"corrected": corrected}
            notes.append(correction_text(corrected))
        notes += caveat_lines([*caveats.provenance(bundle), *caveats.conditions(bundle)])
        if html:
            notes.append(f"page {html}")
        return Report(summary=summary, verdict=bundle.verdict(), notes=tuple(notes))

    def to_json(self) -> Json:
        return self.report().to_json()

    def text(self) -> str:
        return f"{self.report().text()}\nbundle {self.path}"


@public
def open_bundle(path: BundleSource) -> Bundle:
    """Open a bundle's folder or zip, and refuse one that does not match its manifest."""
    return Bundle(path_of(path))


def layer_lines(bundle: reader.StoredBundle) -> list[str]:
    return [
        f"{label}, beside the first pass: {with_interval(later['score'], later['interval'])}"
        for label, later in caveats.layers(bundle)
    ]


def caveat_lines(found: list[caveats.Caveat]) -> list[str]:
    shown = (each for each in found if each.level != "fine")
    return [shortened(f"{each.claim} {each.quote}", 400) for each in shown]
