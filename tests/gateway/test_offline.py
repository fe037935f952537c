"""An agent in a sandbox cannot reach the network through its provider."""

import json

import pytest

from evalpact.rig import Forwarded
from evalpact_runner.gateway.offline import way_out
from tests.support.commands import call, lines, questions, write_contract
from tests.support.programs import program
from tests.support.servers import scripted_route

PAGE = "https://example.invalid/a"


def saying(part):
    return {"messages": [{"role": "user", "content": [part]}]}


def found(body):
    return way_out(Forwarded(path="responses", body=body), "sonar-pro")


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "web_fetch"),
        ({"tools": [{"type": "mcp", "server_url": PAGE}]}, "mcp"),
        ({"tools": [{"type": "not_yet_invented"}]}, "not_yet_invented"),
        ({"tools": [{"googleSearch": {}}]}, "googleSearch"),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        ({"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}, "search"),
        ({"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"plugins": [{"id": "web"}]}, "plugins"),
        ({"prompt": {"id": "pmpt_1"}}, "stored prompt"),
        ({"model": "openai/gpt-5:online"}, ":online"),
        (saying({"type": "image_url", "image_url": {"url": PAGE}}), "url"),
        (saying({"type": "input_file", "file_url": PAGE}), "file_url"),
        (saying({"type": "document", "source": {"type": "url", "url": PAGE}}), "url"),
    ],
)
def test_a_way_out_is_named(body, name):
    assert name in found(body)


@pytest.mark.parametrize(
    "body",
    [
        {"model": "sonar-pro", "mcp_servers": [], "metadata": {"url": PAGE}},
        {"tools": [{"type": "function", "function": {"name": "web_search"}}]},
        {"tools": [{"name": "get", "input_schema": {"default": {"url": PAGE}}}]},
        {"tools": [{"type": "bash_20250124", "name": "bash"}, {"type": "custom", "name": "patch"}]},
        saying({"type": "text", "text": PAGE}),
        saying({"type": "tool_use", "name": "get", "input": {"url": PAGE}}),
        saying({"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}),
    ],
)
def test_the_agents_own_tools_and_words_pass(body):
    assert found(body) is None


AGENT = """import json, os, urllib.request as web
def ask(**more):
    body = {"model": "mock", "messages": [{"role": "user", "content": "Hi."}]} | more
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    web.urlopen(web.Request(url, json.dumps(body).encode(), key))
ask()
ask(web_search_options={})
print(42)
"""


@pytest.mark.parametrize("kind", ["workspace", "none"])
def test_only_a_workspace_refuses_it(tmp_path, kind):
    program("bwrap")
    (tmp_path / "agent.py").write_text(AGENT)
    scaffold = {"kind": "command", "command": ["python3", "./agent.py"], "needs": []}
    tables = {"environment": {"kind": kind}, "budget": {"trial_timeout_s": 60}}
    is_offline = kind == "workspace"
    with scripted_route(lambda _: None) as route:
        path = write_contract(tmp_path, route.url, questions(1), scaffold=scaffold, **tables)
        call("run", path, "--out", tmp_path / "run", status=4 if is_offline else 0)
    (trial,) = lines(tmp_path / "run/trials.jsonl")
    assert ("web_search_options" in json.dumps(route.bodies)) != is_offline
    assert ("web_search_options" in trial.get("detail", "")) == is_offline
