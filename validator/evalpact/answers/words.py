"""The word lists of `spec/answer-words.toml`, as patterns."""

import re
from functools import cache
from typing import cast

import tomli

from evalpact.resources import SPEC

LISTS = tomli.loads((SPEC / "answer-words.toml").read_text("utf-8"))

_NOTATION = {"(": "(?:", ")": ")", "|": "|", "[": "(?:", "]": ")?", "*": r"\w+"}
# Folding the case of so wide a class, at each edge, is most of the time that compiling takes.
_EDGE = r"(?-i:(?!(?<=[A-Za-zÀ-\u052f])[A-Za-zÀ-\u052f]))"
_NAME = re.compile(r"\{([a-z_]+)\}")


class _Deferred:
    """Stands in for a compiled pattern. These are slow to compile, and a run uses few of them."""

    def __init__(self, source: str, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, method: str) -> object:
        bound = vars(self)[method] = getattr(re.compile(self.pattern, self._flags), method)
        return bound


def pattern(template: str, flags: int = 0) -> re.Pattern[str]:
    """A pattern in which `{name}` is any phrase of that list, in any letter case."""
    expanded = _NAME.sub(lambda name: _EDGE + _any_of(name[1]) + _EDGE, template)
    return cast(re.Pattern[str], _Deferred(expanded, re.IGNORECASE | flags))


@cache
def _any_of(name: str) -> str:
    def translated(part: re.Match[str]) -> str:
        return _any_of(part[1]) if part[1] else _NOTATION.get(part[0], re.escape(part[0]))

    phrases = (re.sub(rf"{_NAME.pattern}|[^\w ]", translated, each) for each in LISTS[name])
    return f"(?:{'|'.join(phrases)})"
