"""Rules for a system whose model nobody here can see: a service, or replies on record."""

import re
from collections.abc import Iterator
from typing import Any

from evalpact.contract import templates
from evalpact.contract.observed import observed
from evalpact.contract.problems import label
from evalpact.contract.rules.draft import Draft, reads
from evalpact.contract.schema.nodes import has_trait
from evalpact.diagnostics import Key, quoted, suggestion

_LISTS = ("messages", "history")
_VARIABLES = ("prompt", "session", *_LISTS)
_KEYS = ("scaffold.kind", "scaffold.url", "scaffold.body", "scaffold.headers")
_NOT_METERED = ("trial_tokens", "trial_cost", "run_tokens", "run_cost")
_OF_MODEL = ("cost_", "tokens_", "truncation_")
_OF_CALLS = ("tool_call_", "argument_")


def _texts(value: Any, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*key, step))


def _used(draft: Draft) -> set[str]:
    written = _texts([draft.get(key) for key in _KEYS], ())
    return {name for _, text in written for name in templates.variables(text)}


@reads(*_KEYS)
def templates_can_be_filled(draft: Draft) -> None:
    if not observed(draft.document).is_remote:
        return
    for key, text in _texts(draft.get("scaffold.body"), ("scaffold", "body")):
        for name in templates.variables(text):
            if name not in _VARIABLES:
                message = f"{label(key)} has no variable {quoted(name)}"
                draft.report("undefined-variable", key, message, suggestion("", _VARIABLES))
                return
            if name in _LISTS and templates.sole_variable(text) is None:
                message = f"{label(key)} puts {name}, which is a list, inside other text"
                draft.report("bad-value", key, message, f'write the value as "{{{{{name}}}}}"')
    url = draft.get("scaffold.url", "")
    if re.match(r"\w+://[^/?]*\{\{", url):
        message = "a variable in scaffold.url would choose the host"
        draft.report("bad-value", ("scaffold", "url"), message, "move it to the path or the query")
    if _used(draft).isdisjoint(("prompt", "messages")):
        message = "the request has neither {{prompt}} nor {{messages}}, so no task would be sent"
        draft.report("prompt-not-sent", ("scaffold", "body"), message)


@reads(*_KEYS, "scaffold.session_from", "scaffold.cookies")
def conversation_is_kept(draft: Draft) -> None:
    if not observed(draft.document).is_remote:
        return
    used, place = _used(draft), ("scaffold", "session_from")
    if draft.get("scaffold.session_from"):
        if "session" not in used:
            message = "the service's session id would never be sent back"
            draft.report("not-for-service", place, message, "put {{session}} in the request")
        elif "session" in templates.variables(draft.get("scaffold.url").partition("?")[0]):
            message = "the first request has no session id yet, so its path cannot hold one"
            help = "put {{session}} in the body, a header or the query"
            draft.report("not-for-service", ("scaffold", "url"), message, help)
    remembers = draft.get("scaffold.cookies") or not used.isdisjoint(("session", *_LISTS))
    if draft.get("environment.user") and not remembers:
        message = "the service would take each of the user's turns for a new conversation"
        help = "put {{session}} or {{messages}} in the request, or set scaffold.cookies = true"
        draft.report("not-for-service", ("environment", "user"), message, help)


@reads(*_KEYS)
def tasks_can_be_sent(draft: Draft) -> None:
    if not observed(draft.document).is_remote:
        return
    whole = not _used(draft).isdisjoint(_LISTS)
    for key, task, _ in draft.tasks("history", "progress", "tools", "images"):
        if task.history and not whole:
            message = "the task has a history, which the request leaves out"
            draft.report("not-for-service", key, message, "put {{messages}} in scaffold.body")
            return
        earlier = any(message.calls or message.images for message in task.history)
        if task.images or task.tools or task.progress or earlier:
            message = "the task has images, tools or tool calls, and a service is sent only text"
            draft.report("not-for-service", key, message, "leave such tasks out of this contract")
            return


@reads("scaffold.kind", "scaffold.tools")
def nothing_unseen_is_needed(draft: Draft) -> None:
    seen = observed(draft.document)
    if seen.model:
        return
    who, code = seen.subject, "not-for-service" if seen.live else "conflicting-keys"
    offered = draft.get("scaffold.tools")
    if offered or (offered is None and has_trait(draft.document, "needs-turns", "environment")):
        message = f"{who} cannot call the environment's tools"
        help = 'set environment.kind = "none", or scaffold.tools = []'
        draft.report(code, ("scaffold", "kind"), message, help)
    unseen: list[tuple[Key, str]] = [
        ((name,), f"the {name} behind {who} is not observed, so the contract cannot state it")
        for name in ("model", "route")
        if name in draft.document
    ]
    unseen += [
        (("budget", name), f"budget.{name} cannot be kept, as {who}'s usage is not observed")
        for name in _NOT_METERED
        # Where nothing else is sent, a limit on the run is a limit on the judge.
        if draft.get(f"budget.{name}") and (seen.live or name.startswith("trial_"))
    ]
    if draft.get("environment.extra_tools"):
        unseen.append((("environment", "extra_tools"), f"{who} cannot call extra tools"))
    if draft.get("budget.submissions", 1) > 1:
        unseen.append((("budget", "submissions"), f"{who} cannot call the submit tool"))
    for key, check in draft.items("grader.checks"):
        if check["kind"] == "tool-calls" and not seen.calls:
            unseen.append((key, f"{who}'s tool calls are not observed"))
    for key, gate in draft.items("grader.gates"):
        if gate["metric"].startswith(_OF_MODEL if seen.calls else (*_OF_MODEL, *_OF_CALLS)):
            unseen.append((key, f"{gate['metric']} is not observed for {who}"))
    for key, message in unseen:
        draft.report(code, key, message, "" if seen.live else "remove it")


@reads("scaffold.kind", "budget.trials")
def recorded_work_is_fixed(draft: Draft) -> None:
    if observed(draft.document).live:
        return
    if draft.get("budget.trials") > 1:
        message = "each task has one reply, so more trials would count the same evidence again"
        draft.report("conflicting-keys", ("budget", "trials"), message, "set budget.trials = 1")
    if draft.get("environment.user"):
        message = "a recorded reply cannot answer a simulated user"
        draft.report("conflicting-keys", ("environment", "user"), message, "remove it")
    if isinstance(draft.get("spec.tasks"), list):
        message = "scaffold.column names a column of a file, and these tasks are inline"
        draft.report("conflicting-keys", ("scaffold", "column"), message, "move them to a file")
