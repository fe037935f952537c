"""`init --agent` tries the agent, and writes down what it found."""

import json
import sys
import tomllib
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.commands import call, call_json
from tests.support.servers import serve

SPEAKS = """import json, os, sys, urllib.request
body = json.dumps({"model": "own-model", "messages": [], "input": "x"}).encode()
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + sys.argv[1]
urllib.request.urlopen(urllib.request.Request(url, body, key))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for maker in ("OPENAI", "ANTHROPIC"):
        for name in ("BASE_URL", "API_BASE", "API_KEY"):
            monkeypatch.delenv(f"{maker}_{name}", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("agent.py").write_text(SPEAKS)
    Path("rows.csv").write_text("question,answer\nThe capital of France?,Paris\n")


def init(agent, *flags):
    call("init", "evals", "--tasks", "rows.csv", "--agent", agent, *flags)
    call("validate", "evals")
    return tomllib.loads(Path("evals/contract.toml").read_text())


@pytest.mark.parametrize(
    ("path", "api", "maker"),
    [
        ("/chat/completions", "openai-chat", "openai"),
        ("/responses", "openai-responses", "openai"),
        ("/messages", "anthropic-messages", "anthropic"),
    ],
)
def test_with_no_flags_the_agent_runs_where_it_does_today(monkeypatch, path, api, maker):
    key = f"{maker.upper()}_API_KEY"
    monkeypatch.setenv(key, "unused")
    written = init(f"{sys.executable} -S agent.py {path}")
    url = f"https://api.{maker}.com/v1"
    assert written["route"] == {"api": api, "base_url": url, "api_key_env": key}
    assert written["scaffold"]["own_settings"]
    assert "model" not in written
    assert written["grader"]["judge"]["model"]["id"] == "own-model"


def test_the_address_in_the_agents_env_file_is_kept_and_only_the_model_is_replaced():
    Path(".env").write_text('export OPENAI_BASE_URL="http://127.0.0.1:9/v1"\r\n')
    written = init(f"{sys.executable} -S agent.py /responses", "--model", "other")
    assert written["route"] == {"api": "openai-responses", "base_url": "http://127.0.0.1:9/v1"}
    assert written["model"] == {"id": "other"}


@pytest.mark.parametrize(("status", "api"), [(400, "anthropic-messages"), (404, "openai-chat")])
@pytest.mark.parametrize("flags", [(), ("--model", "other")])
def test_the_agents_api_is_written_if_the_server_has_it(status, api, flags):
    async def handle(request):
        return web.Response(status=status)

    with serve(handle) as url:
        written = init(f"{sys.executable} -S agent.py /messages", "--base-url", url, *flags)
    assert written["route"]["api"] == api


def test_a_model_of_embeddings_is_no_judge():
    assert "judge" not in init(f"{sys.executable} -S agent.py /embeddings")["grader"]


def sse(*events):
    return web.Response(text="".join(events), content_type="text/event-stream")


def ndjson(*values):
    text = "".join(json.dumps(each) + "\n" for each in values)
    return web.Response(text=text, content_type="application/x-ndjson")


REPLIES = {
    "json": lambda asked, said: web.json_response({"id": "1", "input": asked, "output": said}),
    "chat": lambda asked, said: web.json_response(
        {"messages": [{"role": "user", "content": asked}, {"role": "ai", "content": said}]}
    ),
    "text": lambda asked, said: web.Response(text=said),
    "pieces": lambda asked, said: sse(
        'event: status\ndata: {"text": "Looking"}\n\n',
        *(f"event: token\ndata: {json.dumps({'text': each})}\n\n" for each in said),
    ),
    "growing": lambda asked, said: ndjson({"answer": said[:2]}, {"answer": said}),
}


def service(field, reply, missing):
    async def handle(request):
        body = await request.json()
        if field not in body and missing:
            return missing()
        asked = str(body.get(field, ""))
        return REPLIES[reply](asked, "Paris" if "France" in asked else "Hi there")

    return serve(handle)


def crashes():
    return web.Response(status=500)


def names_it():
    return web.json_response({"detail": [{"loc": ["body", "utterance"]}]}, status=422)


@pytest.mark.parametrize(
    ("field", "reply", "missing"),
    [
        ("question", "json", crashes),
        ("messages", "chat", crashes),
        ("utterance", "text", names_it),
        ("query", "pieces", None),
        ("message", "growing", crashes),
    ],
)
def test_a_service_is_greeted_and_its_contract_runs(field, reply, missing):
    with service(field, reply, missing) as url:
        written = init(url)
        assert call_json("run", "evals")["score"] == 1
    assert written["scaffold"]["kind"] == "http"
    assert "  # guessed" in Path("evals/contract.toml").read_text()


def test_a_request_that_cannot_be_guessed_is_asked_for():
    with service("frage", "json", crashes) as url:
        said = call("init", "evals", "--agent", url, status=2).output
        assert "--agent-body" in said
        assert not Path("evals").exists()
        init(url, "--agent-body", '{"frage": "{{prompt}}", "options": {"fast": true}}')
        assert call_json("run", "evals")["score"] == 1


def test_a_secret_in_the_url_is_not_written():
    with service("question", "json", crashes) as url:
        written = init(f"{url}?lang=en&api_key=hunter2-hunter2")
        login = url.replace("://", "://me:hunter2-hunter2@")
        assert "hunter2" not in call("init", "other", "--agent", login, status=2).output
    assert "hunter2" not in Path("evals/contract.toml").read_text()
    assert written["scaffold"]["url"] == f"{url}?lang=en"
    assert written["scaffold"]["query_env"] == {"api_key": "AGENT_API_KEY"}


@pytest.mark.parametrize("program", ["no-such-program", "./no-such.sh", "PATH=/nowhere sh"])
@pytest.mark.parametrize("flags", [("--agent",), ("--results", "csv", "--harness")])
def test_nothing_is_written_for_a_program_that_does_not_exist(program, flags):
    served = "--model", "m", "--base-url", "http://127.0.0.1:9/v1"
    said = call("init", "evals", *served, *flags, program + " {{out}}", status=2).stderr
    assert "there is no such program" in said
    assert not Path("evals").exists()
