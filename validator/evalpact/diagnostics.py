"""What is wrong with a contract, and where."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal

import tomli
from attrs import field, frozen

from evalpact.errors import InputError
from evalpact.resources import SPEC, Json

Key = tuple[str | int, ...]
Severity = Literal["error", "warning"]

_SHOWN = 100


@frozen
class Explanation:
    severity: Severity
    meaning: str
    fix: str


@cache
def explanations() -> Mapping[str, Explanation]:
    """The diagnostics table of the specification, by code."""
    table = tomli.loads((SPEC / "diagnostics.toml").read_text(encoding="utf-8"))
    return {code: Explanation(**row) for code, row in table.items()}


@cache
def audit_findings() -> Mapping[str, Explanation]:
    """What an audit can find, by code. Each is waived as a warning is."""
    table = tomli.loads((SPEC / "audit.toml").read_text(encoding="utf-8"))
    return {code: Explanation("warning", **row) for code, row in table.items()}


@frozen
class Place:
    """Lines and columns count from 1. An override, or a contract given as JSON, has neither."""

    file: str
    line: int | None = None
    column: int | None = None
    source: str = field(default="", repr=False)
    width: int = 1

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


@frozen
class Diagnostic:
    severity: Severity
    code: str
    key: str
    message: str
    help: str
    place: Place

    def to_json(self) -> Json:
        return {
            "severity": self.severity,
            "code": self.code,
            "key": self.key,
            "message": self.message,
            "file": self.place.file,
            "line": self.place.line,
            "column": self.place.column,
            "help": self.help,
        }

    def __str__(self) -> str:
        margin = " " * len(str(self.place.line or " "))
        lines = [f"{self.severity}[{self.code}]: {self.message}", f"{margin}--> {self.place}"]
        if self.place.source:
            text, marks = _excerpt(self.place)
            lines += [f"{margin} |", f"{self.place.line} | {text}", f"{margin} | {marks}"]
        return "\n".join([*lines, f"{margin} = help: {self.help}"])


class ContractError(InputError):
    """A contract has errors. `diagnostics` holds them all, with any warnings."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("\n\n".join(map(str, diagnostics)))
        self.diagnostics = tuple(diagnostics)
        self.args = (self.diagnostics,)  # What pickle passes back to __init__.


def _excerpt(place: Place) -> tuple[str, str]:
    """The part of a long line that is around the column, and the marks under it."""
    line, at = place.source.replace("\t", " "), (place.column or 1) - 1
    start = 0 if at + place.width <= _SHOWN else max(0, at - _SHOWN // 4)
    lead, tail = "…" if start else "", "…" if len(line) > start + _SHOWN else ""
    marks = " " * (len(lead) + at - start) + "^" * max(1, min(place.width, start + _SHOWN - at))
    return lead + line[start : start + _SHOWN] + tail, marks


def dotted(key: Key) -> str:
    """A key as it is written in messages, such as `grader.checks[0].kind`."""
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else f".{step if re.fullmatch(r'[A-Za-z0-9_-]{1,80}', step) else quoted(step)}"
        for step in key
    )
    return "".join(steps).removeprefix(".")


def quoted(value: object) -> str:
    """A value, cut short, for a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:56]}…{text[-1]}"


def waiver_for(code: str) -> str:
    """The end of a help line, on how to accept a warning."""
    return f'waive it: waive = [{{ code = "{code}", reason = "…" }}]'


def suggestion(word: str, known: Iterable[str]) -> str:
    """A help line: the nearest of the known words, or else a list of them."""
    by_case = {each.casefold(): each for each in known}
    if near := difflib.get_close_matches(word[:100].casefold(), by_case, n=1, cutoff=0.65):
        return f"did you mean {quoted(by_case[near[0]])}?"
    listed = ", ".join(list(by_case.values())[:30]) + (", …" if len(by_case) > 30 else "")
    return f"use one of: {listed}" if listed else "remove it"
