"""What all commands share: their place in --help, their flags, progress and the next step."""

import os
import pty
import re
import select
import shlex
import subprocess
import sys
import tomllib
from collections import defaultdict

import click
import pytest

from evalpact_runner import cli
from evalpact_runner.api import progress
from tests.support.commands import call, questions, write_contract
from tests.support.servers import mock_route


def commands(group=cli.evalpact):
    context = click.Context(group)
    for name in group.list_commands(context):
        each = group.get_command(context, name)
        yield from commands(each) if isinstance(each, click.Group) else [each]


def test_help_lists_each_command_once_under_a_job():
    sections = call("--help").stdout.split("\n\n")
    listed = {
        text.partition(":")[0]: re.findall(r"(?m)^  (\w+)  ", text)
        for text in sections
        if text.partition(":")[0] in cli.JOBS
    }
    assert listed == {job: list(names) for job, names in cli.JOBS.items()}
    assert len(set(cli.COMMANDS)) == len(cli.COMMANDS)


def test_a_flag_takes_the_same_kind_of_value_wherever_it_stands():
    kinds = defaultdict(set)
    for command in commands():
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert "--json" in [option.opts[0] for option in options], command.name
        for option in options:
            assert option.help, (command.name, option.name)
            if not option.is_flag:
                kinds[option.opts[0]].add((option.metavar, option.multiple))
    assert {flag: found for flag, found in kinds.items() if len(found) > 1} == {
        "--out": {("DIR", False), ("PATH", False)},  # An export may be one file.
        "--tag": {("TAG", True), ("KEY", True)},  # An import makes tags from a key.
    }


def advised(result):
    """The words of the first command that is advised, as copied to the end of its line."""
    last = [line for line in result.output.splitlines() if not line.startswith("  or")][-1]
    assert last.startswith("next: "), result.output
    return shlex.split(last[last.index("evalpact ") :])[1:]


def test_following_each_next_step_leads_from_a_sheet_to_a_replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text("Question,Answer\nSix times seven?,42\n")
    with mock_route() as route:
        served = ("--model", "mock", "--base-url", route.url)
        card = advised(call("preflight", *served))
        words = [{"DIR": "my quiz", "FILE": "q.csv"}.get(word, word) for word in card]
        path = [words[0]]
        while len(path) < 4:
            words = advised(call(*words))
            path.append(words[0])
    assert path == ["init", "run", "verify", "replay"]


def test_a_command_names_its_next_step_and_json_has_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrong = {"id": "it's; wrong", "prompt": "Seven times seven?", "gold": {"answer": "49"}}
    (tmp_path / "scores.csv").write_text("task_id,reward\na,1\nb,1\n")
    with mock_route() as route:
        contract = write_contract(tmp_path, route.url, [*questions(2), wrong])
        shown = advised(call("run", contract, "--out", "a"))
        assert shown == ["show", "a", "it's; wrong"]
        changed = ["--set", "budget.trials=2"]
        for words, status, then in (
            (shown, 0, ["view", "a"]),
            (["validate", contract, *changed], 0, ["run", str(contract), *changed]),
            (["validate", contract, "--set", "budget.trails=2"], 2, ["explain", "unknown-key"]),
            (["describe", contract], 0, ["run", str(contract)]),
            (["preflight", contract], 0, ["run", str(contract)]),
            (["audit", contract], 0, ["run", str(contract), "--audit"]),
            (["report", "a"], 0, shown),
            (["resume", "a"], 0, shown),
            (["rerun", "a", "--out", "r"], 1, ["show", "r", wrong["id"]]),
            (["regrade", "a", "--out", "b"], 0, ["show", "b", wrong["id"]]),
            (["compare", "a", "b"], 0, ["view", "a", "b"]),
            (["export", "a", "--public", "--out", "p"], 0, ["verify", "p"]),
            (["verify", "p"], 0, ["report", "p"]),
            (["report", "p"], 0, ["compare", "p", "OTHER"]),
            (["import", "csv", "scores.csv"], 0, ["verify", "runs/scores-0001"]),
            (["explain"], 0, ["explain", "CODE"]),
        ):
            assert advised(call(*words, status=status)) == then
        swept = call("sweep", contract, "--vary", "model.temperature=0.5,1", "--task", "q1")
        assert "2 arms, 2 trials in all" in swept.stderr
        assert advised(swept)[0] == "view"
    assert advised(call("adjudicate", "export", "a", "--out", "review"))[:2] == [
        "adjudicate",
        "apply",
    ]
    assert call("resume", "a").stdout.startswith("nothing was left to run")
    assert "per success" in call("report", "a").stdout
    assert "next:" not in call("report", "a", "--json").output


