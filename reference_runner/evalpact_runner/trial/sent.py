"""Forwarded requests in a trace. Each value is written once, and named by number after."""

from collections.abc import Callable
from itertools import compress, count
from operator import ne
from typing import Any

import orjson

from evalpact.resources import Json
from evalpact.rig import Forwarded

_LISTS = ("messages", "input")
_SHOWN_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta", "content-type")
"""Any other header may hold a secret of the agent's, so only its name is recorded."""
_LARGEST_INLINE = 16_384


class SentWriter:
    def __init__(self, keep: Callable[[bytes], str]) -> None:
        self._keep = keep
        self._numbers: dict[bytes, int] = {}
        self._lists: dict[tuple[str, str], list[Any]] = {}
        """The last list of messages that went to each path and model."""

    def written(self, forwarded: Forwarded, model: str) -> Json:
        new: list[Json] = []
        headers = {
            name: value if name.lower() in _SHOWN_HEADERS else None
            for name, value in forwarded.headers.items()
        }
        line = [forwarded.method, forwarded.path, forwarded.query, headers]
        sent: Json = {"line": self._number(line, new), "new": new}
        if forwarded.body is None:
            return sent | {"data": self._keep(forwarded.data)} if forwarded.data else sent
        fields: dict[str, int | None] = {}
        sent["body"] = fields
        for name, value in forwarded.sent().items():
            if name in _LISTS and isinstance(value, list) and "add" not in sent:
                last = self._lists.get((forwarded.path, model), [])
                keep = _shared(value, last)
                self._lists[forwarded.path, model], fields[name] = value, None
                sent |= {"keep": keep, "add": [self._number(item, new) for item in value[keep:]]}
            else:
                fields[name] = self._number(value, new)
        return sent

    def _number(self, value: Any, new: list[Json]) -> int:
        data, fresh = orjson.dumps(value), len(self._numbers)
        number = self._numbers.setdefault(data, fresh)
        if number == fresh:
            is_large = len(data) > _LARGEST_INLINE
            new.append({"blob": self._keep(data)} if is_large else {"json": value})
        return number


class SentReader:
    """It must be given each of a trace's forwarded requests, in order."""

    def __init__(self, blob: Callable[[str], bytes]) -> None:
        self._blob = blob
        self._values: dict[int, Any] = {}
        self._lists: dict[tuple[str, str], list[Any]] = {}

    def read(self, sent: Json, model: str, *, is_side: bool) -> Forwarded:
        values = self._values
        for each in sent["new"]:
            value = orjson.loads(self._blob(each["blob"])) if "blob" in each else each["json"]
            values[len(values)] = value
        method, path, query, _ = values[sent["line"]]
        items: list[Any] = []
        if "add" in sent:
            items = self._lists.get((path, model), [])[: sent["keep"]]
            self._lists[path, model] = items = items + [values[n] for n in sent["add"]]
        body = None
        if "body" in sent:
            body = {name: items if n is None else values[n] for name, n in sent["body"].items()}
        data = self._blob(sent["data"]) if "data" in sent else b""
        return Forwarded(
            path=path, method=method, query=query, data=data, body=body, is_side=is_side
        )


def _shared(one: list[Any], other: list[Any]) -> int:
    """How many items the two have in common at their start."""
    differences = compress(count(), map(ne, one, other))
    return next(differences, min(len(one), len(other)))
