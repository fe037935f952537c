"""Rules on tools: who may call them, their schemas, and the calls that the contract spells out."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NoReturn

import jsonschema_rs

from evalpact.contract.problems import label
from evalpact.contract.rules.draft import Draft, reads
from evalpact.contract.schema.nodes import has_trait
from evalpact.contract.tasks.accepted import mistakes
from evalpact.diagnostics import Key, quoted, suggestion
from evalpact.resources import Json

_SCHEMA_KEYS = ("parameters", "schema", "output_schema")


@reads("scaffold.kind", "scaffold.tools")
def one_turn_is_enough(draft: Draft) -> None:
    if not has_trait(draft.document, "one-reply", "scaffold"):
        return
    offered = draft.get("scaffold.tools")
    if offered or (offered is None and has_trait(draft.document, "needs-turns", "environment")):
        message = "a single-turn scaffold cannot call the environment's tools"
        help = 'use kind = "tool-loop" or "json-actions", or set scaffold.tools = []'
        draft.report("needs-turns", ("scaffold", "kind"), message, help)
    for key, what in {
        "environment.user": "a simulated user" if draft.get("environment.user") else "",
        "environment.extra_tools": "extra tools" if draft.get("environment.extra_tools") else "",
        "budget.submissions": "submissions" if draft.get("budget.submissions", 1) > 1 else "",
    }.items():
        if what:
            message = f"a single-turn scaffold stops after one reply, so it cannot use {what}"
            draft.report("needs-turns", tuple(key.split(".")), message)


@reads("scaffold.kind", "scaffold.finish", "scaffold.stop_on_tools")
def trial_can_end(draft: Draft) -> None:
    if draft.get("scaffold.finish") is False and not draft.get("scaffold.stop_on_tools"):
        message = "with finish = false and no stop_on_tools, every trial runs out of steps"
        draft.report("no-ending", ("scaffold", "finish"), message)


@reads("scaffold.kind", "budget.trial_timeout_s")
def program_is_stopped(draft: Draft) -> None:
    if has_trait(draft.document, "may-hang", "scaffold") and not draft.get(
        "budget.trial_timeout_s"
    ):
        message = "nothing would stop an outside agent that hangs"
        draft.report("no-ending", ("scaffold", "kind"), message, "set budget.trial_timeout_s")


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError("only a reference within the schema is allowed")


def _validator(schema: Json) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, retriever=_never_fetch)


@reads()
def schemas_are_valid(draft: Draft) -> None:
    for key, schema, _ in draft.values:
        if key and key[-1] in _SCHEMA_KEYS and isinstance(schema, dict) and draft.is_sound(key):
            try:
                _validator(schema)
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                inner = (*key, *getattr(error, "instance_path", ()))
                draft.report(
                    "bad-schema", inner, f"{label(key)} is not a JSON Schema: {_first_line(error)}"
                )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


def _declared(draft: Draft) -> dict[str, jsonschema_rs.Validator | None] | None:
    """The environment's tools, if the contract spells them out."""
    tools: Any = [] if draft.get("environment.kind") == "none" else draft.get("environment.tools")
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        return None
    found: dict[str, jsonschema_rs.Validator | None] = {}
    for number, tool in enumerate(tools):
        if tool["name"] in found:
            key = ("environment", "tools", number, "name")
            draft.report(
                "duplicate-name", key, f"an earlier tool is also named {quoted(tool['name'])}"
            )
            return None
        try:
            found[tool["name"]] = _validator(tool.get("parameters", {}))
        except (ValueError, jsonschema_rs.ReferencingError):
            found[tool["name"]] = None
    return found


