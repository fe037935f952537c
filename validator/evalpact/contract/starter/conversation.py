"""Files whose rows are conversations, with or without tools."""

from typing import Any

from evalpact.contract.starter.columns import ANSWERS, PROMPTS
from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import decoded, text_of
from evalpact.contract.tasks.choices import Options, written_in
from evalpact.contract.tasks.conversations import is_conversation
from evalpact.contract.tasks.golds import answer_tag
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_CONVERSATIONS = ("messages", "conversation", "conversations", "chat", *PROMPTS)
_HISTORIES = ("history", "chat_history", "conversation_history", "context")
_CALLS = ("calls", "tool_calls", "expected_calls", "expected_tool_calls", *ANSWERS)


def find_conversation(survey: Survey) -> None:
    """The columns of messages, tools and calls."""
    rest, fields = survey.rest, survey.fields

    def take(field: str, names: tuple[str, ...], test: Any) -> None:
        fitting = (name for name in names if most(map(test, _filled(survey, rest.get(name)))))
        if column := survey.take(fitting):
            fields[field] = column

    take("history", _HISTORIES, is_conversation)
    if not survey.question and "messages" not in fields:
        # One row in chat form is enough: read as text, it would be sent as JSON.
        chats = [name for name in rest if any(map(is_conversation, survey.values(rest[name])))]
        is_alone = rest.keys().isdisjoint(PROMPTS)
        asked = [name for name in _CONVERSATIONS if name in chats and (is_alone or name in PROMPTS)]
        if column := survey.take(asked or (chats if is_alone else ())):
            fields["messages"] = column
        elif "history" not in fields:
            take("history", _CONVERSATIONS, _is_system_alone)
    take("tools", ("tools", "functions"), _are_named)
    if "tools" in fields:
        take("calls", _CALLS, _are_named)
        calls = [call for cell in _filled(survey, fields.get("calls")) for call in decoded(cell)]
        if calls and all(isinstance(call, dict) and call.keys() == {"name"} for call in calls):
            fields["expected_tools"] = [fields.pop("calls")]
        else:
            _refuse_names_among_calls(survey, calls)


def _refuse_names_among_calls(survey: Survey, calls: list[Any]) -> None:
    """Stop at a name alone, if its tool takes arguments: it could mean any, or none."""
    offered = [tool for cell in _filled(survey, survey.fields["tools"]) for tool in _objects(cell)]
    take_some = [
        tool.get("name")
        for tool in map(_function, offered)
        if isinstance(tool.get("parameters"), dict) and tool["parameters"].get("properties")
    ]
    for call in map(_function, _objects(calls)):
        if "name" in call and "arguments" not in call and call["name"] in take_some:
            name = quoted(call["name"])
            message = f"a call to {name} gives no arguments, which could mean any, or none"
            fix = f'for any, write it as {{"tool": {name}}}; for none, add "arguments": {{}}'
            raise Unreadable("bad-value", message, fix)


def _objects(cell: Any) -> list[Json]:
    found = decoded(cell)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _function(item: Json) -> Json:
    inner = item.get("function")
    return inner if isinstance(inner, dict) else item


def _filled(survey: Survey, column: str | None) -> list[Any]:
    return [cell for cell in survey.values(column) if decoded(cell) != []]


def _is_system_alone(cell: Any) -> bool:
    """Beside a column of prompts, messages that hold the prompt may hold its answer too."""
    return is_conversation(cell) and all(each["role"] == "system" for each in decoded(cell))


def _are_named(cell: Any) -> bool:
    found = decoded(cell)
    return isinstance(found, list) and all(
        isinstance(each, dict) and each.keys() & {"name", "function", "tool"} for each in found
    )


def has_replies(survey: Survey) -> bool:
    """Whether the conversations end with their own gold."""
    cells = [decoded(c) for c in survey.values(survey.fields.get("messages")) if is_conversation(c)]
    return most(cell[-1]["role"] == "assistant" for cell in cells)


def has_instructions(records: list[Json]) -> bool:
    """Whether the tasks set the scene, so that a system message of ours would intrude."""
    return any(record.get(name) for record in records for name in ("history", "progress", "tools"))


def are_in_prompts(records: list[Json]) -> bool:
    """Whether the prompts list options, which the answers name."""
    listed = ((written_in(text_of(r["prompt"])), r["gold"].get("answer")) for r in records)
    return most(Options(texts).right(answer, "label") for texts, answer in listed if texts)


def is_text(record: Json) -> bool:
    return record["gold"].get("answer") is not None and answer_tag(record) == "answer:text"


def with_calls(
    survey: Survey, records: list[Json], checks: tuple[Json, ...], *, by_words: bool
) -> tuple[Json, ...]:
    """The check of calls, before those of the answers on the tasks that have one."""
    calls = {"kind": "tool-calls", "reference": "unordered", "extra_calls": False}
    tags = sorted({answer_tag(r) for r in records if r["gold"].get("answer") is not None})
    if not tags:
        return (calls,)
    survey.fields["answer_tags"] = True
    tagged = ({**check, "tags": check.get("tags", tags)} for check in checks)
    return (calls, *(check for check in tagged if by_words or "answer:text" not in check["tags"]))
