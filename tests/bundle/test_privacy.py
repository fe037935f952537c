import platform
import shutil

import orjson
from aiohttp import web

from evalpact_runner.bundle.encoding import Encoder
from tests.support.bundles import answering, asked, run, snapshot
from tests.support.commands import call, call_json, write_contract
from tests.support.servers import mock_route, scripted_route

KEY = 'sk-test-"9f8e7d6c5b4a"'


def test_a_key_that_a_server_echoes_reaches_neither_bundle_nor_screen(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_KEY", KEY)

    def play(body):
        echo = web.json_response({"error": {"message": f"bad header {KEY}"}}, status=400)
        return {1: echo, 2: f"your key is {KEY}", 3: "42"}.get(asked(body))

    with scripted_route(play) as route:
        contract = write_contract(tmp_path, route.url, route={"api_key_env": "THE_KEY"})
        shown = call("run", contract, "--out", tmp_path / "out").output
    shown += call("show", tmp_path / "out", "q1").output
    assert "bad header" in shown
    assert "9f8e7d6c5b4a" not in shown + str(snapshot(tmp_path / "out"))


def test_what_json_cannot_hold_is_written_as_text(monkeypatch):
    monkeypatch.setenv("THE_KEY", "12345678")
    value = {"half": "\ud800", "big": 2**80, "set": {1}, 3: "key 12345678", "n": 12345678}
    assert orjson.loads(Encoder(["THE_KEY"]).line(value)) == {
        "half": "\\ud800",
        "big": str(2**80),
        "set": "{1}",
        "3": "key [secret]",
        "n": 12345678,
    }


def test_a_strangers_code_runs_only_with_trust(tmp_path):
    source, mark = tmp_path / "source", tmp_path / "imported"
    source.mkdir()
    code = f"open({str(mark)!r}, 'w').close()\ndef check(case): return case.work.answer == '42'\n"
    (source / "mine.py").write_text(code)
    checks = {"checks": [{"kind": "python", "function": "mine:check"}]}
    ran = run(tmp_path, answering("42"), grader=checks)
    assert call_json("replay", ran.bundle)["identical"]
    theirs = shutil.copytree(ran.bundle, tmp_path / "theirs")
    mark.unlink()
    call("verify", theirs)
    call("report", theirs)
    for command in ("replay", "resume", "regrade", "run"):
        assert "modules: mine.py:check" in call(command, theirs, status=2).stderr
    assert not mark.exists()
    assert call_json("replay", theirs, "--trust")["identical"]
    assert mark.exists()
    assert call_json("verify", theirs)["verified"]


def test_a_key_goes_to_a_strangers_route_only_with_trust(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_KEY", "sk-test-12345678")
    with mock_route() as route:
        contract = write_contract(tmp_path, route.url, route={"api_key_env": "THE_KEY"})
        call("run", contract, "--out", tmp_path / "ours")
        theirs = shutil.move(tmp_path / "ours", tmp_path / "theirs")
        route.stats.clear()
        errors = call("run", theirs, "--out", tmp_path / "again", status=2).stderr
        assert "key variables: THE_KEY" in errors
        assert f"hosts: {route.url}" in errors
        assert call_json("replay", theirs)["identical"]
        assert not route.stats
        assert call_json("run", theirs, "--out", tmp_path / "again", "--trust")["score"] == 1


def test_a_public_export_keeps_outcomes_and_withholds_the_rest(tmp_path):
    tasks = [
        {"id": f"t{n}", "prompt": f"Question {n}: sealed-prompt", "gold": {"answer": answer}}
        for n, answer in enumerate(["sealed-gold", "sealed-reply"], 1)
    ]
    ran = run(
        tmp_path, answering("sealed-reply"), tasks=tasks, scaffold={"system": "sealed-system"}
    )
    public = tmp_path / "public"
    call("export", ran.bundle, "--public", "--out", public)
    everything = b"".join(snapshot(public).values()).decode()
    for private in ("sealed-", str(tmp_path), "127.0.0.1", f'"{platform.node()}"'):
        assert private not in everything
    found = call_json("verify", public)
    assert found["verified"]
    assert {"gold", "traces", "host"} <= set(found["withheld"])
    assert call_json("report", public)["score"] == 0.5
    assert call_json("compare", public, ran.bundle)["differing_components"] == []
    assert "public export" in call("replay", public, status=2).stderr
