"""Running an agent from its maker's package as a user would: init, run and replay."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.commands import call, call_json, lines
from tests.support.every_api import every_api

ASKED = "How warm is it in Paris?"
LOOK = ("get_weather", {"city": "Paris"})
FOUND = "18 degrees in Paris"
CODE = Path(__file__).parents[1] / "gateway" / "agents"
INSTALLED = Path(__file__).parents[2] / ".ci" / "cache" / "agents"
_QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def installed(path):
    if not (INSTALLED / path).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is not installed")
    return str(INSTALLED / path)


def enter_project(tmp_path, monkeypatch):
    """Go to a new project, with a scratch home and none of this machine's keys or addresses."""
    for name in set(os.environ) - {"PATH", "CI", "PYTHONPATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in (_QUIET | {"HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("rows.csv").write_text(f"question,answer\n{ASKED},18\n")


def on_library(name, *more):
    shutil.copy(CODE / f"on_{name}.py", "agent.py")
    return [installed(f"{name}/bin/python"), "agent.py", "{{prompt}}", *more]


def looks_then_says(look, last):
    def play(body):
        sent = json.dumps(body)
        return None if ASKED not in sent else last if FOUND in sent else look

    return play


def evaluate(command, play, more_checks=""):
    """Return the summary, the route and the trial's calls, once the run has passed and replayed."""
    with every_api(play) as route:
        flags = ("--agent", shlex.join(command), "--base-url", route.url)
        call("init", "evals", "--tasks", "rows.csv", *flags)
        with Path("evals/contract.toml").open("a") as contract:
            contract.write(more_checks)
        summary = call_json("run", "evals", "--out", "../run")
    assert summary["score"] == 1, summary["failures"]
    assert call_json("replay", "../run")["identical"]
    events = lines(Path("../run/traces.jsonl"))[0]["events"]
    return summary, route, [(e["tool"], e["status"]) for e in events if e["event"] == "call"]
