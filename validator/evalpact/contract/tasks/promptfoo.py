"""An assertion as promptfoo's sheets write it, such as `not-icontains:sorry`."""

import csv
import re
from collections.abc import Callable
from typing import Any

from evalpact.contract import templates
from evalpact.contract.tasks.cells import ABSENT, text_of
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_WRITTEN = re.compile(r"(?s)(not-)?([a-z][a-z0-9-]*)(\([\d.]+\))?(?::(.*))?")
_CONTAINS = re.compile(r"(i?)contains(-any|-all)?")
_JUDGED = {
    "llm-rubric": "The reply meets this requirement",
    "grade": "The reply meets this requirement",
    "model-graded-closedqa": "The reply meets this requirement",
    "factuality": "The reply is consistent with this statement",
    "model-graded-factuality": "The reply is consistent with this statement",
}
# To promptfoo, text that starts with no name of an assertion is the expected reply.
_OTHERS = re.compile(
    r"javascript|python|ruby|fn|eval|file|package|webhook|similar|levenshtein|classifier|cost"
    r"|latency|moderation|guardrails|bleu|gleu|meteor|pi|human|perplexity(?:-score)?|rouge-\w"
    r"|(?:is|contains|context|trace)-[\w-]+|answer-relevance|g-eval|finish-reason|select-best"
    r"|max-score|word-count|tool-call-f1|conversation-relevance|trajectory"
)
_BARE = re.compile(r"(?:is|contains|context)-[\w-]+|answer-relevance|moderation|guardrails")
_KNOWN = "equals, contains, icontains, their -any and -all, starts-with, regex, is-json"


def translated(text: str, cell: Callable[[str], Any]) -> Json | str:
    """An entry of `gold.assertions`, or a criterion for the judge."""
    written = _WRITTEN.fullmatch(text)
    if not written or not (written[3] or written[4] is not None or _BARE.fullmatch(written[2])):
        return {"type": "equals", "any_of": [_filled(text, cell)]}
    negated, name, value = bool(written[1]), written[2], _filled(written[4] or "", cell).strip()
    if value.startswith("file://"):
        raise _refusal(f"{name} with a file")
    if name in _JUDGED and value:
        opening = "The agent gives a reply, and this is false. " if negated else ""
        return f"{opening}{_JUDGED[name]}: {value}"
    if found := _by_rule(name, value):
        return found | {"not": True} if negated else found
    if _OTHERS.fullmatch(name) or "-" in name or written[3] or name in _JUDGED:
        raise _refusal(name)
    return {"type": "equals", "any_of": [_filled(text, cell)]}


def _by_rule(name: str, value: str) -> Json | None:
    if name in ("is-json", "contains-json"):
        if value:
            raise _refusal(f"{name} with a schema")
        return {"type": name}
    contains = _CONTAINS.fullmatch(name)
    if not contains and name not in ("equals", "starts-with", "regex"):
        return None
    values = [value]
    if contains and contains[2]:
        values = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True))
    if not (values := [each.strip() for each in values if each.strip()]):
        raise Unreadable("bad-value", f"the assertion {name} has no text", f"write {name}:TEXT")
    if not contains:
        return {"type": name, "any_of": values}
    key = "all_of" if contains[2] == "-all" else "any_of"
    return {"type": f"{contains[1]}contains", key: values}


def _filled(value: str, cell: Callable[[str], Any]) -> str:
    """With the row's own cells in place of `{{column}}`."""
    cells = {name: cell(name) for name in templates.variables(value)}
    if absent := [name for name, each in cells.items() if each is ABSENT]:
        message = f"an assertion uses {{{{{absent[0]}}}}}, and the row has no such column"
        raise Unreadable("missing-column", message, "add the column, or write the text out")
    return templates.render(value, {name: text_of(each) for name, each in cells.items()})


def _refusal(name: str) -> Unreadable:
    message = f"promptfoo's assertion {quoted(name)} has no translation"
    return Unreadable("bad-value", message, f"use {_KNOWN}, contains-json or llm-rubric")
