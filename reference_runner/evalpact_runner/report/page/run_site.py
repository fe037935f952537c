"""The pages of some bundles and their comparison. Each trial is read when it is opened."""

import re
import threading
from collections.abc import Callable, Sequence

import orjson

from evalpact_runner.bundle import layout
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import render, trials
from evalpact_runner.report.page.answers import NOT_FOUND, Answer, as_json, as_page
from evalpact_runner.report.page.reading import Reading
from evalpact_runner.report.page.stories import listed
from evalpact_runner.shapes import Comparison

Compare = Callable[[Sequence[StoredBundle]], Comparison]

_PATH = re.compile(r"([0-9]{1,6})/(|trial|rows)")


class _Run:
    """A bundle that may still be written to."""

    def __init__(self, bundle: StoredBundle, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._version, self.reading = "", Reading(bundle)

    def version(self) -> str:
        folder = self.reading.bundle.folder
        files = (folder / name for name in (layout.TRIALS, layout.RULINGS, layout.MANIFEST))
        return " ".join(str(file.stat().st_size if file.exists() else 0) for file in files)

    def latest(self) -> Reading:
        with self._lock:
            if (version := self.version()) != self._version:
                self._version, self.reading = version, Reading(self._named())
            return self.reading

    def _named(self) -> StoredBundle:
        """The bundle afresh. Its pages go by our name for it, since runs share their contract's."""
        bundle = StoredBundle(self.reading.bundle.folder, self.reading.bundle.path)
        contract = bundle.run["name"]
        bundle.name = self.name
        bundle.run["name"] = self.name if contract in self.name else f"{self.name} · {contract}"
        return bundle

    def trial(self, task: str, number: int) -> Answer:
        """A long run takes a while to index, so that is done again only if the trial may be new."""
        reading = self.reading
        trial = reading.bundle.records.find(task, number)
        if trial is None or trial.outcome == "unscored":
            reading = self.latest()
            trial = reading.bundle.records.find(task, number)
        if trial is None:
            return as_json("null")
        entries = list(map(listed, reading.story(trial)))
        return as_json(trials.table_of([reading.row(trial)], entries=entries)[0])


class RunSite:
    def __init__(
        self,
        bundles: Sequence[StoredBundle],
        names: Sequence[str],
        compare: Compare | None,
        history: str = "",
    ) -> None:
        """`history` is the path of the list that these runs were chosen from."""
        self._runs = list(map(_Run, bundles, names))
        self._compare, self._history = compare, history

    def answer(self, base: str, path: str, query: dict[str, str]) -> Answer:
        if path == "version":
            return as_json(orjson.dumps(self._version()).decode())
        if not path and self._compare:
            served, readings = self._served(base, path), [run.latest() for run in self._runs]
            comparison = self._compare([reading.bundle for reading in readings])
            return as_page(render.compared(comparison, readings, served), base)
        asked = _PATH.fullmatch(path or "1/")
        if not asked or not 1 <= int(asked[1]) <= len(self._runs):
            return NOT_FOUND
        run = self._runs[int(asked[1]) - 1]
        if asked[2] == "rows":
            return as_json(trials.found(run.reading, query))
        if asked[2] == "trial":
            if not re.fullmatch("[0-9]{1,9}", number := query.get("trial", "")):
                return as_json("null")
            return run.trial(query.get("task", ""), int(number))
        served, reading = self._served(base, asked[0]), run.latest()
        return as_page(render.reported(reading, reading.bundle.summary(), served), base)

    def _version(self) -> str:
        return ", ".join(run.version() for run in self._runs)

    def _served(self, base: str, path: str) -> render.Served:
        pages = [(self._history, "All runs")] if self._history else []
        pages += [(base, "Comparison")] if self._compare else []
        pages += [(f"{base}{n}/", run.name) for n, run in enumerate(self._runs, 1)]
        return render.Served(base + path, self._version(), pages)
