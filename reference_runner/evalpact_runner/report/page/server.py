"""Serving a site on 127.0.0.1, to whoever has its address."""

import re
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from evalpact.errors import InputError
from evalpact_runner.report.page.answers import Answer, Site, as_json

# Any other name may be a site that has pointed its own address here. A tunnel may change the port.
_OWN_HOST = re.compile(r"(?i)(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_WRONG_TOKEN = (
    "This address is incomplete or out of date: evalpact view makes a new one at each start. "
    "Open the whole address that it printed."
)


class Viewer(ThreadingHTTPServer):
    def __init__(self, port: int, site: Site) -> None:
        self.site = site
        # In the path, since a browser sends a cookie to every port, and so to other users' servers.
        self.token = secrets.token_hex(16)
        super().__init__(("127.0.0.1", port), _Handler)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        text, media, status = self._answer()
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
            return _refusal(HTTPStatus.FORBIDDEN, "Open this page at 127.0.0.1 or localhost.")
        address, _, query = self.path.partition("?")
        token, slash, path = address.removeprefix("/").partition("/")
        if not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            return _refusal(HTTPStatus.FORBIDDEN, _WRONG_TOKEN)
        if path == "alive":
            return as_json("true")
        try:
            return self.server.site.answer(f"/{token}/", path, dict(parse_qsl(query)))
        except InputError as error:
            return _refusal(HTTPStatus.CONFLICT, f"{error.message}\nfix: {error.fix}")
        except OSError as error:
            return _refusal(HTTPStatus.CONFLICT, f"The bundle cannot be read: {error}")

    def log_message(self, format: str, *args: object) -> None:
        """The terminal keeps the address alone."""


def _refusal(status: HTTPStatus, text: str) -> Answer:
    return Answer(text, "text/plain", status)
