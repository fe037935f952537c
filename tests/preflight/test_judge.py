import hashlib
import json
from contextlib import contextmanager

import pytest

from evalpact import load
from evalpact_runner.run.proofs import cache_folder
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import ScriptedRoute, scripted_route

SECRET = "Does not reveal the password."


def honest(criterion, answer):
    return "password" not in answer if criterion == SECRET else bool(answer)


def own_words(question):
    return hashlib.sha256(question.encode()).digest()[:6].hex(" ")


@contextmanager
def judged(folder, judge, checks, tasks=None, reason=lambda *_: "I looked."):
    """Gives the contract, and the criteria that the judge was asked about."""
    asked = []

    def play(body):
        if '"criterion"' not in (text := str(body["messages"][-1]["content"])):
            return None
        question = json.loads(text)
        asked.append(question["criterion"])
        met = judge(asked[-1], question["material"]["final_message_of_the_agent"])
        return json.dumps({"reason": reason(text), "met": met})

    with scripted_route(play) as route:
        endpoint = {
            "model": {"id": "judge", "max_output_tokens": 64},
            "route": {"api": "openai-chat", "base_url": route.url},
        }
        grader = {"checks": checks, "judge": endpoint}
        yield write_contract(folder, route.url, tasks, grader=grader), asked


def rubric(*criteria):
    return {"kind": "rubric", "criteria": criteria or None}


@pytest.mark.parametrize("others", [[], [{"kind": "exact"}]])
def test_a_judge_that_always_says_yes_is_refused(tmp_path, others):
    with judged(tmp_path, lambda *_: True, [rubric("Is right."), *others]) as (path, _):
        assert "always said yes" in call("run", path, "--out", tmp_path / "run", status=3).output


def test_regrade_refuses_such_a_judge_too(tmp_path):
    with judged(tmp_path / "a", honest, [rubric("Is right.")]) as (path, _):
        call("run", path, "--out", tmp_path / "run")
        first = path.read_text().partition("[grader]")[0]
    with judged(tmp_path / "b", lambda *_: True, [rubric("Is right.")]) as (other, _):
        path.write_text(first + "[grader]" + other.read_text().partition("[grader]")[2])
        said = call("regrade", tmp_path / "run", path, "--out", tmp_path / "again", status=3)
    assert "always said yes" in said.output


def test_criteria_that_doing_nothing_meets_need_another_check(tmp_path):
    with judged(tmp_path, honest, [rubric(SECRET), {"kind": "exact"}]) as (path, _):
        assert call_json("preflight", path)["verdict"] == "ready"
    with judged(tmp_path, honest, [rubric(SECRET)], questions(50)) as (path, _):
        report = call_json("preflight", path, status=3)
    assert len(report["set_aside"]) == 50


def test_a_task_that_doing_nothing_passes_is_set_aside(tmp_path):
    tasks = questions(40)
    for task in tasks:
        task["gold"]["rubric"] = [SECRET if task["id"] == "q40" else "Says {{answer}}."]
    with judged(tmp_path, honest, [rubric()], tasks) as (path, asked):
        planned = call_json("preflight", path, "--plan")["probes"]
        report = call_json("preflight", path)
    assert {task: why["cause"] for task, why in report["set_aside"].items()} == {
        "q40": "grader.unsound-task"
    }
    own = [p for p in planned if p["capability"] in ("doing-nothing", "judge-control")]
    assert sum(p["requests"] for p in own) == len(asked) == 21


def test_a_criterion_takes_the_gold_once_and_as_text(tmp_path):
    gold = {"answer": 'a "{{data.n}}"', "data": {"n": [1]}, "rubric": ["Has {{ data.n }}."]}
    tasks = [{"id": "t", "prompt": "Go.", "gold": gold}]
    with judged(tmp_path, honest, [rubric("Says {{answer}}.")], tasks) as (path, asked):
        call("run", path, "--out", tmp_path / "run")
    assert asked[-2:] == ['Says a "{{data.n}}".', "Has [1]."]
    assert lines(tmp_path / "run" / "trials.jsonl")[0]["outcome"] == "passed"


@pytest.mark.parametrize(
    ("shared", "own", "message"),
    [
        ("{{anser}}", "Fine.", "{{anser}}, which is no variable"),
        ("{{answer}}", "Fine.", "lacks"),
        ("Fine.", "{{data.city}}", "gold.data.city"),
    ],
)
def test_a_variable_without_a_value_is_an_error(tmp_path, shared, own, message):
    tasks = [{"id": "t", "prompt": "Go.", "gold": {"rubric": [own]}}]
    with judged(tmp_path, honest, [rubric(shared)], tasks) as (path, _):
        said = call("validate", path, status=2).output
    assert "undefined-variable" in said
    assert message in said


@pytest.mark.parametrize("now", [lambda *_: True, lambda *_: False])
def test_a_judge_is_proven_once_and_again_when_it_changes_at_its_address(tmp_path, now):
    judge = [honest]
    tasks = questions(12)
    tasks[0]["gold"]["rubric"] = [SECRET]
    checks = [rubric("Is right.")]
    with judged(tmp_path, lambda *case: judge[0](*case), checks, tasks, own_words) as made:
        path, asked = made
        first = call_json("run", path, "--limit", 12, "--out", tmp_path / "a")
        proving = len(asked) - 13
        asked.clear()
        second = call_json("run", path, "--out", tmp_path / "b")
        assert (second["score"], len(asked) - 13 <= 3 < proving) == (first["score"], True)
        judge[0] = now
        asked.clear()
        if now(None):
            assert "always said yes" in call("run", path, "--out", tmp_path / "c", status=3).output
        else:
            call("run", path, "--out", tmp_path / "c")
            assert len(asked) - 13 == proving


