"""smolagents and the Vercel AI SDK. Larger agents are in tests/benchmarks/makers_agents.py."""

import shutil
from pathlib import Path

import pytest

from tests.support.makers_agents import (
    CODE,
    LOOK,
    enter_project,
    evaluate,
    installed,
    looks_then_says,
    on_library,
)
from tests.support.programs import program


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def test_smolagents_has_its_calls_counted():
    play = looks_then_says(LOOK, ("final_answer", {"answer": "18"}))
    check = '[[grader.checks]]\nkind = "tool-calls"\nrequired = ["get_weather"]\n'
    summary, route, calls = evaluate(on_library("smolagents"), play, check)
    # It shows the model each result as a user's message.
    assert calls == [("get_weather", "unanswered"), ("final_answer", "unanswered")]
    assert summary["checks"]["tool-calls"]["pass_rate"] == 1
    assert summary["models"]["gpt-4.1"]["requests"] == 2
    assert route.seen[-1][1]["tool_choice"] == "required"


@pytest.mark.parametrize(("maker", "path"), [("openai", "responses"), ("anthropic", "messages")])
def test_the_vercel_sdk_is_forwarded_on_its_own_api(maker, path):
    shutil.copy(CODE / "on_vercel.mjs", "agent.mjs")
    Path("node_modules").symlink_to(installed("vercel/node_modules"))
    command = [program("node"), "agent.mjs", "{{prompt}}", maker]
    _, route, calls = evaluate(command, looks_then_says(LOOK, "It is 18 degrees."))
    assert calls == [("get_weather", "ok")]
    assert {each for each, _ in route.seen} == {path}
