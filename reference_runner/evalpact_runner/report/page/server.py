"""The pages of some bundles, served on 127.0.0.1. Each trial is read when it is opened."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import orjson

from evalpact.errors import InputError
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import render, trials
from evalpact_runner.report.page.reading import Reading
from evalpact_runner.report.page.stories import listed
from evalpact_runner.shapes import Comparison

Answer = tuple[HTTPStatus, str, str]
"""With its media type and its body."""

# Any other name may be a site that has pointed its own address here. A tunnel may change the port.
_OWN_HOST = re.compile(r"(?i)(127\.0\.0\.1|localhost)(:\d+)?")
_PATH = re.compile(r"/(\d{1,6})/(|trial|rows)")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Run:
    """A bundle that may still be written to."""

    def __init__(self, bundle: StoredBundle) -> None:
        self.name = bundle.name
        self._lock = threading.Lock()
        self._version, self.reading = "", Reading(bundle)

    def version(self) -> str:
        folder = self.reading.bundle.folder
        files = (folder / name for name in (layout.TRIALS, layout.RULINGS, layout.MANIFEST))
        return " ".join(str(file.stat().st_size if file.exists() else 0) for file in files)

    def latest(self) -> Reading:
        with self._lock:
            if (version := self.version()) != self._version:
                old = self.reading.bundle
                self._version, self.reading = version, Reading(StoredBundle(old.folder, old.path))
            return self.reading

    def trial(self, task: str, number: int) -> Answer:
        """A long run takes a while to index, so that is done again only if the trial may be new."""
        reading = self.reading
        trial = reading.bundle.records.find(task, number)
        if trial is None or trial.outcome == "unscored":
            reading = self.latest()
            trial = reading.bundle.records.find(task, number)
        if trial is None:
            return _json("null")
        entries = list(map(listed, reading.story(trial)))
        return _json(trials.table_of([reading.row(trial)], entries=entries)[0])


class Viewer(ThreadingHTTPServer):
    def __init__(
        self,
        port: int,
        bundles: Sequence[StoredBundle],
        compare: Callable[[Sequence[StoredBundle]], Comparison] | None,
    ) -> None:
        self._runs, self._compare = list(map(_Run, bundles)), compare
        super().__init__(("127.0.0.1", port), _Handler)

    def answer(self, path: str, query: dict[str, str]) -> Answer:
        if path == "/version":
            return _json(orjson.dumps(self._version()).decode())
        if path == "/" and self._compare:
            served, readings = self._served(path), [run.latest() for run in self._runs]
            comparison = self._compare([reading.bundle for reading in readings])
            return HTTPStatus.OK, "text/html", render.compared(comparison, readings, served)
        asked = _PATH.fullmatch("/1/" if path == "/" else path)
        if not asked or not 1 <= int(asked[1]) <= len(self._runs):
            return HTTPStatus.NOT_FOUND, "text/plain", "There is no such page."
        run = self._runs[int(asked[1]) - 1]
        if asked[2] == "rows":
            return _json(trials.found(run.reading, query))
        if asked[2] == "trial":
            if not re.fullmatch("[0-9]{1,9}", number := query.get("trial", "")):
                return _json("null")
            return run.trial(query.get("task", ""), int(number))
        served, reading = self._served(asked[0]), run.latest()
        return (
            HTTPStatus.OK,
            "text/html",
            render.reported(reading, reading.bundle.summary(), served),
        )

    def _version(self) -> str:
        return ", ".join(run.version() for run in self._runs)

    def _served(self, path: str) -> render.Served:
        pages = [(f"/{n}/", run.name) for n, run in enumerate(self._runs, 1)]
        pages = [("/", "Comparison"), *pages] if self._compare else pages
        return render.Served(path, self._version(), pages)


def _json(text: str) -> Answer:
    return HTTPStatus.OK, "application/json", text


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        status, media, text = self._answer()
        body = text.encode(errors="backslashreplace")
        about = {"Content-Type": f"{media}; charset=utf-8", "Content-Length": str(len(body))}
        with suppress(ConnectionError):  # The reader has moved on.
            self.send_response(status)
            for name, value in (_HEADERS | about).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _answer(self) -> Answer:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, "text/plain", "Open this page at 127.0.0.1 or localhost."
        path, _, query = self.path.partition("?")
        try:
            return self.server.answer(path, dict(parse_qsl(query)))
        except InputError as error:
            return HTTPStatus.CONFLICT, "text/plain", f"{error.message}\nfix: {error.fix}"
        except OSError as error:
            return HTTPStatus.CONFLICT, "text/plain", f"The bundle cannot be read: {error}"

    def log_message(self, format: str, *args: object) -> None:
        """The terminal keeps the address alone."""
