"""Text that the rules do not pass goes to the judge."""

import pytest

from tests.support.commands import call, call_json, lines, write_contract
from tests.support.servers import put_to_judge, scripted_route

# Each question, with its gold, the model's reply and whether a reader would pass that.
CASES = {
    "Who was shot in Dallas in 1963?": ("John F. Kennedy", "JFK", True),
    "What is the capital of Peru?": ("Lima", "Lima", True),
    "Which gas do plants take in?": ("carbon dioxide", "They take in CO2.", True),
    "Which river flows through Cairo?": ("Nile", "Answer: Congo", False),
    "Who wrote Emma?": ("Austen", "", False),
}
TASKS = [
    {"id": f"q{n}", "prompt": prompt, "gold": {"answer": gold}}
    for n, (prompt, (gold, _, _)) in enumerate(CASES.items())
]


def reader(material):
    gold, reply, is_right = CASES[material["question"]]
    assert material["golds"] == [gold]
    return is_right if material["reply"] == reply else gold in material["reply"]


def playing(judge=reader):
    def play(body):
        last = body["messages"][-1]["content"]
        if body["model"] != "judge":
            return CASES[last][1] if last in CASES else None
        if not (asked := put_to_judge(body)):
            return None
        return {True: "**Yes**, I compared them.", False: "No", None: "No idea."}[judge(asked)]

    return play


def judge_at(url):
    model = {"id": "judge", "max_output_tokens": 64}
    return {"model": model, "route": {"api": "openai-chat", "base_url": url}}


def decided(bundle):
    trials = sorted(lines(bundle / "trials.jsonl"), key=lambda trial: trial["task"])
    return [(trial["outcome"], trial["checks"][0]["decided_by"]) for trial in trials]


@pytest.mark.parametrize("kind", ["exact", "contains"])
def test_the_judge_reads_only_what_the_rules_did_not_pass(tmp_path, kind):
    with scripted_route(playing()) as route:
        grader = {"checks": [{"kind": kind}], "judge": judge_at(route.url)}
        contract = write_contract(tmp_path, route.url, TASKS, grader=grader)
        summary = call_json("run", contract, "--out", tmp_path / "run")
    assert decided(tmp_path / "run") == [
        *(("passed", "judge"), ("passed", "rules"), ("passed", "judge")),
        *(("failed", "judge"), ("failed", "rules")),
    ]
    assert summary["wording"] == {"failed": 0, "judged": 3, "judge_passed": 2}
    assert "the judge says yes: I compared them." in call("show", tmp_path / "run", "q0").stdout
    assert call_json("replay", tmp_path / "run")["identical"]
    call("export", tmp_path / "run", "--public", "--out", tmp_path / "public")
    assert call_json("report", tmp_path / "public")["wording"] == summary["wording"]


def test_with_no_judge_the_summary_counts_the_doubt_and_a_regrade_settles_it(tmp_path):
    with scripted_route(playing()) as route:
        said = call("run", write_contract(tmp_path, route.url, TASKS), "--out", tmp_path / "run")
        assert "3 trials failed on wording alone" in said.stdout
        assert "evalpact regrade" in said.stdout
        judged = write_contract(tmp_path, route.url, TASKS, grader={"judge": judge_at(route.url)})
        route.bodies.clear()
        summary = call_json("regrade", tmp_path / "run", judged, "--out", tmp_path / "again")
    assert (summary["score"], summary["wording"]["failed"]) == (0.6, 0)
    assert "mock" not in {body["model"] for body in route.bodies}


@pytest.mark.parametrize("keys", [{"judge": False}, {"whole_reply": True}])
def test_a_check_can_keep_to_its_rules(tmp_path, keys):
    with scripted_route(playing(lambda material: True)) as route:
        grader = {"checks": [{"kind": "exact", **keys}], "judge": judge_at(route.url)}
        contract = write_contract(tmp_path, route.url, TASKS, grader=grader)
        summary = call_json("run", contract, "--out", tmp_path / "run")
    assert (summary["score"], summary.get("wording")) == (0.2, None)


@pytest.mark.parametrize("tasks", [TASKS, TASKS[:1]], ids=["five", "one"])
@pytest.mark.parametrize("verdict", [True, False, None])
def test_a_judge_that_cannot_tell_right_from_wrong_is_refused(tmp_path, verdict, tasks):
    with scripted_route(playing(lambda material: verdict)) as route:
        contract = write_contract(tmp_path, route.url, tasks, grader={"judge": judge_at(route.url)})
        said = call("run", contract, "--out", tmp_path / "run", status=3)
    assert "judge-answers" in said.output
    assert not any(body["messages"][-1]["content"] in CASES for body in route.bodies)


def test_a_verdict_that_cannot_be_read_leaves_the_trial_unscored(tmp_path):
    def judge(material):
        return None if material["reply"] == "JFK" else reader(material)

    with scripted_route(playing(judge)) as route:
        contract = write_contract(tmp_path, route.url, TASKS, grader={"judge": judge_at(route.url)})
        summary = call_json("run", contract, "--out", tmp_path / "run", status=4)
    assert summary["causes"]["grader.judge-unreadable"] == 1
