import asyncio
import json
import sys

import pytest
from aiohttp import web

from evalpact.contract.load import load
from evalpact.errors import InputError
from evalpact.rig import Failure, Observation
from evalpact_runner.sandbox.changes import apply_changes, matches
from tests.support.commands import call
from tests.support.sandboxes import (
    command,
    graded,
    in_world,
    notes_of,
    nothing_left,
    run_trials,
    sandbox,
    workspace_contract,
)
from tests.support.servers import script, scripted_route


def results(path, *calls):
    async def act(world):
        return [await world.call(tool, arguments) for tool, arguments in calls]

    return in_world(path, act)


def observed_after(path, text):
    async def act(world):
        result = await world.call("run_command", {"command": text})
        assert not result.is_error, result.text
        return await world.observe()

    return in_world(path, act)


@pytest.mark.parametrize("engine", ["bubblewrap", "none"])
def test_the_tools_and_the_commands_share_one_fresh_folder(tmp_path, engine):
    task = {"id": "t", "prompt": "p", "files": ["extra.txt"], "setup": "echo 2 >> notes.txt\r\n"}
    environment = {"sandbox": {"engine": engine}}
    path = workspace_contract(
        tmp_path, files={"extra.txt": "x"}, tasks=[task], environment=environment
    )
    for _ in range(2):
        found = results(
            path,
            ("list_files", {}),
            ("write_file", {"path": "new/é.txt", "content": "a\n"}),
            *command("cat notes.txt >> new/é.txt; rm extra.txt; touch new/more; exit 4"),
            ("read_file", {"path": "/workspace/new/../new/é.txt"}),
        )
        assert [(each.text, each.is_error) for each in found] == [
            ("extra.txt (1 bytes)\nnotes.txt (8 bytes)", False),
            ("Wrote 2 characters to new/é.txt.", False),
            ("exit status 4\n", True),
            ("a\nfirst\n2\n", False),
        ]
    assert (tmp_path / "start/notes.txt").read_text() == "first\n"


def test_long_results_say_what_is_left_out(tmp_path):
    path = workspace_contract(tmp_path, environment={"shown_characters": 100})
    ran, first, last, listed = results(
        path,
        *command("seq 1000 | tee n; touch {1..600}"),
        ("read_file", {"path": "n"}),
        ("read_file", {"path": "n", "offset": 3888}),
        ("list_files", {}),
    )
    assert "[3,793 characters left out]" in ran.text
    assert first.text.endswith("[3,793 more characters: read on from offset 100]")
    assert last.text == "1000\n"
    assert listed.text.endswith("[more files are left out: list one folder]")


@pytest.mark.parametrize("tool", ["list_files", "read_file", "write_file"])
def test_a_bad_path_is_an_error_that_does_not_name_the_room(tmp_path, tool):
    paths = ["../kit/x", str(tmp_path / "tasks.jsonl"), "a\0b", "x" * 300, "notes.txt/x", "d/" * 99]
    more = {"content": "x"} if tool == "write_file" else {}
    before = (path := workspace_contract(tmp_path)).with_name("tasks.jsonl").read_text()
    for result in results(path, *((tool, {"path": each, **more}) for each in paths)):
        assert result.is_error
        assert "evalpact-" not in result.text
    assert path.with_name("tasks.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("link", "tool", "arguments"),
    [
        ("ln -s {folder}/tasks.jsonl l", "read_file", {"path": "l"}),
        ("ln -s {folder} l", "list_files", {"path": "l"}),
        ("ln -s {folder} m; ln -s m l", "write_file", {"path": "l/planted", "content": "x"}),
        ("ln -s .. l", "read_file", {"path": "l/kit/hosts"}),
    ],
)
def test_following_a_link_out_ends_the_trial(tmp_path, link, tool, arguments):
    path = workspace_contract(tmp_path)
    with pytest.raises(Failure, match=r"limit\.escape"):
        results(path, *command(link.format(folder=tmp_path)), (tool, arguments))
    assert not (tmp_path / "planted").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ln -s {folder}/tasks.jsonl out.txt", "limit.escape"),
        ("ln -s a b; ln -s b a", "limit.escape"),
        ("mkfifo out.txt", "limit.escape"),
        ("touch $'\\xff'", "files.unreadable"),
        ("touch out.txt; chmod 0 out.txt", "files.unreadable"),
    ],
)
def test_what_cannot_be_kept_ends_the_trial(tmp_path, text, cause):
    with nothing_left(), pytest.raises(Failure) as raised:
        observed_after(workspace_contract(tmp_path), text.format(folder=tmp_path))
    assert raised.value.code == cause