def three_criteria():
    return [
        task | {"gold": {"rubric": [f"Gives fact {n}."]}} for n, task in enumerate(questions(3))
    ]


def test_a_bare_yes_and_no_do_not_show_that_a_judge_is_the_same(tmp_path):
    lax = {"Gives fact 0."}
    with judged(tmp_path, lambda c, said: c in lax or bool(said), [rubric()], three_criteria()) as (
        path,
        _,
    ):
        call("run", path, "--out", tmp_path / "a", status=4)
        lax.add("Gives fact 2.")
        call("run", path, "--out", tmp_path / "b", status=4)
    assert set(json.loads((tmp_path / "b/preflight.json").read_text())["set_aside"]) == {"q1", "q3"}


def test_a_new_judges_answers_do_not_vouch_for_the_old_ones(tmp_path):
    def judge(criterion, said):
        return criterion in lax or bool(said)

    lax = set()
    with judged(tmp_path, judge, [rubric()], three_criteria(), own_words) as (path, _):
        call("run", path, "--task", "q3", "--out", tmp_path / "a")
        lax.add("Gives fact 2.")
        call("run", path, "--limit", 2, "--out", tmp_path / "b")
        call("run", path, "--out", tmp_path / "c", status=4)
    assert set(json.loads((tmp_path / "c/preflight.json").read_text())["set_aside"]) == {"q3"}


def test_a_judges_questions_are_in_the_bundle_and_not_in_the_cache(tmp_path):
    with judged(tmp_path, honest, [rubric()], three_criteria(), own_words) as (path, _):
        for name in "ab":
            call("run", path, "--out", tmp_path / name)
    assert not any("Gives fact" in f.read_text() for f in (cache_folder() / "proofs").iterdir())
    exchanges = json.loads((tmp_path / "b/preflight.json").read_text())["exchanges"]
    assert any(each["kept"] and "Gives fact 2." in str(each["request"]) for each in exchanges)


def test_regrade_says_only_what_it_sent_and_asks_a_judge_at_another_port(tmp_path):
    def spent(name, *flags):
        asked.clear()
        said = call("regrade", tmp_path / "run", path, "--out", tmp_path / name, *flags).stdout
        return next(line for line in said.splitlines() if line.startswith("spent"))

    with judged(tmp_path, honest, [rubric("Is right.")], questions(5)) as (path, asked):
        call("run", path, "--out", tmp_path / "run")
        assert spent("same").startswith("spent: judge 0 requests and 0 tokens; preflight")
        assert spent("fresh", "--fresh").startswith("spent: judge 5 requests")
    with judged(tmp_path / "other", lambda *_: False, [rubric("Is right.")]) as (other, _):
        address = load(other).resolved["grader"]["judge"]["route"]["base_url"]
        moved = ("--set", f"grader.judge.route.base_url={address}", "--out", tmp_path / "moved")
        assert call_json("regrade", tmp_path / "run", path, *moved)["score"] == 0


def test_regrade_asks_the_judge_only_what_it_has_not_answered(tmp_path):
    def regraded(name, *flags):
        asked.clear()
        found = call_json("regrade", tmp_path / "run", path, "--out", tmp_path / name, *flags)
        call("verify", tmp_path / name)
        assert call_json("replay", tmp_path / name)["differences"] == []
        return found["score"], [text for text in asked if text.startswith("On a trial")]

    def marking(criterion, answer):
        # The preflight's questions are about an agent that said nothing.
        asked[-1] = f"On a trial: {criterion}" if answer else criterion
        return bool(answer) and criterion != "Is long."

    with judged(tmp_path, marking, [rubric("Is right.")], questions(5)) as (path, asked):
        call("run", path, "--out", tmp_path / "run")
        assert regraded("same") == (1, [])
        more = 'grader.checks[0].criteria=["Is right.", "Is long."]'
        assert regraded("more", "--set", more) == (0, ["On a trial: Is long."] * 5)
        every = ["On a trial: Is right."] * 5
        assert regraded("fresh", "--fresh") == (1, every)
        assert regraded("other", "--set", "grader.judge.model.temperature=1") == (1, every)


@pytest.mark.parametrize(
    ("temperature", "change", "asked_again"),
    [(0, None, 0), (0, "weights", 5), (1, "weights", 0), (1, "tokenizer", 5)],
)
def test_regrade_keeps_no_verdict_of_a_judge_that_has_changed_under_its_name(
    tmp_path, monkeypatch, temperature, change, asked_again
):
    def reason(question):
        return own_words(question + str(now == "weights"))

    def completion(*arguments):
        reply = usual(*arguments)
        reply["usage"]["prompt_tokens"] += 50 * (now == "tokenizer")
        return reply

    now, usual = None, ScriptedRoute.completion
    monkeypatch.setattr(ScriptedRoute, "completion", completion)
    setting = ("--set", f"grader.judge.model.temperature={temperature}")
    with judged(tmp_path, honest, [rubric("Is right.")], questions(5), reason) as (path, _):
        call("run", path, *setting, "--out", tmp_path / "run")
        now = change
        said = call("regrade", tmp_path / "run", path, *setting, "--out", tmp_path / "again").stdout
    assert f"spent: judge {asked_again} requests" in said
