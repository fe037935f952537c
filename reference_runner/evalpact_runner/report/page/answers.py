"""What `evalpact view` answers a request with."""

from html import escape
from http import HTTPStatus
from typing import NamedTuple, Protocol

from evalpact_runner.report.page.templating import asset, source_hash


class Answer(NamedTuple):
    body: str
    media: str
    status: HTTPStatus = HTTPStatus.OK


class Site(Protocol):
    def answer(self, base: str, path: str, query: dict[str, str]) -> Answer:
        """`base` is where the site lies, between slashes, and `path` is the rest."""


NOT_FOUND = Answer("There is no such page.", "text/plain", HTTPStatus.NOT_FOUND)


def as_json(text: str) -> Answer:
    return Answer(text, "application/json")


def as_page(html: str, base: str) -> Answer:
    """The page with `served.js` ahead of its own script, and allowed by its policy."""
    script = asset("served.js")
    html = html.replace("script-src ", f"script-src {source_hash(script)} ", 1)
    tag = f'<script data-base="{escape(base)}">{script}</script>\n'
    return Answer(html.replace("</head>", f"{tag}</head>", 1), "text/html")
