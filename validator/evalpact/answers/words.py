"""The word lists of `spec/answer-words.toml`, as patterns."""

import re

import tomli

from evalpact.resources import SPEC

LISTS = tomli.loads((SPEC / "answer-words.toml").read_text("utf-8"))

_NOTATION = {"(": "(?:", ")": ")", "|": "|", "[": "(?:", "]": ")?", "*": r"\w+"}
# Folding the case of so wide a class, at each edge, is most of the time that compiling takes.
_EDGE = r"(?-i:(?!(?<=[A-Za-zÀ-\u052f])[A-Za-zÀ-\u052f]))"
_NAME = re.compile(r"\{([a-z_]+)\}")


def pattern(template: str, flags: int = 0) -> re.Pattern[str]:
    """Compile a pattern in which `{name}` is any phrase of that list, in any letter case."""
    expanded = _NAME.sub(lambda name: _EDGE + _any_of(name[1]) + _EDGE, template)
    return re.compile(expanded, re.IGNORECASE | flags)


def _any_of(name: str) -> str:
    def translated(part: re.Match[str]) -> str:
        return _any_of(part[1]) if part[1] else _NOTATION.get(part[0], re.escape(part[0]))

    phrases = (re.sub(rf"{_NAME.pattern}|[^\w ]", translated, each) for each in LISTS[name])
    return f"(?:{'|'.join(phrases)})"
