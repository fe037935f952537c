"""A request of any of the three APIs, in one shape."""

import json
from dataclasses import dataclass, field


@dataclass
class Call:
    id: str
    name: str
    arguments: str
    signature: str | None = None


@dataclass
class Turn:
    role: str
    text: str = ""
    images: list = field(default_factory=list)
    """Each as base64."""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    from_tool: bool = False


@dataclass
class Asked:
    turns: list
    tools: list
    """Each with a name, a description and parameters."""
    schema: dict | None
    cap: int
    choice: str | None
    """auto, none, required or a tool's name."""


def read(api, body):
    readers = {
        "openai-chat": _chat,
        "openai-responses": _responses,
        "anthropic-messages": _messages,
    }
    return readers[api](body)


def _turn(role, content):
    if not isinstance(content, list):
        return Turn(role, content or "")
    urls = [part.get("image_url") or part.get("source") for part in content]
    urls = [url.get("url") or url["data"] if isinstance(url, dict) else url for url in urls if url]
    text = "".join(part.get("text", "") for part in content)
    return Turn(role, text, [url.rpartition(",")[2] for url in urls])


def _choice(choice):
    if not isinstance(choice, dict):
        return choice
    named = choice.get("function", choice).get("name")
    return named or {"any": "required"}.get(choice["type"], choice["type"])


def _chat(body):
    turns = []
    for message in body["messages"]:
        turn = _turn(message["role"], message.get("content"))
        turn.reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
        for call in message.get("tool_calls", ()):
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            turn.calls.append(Call(call["id"], **call["function"], signature=signature))
        turn.from_tool = turn.role == "tool" or bool(turns and turns[-1].role == "tool")
        turns.append(turn)
    return Asked(
        turns,
        [tool["function"] for tool in body.get("tools", ())],
        body.get("response_format", {}).get("json_schema", {}).get("schema"),
        body.get("max_tokens") or body["max_completion_tokens"],
        _choice(body.get("tool_choice")),
    )


def _responses(body):
    turns = [Turn("system", body["instructions"])] if "instructions" in body else []
    for item in body["input"]:
        if item["type"] == "function_call_output":
            turns.append(_turn("tool", item["output"]))
            turns[-1].from_tool = True
        elif item["type"] == "message":
            turns.append(_turn(item["role"], item["content"]))
        else:
            if turns[-1].role != "assistant":
                turns.append(Turn("assistant"))
            if item["type"] == "reasoning":
                turns[-1].reasoning = _turn("", item.get("content") or item["summary"]).text
            else:
                turns[-1].calls.append(Call(item["call_id"], item["name"], item["arguments"]))
    keys = ("name", "description", "parameters")
    return Asked(
        turns,
        [{key: tool[key] for key in keys} for tool in body.get("tools", ())],
        body.get("text", {}).get("format", {}).get("schema"),
        body["max_output_tokens"],
        _choice(body.get("tool_choice")),
    )


def _messages(body):
    turns = [_turn("system", body["system"])] if "system" in body else []
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        turn = _turn(message["role"], message["content"])
        for block in blocks:
            if block["type"] == "tool_result":
                turns.append(_turn("tool", block["content"]))
                turns[-1].from_tool = True
            elif block["type"] == "tool_use":
                turn.calls.append(Call(block["id"], block["name"], json.dumps(block["input"])))
            elif block["type"] == "thinking":
                turn.reasoning = block["thinking"]
        if turn != Turn(turn.role):
            turns.append(turn)
    tools = [
        {"name": t["name"], "description": t["description"], "parameters": t["input_schema"]}
        for t in body.get("tools", ())
    ]
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    return Asked(turns, tools, schema, body["max_tokens"], _choice(body.get("tool_choice")))
