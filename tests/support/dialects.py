"""One reply, written the way each HTTP API writes it, whole and as a stream."""

import json

from attrs import frozen

APIS = ("openai-chat", "openai-responses", "anthropic-messages")
SIGNATURE = "c2lnbmVk/+="


@frozen
class Said:
    text: str = ""
    calls: tuple = ()
    """(id, name, arguments as JSON text)"""
    reasoning: str = ""
    stop: str = "stop"
    """stop, length, refusal, or a word that no API knows."""
    usage: bool = True
    """100 tokens in, of which 60 read from the cache and 10 written to it; 20 out, 5 reasoning."""
    read: int | None = None
    """On the strict route, the input tokens in place of those."""


def whole(api, said):
    return dict(zip(APIS, (_completion, _response, _message), strict=True))[api](said)


def events(api, document):
    split = dict(zip(APIS, (_completion_chunks, _response_events, _message_events), strict=True))
    return list(split[api](document))


def sse(api, items, end=True, newline="\n"):
    lines = []
    for item in items:
        lines += [f"event: {item['type']}"] if "type" in item else []
        lines += [f"data: {json.dumps(item, ensure_ascii=False)}", ""]
    lines += ["data: [DONE]", ""] if end and api == "openai-chat" else []
    return "".join(line + newline for line in lines).encode()


def _pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def _completion(said):
    message = {"role": "assistant", "content": said.text or None}
    finish = "tool_calls" if said.calls and said.stop == "stop" else said.stop
    if said.stop == "refusal":
        message, finish = {"role": "assistant", "content": None, "refusal": said.text}, "stop"
    if said.reasoning:
        detail = {"type": "reasoning.text", "text": said.reasoning, "signature": SIGNATURE}
        message |= {"reasoning": said.reasoning, "reasoning_details": [detail]}
    if said.calls:
        message["tool_calls"] = [
            {"id": given, "type": "function", "function": {"name": name, "arguments": arguments}}
            for given, name, arguments in said.calls
        ]
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    return {
        "id": "reply-1",
        "object": "chat.completion",
        "created": 1,
        "model": "served",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    } | ({"usage": usage} if said.usage else {})


def _completion_chunks(document):
    base = {key: document[key] for key in ("id", "created", "model")}
    base["object"] = "chat.completion.chunk"
    choice = document["choices"][0]
    message = choice["message"]
    deltas = [{"role": "assistant"}]
    for piece in _pieces(message.get("reasoning", "")):
        detail = {"type": "reasoning.text", "text": piece}
        deltas.append({"reasoning": piece, "reasoning_details": [detail]})
    if "reasoning" in message:
        deltas.append({"reasoning_details": [{"type": "reasoning.text", "signature": SIGNATURE}]})
    for key in ("content", "refusal"):
        deltas += [{key: piece} for piece in _pieces(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        deltas.append({"tool_calls": [opening]})
        for piece in _pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield base | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield base | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if "usage" in document:
        yield base | {"choices": [], "usage": document["usage"]}


def _response(said):
    output = []
    if said.reasoning:
        summary = [{"type": "summary_text", "text": said.reasoning}]
        output.append(
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE}
        )
    if said.text:
        part = {"type": "output_text", "text": said.text, "annotations": []}
        part = {"type": "refusal", "refusal": said.text} if said.stop == "refusal" else part
        state = {"id": "msg_1", "status": "completed", "phase": "final_answer"}
        output.append({"type": "message", "role": "assistant", "content": [part]} | state)
    for given, name, arguments in said.calls:
        call = {"call_id": given, "name": name, "arguments": arguments}
        output.append({"type": "function_call", "id": f"fc_{given}"} | call)
    reason = {"stop": None, "refusal": None, "length": "max_output_tokens"}.get(
        said.stop, said.stop
    )
    usage = {
        "input_tokens": 100,
        "output_tokens": 20,
        "total_tokens": 120,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    return {
        "id": "reply-1",
        "object": "response",
        "created_at": 1,
        "model": "served",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    } | ({"usage": usage} if said.usage else {})


def _response_events(document):
    opening = document | {"status": "in_progress", "output": [], "usage": None}
    found = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(document["output"]):
        place = {"output_index": index}
        begun = item | ({"encrypted_content": "part"} if item["type"] == "reasoning" else {})
        found.append({"type": "response.output_item.added", "item": begun} | place)
        for piece in _pieces(item["content"][0].get("text", "") if "content" in item else ""):
            delta = {"delta": piece, "item_id": item["id"], "content_index": 0, "logprobs": []}
            found.append({"type": "response.output_text.delta"} | delta | place)
        found.append({"type": "response.output_item.done", "item": item} | place)
    found.append({"type": f"response.{document['status']}", "response": document})
    return (event | {"sequence_number": number} for number, event in enumerate(found))


def _message(said):
    blocks = []
    if said.reasoning:
        blocks.append({"type": "thinking", "thinking": said.reasoning, "signature": SIGNATURE})
    if said.text:
        blocks.append({"type": "text", "text": said.text})
    for given, name, arguments in said.calls:
        blocks.append(
            {"type": "tool_use", "id": given, "name": name, "input": json.loads(arguments)}
        )
    reasons = {"stop": "tool_use" if said.calls else "end_turn", "length": "max_tokens"}
    usage = {
        "input_tokens": 30,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 10,
        "output_tokens": 20,
        "output_tokens_details": {"thinking_tokens": 5},
    }
    return {
        "id": "reply-1",
        "type": "message",
        "role": "assistant",
        "model": "served",
        "content": blocks,
        "stop_reason": reasons.get(said.stop, said.stop),
    } | ({"usage": usage} if said.usage else {})


def _message_events(document):
    opening, closing = document | {"content": [], "stop_reason": None}, {}
    if usage := document.get("usage"):
        opening["usage"] = usage | {"output_tokens": 1}
        closing = {"usage": {"output_tokens": usage["output_tokens"], "input_tokens": None}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(document["content"]):
        empty = {key: "" for key in ("text", "thinking", "signature") if key in block}
        deltas = [
            {"type": f"{key}_delta", key: piece}
            for key in empty
            for piece in ([block[key]] if key == "signature" else _pieces(block[key]))
        ]
        if "input" in block:
            pieces = ["", *_pieces(json.dumps(block["input"]) if block["input"] else "")]
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}} | closing
    yield {"type": "message_stop"}
