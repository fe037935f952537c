"""OpenAI's Chat Completions API."""

from dataclasses import dataclass, field

from evalpact.contract.types import Contract, Endpoint
from evalpact.resources import Json
from evalpact.rig import Controls, Image, Message, Request
from evalpact_runner.routes import wire
from evalpact_runner.routes._chat import reply, tool
from evalpact_runner.routes._errors import from_body
from evalpact_runner.routes._http import HttpRoute
from evalpact_runner.routes._schemas import openai_format

# The fields whose text comes in pieces. Any other is whole when it comes.
_PIECEWISE = ("content", "refusal", "reasoning_content", "reasoning", "text", "summary", "thinking")
_LONGEST_NAME = 1024


def build(endpoint: Endpoint, contract: Contract) -> HttpRoute:
    api = wire.Api(
        path="chat/completions", body=body, reply=reply, joiner=_StreamJoiner, has_seed=True
    )
    return HttpRoute(api, endpoint, contract)


def body(request: Request, endpoint: Endpoint) -> Json:
    model, prompt = request.model, request.prompt
    written: Json = {"model": model.id, "messages": written_messages(prompt.messages)}
    if model.max_output_tokens:
        written[endpoint.route.options["max_tokens_field"]] = model.max_output_tokens
    for name in ("temperature", "top_p", "seed", "reasoning_effort"):
        value = getattr(model, name)
        if value is not None:
            written[name] = value
    if prompt.tools:
        written["tools"] = [tool(each) for each in prompt.tools]
    if request.force_tool:
        written["tool_choice"] = {"type": "function", "function": {"name": request.force_tool}}
    if prompt.schema is not None:
        json_schema = openai_format(prompt.schema)
        written["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    if prompt.controls:
        _steer(written, prompt.controls)
    if request.logprobs:
        written |= {"logprobs": True, "top_logprobs": request.logprobs}
    if request.stream:
        written |= {"stream": True, "stream_options": {"include_usage": True}}
    return wire.with_extra(written, model.extra)


def _steer(written: Json, controls: Controls) -> None:
    wire.steer_openai(written, controls, [each["function"] for each in written.get("tools", ())])
    if controls.json_object:
        written["response_format"] = {"type": "json_object"}
    elif "response_format" in written:
        written["response_format"]["json_schema"] |= controls.schema_label
    if controls.stop:
        written["stop"] = list(controls.stop)


def written_messages(history: tuple[Message, ...]) -> list[Json]:
    written: list[Json] = []
    # A tool message holds text only, so its images follow the turn's last result.
    shown: list[Json] = []
    for message in history:
        if message.role == "tool":
            written.append(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            )
            if message.images:
                shown += _parts([f"Images from tool call {message.call_id}:", *message.images])
            continue
        if shown:
            written.append({"role": "user", "content": shown})
            shown = []
        written.append(_message(message))
    return [*written, {"role": "user", "content": shown}] if shown else written


def _message(message: Message) -> Json:
    content = _parts(message.parts()) if message.images else message.text
    written: Json = {"role": message.role, "content": content}
    if message.calls:
        written["content"] = content or None
        written["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": wire.as_object_text(call.arguments)},
            }
            for call in message.calls
        ]
    if message.wire:
        written |= message.wire["message"]
        for call, more in zip(written.get("tool_calls", ()), message.wire["calls"], strict=False):
            call |= more
    elif message.reasoning:
        written["reasoning_content"] = message.reasoning
    return written


def _parts(parts: list[str | Image]) -> list[Json]:
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": wire.data_url(part)}}
        for part in parts
    ]


class _StreamJoiner:
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._choices: dict[int, _Choice] = {}

    def add(self, event: Json) -> bool:
        for choice in wire.objects(event.pop("choices", None), "choices"):
            if choice.get("error"):
                raise from_body(choice)
            index = wire.expect(choice.get("index") or 0, int, "index")
            if index not in self._choices:
                self._choices[index] = _Choice({"index": index})
            self._choices[index].add(choice)
        # Azure's first and last chunks have an empty id and model.
        self._envelope |= {key: it for key, it in event.items() if it not in (None, "")}
        return False

    def whole(self, done: bool) -> Json | None:
        choices = [self._choices[index].whole() for index in sorted(self._choices)]
        if 0 not in self._choices or not (done or "finish_reason" in choices[0]):
            return None
        return self._envelope | {"object": "chat.completion", "choices": choices}


@dataclass  # orjson writes a dataclass, which is how a reply's size is measured.
class _Choice:
    fields: Json
    message: Json = field(default_factory=lambda: {"role": "assistant", "content": None})
    calls: dict[int, Json] = field(default_factory=dict)

    def add(self, choice: Json) -> None:
        self._add_delta(wire.expect(choice.pop("delta", None) or {}, dict, "delta"))
        match self.fields.get("logprobs"), choice.get("logprobs"):
            case {"content": list(held)}, {"content": list(more)}:
                held += more
                del choice["logprobs"]
        self.fields |= {key: it for key, it in choice.items() if it}

    def whole(self) -> Json:
        if self.calls:
            self.message["tool_calls"] = [self.calls[index] for index in sorted(self.calls)]
        return self.fields | {"message": self.message}

    def _add_delta(self, delta: Json) -> None:
        for piece in wire.objects(delta.pop("tool_calls", None), "tool_calls"):
            self._add_call(piece)
        if isinstance(older := delta.pop("function_call", None), dict):
            held = self.message.setdefault("function_call", {"name": older.get("name")})
            wire.grow(held, "arguments", wire.text(older.get("arguments"), "arguments"))
        _merge(self.message, delta)

    def _add_call(self, piece: Json) -> None:
        index = piece.pop("index", None)
        if index is None:
            # Without an index, a name opens the next call.
            opens = wire.get_path(piece, "function", "name") or not self.calls
            index = len(self.calls) if opens else next(reversed(self.calls))
        call = self.calls.setdefault(wire.expect(index, int, "index"), {"function": {}})
        function = wire.expect(piece.pop("function", None) or {}, dict, "function")
        if isinstance(custom := piece.pop("custom", None), dict):
            whole = call.setdefault("custom", {"name": custom.get("name")})
            wire.grow(whole, "input", wire.text(custom.get("input"), "input"))
        call |= {key: it for key, it in piece.items() if it not in (None, "")}
        # A name may come in pieces, and some servers repeat all of it in each chunk.
        name, held = wire.text(function.get("name"), "name"), call["function"].get("name", "")
        if name != held:
            call["function"]["name"] = held + name[: _LONGEST_NAME - len(held)]
        if isinstance(arguments := function.get("arguments"), str):
            wire.grow(call["function"], "arguments", arguments)
        elif arguments is not None:
            call["function"]["arguments"] = arguments


def _merge(target: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, str) and key in _PIECEWISE:
            if isinstance(target.get(key), list):
                _extend(target[key], [{"type": "text", "text": value}] if value else [])
            else:
                wire.grow(target, key, value)
        elif isinstance(value, list):
            if not isinstance(held := target.get(key), list):
                target[key] = [{"type": "text", "text": held}] if wire.has_text(held) else []
            _extend(target[key], wire.objects(value, key))
        elif value is not None and (value or key not in target):
            target[key] = value


def _extend(items: list[Json], pieces: list[Json]) -> None:
    """Add to a list such as `reasoning_details`, where text in pieces belongs to one entry."""
    for piece in pieces:
        last = items[-1] if items else {}
        same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if same and not last.get("signature") and not last.keys().isdisjoint(_PIECEWISE):
            _merge(last, piece)
        else:
            items.append(piece)