def test_the_changes_rebuild_the_workspace(tmp_path):
    files = {"start/same": "s", "start/dir/f": "f", "start/mode": "m"}
    path = workspace_contract(tmp_path, files=files)
    observed = observed_after(
        path,
        "rm -r notes.txt dir; mkdir notes.txt __pycache__; touch same __pycache__/x; chmod +x mode;"
        "echo a > notes.txt/a; echo d > dir; ln -s /workspace/same link",
    )
    assert observed == Observation(
        {"executable": ["mode"], "link": ["link"]},
        {
            "dir": b"d\n",
            "dir/f": None,
            "link": b"/workspace/same",
            "mode": b"m",
            "notes.txt": None,
            "notes.txt/a": b"a\n",
        },
    )

    async def rebuild(world):
        apply_changes(world.directory, observed)
        return await world.observe()

    assert in_world(path, rebuild) == observed


@pytest.mark.parametrize("name", ["../planted", "{folder}/planted", "l/planted", ".."])
def test_a_stored_change_cannot_be_laid_outside_the_workspace(tmp_path, name):
    files = {"l": bytes(tmp_path), name.format(folder=tmp_path): b"x"}

    async def lay():
        async with sandbox(load(workspace_contract(tmp_path))).directory() as room:
            with pytest.raises((ValueError, Failure)):
                apply_changes(room, Observation({"link": ["l"]}, files))
            return (room.path / "planted").exists() or (tmp_path / "planted").exists()

    assert not asyncio.run(lay())


@pytest.mark.parametrize(
    ("pattern", "hits"),
    [
        ("src", {"src/a.py", "src/x/b.py"}),
        ("./src/", {"src/a.py", "src/x/b.py"}),
        ("/workspace/src/x", {"src/x/b.py"}),
        ("*.py", {"a.py"}),
        ("**/*.py", {"a.py", "src/a.py", "src/x/b.py"}),
        ("src/?.py", {"src/a.py"}),
        ("[1].txt", {"[1].txt"}),
    ],
)
def test_patterns(pattern, hits):
    paths = ["a.py", "src/a.py", "src/x/b.py", "srcs", "[1].txt"]
    assert {path for path in paths if matches(path, [pattern])} == hits


def test_a_failing_setup_is_the_environments_fault(tmp_path):
    path = workspace_contract(tmp_path, tasks=[{"id": "t", "prompt": "p", "setup": "false\ntrue"}])
    with pytest.raises(Failure, match=r"environment\.setup-failed: the task's setup, run"):
        results(path)


@pytest.mark.parametrize(
    "tables",
    [
        {"environment": {"setup": "."}},
        {"spec": {"tasks": "start/tasks.jsonl"}},
        {"grader": {"checks": [{"kind": "command", "command": ["true"], "tests": "start"}]}},
        {"grader": {"checks": [{"kind": "command", "command": ["true"], "tests": "."}]}},
        {"environment": {"setup": "base"}},
        {
            "scaffold": {"kind": "command", "command": ["python3", "./agent"]},
            "budget": {"trial_timeout_s": 9},
            "grader": {"checks": [{"kind": "command", "command": ["true"], "tests": "agent/t"}]},
        },
    ],
)
def test_a_copied_folder_that_holds_gold_or_tests_is_refused(tmp_path, tables):
    files = {
        "start/tasks.jsonl": '{"id": "t", "prompt": "p"}',
        "base/contract.toml": 'spec.tasks = [{ id = "t", prompt = "p", gold.answer = 1 }]',
        "agent/t/test.sh": "true",
    }
    with pytest.raises(InputError, match=r"so the agent would see|gold-in-workspace"):
        results(workspace_contract(tmp_path, files=files, **tables))


