"""Who decides the model and the settings of an agent's request: the agent or the contract."""

from collections.abc import Mapping
from typing import Any

import orjson
from attrs import evolve, frozen

from evalpact.contract.types import Endpoint, Model
from evalpact.resources import Json
from evalpact.rig import Chosen
from evalpact_runner.routes.wire import get_path, given, label

CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
EFFORTS = {
    "openai-chat": "reasoning_effort",
    "openai-responses": "reasoning.effort",
    "anthropic-messages": "output_config.effort",
}
BOOKKEEPING = {
    *("stream", "stream_options", "user", "metadata", "client_metadata", "store", "diagnostics"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "cache_control"),
    "safety_identifier",
}
"""Fields that do not change what a model writes."""
SETTINGS = {
    *CAPS,
    *("temperature", "top_p", "top_k", "min_p", "seed", "logit_bias", "prediction", "verbosity"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty"),
    *("reasoning", "reasoning_effort", "thinking", "enable_thinking", "chat_template_kwargs"),
    *("truncation", "context_management", "moderation", "fallbacks", "provider"),
    *("service_tier", "speed", "inference_geo", "server_timeout_minutes", "max_tool_calls"),
}
"""Fields that are the contract's, unless the agent keeps its own settings."""
_BESIDE_A_FORMAT = ("output_config", "text")
"""Tables that hold the reply's schema, which is always the agent's, and settings beside it."""
_LONGEST = 200


@frozen
class Policy:
    """What a contract states of an agent's models."""

    endpoint: Endpoint
    own_settings: bool = False
    under_test: str | None = None

    def applies_to(self, name: str) -> bool:
        """Whether `model` is for a request in which the agent asks for this one."""
        return not self.own_settings or self.under_test in (None, name)

    def changes(self, body: Json, api: str) -> Json:
        """The fields to replace in a request for a reply on this API. None removes one."""
        if not self.applies_to(name_in(body)):
            return {}
        model, changes = self.endpoint.model, {} if self.own_settings else _without_settings(body)
        if model.max_output_tokens:
            changes |= {**dict.fromkeys(CAPS), self._cap_field(api): model.max_output_tokens}
        changes |= given(model=model.id or None, temperature=model.temperature, top_p=model.top_p)
        if model.seed is not None:
            changes["seed"] = None  # Each trial has its own, which is added when it is sent.
        stated: list[tuple[str, Any]] = []
        if model.reasoning_effort:
            table, _, key = EFFORTS[api].partition(".")
            stated.append((table, {key: model.reasoning_effort} if key else model.reasoning_effort))
        for name, value in (*stated, *model.extra.items()):
            held = changes.get(name, body.get(name))
            if isinstance(held, dict) and isinstance(value, dict):
                changes[name] = held | value
            else:
                changes[name] = value
        return {name: value for name, value in changes.items() if value != body.get(name)}

    def chosen(self, body: Json, sent: Json) -> Chosen:
        """From a request as the agent wrote it, and with its changes."""
        stated, name = self.endpoint.model, name_in(body)
        applies = self.applies_to(name)
        cap = next((sent[each] for each in CAPS if type(sent.get(each)) is int), 0)
        model = evolve(stated, id=name_in(sent), max_output_tokens=max(cap, 0))
        must_be_one = self.own_settings and stated.id and self.under_test is None
        return Chosen(
            model=model if applies else Model(model.id, model.max_output_tokens),
            settings={name: _short(value) for name, value in settings_in(sent).items()},
            under_test=applies,
            own_cap=not (applies and stated.max_output_tokens),
            replaces=name if must_be_one and name else None,
        )

    def _cap_field(self, api: str) -> str:
        if api == "openai-responses":
            return "max_output_tokens"
        return str(self.endpoint.route.options.get("max_tokens_field", "max_tokens"))


def name_in(body: Json) -> str:
    return label(body.get("model")) or ""


def settings_in(body: Json) -> Json:
    """A request's settings, under the names that it gives them."""
    found = {k: body[k] for k in sorted(SETTINGS.intersection(body)) if body[k] is not None}
    for table in _BESIDE_A_FORMAT:
        if isinstance(held := body.get(table), dict):
            rest = given(**held).items()
            found |= {f"{table}.{name}": value for name, value in rest if name != "format"}
    return found


def _without_settings(body: Json) -> Json:
    changes: Json = dict.fromkeys(SETTINGS.intersection(body))
    for table in _BESIDE_A_FORMAT:
        if isinstance(held := body.get(table), dict) and held.keys() - {"format"}:
            changes[table] = given(format=held.get("format")) or None
    return changes


def overridden(body: Json, sent: Json, model: Model) -> Json:
    """What the agent asked for and does not get, since the contract decides it."""
    asked = given(model=body.get("model")) | settings_in(body)
    cap = next((sent[name] for name in CAPS if name in sent), None)
    kept = settings_in(sent) | dict.fromkeys(CAPS, cap) | {"model": sent.get("model")}
    kept.setdefault("truncation", "disabled")
    lost = {name: value for name, value in asked.items() if value != kept.get(name)}
    if "tool_choice" in model.extra and (wanted := _choice(body)) not in (None, "auto"):
        lost |= {} if wanted == _choice(sent) else {"tool_choice": wanted}
    return {name[:_LONGEST]: _short(value) for name, value in lost.items()}


def _choice(body: Mapping[str, Any]) -> Any:
    choice = body.get("tool_choice")
    named = (get_path(choice, *path) for path in (("function", "name"), ("name",), ("type",)))
    return next(filter(None, named), choice)


def _short(value: object) -> object:
    written = orjson.dumps(value).decode()
    return value if len(written) <= _LONGEST else f"{written[:_LONGEST]}…"