def test_an_import_that_names_a_path_stays_under_runs(tmp_path, monkeypatch):
    from evalpact_runner.run.execute import free_folder

    monkeypatch.chdir(tmp_path)
    assert str(free_folder("../../a b/c")) == "runs/a-b-c-0001"


def test_init_writes_the_model_and_its_server(tmp_path):
    served = {"api": "anthropic-messages", "base_url": "https://example.org/v1", "api_key_env": "K"}
    flags = [
        word for key, value in served.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
    for name, more in (("plain", ()), ("agent", ("--agent", "cat"))):
        said = call("init", tmp_path / name, "--model", 'a "b"', *flags, *more).stdout
        written = tomllib.loads((tmp_path / name / "contract.toml").read_text())
        assert written["model"]["id"] == 'a "b"'
        assert written["route"].items() >= served.items()
        assert "next: evalpact run" in said


@pytest.mark.parametrize("half", [("--model", "m"), ("--base-url", "http://127.0.0.1:9/v1")])
def test_init_needs_both_the_model_and_its_server(tmp_path, half):
    assert "give both" in call("init", tmp_path / "new", *half, status=2).stderr
    assert not (tmp_path / "new").exists()


def test_a_terminal_shows_a_live_line_until_the_work_ends(tmp_path):
    agent = {
        "kind": "command",
        "command": ["sh", "-c", '[ "$0" != wait ] || cat gate; echo 42', "{{prompt}}"],
        "may_skip_model": True,
    }
    os.mkfifo(tmp_path / "gate")
    tasks = [{"id": word, "prompt": word, "gold": {"answer": "42"}} for word in ("go", "wait")]
    ours, theirs = pty.openpty()
    with mock_route() as route:
        budget = {"trial_timeout_s": 200}
        contract = write_contract(tmp_path, route.url, tasks, scaffold=agent, budget=budget)
        words = [sys.executable, "-m", "evalpact_runner", "run", contract, "--out", tmp_path / "a"]
        variables = os.environ | {"TERM": "xterm"}
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs, env=variables) as run:
            seen = b""
            while b"1 passed  ##########----------  1 of 2" not in seen:
                assert run.poll() is None, seen
                seen += os.read(ours, 4096) if select.select([ours], [], [], 1)[0] else b""
            (tmp_path / "gate").write_text("")
            assert b"2 of 2 trials passed" in run.stdout.read()
    os.close(ours)
    os.close(theirs)


def test_a_log_gets_a_line_on_how_far_a_large_file_is_read(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0.01)
    (tmp_path / "trials.jsonl").touch()
    os.truncate(tmp_path / "trials.jsonl", 1 << 40)
    with (tmp_path / "trials.jsonl").open("rb") as file, progress.status.shown():
        file.seek(1 << 38)
        progress.status.begin("verify")
        seen = ""
        while "verify  25% of trials.jsonl  0:" not in seen:
            seen += capfd.readouterr().err
    assert "\x1b" not in seen


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--base-url", "127.0.0.1/v1"), ("--api", "openai"), ("--api-key-env", "sk-abc1234567890123")],
)
def test_init_writes_nothing_for_a_route_that_cannot_be(tmp_path, flag, value):
    served = ("--model", "m", "--base-url", "https://example.org/v1")
    said = call("init", tmp_path / "new", *served, flag, value, status=2).output
    assert "fix: " in said
    assert "sk-abc" not in said
    assert not (tmp_path / "new").exists()


def test_a_near_miss_is_told_what_was_meant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock_route() as route:
        write_contract(tmp_path, route.url)
        call("run", ".", "--out", "runs/my run")
    for words, hint in (
        (["verify", "contract.toml"], "evalpact run contract.toml"),
        (["verify", "runs"], "such as runs/my run"),
        (["verify", "runs/my run/report.html"], "its folder, runs/my run"),
        (["run", ".", "--out", "runs/my run"], "evalpact resume 'runs/my run'"),
        (["run", ".", "--model", "m"], "--set model.id="),
        (["verfy", "."], "Did you mean 'verify'?"),
    ):
        assert hint in call(*words, status=2).stderr