def test_a_virtual_environment_is_no_change_and_no_escape(tmp_path):
    text = "for d in venv .venv a/.venv; do mkdir -p $d; ln -s /bin/sh $d/python; done"
    assert graded(workspace_contract(tmp_path), f"{text}; echo x > out.txt").passed


def test_reading_a_document_whose_package_is_missing_is_only_a_tool_error(tmp_path, monkeypatch):
    async def act(world):
        await world.call("write_file", {"path": "a.pdf", "content": "x"})
        return await world.call("read_file", {"path": "a.pdf"})

    monkeypatch.setattr("evalpact_runner.sandbox.documents.find_spec", lambda _: None)
    result = in_world(workspace_contract(tmp_path), act)
    assert (result.is_error, "cannot be read here" in result.text) == (True, True)


def test_a_broken_limit_fails_the_trial_and_stays_in_the_score(tmp_path):
    with scripted_route(script({"out.txt": [command("yes | head -c 3M")]})) as route:
        path = workspace_contract(tmp_path, route.url, environment={"sandbox": {"output_mib": 1}})
        with nothing_left():
            summary, _ = run_trials(path, tmp_path / "run")
    assert (summary["score"], summary["causes"]) == (0, {"limit.output": 1})


def test_a_long_trial_drops_old_results_and_keeps_its_files(tmp_path):
    moves = [command(f"seq {n}000 {n}400 | tee -a out.txt") for n in range(1, 7)]
    agent = script({"out.txt": [*moves, command("wc -l < out.txt"), "Done."]})

    def play(body):
        if "Write out.txt" in (text := json.dumps(body["messages"])) and len(text) > 9000:
            error = {"message": "too long", "code": "context_length_exceeded"}
            return web.json_response({"error": error}, status=400)
        return agent(body)

    with scripted_route(play) as route:
        scaffold = {"on_overflow": "drop-tool-results"}
        path = workspace_contract(tmp_path, route.url, scaffold=scaffold)
        _, trials = run_trials(path, tmp_path / "run")
    assert (trials["t"]["outcome"], trials["t"]["steps"]) == ("passed", 8)
    told = [m["content"] for m in route.bodies[-1]["messages"] if m["role"] == "tool"]
    notes = notes_of(tmp_path / "run", "t", "context")
    dropped = sum(note["dropped_tool_results"] for note in notes)
    assert sum("was dropped" in text for text in told) == dropped == 4
    assert told[-1] == "exit status 0\n2406\n"
    call("replay", tmp_path / "run")


def test_with_no_sandbox_a_run_is_refused_until_that_is_chosen(tmp_path, monkeypatch):
    with scripted_route(script({"out.txt": [command("echo x > out.txt"), "Done."]})) as route:
        path = workspace_contract(tmp_path, route.url)
        monkeypatch.setenv("PATH", str(tmp_path))
        refused = call("run", path, "--out", tmp_path / "refused", status=3)
        assert "bwrap is not installed" in refused.output
        assert not any("out.txt" in json.dumps(body) for body in route.bodies)
        summary, _ = run_trials(path, tmp_path / "run", "--set", "environment.sandbox.engine=none")
    assert summary["score"] == 1
    contract, report = (
        json.loads((tmp_path / "run" / name).read_text())
        for name in ("contract.json", "preflight.json")
    )
    assert contract["environment"]["sandbox"]["engine"] == "none"
    assert [f["verdict"] for f in report["findings"] if f["capability"] == "sandbox"] == [
        "inconclusive"
    ]


def test_a_document_that_could_not_be_read_is_named_before_the_run(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(InputError, match=r"start/a\.pdf needs evalpact's documents extra"):
        results(workspace_contract(tmp_path, files={"start/a.pdf": "%PDF"}))
