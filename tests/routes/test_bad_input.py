"""A route that cannot work gives `evalpact run` one message, no traceback and no bundle."""

import pytest
from aiohttp import web

from tests.support.commands import call, write_contract
from tests.support.llama import free_port
from tests.support.routes import recording

KEY = "made-up-key-0123456789"


def refused(folder, url, status, **tables):
    contract = write_contract(folder, url, **tables)
    output = call("run", contract, "--out", folder / "out", status=status).output
    assert not (folder / "out").exists()
    assert output.count("fix:") == 1
    return " ".join(output.split())


@pytest.mark.parametrize(
    ("path", "tables", "told"),
    [
        ("", {"route": {"api_key_env": "ROUTE_UNSET"}}, "ROUTE_UNSET, which is not set"),
        ("/chat/completions/", {}, "remove /chat/completions from route.base_url"),
        ("", {"route": {"api": "openai-responses"}, "model": {"seed": 1}}, "remove model.seed"),
    ],
)
def test_a_bad_setting_is_refused_before_any_request(tmp_path, path, tables, told):
    with recording(lambda _: web.Response()) as (url, seen):
        assert told in refused(tmp_path, url + path, 2, **tables)
    assert seen == []


def test_a_dead_route(tmp_path):
    assert "connection refused" in refused(tmp_path, f"http://127.0.0.1:{free_port()}/v1", 3)


@pytest.mark.parametrize(
    ("status", "text", "told"),
    [
        (401, f"Bad key {KEY}", "Bad key [secret] (the key came from ROUTE_KEY)"),
        (404, "", "check route.base_url, route.api and model.id"),
        (200, "<!doctype html>" + "<p>" * 999, "the reply is a web page"),
    ],
    ids=["key", "path", "page"],
)
def test_a_server_that_does_not_serve_the_contract(monkeypatch, tmp_path, status, text, told):
    monkeypatch.setenv("ROUTE_KEY", KEY)
    with recording(lambda _: web.Response(status=status, text=text)) as (url, _):
        assert told in refused(tmp_path, url, 3, route={"api_key_env": "ROUTE_KEY"})


def test_a_launch_command_written_as_one_word(tmp_path):
    route = {"launch": ["my-server --port {{port}}"]}
    assert "as its own item" in refused(tmp_path, "http://127.0.0.1:0/v1", 3, route=route)


def test_a_missing_extra(monkeypatch, tmp_path):
    monkeypatch.setattr("evalpact_runner.routes.embedded.find_spec", lambda _: None)
    assert 'pip install ".[local]"' in refused(tmp_path, None, 2, route={"api": "embedded"})
