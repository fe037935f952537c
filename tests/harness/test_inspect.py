"""Inspect AI itself, on a task of our own with a tool and two epochs."""

import re
from pathlib import Path

from tests.support.commands import call, call_json, lines
from tests.support.makers_agents import installed
from tests.support.servers import scripted_route

TASK = '''
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import tool

@tool
def double():
    async def execute(n: int):
        """Double a number.

        Args:
            n: The number.
        """
        return 2 * n
    return execute

@task
def doubles():
    samples = [Sample(f"Double {n}.", target=str(2 * n), id=f"d{n}") for n in (1, 2, 3, 4)]
    solver = [system_message("Use the tool."), use_tools(double()), generate()]
    return Task(dataset=samples, solver=solver, scorer=match(), epochs=2)
'''


def play(body):
    """Wrong on 2. On 3 the route leaves the call as text."""
    found = (re.fullmatch(r"Double (\d)\.", str(each["content"])) for each in body["messages"])
    if not (asked := next(filter(None, found), None)):
        return None
    if body["messages"][-1]["role"] == "tool":
        return "5" if asked[1] == "2" else body["messages"][-1]["content"]
    if asked[1] == "3":
        return '<tool_call>{"name": "double", "arguments": {"n": 3}}</tool_call>'
    return [("double", {"n": int(asked[1])})]


def test_each_epoch_has_its_own_requests_and_its_cause():
    Path("doubles.py").write_text(TASK)
    harness = f"{installed('inspect/bin/inspect')} eval doubles.py --model openai/m"
    harness += " -M responses_api=false --display plain --log-dir {{out}}"
    with scripted_route(play) as route:
        call("init", "evals", "--harness", harness, "--results", "inspect", "--base-url", route.url)
        assert call_json("run", "evals", "--out", "../run")["score"] == 0.5
    trials = lines("../run/trials.jsonl")
    found = sorted((each["task"], each["cause"], each["usage"]["requests"]) for each in trials)
    assert (
        found[::2]
        == found[1::2]
        == [
            ("d1", None, 2),
            ("d2", "check.failed", 2),
            ("d3", "route.unparsed-call", 1),
            ("d4", None, 2),
        ]
    )
    for trace in lines("../run/traces.jsonl"):
        made = [call["id"] for event in trace["events"] for call in event.get("calls", ())]
        assert len(set(made)) <= 1
    assert call_json("replay", "../run")["identical"]
