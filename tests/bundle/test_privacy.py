import platform
import shutil
import subprocess

import orjson
import pytest
from aiohttp import web

from evalpact_runner.bundle.encoding import Encoder
from tests.support.bundles import SHIP, answering, asked, run, run_orders, snapshot
from tests.support.commands import call, call_json, questions, write_contract
from tests.support.programs import program
from tests.support.servers import mock_route, script, scripted_route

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


def test_a_public_export_does_not_tell_the_reference_solution(tmp_path):
    wrong = (SHIP[0], {"order_id": 17, "status": "cancelled"})
    ran = run_orders(tmp_path, script({"order 17": [[wrong], "Done."]}))
    assert "set_status" in str(ran.trial["diagnosis"])
    call("export", ran.bundle, "--public", "--out", tmp_path / "public")
    assert "set_status" not in str(snapshot(tmp_path / "public"))
    assert call_json("verify", tmp_path / "public")["verified"]


@pytest.mark.parametrize(
    ("tables", "place"),
    [
        ({"scaffold": {"system": "Log in with hunter2-hunter2."}}, "contract.json"),
        ({"tasks": [questions(1)[0] | {"tags": ["hunter2-hunter2"]}]}, "tasks.jsonl"),
    ],
)
def test_a_contract_that_holds_the_key_itself_is_refused(tmp_path, monkeypatch, tables, place):
    monkeypatch.setenv("THE_KEY", "hunter2-hunter2")
    with mock_route() as route:
        contract = write_contract(tmp_path, route.url, route={"api_key_env": "THE_KEY"}, **tables)
        shown = call("run", contract, "--out", tmp_path / "out", status=2).output
    assert f"{place} holds the value of THE_KEY" in shown
    assert "hunter2" not in shown
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["run", "regrade"])
def test_git_is_not_asked_about_a_folder_that_a_bundle_chose(tmp_path, command):
    """Git would run the filters that a checkout's own settings name."""
    git = [program("git"), "-c", "user.name=a", "-c", "user.email=a@example.org"]
    with mock_route() as route:
        contract = write_contract(tmp_path / "source", route.url)
        for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run([*git, *words], cwd=contract.parent, check=True, capture_output=True)
        call("run", contract, "--out", tmp_path / "ours")
        call(command, shutil.copytree(tmp_path / "ours", tmp_path / "a"), "--out", tmp_path / "new")
    heads = [orjson.loads((tmp_path / name / "run.json").read_bytes()) for name in ("ours", "new")]
    assert [bool(head["git"]) for head in heads] == [True, False]


def test_a_strangers_replies_run_under_my_own_grader_only_with_trust(tmp_path):
    program("bwrap")
    check = {"kind": "command", "command": ["sh", "a.sh"], "files": {"a.sh": "{{answer}}"}}
    tasks = [{"id": "q1", "prompt": "Question 1: end well.", "gold": {"answer": "exit 0"}}]
    ran = run(tmp_path, answering("exit 0"), tasks=tasks)
    mine = write_contract(tmp_path / "mine", ran.route.url, tasks, grader={"checks": [check]})
    theirs, out = shutil.copytree(ran.bundle, tmp_path / "theirs"), tmp_path / "out"
    assert "the model's code" in call("regrade", theirs, mine, "--out", out, status=2).stderr
    assert not out.exists()


def test_a_regraded_bundle_is_mine_only_if_its_contract_was(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_KEY", "sk-test-12345678")
    ran = run(tmp_path, answering("42"), route={"api_key_env": "THE_KEY"})
    call("regrade", ran.bundle, "--out", tmp_path / "mine")
    call("resume", tmp_path / "mine")
    call("regrade", shutil.copytree(ran.bundle, tmp_path / "a"), "--out", tmp_path / "theirs")
    assert "THE_KEY" in call("resume", tmp_path / "theirs", status=2).stderr
