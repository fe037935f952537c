"""What in a request would have the provider reach the network for an agent that has none."""

import re
from collections.abc import Iterator
from typing import Any

from evalpact.rig import Forwarded

_OFFLINE_TOOL = re.compile(
    r"function|custom|namespace|local_shell|shell|apply_patch|computer|computer_use_preview"
    r"|tool_search|(?:bash|text_editor|computer|memory)_\d+|tool_search_tool_\w+"
)
"""Types that the agent runs by itself, or that search its own tools. A new type may do anything."""
_ONLINE_FIELDS = (
    *("mcp_servers", "web_search_options", "search_parameters", "enable_search"),
    *("plugins", "container"),
)
_ONLINE_MODEL = re.compile(r":online\b|-search-(?:preview|api)|deep-research|(?:^|/)sonar\b")
_AGENTS_OWN = {
    *("parameters", "input_schema", "output_schema", "schema", "input_examples", "arguments"),
    *("metadata", "client_metadata", "annotations", "citations"),
}
"""Keys whose values are the agent's own data, on which no provider acts."""
_SCHEME = re.compile(r"\s*(?!data:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)


def way_out(forwarded: Forwarded, stated_model: str) -> str | None:
    """Name the first such part. The contract's own model is the user's choice, and is never one."""
    return next(_ways_out(forwarded, stated_model), None)


def _ways_out(forwarded: Forwarded, stated_model: str) -> Iterator[str]:
    body = forwarded.body
    if body is None:
        if forwarded.data and not forwarded.path.startswith(("audio/", "images/")):
            yield "a body that is not a JSON object"
        return
    for name in _ONLINE_FIELDS:
        if body.get(name) not in (None, False, []):
            yield f"the field {name}"
    if not forwarded.is_side and isinstance(body.get("prompt"), dict):
        yield "a stored prompt"  # It brings its own tools.
    model = str(body.get("model"))
    if model != stated_model and _ONLINE_MODEL.search(model):
        yield f"the model {model!r}"
    yield from _within(body)


def _within(value: Any) -> Iterator[str]:
    """Search at any depth, since tools may also stand in a message or in another tool."""
    if isinstance(value, list):
        for item in value:
            yield from _within(item)
    elif isinstance(value, dict):
        for key, held in value.items():
            if key in _AGENTS_OWN or (key == "input" and value.get("type") == "tool_use"):
                continue
            if key == "tools" and isinstance(held, list):
                yield from _providers_tools(held)
            if key.endswith(("url", "uri", "file_data", "file_id")) and _is_address(held):
                yield f"an address under {key}"
            yield from _within(held)


def _providers_tools(tools: list[Any]) -> Iterator[str]:
    for tool in tools:
        if not isinstance(tool, dict):
            continue
        if "type" not in tool and not tool.keys() & {"name", "function"}:
            yield f"the tool {next(iter(tool), '')!r}"  # Gemini's are named by their only key.
        kind, place = str(tool.get("type") or "function"), tool.get("environment")
        is_hosted = isinstance(place, dict) and place.get("type") != "local"
        if is_hosted or not _OFFLINE_TOOL.fullmatch(kind):
            yield f"a tool of the type {kind!r}"


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and bool(_SCHEME.match(value))
