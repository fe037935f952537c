"""A warning stops a run that it would make wrong or unsafe, unless it is waived."""

import asyncio
import socket

import pytest

from evalpact import load
from evalpact.contract.load import load_stored
from evalpact.errors import InputError
from evalpact_runner import assemble as assembling
from tests.support.commands import call, write_contract
from tests.support.sandboxes import command, workspace_contract, write_files
from tests.support.servers import script, scripted_route

PLAY = script({"One": ["1"], "Two": ["2"]})
TASK = {"id": "a", "prompt": "One?", "gold": {"answer": "1"}}
REMOTE = "http://models.example/v1"


def waiver(code):
    return f'--set=waive=[{{code="{code}", reason="It is meant."}}]'


def tagged(folder, url, check=None, gate=None):
    tasks = [
        {"id": "a", "prompt": "One?", "tags": ["safety", "easy"], "gold": {"answer": "1"}},
        {"id": "b", "prompt": "Two?", "tags": ["Safety "], "gold": {"answer": "2"}},
    ]
    checks = [{"kind": "exact"}, *([{"kind": "number", "tags": check}] if check else [])]
    gates = [{"metric": "score", "tag": gate, "min": 1}] if gate else []
    return write_contract(folder, url, tasks, grader={"checks": checks, "gates": gates})


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"check": ["saftey"]}, "unused-check"),
        ({"check": ["safety"]}, "similar-tags"),
        ({"check": ["easy", "SAFETY"]}, "similar-tags"),
        ({"gate": "safety"}, "similar-tags"),
    ],
)
def test_a_check_or_a_gate_that_would_miss_its_tasks_is_refused(tmp_path, keys, code):
    with scripted_route(PLAY) as route:
        path = tagged(tmp_path, route.url, **keys)
        call("validate", path)
        assert f'code = "{code}"' in call("run", path, "--out", tmp_path / "run", status=3).output
        call("run", path, waiver(code), "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("check", "more"),
    [
        (["safety"], ["--limit=1"]),
        (["easy"], ['--set=spec.subset.tags=["Safety "]']),
        (["safety", "Safety "], []),
    ],
)
def test_tags_that_miss_no_task_of_the_run_do_not_stop_it(tmp_path, check, more):
    with scripted_route(PLAY) as route:
        call("run", tagged(tmp_path, route.url, check), *more, "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("ignored", "prompt", "more", "status"),
    [
        ("given/a.csv", "Write the sum.", {}, 3),
        ("given/.venv/a.csv", "Write the sum.", {}, 0),
        ("given/env/a.csv", "Write the sum.", {"given/env/pyvenv.cfg": ""}, 0),
        ("given/target/a.csv", "Write the sum.", {"given/target/CACHEDIR.TAG": ""}, 0),
        ("start/a.csv", "Write the sum of a.csv.", {}, 3),
        ("start/data/a.csv", "Write the sum of what is in data/.", {}, 3),
        ("start/data/a.csv", "Write the sum.", {"start/sum.sh": "cat data/a.csv"}, 3),
        ("start/data/a.csv", "Write the sum of the data.", {}, 0),
    ],
)
def test_an_ignored_file_that_a_task_may_need_is_refused(tmp_path, ignored, prompt, more, status):
    ignoring = "a.csv\ndata/\n.venv\nenv\ntarget\n"
    rules = dict.fromkeys(["given/.gitignore", "start/.gitignore"], ignoring)
    task = {
        "id": "t",
        "prompt": prompt,
        "files": ["given"],
        "gold": {"solution": "echo 1 >out.txt"},
    }
    with scripted_route(script({"Write": [command("echo 1 >out.txt"), "Done."]})) as route:
        path = workspace_contract(tmp_path, route.url, rules | more | {ignored: "1"}, tasks=[task])
        call("preflight", path, status=status)
        if status:
            call("preflight", path, waiver("left-out"))
            name = ignored.replace("data/a.csv", "data")
            path.write_text(f"include = [{name!r}]\n{path.read_text()}")
            call("preflight", path)


def test_a_file_that_a_server_is_started_with_is_recorded(tmp_path):
    words = ["python", "server.py", "serve", "rules.json", ".env", "shop.db"]
    write_files(tmp_path, dict.fromkeys(words, ""))
    tables = {"scaffold": {"kind": "tool-loop"}, "environment": {"kind": "mcp", "command": words}}
    path = write_contract(tmp_path, "http://127.0.0.1:9/v1", [TASK], **tables)
    before = load(path)
    assert set(before.inputs) & set(words) == {"server.py", "rules.json"}
    assert [each.message.split('"')[1] for each in before.warnings] == [
        "python",
        "serve",
        "shop.db",
    ]
    write_files(tmp_path, {"server.py": "pass"})
    assert load(path).changed_since(before.digests) == ["environment"]
    assert "server.py" not in load(path, [waiver("unrecorded-file")[6:]]).inputs
    stored = before.resolved | {"environment": before.resolved["environment"] | {"command": words}}
    earlier = load_stored(stored, tmp_path)
    assert "server.py" not in earlier.inputs
    assert load(path).changed_since(earlier.digests) == []  # So it can regrade that bundle.


def test_what_a_server_is_run_by_or_writes_to_is_not_recorded(tmp_path):
    words = ["env/bin/python", "node_modules/desk/index.js", "calls.jsonl", "out/audit.txt"]
    write_files(tmp_path, dict.fromkeys([*words, "env/pyvenv.cfg"], ""))
    tables = {"scaffold": {"kind": "tool-loop"}, "environment": {"kind": "mcp", "command": words}}
    contract = load(write_contract(tmp_path, "http://127.0.0.1:9/v1", [TASK], **tables))
    assert list(contract.inputs) == ["tasks.jsonl"]


@pytest.fixture
def no_connection(monkeypatch):
    def refuse(*arguments, **_):
        pytest.fail(f"a connection was tried: {arguments}")

    monkeypatch.setenv("KEY", "made-up-key")
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


def keyed(folder, where, url=REMOTE):
    route = {"api": "openai-chat", "base_url": url, "api_key_env": "KEY"}
    judge = {"model": {"id": "j", "max_output_tokens": 99}, "route": route}
    server = {"kind": "mcp", "url": url, "headers_env": {"Authorization": "KEY"}}
    tables = {
        "model": {"route": route},
        "judge": {"grader": {"checks": [{"kind": "exact"}], "judge": judge}},
        "mcp": {"scaffold": {"kind": "tool-loop"}, "environment": server},
    }[where]
    return load(write_contract(folder, "http://127.0.0.1:9/v1", [TASK], **tables))


@pytest.mark.parametrize("where", ["model", "judge", "mcp"])
def test_no_key_goes_to_another_machine_over_plain_http(tmp_path, no_connection, where):
    contract = keyed(tmp_path, where)
    with pytest.raises(InputError, match=r"would carry a key to models\.example"):
        asyncio.run(assembling.assemble(contract).__aenter__())
    with pytest.raises(InputError, match="would carry a key"):
        assembling.require_safe_keys(load_stored(contract.resolved, contract.root), ())
    assembling.require_safe_keys(load(contract.source, [waiver("insecure-key")[6:]]), ())
    if where != "mcp":
        assembling.require_safe_keys(
            contract, [where]
        )  # As in a replay, which does not use the route.


@pytest.mark.parametrize(
    "url", ["https://models.example/v1", "http://0.0.0.0:9/v1", "http://[::1]:9/v1"]
)
def test_a_key_may_stay_on_this_machine_or_go_over_https(tmp_path, url):
    assert not keyed(tmp_path, "model", url).warnings
