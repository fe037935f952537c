"""What `evalpact view` answers a request with."""

import base64
import hashlib
from functools import cache
from html import escape
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, Protocol

TEMPLATES = Path(__file__).with_name("templates")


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


@cache
def asset(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


def source_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