@reads("environment.kind", "environment.tools")
def calls_are_possible(draft: Draft) -> None:
    tools = _declared(draft)
    if tools is None:
        return

    @cache
    def help(name: str) -> str:
        return suggestion(name, tools) if tools else "give the environment tools, or remove this"

    for key, name, arguments in _uses(draft, set(tools)):
        if name not in tools:
            is_call = arguments is not None or key[-3:-1] == ("gold", "calls")
            place = (*key, "tool") if is_call else key
            draft.report(
                "unknown-tool", place, f"the environment has no tool {quoted(name)}", help(name)
            )
        elif arguments is not None and (test := tools[name]) and not test.is_valid(arguments):
            error = next(test.iter_errors(arguments))
            message = f"the arguments do not fit the tool {name}: {_first_line(error)}"
            draft.report("bad-arguments", (*key, "arguments", *error.instance_path), message)


def _uses(draft: Draft, declared: set[str]) -> Iterator[tuple[Key, str, Json | None]]:
    """Each place that names one of the environment's tools, with the arguments if it is a call."""
    for key, name in draft.items("scaffold.tools"):
        yield key, name, None
    for key, fault in draft.items("environment.faults"):
        yield from (
            ((*key, "tools", n), name, None) for n, name in enumerate(fault.get("tools", ()))
        )
    outside = has_trait(draft.document, "outside", "scaffold")
    for key, task, gold in draft.tasks("calls"):
        offered = {tool.name for tool in task.tools} or (declared if outside else None)
        for number, call in enumerate(gold.calls):
            if offered is None or call.tool in offered & declared:
                arguments = None if call.any_arguments else call.arguments
                yield (*key, "gold", "calls", number), call.tool, arguments
    agent_uses: list[tuple[Key, str, Json | None]] = [
        (key, name, None) for key, name in draft.items("scaffold.stop_on_tools")
    ]
    for key, example in draft.items("scaffold.examples"):
        calls = enumerate(example.get("calls", ()))
        agent_uses += [((*key, "calls", n), call["tool"], call["arguments"]) for n, call in calls]
    # The agent may also call what the runner adds, and an extra tool chooses its own name.
    others = draft.get("environment.extra_tools") or not draft.is_sound("environment.extra_tools")
    known = {
        "submit",
        "finish",
        *(tool.name for _, t in draft.all_tasks("tools") for tool in t.tools),
    }
    for use in agent_uses:
        if use[1] in declared or not (others or use[1] in known):
            yield use


@reads()
def choices_are_well_formed(draft: Draft) -> None:
    for key, _, gold in draft.tasks("calls"):
        for number, call in enumerate(gold.calls):
            at = (*key, "gold", "calls", number, "arguments")
            for place, message in mistakes(call.accepted or call.arguments, at):
                draft.report("bad-value", place, message)
    for key, check in draft.items("grader.checks"):
        for name in ("required", "forbidden", "order") if check["kind"] == "tool-calls" else ():
            for place, message in mistakes(check.get(name), (*key, name)):
                draft.report("bad-value", place, message)


@reads()
def own_tools_are_sound(draft: Draft) -> None:
    for key, task, gold in draft.tasks("tools"):
        tests: dict[str, jsonschema_rs.Validator | None] = {}
        for number, tool in enumerate(task.tools):
            try:
                tests[tool.name] = _validator(tool.parameters)
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                tests[tool.name] = None
                message = f"the parameters of {quoted(tool.name)} are not a JSON Schema"
                place = (*key, "tools", number)
                draft.report("bad-schema", place, f"{message}: {_first_line(error)}")
        for number, call in enumerate(gold.calls if tests else ()):
            at = (*key, "gold", "calls", number)
            if call.tool not in tests:
                message = f"task {quoted(task.id)} has no tool {quoted(call.tool)}"
                draft.report("unknown-tool", (*at, "tool"), message, suggestion(call.tool, tests))
            elif call.any_arguments:
                continue
            elif (test := tests[call.tool]) and not test.is_valid(call.arguments):
                reason = _first_line(next(test.iter_errors(call.arguments)))
                message = f"the gold of task {quoted(task.id)} does not fit {call.tool}: {reason}"
                draft.report("gold-off-schema", (*at, "arguments"), message)
