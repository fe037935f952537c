"""Rules on single values that a JSON Schema cannot state."""

import datetime
import re
import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from evalpact.contract import templates
from evalpact.contract.problems import label
from evalpact.contract.rules.draft import Draft, reads
from evalpact.diagnostics import explanations, quoted, suggestion

_PLACEHOLDER = re.compile(r"\b(?:TBD|TODO|FIXME|CHANGE_?ME|[Ll]orem ipsum)\b")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)")


def _texts(draft: Draft) -> Iterator[tuple[Any, str, Any]]:
    return ((key, value, notes) for key, value, notes in draft.values if isinstance(value, str))


@reads()
def formats(draft: Draft) -> None:
    for key, text, notes in _texts(draft):
        if notes.get("format") == "regex" and (fault := regex_fault(text)):
            help = "correct it; between 'single quotes' a backslash is written once"
            draft.report(
                "bad-value", key, f"{label(key)} is not a regular expression: {fault}", help
            )
        if notes.get("format") == "date-time" and not _is_moment(text):
            message = f"{label(key)} is not a date and time with an offset"
            draft.report("bad-value", key, message, "write it like 2026-03-02T09:00:00Z")
        if notes.get("x-url") and not _is_url(text):
            message = f"{label(key)} is not a URL with a host and a valid port"
            draft.report("bad-value", key, message, "write it like http://127.0.0.1:8000/v1")


def regex_fault(pattern: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return str(error)
    return None


def _is_moment(text: str) -> bool:
    try:
        return bool(_MOMENT.fullmatch(text) and datetime.datetime.fromisoformat(text.upper()))
    except ValueError:
        return False


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", text)
    except ValueError:
        return False


@reads()
def template_variables(draft: Draft) -> None:
    for key, text, notes in _texts(draft):
        known = notes.get("x-template")
        for name in templates.variables(text) if isinstance(known, list) else ():
            if name not in known:
                message = f"{label(key)} has no variable {quoted(name)}"
                draft.report("undefined-variable", key, message, suggestion(name, known))
            elif (
                name == "clock"
                and draft.is_sound("environment.clock")
                and not draft.get("environment.clock")
            ):
                message = f"{label(key)} uses {{{{clock}}}}, and no clock is set"
                draft.report("undefined-variable", key, message, "set environment.clock")


@reads("scaffold.prompt")
def prompt_is_sent(draft: Draft) -> None:
    if "prompt" not in templates.variables(draft.get("scaffold.prompt", "{{prompt}}")):
        message = "scaffold.prompt leaves out {{prompt}}, so every task would look the same"
        draft.report("prompt-not-sent", ("scaffold", "prompt"), message)


@reads()
def placeholders(draft: Draft) -> None:
    for key, text, notes in _texts(draft):
        described = key[0] in ("spec", "model", "route") and not notes.get("x-path")
        if (described or key[:2] == ("scaffold", "system")) and "open_questions" not in key:
            unfilled = [] if "x-template" in notes or "launch" in key else templates.variables(text)
            if found := _PLACEHOLDER.findall(text) or [f"{{{{{name}}}}}" for name in unfilled]:
                draft.report("placeholder", key, f"{label(key)} still holds {found[0]}")


@reads()
def open_questions(draft: Draft) -> None:
    for key, question in draft.items("spec.open_questions"):
        draft.report("open-question", key, f"the job is not settled: {quoted(question)}")


@reads()
def waivers(draft: Draft) -> None:
    known = [code for code, about in explanations().items() if about.severity == "warning"]
    for key, waiver in draft.items("waive"):
        code = waiver["code"]
        if code in explanations() and code not in known:
            message = f"{code} is an error, and only a warning can be waived"
            draft.report("bad-waiver", (*key, "code"), message, "mend what the error names")
        elif code not in known:
            message = f"there is no warning {quoted(code)}"
            draft.report("bad-waiver", (*key, "code"), message, suggestion(code, known))


RULES = (formats, template_variables, prompt_is_sent, placeholders, open_questions, waivers)
