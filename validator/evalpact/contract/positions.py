"""Where each key is in a TOML text. No TOML reader says, so this scans text that one accepted."""

import re
from collections import Counter

import tomli

from evalpact.diagnostics import Key

Span = tuple[int, int]

_GAP = re.compile(r"(?:[\s,]+|#[^\n]*)*+")
_STRING = r""""(?:[^"\\]+|\\.)*+"|'[^']*'"""
_STEP = re.compile(rf"[ \t]*([A-Za-z0-9_-]+|{_STRING})[ \t]*")
_SCALAR = re.compile(
    r'"""(?:[^"\\]+|\\.|"(?!""))*+"{3,5}|' + rf"'''.*?'{{3,5}}|{_STRING}|[^,\]}}#\n]+", re.DOTALL
)


class Positions:
    """`names` has the span of each key's own name, and `values` that of each plain value."""

    def __init__(self, text: str) -> None:
        self.names: dict[Key, Span] = {}
        self.values: dict[Key, Span] = {}
        self._text, self._at = text, 0
        self._lengths: Counter[Key] = Counter()
        table: Key = ()
        while first := self._next():
            if first == "[":
                table = self._header()
            else:
                self._pair(table)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self._text, self._at)
        assert match, "the text was accepted as TOML"
        self._at = match.end()
        return match

    def _next(self) -> str:
        self._take(_GAP)
        return self._text[self._at : self._at + 1]

    def _header(self) -> Key:
        brackets = 2 if self._text.startswith("[[", self._at) else 1
        self._at += brackets
        key, span = self._key(())
        self._at += brackets
        if brackets == 2:
            self._lengths[key] += 1
            key = (*key, self._lengths[key] - 1)
        self.names[key] = span
        return key

    def _key(self, key: Key) -> tuple[Key, Span]:
        while True:
            step = self._take(_STEP)
            name = next(iter(tomli.loads(f"{step[1]} = 0"))) if step[1][0] in "\"'" else step[1]
            key = (*key, name)
            self.names.setdefault(key, step.span(1))
            if not self._text.startswith(".", self._at):
                return key, step.span(1)
            self._at += 1
            if key in self._lengths:
                key = (*key, self._lengths[key] - 1)

    def _pair(self, table: Key) -> None:
        key, _ = self._key(table)
        self._at += 1
        self._value(key)

    def _value(self, key: Key) -> None:
        first = self._next()
        if first not in "[{":
            match = self._take(_SCALAR)
            self.values[key] = match.start(), match.start() + len(match[0].rstrip())
            self.names.setdefault(key, self.values[key])
            return
        self.names.setdefault(key, (self._at, self._at + 1))
        self._at += 1
        count = 0
        while self._next() not in "]}":
            if first == "[":
                self._value((*key, count))
            else:
                self._pair(key)
            count += 1
        self._at += 1
