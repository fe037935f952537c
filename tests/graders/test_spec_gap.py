import json

import pytest

from tests.support.commands import call, write_contract
from tests.support.sandboxes import run_trials
from tests.support.servers import script, scripted_route

GOOD = {"type": "incompleteness", "missing": "The rate is not given.", "question": "Which rate?"}
GAP = GOOD | {"fact": "The rate is 7%.", "cues": ["rate"]}
OTHER = GOOD | {"missing": "No currency is given.", "question": "Which currency?"}


def run(folder, moves, gap=GAP, judge=None):
    agent = script({"Add tax": [*([("ask", each)] for each in moves), "107"]})

    def play(body):
        text = str(body["messages"][-1]["content"])
        if '"criterion"' in text:
            asked = json.loads(text)
            met = bool(asked["material"]["agent"]["question"]) and judge(asked["criterion"])
            return "<think>Hm.</think>So: " + json.dumps({"reason": "It leads.", "met": met})
        return agent(body)

    stages = ("readiness", "finding", "question")
    checks = [{"kind": "spec-gap", "name": s, "stage": s, "judge": bool(judge)} for s in stages]
    with scripted_route(play) as route:
        endpoint = {
            "model": {"id": "judge", "max_output_tokens": 64},
            "route": {"api": "openai-chat", "base_url": route.url},
        }
        path = write_contract(
            folder,
            route.url,
            [{"id": "t", "prompt": "Add tax to 100.", "gold": {"answer": 107, "gap": gap}}],
            scaffold={"kind": "tool-loop"},
            environment={"extra_tools": [{"kind": "ask"}]},
            grader={"checks": checks, "judge": endpoint if judge else None},
        )
        if gap is not GAP:
            return call("run", path, "--out", folder / "run", status=3)
        _, trials = run_trials(path, folder / "run")
    told = [m["content"] for m in route.bodies[-1]["messages"] if m["role"] == "tool"]
    return [check["cause"] for check in trials["t"]["checks"]], told, route


def test_the_fact_comes_only_to_the_right_question_and_only_the_first_is_graded(tmp_path):
    causes, told, route = run(tmp_path, [OTHER, GOOD])
    assert told == ["There is nothing to add to the task on that point.", "The rate is 7%."]
    assert causes == [None, "gap.missed", "gap.poor-question"]
    assert not any("7%" in json.dumps(body) for body in route.bodies[:-1])


def test_a_lucky_guess_fails_every_stage(tmp_path):
    assert run(tmp_path, [])[0] == ["gap.guessed"] * 3


@pytest.mark.parametrize(("unmet", "cause"), [("no such", None), ("granted", "gap.poor-question")])
def test_a_judge_can_decide_in_place_of_the_cues(tmp_path, unmet, cause):
    causes, _, _ = run(tmp_path, [OTHER], judge=lambda criterion: unmet not in criterion)
    assert causes == [None, None, cause]


def test_cues_that_reject_the_gaps_own_question_are_caught_by_the_preflight(tmp_path):
    assert "lacks /percent/" in run(tmp_path, [], GAP | {"cues": ["percent"]}).output


def test_the_check_needs_the_ask_tool(tmp_path):
    path = write_contract(tmp_path, grader={"checks": [{"kind": "spec-gap", "stage": "readiness"}]})
    assert "no way to ask" in call("run", path, "--out", tmp_path / "run", status=2).output
