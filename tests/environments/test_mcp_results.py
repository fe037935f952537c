"""What the model is shown of an MCP tool's result."""

import base64

import pytest
from mcp import types

from evalpact_runner.environments.mcp.world import _text


def words(text):
    return {"type": "text", "text": text}


def blob(data):
    resource = {"uri": "file:///a", "blob": base64.b64encode(data).decode()}
    return {"type": "resource", "resource": resource}


LINK = {"type": "resource_link", "uri": "file:///7", "name": "Refund policy"}


@pytest.mark.parametrize(
    ("content", "structured", "shown"),
    [
        ([words("Found 1 order.")], {"id": 7}, 'Found 1 order.\n{"id": 7}'),
        ([words('{\n "id": 7\n}')], {"id": 7}, '{\n "id": 7\n}'),
        ([words("moved")], {"result": "moved"}, "moved"),
        ([words("7")], {"result": "7"}, "7"),
        ([words("1"), words("2")], {"result": [1, 2]}, "1\n2"),
        ([], {"id": 7}, '{"id": 7}'),
        ([blob("Zürich".encode())], None, "Zürich"),
        ([blob(b"\xff\xd8")], None, "[resource content, which cannot be shown]"),
        ([LINK], None, "[a link to file:///7: Refund policy]"),
    ],
)
def test_all_of_a_result_is_shown_once(content, structured, shown):
    result = {"content": content, "structuredContent": structured}
    assert _text(types.CallToolResult.model_validate(result)) == shown
