"""The transcripts of an Inspect AI log, and what its header says of the seven components."""

from collections.abc import Iterator
from typing import Any

import orjson

from evalpact.resources import Json
from evalpact.rig import Message, ToolCall
from evalpact_runner.interchange.imported import components_of, split_model
from evalpact_runner.interchange.transcripts import LoggedTurn, text_of

_LIMITS = ("message_limit", "token_limit", "time_limit", "working_limit", "cost_limit")
_RETRIES = ("max_retries", "timeout", "attempt_timeout")
_LOAD = ("max_connections", "adaptive_connections", "batch", "cache")


def with_attachments(value: Any, sample: Json) -> Any:
    """A value of a sample, with the long texts that Inspect keeps apart put back."""
    if isinstance(value, str) and value.startswith("attachment://"):
        return (sample.get("attachments") or {}).get(value.removeprefix("attachment://"), value)
    if isinstance(value, dict):
        return {key: with_attachments(inner, sample) for key, inner in value.items()}
    return [with_attachments(each, sample) for each in value] if isinstance(value, list) else value


def turns_in(sample: Json) -> Iterator[LoggedTurn]:
    for given in with_attachments(sample.get("messages") or [], sample):
        if given["role"] not in ("system", "user", "assistant", "tool"):
            raise ValueError(f"a message has the role {given['role']!r}")
        parts = given["content"] if isinstance(given["content"], list) else []
        error = (given.get("error") or {}).get("message")
        message = Message(
            given["role"],
            str(error or text_of(given["content"])),
            calls=tuple(
                ToolCall(str(c["id"]), str(c["function"]), orjson.dumps(c["arguments"]).decode())
                for c in given.get("tool_calls") or ()
            ),
            call_id=given.get("tool_call_id") if given["role"] == "tool" else None,
            is_error=bool(error),
            reasoning="\n".join(str(p["reasoning"]) for p in parts if p.get("type") == "reasoning"),
        )
        yield LoggedTurn(message, given["role"] == "assistant" and given.get("source") != "input")


def components_in(header: Json, tasks: Json, gold: Json) -> Json:
    """`tasks` and `gold` have each sample's input and target, by its id."""
    run, plan = header["eval"], header.get("plan") or {}
    provider, model = split_model(run["model"])
    settings = (run.get("model_generate_config") or {}) | (plan.get("config") or {})
    steps = [{"solver": s["solver"], "params": s.get("params")} for s in plan.get("steps", ())]
    scorers = [{"name": s["name"], "options": s.get("options")} for s in run.get("scorers") or ()]
    return components_of(
        tasks,
        gold,
        spec={"task": run["task"], "version": run.get("task_version")},
        model={"id": model} | {k: v for k, v in settings.items() if k not in (*_RETRIES, *_LOAD)},
        route={"api": provider, "base_url": run.get("model_base_url"), **run.get("model_args", {})},
        scaffold={"steps": steps, "inspect_ai": run.get("packages", {}).get("inspect_ai")},
        environment={"sandbox": run.get("sandbox"), "task_args": run.get("task_args") or None},
        budget={k: run["config"].get(k) for k in ("epochs", "retry_on_error", *_LIMITS)}
        | {key: settings.get(key) for key in _RETRIES},
        grader={"scorers": scorers, "model_roles": run.get("model_roles")},
    )
